// Finds all that a build's pod needs, or the first thing that is missing. The reasons are OpenShift's where it has one.
import { credentialsFor } from "../../client/registry/credentials.ts";
import { baseImageOf, inputImagesOf } from "../../model/build-configs.ts";
import { buildPodName } from "../../model/builds.ts";
import { ConfigMap, Pod, Secret, ServiceAccount } from "../../model/generated/core-v1.ts";
import type { Build } from "../../model/generated/openshift-build-v1.ts";
import { ImageStream } from "../../model/generated/openshift-image-v1.ts";
import { parseReference } from "../../model/image-reference.ts";
import { parseStreamTag, REGISTRY_HOST } from "../../model/image-streams.ts";
import { controllerOf, keyOf, type Resource } from "../../model/object.ts";
import type { Action } from "../../reconcile/controller.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { resolveImage } from "../image-triggers/resolve.ts";
import { configMapNames } from "./config-maps.ts";
import type { BuildInputs } from "./pod.ts";

export interface Obstacle {
  readonly wait: Wait;
  readonly actions?: readonly Action[];
}

export function outputOf({ metadata, spec }: Build): string | undefined {
  const { kind, namespace, name } = spec.output?.to ?? {};
  return kind === "ImageStreamTag" ? `${REGISTRY_HOST}/${namespace || metadata.namespace}/${name}` : name;
}

export function inputsOf(build: Build, world: World): BuildInputs | Obstacle {
  const { metadata, spec } = build;
  const resolutions = inputImagesOf(spec).map((from) => resolveImage(from, metadata.namespace, world));
  const unresolved = resolutions.find((resolution) => "wait" in resolution);
  if (unresolved) return { ...unresolved, wait: { ...unresolved.wait, reason: "InvalidImageReference" } };
  const images = resolutions.flatMap((resolution) => ("image" in resolution ? resolution.image : []));

  const wait = waitForOutput(build, world) ?? waitForNamed(build, world) ?? waitForNames(build, world);
  if (wait) return { wait };
  const secrets = secretsFor(build, images, world);
  if ("wait" in secrets) return secrets;
  const from = baseImageOf(spec.strategy) && images.shift();
  return { from, sourceImages: images, output: outputOf(build), ...secrets, configMaps: configMapNames(build) };
}

function waitForOutput({ metadata, spec }: Build, world: World): Wait | undefined {
  const { kind, namespace = metadata.namespace, name = "" } = spec.output?.to ?? {};
  const key = { namespace, name: parseStreamTag(name)?.stream ?? name };
  if (kind !== "ImageStreamTag" || world.get(ImageStream, key)) return undefined;
  const remedy = `oc create imagestream ${key.name} -n ${namespace}`;
  const message = `The output image stream ${keyOf(key)} does not exist. To create it, run: ${remedy}`;
  return { reason: "InvalidOutputReference", message, on: [awaiting(ImageStream, key)] };
}

function namedPullSecrets({ spec: { strategy, source } }: Build): string[] {
  const holders = [strategy.sourceStrategy ?? strategy.dockerStrategy, ...(source?.images ?? [])];
  return holders.flatMap((holder) => holder?.pullSecret?.name ?? []);
}

function accountOf({ spec }: Build): string {
  return spec.serviceAccount || "builder";
}

/** For the objects that the build names. */
function waitForNamed(build: Build, world: World): Wait | undefined {
  const { source = {}, output } = build.spec;
  const needs: [role: string, reason: string, resource: Resource, names: (string | undefined)[]][] = [
    ["service account", "CannotRetrieveServiceAccount", ServiceAccount, [accountOf(build)]],
    ["push secret", "MissingPushSecret", Secret, [output?.to && output.pushSecret?.name]],
    ["pull secret", "MissingPullSecret", Secret, namedPullSecrets(build)],
    ["source secret", "MissingSourceSecret", Secret, [source.git && source.sourceSecret?.name]],
    ["input secret", "MissingInputSecret", Secret, (source.secrets ?? []).map(({ secret }) => secret.name)],
    [
      "input ConfigMap",
      "MissingInputConfigMap",
      ConfigMap,
      (source.configMaps ?? []).map(({ configMap }) => configMap.name),
    ],
  ];
  const { namespace } = build.metadata;
  for (const [role, reason, resource, names] of needs) {
    const name = names.find((each) => each && !world.get(resource, { namespace, name: each }));
    if (name)
      return { reason, message: `The ${role} ${name} does not exist`, on: [awaiting(resource, { namespace, name })] };
  }
  return undefined;
}

/** For the names of its pod and ConfigMaps to be free. A deleted build of the same name holds them for a moment. */
function waitForNames(build: Build, world: World): Wait | undefined {
  const { namespace, uid } = build.metadata;
  const { ca, globalCa, sysConfig } = configMapNames(build);
  const wanted: [reason: string, resource: Resource, name: string][] = [
    ["BuildPodExists", Pod, buildPodName(build)],
    ["CannotCreateCAConfigMap", ConfigMap, ca],
    ["CannotCreateCAConfigMap", ConfigMap, globalCa],
    ["CannotCreateBuildSysConfigMap", ConfigMap, sysConfig],
  ];
  for (const [reason, resource, name] of wanted) {
    const holder = world.get(resource, { namespace, name });
    if (!holder || controllerOf(holder)?.uid === uid) continue;
    const message = `${resource.kind} ${name} exists and is not this build's. The build starts once it is deleted`;
    return { reason, message, on: [awaiting(resource, holder.metadata)] };
  }
  return undefined;
}

/** Those that the build names come before its account's. */
function secretsFor(
  build: Build,
  images: readonly string[],
  world: World,
): Pick<BuildInputs, "pushSecret" | "pullSecrets"> | Obstacle {
  const { namespace } = build.metadata;
  const key = { namespace, name: accountOf(build) };
  const { secrets = [], imagePullSecrets = [] } = world.get(ServiceAccount, key) ?? {};
  const linked = [...secrets, ...imagePullSecrets]
    .flatMap(({ name = "" }) => world.get(Secret, { namespace, name }) ?? [])
    .filter(({ type }) => type === "kubernetes.io/dockercfg" || type === "kubernetes.io/dockerconfigjson");
  const linkedFor = (image: string): string | undefined => {
    const { registry, repository } = parseReference(image);
    return linked.find((secret) => credentialsFor([secret], registry, repository).credentials.length > 0)?.metadata
      .name;
  };
  const isIntegrated = (image: string | undefined): boolean => !!image?.startsWith(`${REGISTRY_HOST}/`);
  const lacking = (reason: string): Obstacle => {
    const message = `The service account ${key.name} has no secret for the integrated registry yet`;
    return { wait: { reason, message, on: [awaiting(ServiceAccount, key)] } };
  };

  const output = outputOf(build);
  const pushSecret = output && (build.spec.output?.pushSecret?.name ?? linkedFor(output));
  if (!pushSecret && isIntegrated(output)) return lacking("MissingPushSecret");
  const named = namedPullSecrets(build);
  if (named.length === 0 && images.some((image) => isIntegrated(image) && !linkedFor(image)))
    return lacking("MissingPullSecret");
  return { pushSecret, pullSecrets: [...named, ...linked.map(({ metadata }) => metadata.name)] };
}
