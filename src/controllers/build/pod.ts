// The pod that carries out a build. src/builder/ is the program in it.
import {
  BUILD_CAPABILITIES,
  BUILD_NAME,
  BUILDER_IMAGE,
  type BuildOrder,
  BuildPaths,
  buildPodName,
  type BuildStep,
  indirectVariable,
} from "../../model/builds.ts";
import type { Container, EnvVar, ObjectReference, Pod, Volume } from "../../model/generated/core-v1.ts";
import type { Build, BuildSpec } from "../../model/generated/openshift-build-v1.ts";
import { getOwn } from "../../model/json.ts";
import { controlledBy, type Draft } from "../../model/object.ts";

/** What the controller has resolved. Images are pull specs, and the rest are names in the build's namespace. */
export interface BuildInputs {
  /** The strategy's `from`, if it has one. */
  readonly from?: string;
  /** One for each of `spec.source.images`. */
  readonly sourceImages?: readonly string[];
  /** Without it nothing is pushed. */
  readonly output?: string;
  readonly pushSecret?: string;
  /** For every image that is pulled: the strategy's, the source images' and the account's. The first for a registry wins. */
  readonly pullSecrets?: readonly string[];
  readonly configMaps: {
    /** Every value of these two is PEM, and is trusted besides the machine's and the cluster's authorities. */
    readonly ca: string;
    readonly globalCa: string;
    /** May hold `registries.conf`. */
    readonly sysConfig: string;
  };
}

/** As on OpenShift, no build runs for longer than a week. */
const LONGEST_BUILD_SECONDS = 7 * 24 * 3600;

/** A volume, and the steps that need it. */
interface Attachment {
  readonly volume: Volume;
  readonly path: string;
  readonly steps: readonly BuildStep[];
}

export function buildPod(build: Build, inputs: BuildInputs): Draft<Pod> {
  const { metadata, spec } = build;
  const order: BuildOrder = { name: metadata.name, namespace: metadata.namespace ?? "", spec: resolved(build, inputs) };
  const last = spec.strategy.sourceStrategy ? "sti-build" : "docker-build";
  const first: BuildStep[] = [
    ...(spec.source?.git || spec.source?.binary ? (["git-clone"] as const) : []),
    ...(spec.source?.images?.some(({ paths }) => paths?.length) ? (["extract-image-content"] as const) : []),
    "manage-dockerfile",
  ];
  const attachments = attachmentsOf(spec, inputs, last).filter(({ steps }) =>
    steps.some((step) => step === last || first.includes(step)),
  );
  return {
    metadata: {
      name: buildPodName(build),
      namespace: metadata.namespace,
      labels: { [BUILD_NAME]: metadata.name.slice(0, 63).replace(/[-.]+$/, "") },
      annotations: { [BUILD_NAME]: metadata.name },
      ownerReferences: [controlledBy(build)],
    },
    spec: {
      serviceAccountName: spec.serviceAccount || "builder",
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      hostUsers: false,
      restartPolicy: "Never",
      activeDeadlineSeconds: spec.completionDeadlineSeconds ?? LONGEST_BUILD_SECONDS,
      nodeSelector: spec.nodeSelector,
      securityContext: { seccompProfile: { type: "RuntimeDefault" } },
      initContainers: first.map((step) => containerOf(step, order, attachments)),
      containers: [containerOf(last, order, attachments)],
      volumes: attachments.map(({ volume }) => volume),
    },
  };
}

function containerOf(step: BuildStep, order: BuildOrder, attachments: readonly Attachment[]): Container {
  const takesInput = step === "git-clone" && order.spec.source?.binary !== undefined;
  const runsBuildah = step !== "git-clone" && step !== "manage-dockerfile";
  return {
    name: step,
    image: BUILDER_IMAGE,
    imagePullPolicy: "IfNotPresent",
    args: [step],
    // A node would take `$(NAME)` in a Dockerfile or a hook for a reference to another variable.
    env: [{ name: "BUILD", value: JSON.stringify(order).replaceAll("$", "$$$$") }, ...indirectVariables(order.spec)],
    resources: order.spec.resources,
    ...(takesInput && { stdin: true, stdinOnce: true }),
    terminationMessagePolicy: "FallbackToLogsOnError",
    securityContext: {
      runAsUser: 0,
      runAsGroup: 0,
      capabilities: { drop: ["ALL"], add: runsBuildah ? BUILD_CAPABILITIES : ["DAC_OVERRIDE", "FOWNER"] },
    },
    volumeMounts: attachments
      .filter(({ steps }) => steps.includes(step))
      .map(({ volume, path }) => ({ name: volume.name, mountPath: path, readOnly: !volume.emptyDir })),
  };
}

