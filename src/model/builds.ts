// What the build controller and the program in a build's pod agree on.
import type { Pod } from "./generated/core-v1.ts";
import type { Build, BuildSpec, SourceRevision, StageInfo } from "./generated/openshift-build-v1.ts";
import { isJsonObject } from "./json.ts";

/** No registry has it: each node puts it together from the machine's own programs. */
export const BUILDER_IMAGE = "localhost/underway/builder:local";

/** What a machine needs for that image, each from the package of the same name. */
export const BUILDER_PROGRAMS = ["buildah", "git", "busybox"] as const;

export function lackForBuilds(programs: readonly string[]): string {
  return `builds need ${programs.join(" and ")}; install ${programs.length > 1 ? "the packages of those names" : "the package of that name"}`;
}

/** In that image, the certificate authorities that the machine trusts. */
export const MACHINE_AUTHORITIES = "/underway/authorities.pem";

/** On a build's pod, both as a label and as an annotation. A label's value is cut to 63 characters. */
export const BUILD_NAME = "openshift.io/build.name";

/** The containers of a build's pod, in the order in which they run. A binary build's input goes to `git-clone`. */
export type BuildStep = "git-clone" | "extract-image-content" | "manage-dockerfile" | "sti-build" | "docker-build";

/** What a Dockerfile's steps get. Without the two below, none can leave its root or look into the processes outside it. */
export const STEP_CAPABILITIES =
  "CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID".split(" ");
/** What buildah needs. They count only inside the pod's user namespace. */
export const BUILD_CAPABILITIES = [...STEP_CAPABILITIES, "SYS_ADMIN", "SYS_CHROOT"];

/** Where the pod's volumes are mounted. */
export const BuildPaths = {
  work: "/tmp/build",
  storage: "/var/lib/containers",
  /** Holds `source`, `push`, `pull/N` and `inputs/N`. */
  secrets: "/var/run/secrets/openshift.io",
  /** Holds `system`, `authorities/N` and `inputs/N`. */
  configs: "/var/run/configs/openshift.io",
  /** Holds the strategy's volumes, by their places in its list. */
  volumes: "/var/run/openshift.io/volumes",
} as const;

/** The variable `BUILD` of each container, as JSON. Every image in the spec is a `DockerImage`. */
export interface BuildOrder {
  readonly name: string;
  readonly namespace: string;
  readonly spec: BuildSpec;
}

/** The container's variable that holds the value of a strategy's variable, or of a build argument, with a `valueFrom`. */
export function indirectVariable(list: "env" | "buildArgs", index: number): string {
  return `BUILD_${list.toUpperCase()}_${index}`;
}

/** OpenShift's reasons for the failures that only the pod can know of, with its message for each. */
export const BUILD_FAILURES = {
  FetchSourceFailed: "Failed to fetch the input source.",
  InvalidContextDirectory: "The supplied context directory does not exist.",
  FetchImageContentFailed: "Failed to extract image content.",
  ManageDockerfileFailed: "Failed to prepare the dockerfile for the build.",
  PullBuilderImageFailed: "Failed pulling builder image.",
  FetchScriptsFailed: "Failed to fetch specified scripts.",
  DockerBuildFailed: "Dockerfile build strategy has failed.",
  AssembleFailed: "Assemble script failed.",
  PostCommitHookFailed: "Build failed because of post commit hook.",
  PushImageToRegistryFailed: "Failed to push the image to the registry.",
  GenericBuildFailed: "Generic Build failure - check logs for details.",
} as const;

export type BuildFailureReason = keyof typeof BUILD_FAILURES;

/** A container's termination message, as JSON. The pod has no token, so this is all that it can tell the cluster. */
export interface BuildReport {
  /** These three are set if it failed. */
  readonly reason?: string;
  readonly message?: string;
  readonly logSnippet?: string;
  readonly revision?: SourceRevision;
  /** Of the image that was pushed. */
  readonly digest?: string;
  readonly stages?: StageInfo[];
}

/** What the containers that have ended say together. One that was killed says nothing, or only the end of its log. */
export function reportOf({ status }: Pod): BuildReport {
  const reports = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])].map(({ state }) =>
    parseReport(state?.terminated?.message),
  );
  const stages = joinStages(reports.flatMap((report) => report.stages ?? []));
  return Object.assign({}, ...reports, stages.length > 0 ? { stages } : {}) as BuildReport;
}

/** A stage that was entered more than once begins with the first time, and lasts as long as all together. */
function joinStages(parts: readonly StageInfo[]): StageInfo[] {
  const stages = new Map<string | undefined, StageInfo>();
  for (const part of parts) {
    const earlier = stages.get(part.name);
    const durationMilliseconds = (earlier?.durationMilliseconds ?? 0) + (part.durationMilliseconds ?? 0);
    stages.set(part.name, { ...(earlier ?? part), durationMilliseconds });
  }
  return [...stages.values()];
}

function parseReport(message: string | undefined): BuildReport {
  if (!message) return {};
  try {
    const report: unknown = JSON.parse(message);
    if (isJsonObject(report) && Array.isArray(report["stages"]) && report["stages"].every(isJsonObject)) return report;
  } catch {
    // It is the end of the log.
  }
  return { logSnippet: message.trimEnd().split("\n").slice(-5).join("\n") };
}

export function buildPodName({ metadata }: Pick<Build, "metadata">): string {
  return `${metadata.name}-build`;
}
