import { buildsByConfig, configNameOf, numberOf } from "../../../model/build-configs.ts";
import { buildPodName } from "../../../model/builds.ts";
import { ConfigMap, Pod, Secret } from "../../../model/generated/core-v1.ts";
import { Build, BuildConfig } from "../../../model/generated/openshift-build-v1.ts";
import { keyOf, referenceTo } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import { citeField } from "../../evidence.ts";
import type { Snapshot } from "../../snapshot.ts";
import type { Cause, Evidence, Explainer, Inquiry, Trouble } from "../../trouble.ts";
import { ageMs, inNamespace, msOf, notCaptured, settling, target, WILL_NOT_HELP } from "../../wording.ts";
import { explainAbsentInput } from "../pods/inputs.ts";
import { explainRefusal } from "../workloads/refusals.ts";
import { explainStream, explainTag } from "./tags.ts";

const STARTING_MS = 30_000;
const RECENT_MS = 24 * 3_600_000;

/** Oldest first. */
function buildsOf(namespace: string | undefined, config: string | undefined, snapshot: Snapshot): Build[] {
  const builds = config === undefined ? [] : snapshot.lookup(Build, buildsByConfig, keyOf({ namespace, name: config }));
  return builds.toSorted((a, b) => numberOf(a) - numberOf(b));
}

function citeStatus(build: Build): Evidence {
  const { phase, reason, message } = build.status ?? {};
  return citeField(build, "status", [phase, reason, message].filter(Boolean).join(": "));
}

export const buildExplainer: Explainer<Build> = {
  kind: Build,
  explain(build, inquiry) {
    const { snapshot, troubleOf } = inquiry;
    const { phase = "New" } = build.status ?? {};
    const { namespace, creationTimestamp } = build.metadata;
    if (phase === "Complete" || phase === "Cancelled") return undefined;
    if (phase === "Failed" || phase === "Error") return explainFailure(build, snapshot);
    const link = { about: referenceTo(build), evidence: [citeStatus(build)], sinceMs: msOf(creationTimestamp) };
    if (phase === "New") {
      const because = obstaclesOf(build, inquiry);
      if (because.length > 0) return { ...link, reason: "BuildNotStarted", says: "has no pod", because };
      if (ageMs(creationTimestamp, snapshot) < STARTING_MS) return settling(build, "Building", "is about to start");
      return {
        ...link,
        reason: build.status?.reason ?? "ControllerSilent",
        says: "is given no pod by the build controller",
        waiting: { helps: "perhaps" },
      };
    }
    const pod = snapshot.get(Pod, { namespace, name: buildPodName(build) });
    if (!pod && !snapshot.hasAll(Pod, namespace))
      return notCaptured(link.about, "has a pod that was not captured", "pods,events", namespace);
    const trouble = pod && troubleOf(pod);
    if (!trouble || ("verdict" in trouble && trouble.verdict === "settling"))
      return settling(build, "Building", "is running");
    return { ...link, reason: "BuildPodStuck", says: "waits for its pod", because: [trouble] };
  },
};

function obstaclesOf(build: Build, inquiry: Inquiry): Trouble[] {
  const { snapshot, troubleOf } = inquiry;
  const { namespace } = build.metadata;
  const { strategy, output, source, serviceAccount = "builder" } = build.spec;
  const { reason, message = "" } = build.status ?? {};
  if (reason === "CannotCreateBuildPod")
    return [explainRefusal({ workload: build, message, account: serviceAccount, inquiry })];
  const secrets = [source?.sourceSecret, output?.pushSecret, ...(source?.secrets ?? []).map(({ secret }) => secret)];
  const inputs = [
    ...secrets.map((each) => ({ resource: Secret, kind: "Secret" as const, name: each?.name })),
    ...(source?.configMaps ?? []).map(({ configMap }) => ({
      resource: ConfigMap,
      kind: "ConfigMap" as const,
      name: configMap.name,
    })),
  ].flatMap(({ resource, kind, name }) =>
    name && snapshot.presenceOf(resource, { namespace, name }) === "absent"
      ? explainAbsentInput({ apiVersion: "v1", kind, namespace, name }, [], inquiry)
      : [],
  );
  const from = strategy.sourceStrategy?.from ?? strategy.dockerStrategy?.from;
  // What was not captured is no obstacle, unless the build itself points to it.
  const images = [explainStream(output?.to, namespace, inquiry), explainTag(from, namespace, inquiry)].flatMap((each) =>
    each && (!("collect" in each) || reason?.endsWith("Reference")) ? each : [],
  );
  if (images.length + inputs.length > 0) return [...images, ...inputs];
  const earlier = buildsOf(namespace, configNameOf(build), snapshot).find(
    (each) => numberOf(each) < numberOf(build) && /^(New|Pending|Running)$/.test(each.status?.phase ?? "New"),
  );
  return [(earlier && troubleOf(earlier)) ?? []].flat();
}

function explainFailure(build: Build, snapshot: Snapshot): Cause {
  const about = referenceTo(build);
  const { reason = "BuildFailed", logSnippet, completionTimestamp } = build.status ?? {};
  const isSuperseded = buildsOf(about.namespace, configNameOf(build), snapshot).some(
    (each) => numberOf(each) > numberOf(build),
  );
  const log: Evidence[] = logSnippet
    ? [{ type: "log", source: "the end of its log", lines: logSnippet.trim().split("\n") }]
    : [];
  const again = shell`oc start-build ${inNamespace(about)} --from-build=${about.name}`;
  return {
    about,
    reason,
    says: "has failed",
    evidence: [citeStatus(build), ...log],
    waiting: WILL_NOT_HELP,
    fixes: [
      { summary: "Read its whole log", command: shell`oc logs ${target(about)}`, risk: "none" },
      {
        summary: "Once that is mended, build again",
        command: again,
        risk: "low",
        caution: "a new image may be rolled out",
      },
    ],
    isPast: isSuperseded || ageMs(completionTimestamp ?? build.metadata.creationTimestamp, snapshot) > RECENT_MS,
  };
}

export const buildConfigExplainer: Explainer<BuildConfig> = {
  kind: BuildConfig,
  explain(config, inquiry) {
    const { namespace, name } = config.metadata;
    const latest = buildsOf(namespace, name, inquiry.snapshot).at(-1);
    const from = config.spec.strategy.sourceStrategy?.from ?? config.spec.strategy.dockerStrategy?.from;
    const trouble = latest ? inquiry.troubleOf(latest) : explainTag(from, namespace, inquiry);
    if (!trouble) return undefined;
    return {
      about: referenceTo(config),
      reason: latest ? "LastBuildUnfinished" : "NeverBuilt",
      says: latest ? "has no image from its latest build" : "has no image to build from",
      evidence: [citeField(config, "status.lastVersion", config.status?.lastVersion)],
      because: [trouble],
      isPast: trouble.isPast ?? "collect" in trouble,
    };
  },
};