function attachmentsOf({ source = {}, strategy }: BuildSpec, inputs: BuildInputs, last: BuildStep): Attachment[] {
  const { work, storage, secrets, configs, volumes } = BuildPaths;
  const pulling: BuildStep[] = ["extract-image-content", last];
  const fetching: BuildStep[] = ["git-clone", ...pulling];
  const attach = (volume: Volume, path: string, steps: readonly BuildStep[]): Attachment => ({ volume, path, steps });
  const secret = (name: string, secretName: string): Volume => ({ name, secret: { secretName } });
  const configMap = (name: string, from: string): Volume => ({ name, configMap: { name: from } });
  const { ca, globalCa, sysConfig } = inputs.configMaps;
  const sourceSecret = source.sourceSecret?.name;
  return [
    attach({ name: "buildworkdir", emptyDir: {} }, work, [...fetching, "manage-dockerfile"]),
    attach({ name: "container-storage-root", emptyDir: {} }, storage, pulling),
    attach(configMap("build-system-configs", sysConfig), `${configs}/system`, pulling),
    attach(configMap("build-ca-bundles", ca), `${configs}/authorities/0`, fetching),
    attach(configMap("build-proxy-ca-bundles", globalCa), `${configs}/authorities/1`, fetching),
    attach(configMap("cluster-ca", "kube-root-ca.crt"), `${configs}/authorities/2`, fetching),
    ...(sourceSecret ? [attach(secret("source-secret", sourceSecret), `${secrets}/source`, ["git-clone"])] : []),
    ...(inputs.pushSecret ? [attach(secret("push-secret", inputs.pushSecret), `${secrets}/push`, [last])] : []),
    ...[...new Set(inputs.pullSecrets)].map((name, at) =>
      attach(secret(`pull-secret-${at}`, name), `${secrets}/pull/${at}`, pulling),
    ),
    ...(source.secrets ?? []).map((input, at) =>
      attach(secret(`input-secret-${at}`, input.secret.name ?? ""), `${secrets}/inputs/${at}`, [last]),
    ),
    ...(source.configMaps ?? []).map((input, at) =>
      attach(configMap(`input-config-${at}`, input.configMap.name ?? ""), `${configs}/inputs/${at}`, [last]),
    ),
    ...((strategy.sourceStrategy ?? strategy.dockerStrategy)?.volumes ?? []).map(({ source: from }, at) => {
      const volume = { name: `build-volume-${at}`, secret: from.secret, configMap: from.configMap, csi: from.csi };
      return attach(volume, `${volumes}/${at}`, [last]);
    }),
  ];
}

function indirectVariables({ strategy }: BuildSpec): EnvVar[] {
  const of = (list: "env" | "buildArgs", variables: readonly EnvVar[] = []): EnvVar[] =>
    variables.flatMap(({ valueFrom }, at) => (valueFrom ? [{ name: indirectVariable(list, at), valueFrom }] : []));
  return [
    ...of("env", (strategy.sourceStrategy ?? strategy.dockerStrategy)?.env),
    ...of("buildArgs", strategy.dockerStrategy?.buildArgs),
  ];
}

function resolved(build: Build, { from, sourceImages, output }: BuildInputs): BuildSpec {
  const { source, strategy, revision, postCommit, resources, mountTrustedCA } = build.spec;
  const { sourceStrategy, dockerStrategy } = strategy;
  const image = (name: string | undefined): ObjectReference => ({ kind: "DockerImage", name });
  const withFields = (variables?: readonly EnvVar[]): EnvVar[] | undefined =>
    variables?.map((variable) => {
      const path = variable.valueFrom?.fieldRef?.fieldPath;
      return path === undefined ? variable : { name: variable.name, value: fieldOf(build, path) };
    });
  return {
    source: source && {
      ...source,
      images: source.images?.map((each, at) => ({ ...each, from: image(sourceImages?.[at] ?? each.from.name) })),
    },
    strategy: {
      sourceStrategy: sourceStrategy && {
        ...sourceStrategy,
        from: image(from ?? sourceStrategy.from.name),
        env: withFields(sourceStrategy.env),
      },
      dockerStrategy: dockerStrategy && {
        ...dockerStrategy,
        from: from === undefined ? undefined : image(from),
        env: withFields(dockerStrategy.env),
        buildArgs: withFields(dockerStrategy.buildArgs),
      },
    },
    output: { to: output ? image(output) : undefined, imageLabels: build.spec.output?.imageLabels },
    revision,
    postCommit,
    resources,
    mountTrustedCA,
  };
}

/** In a build, a `fieldRef` names a field of the Build and not of its pod. */
function fieldOf({ metadata }: Build, path: string): string {
  const [, map, key = ""] = /^metadata\.(labels|annotations)\['(.*)'\]$/.exec(path) ?? [];
  if (map === "labels" || map === "annotations") return getOwn(metadata[map], key) ?? "";
  const { name, namespace, uid } = metadata;
  return getOwn({ "metadata.name": name, "metadata.namespace": namespace, "metadata.uid": uid }, path) ?? "";
}
