// What ties a Build to its BuildConfig and to its images. The API and the controllers both go by it.
import type { ObjectReference } from "./generated/core-v1.ts";
import type { Build, BuildConfig, BuildStatus, BuildStrategy, BuildSpec } from "./generated/openshift-build-v1.ts";
import { timestamp } from "./clock.ts";
import { withCondition } from "./conditions.ts";
import { keyOf } from "./object.ts";
import type { Index } from "./table.ts";

/** A label, cut to fit, and an annotation with the whole name. */
export const CONFIG_NAME = "openshift.io/build-config.name";
export const CONFIG_PAUSED = "openshift.io/build-config.paused";
export const BUILD_NUMBER = "openshift.io/build.number";
export const POD_NAME = "openshift.io/build.pod-name";
export const RUN_POLICY = "openshift.io/build.start-policy";
/** On a binary build until its upload begins. */
export const UPLOAD_AWAITED = "underway.dev/upload-awaited";
/** How long the request with a binary input is held for its build to start. */
export const UPLOAD_HOLD_MS = 5 * 60_000;

const FINAL_PHASES = ["Complete", "Failed", "Error", "Cancelled"];
export const BUILD_PHASES = ["New", "Pending", "Running", ...FINAL_PHASES];

/** What a Build takes from its BuildConfig. */
export type CommonSpec = Omit<BuildSpec, "triggeredBy">;

export function phaseOf({ status }: Pick<Build, "status">): string {
  return status?.phase || "New";
}

export function isBuildFinished(build: Pick<Build, "status">): boolean {
  return FINAL_PHASES.includes(phaseOf(build));
}

/** Each phase that a build has been in is a condition, and the present one is true. */
export function withPhaseConditions(status: BuildStatus, nowMs: number): BuildStatus {
  const { phase, reason, message } = status;
  let conditions = status.conditions ?? [];
  const types = new Set([...conditions.map(({ type }) => type).filter((type) => BUILD_PHASES.includes(type)), phase]);
  for (const type of types) {
    const next = type === phase ? { type, status: "True", reason, message } : { type, status: "False" };
    const isSame = conditions.some(
      (old) =>
        old.type === type && old.status === next.status && old.reason === next.reason && old.message === next.message,
    );
    if (!isSame) conditions = withCondition(conditions, { ...next, lastUpdateTime: timestamp(nowMs) }, nowMs);
  }
  return { ...status, conditions };
}

export function configNameOf({ metadata: { annotations, labels } }: Build): string | undefined {
  return annotations?.[CONFIG_NAME] ?? labels?.[CONFIG_NAME] ?? labels?.["buildconfig"];
}

/** By the `keyOf` their BuildConfig. */
export const buildsByConfig: Index<Build> = (build) => {
  const name = configNameOf(build);
  return name ? [keyOf({ namespace: build.metadata.namespace, name })] : [];
};

/** 0 for a build that no BuildConfig numbered. */
export function numberOf({ metadata }: Build): number {
  return Number(metadata.annotations?.[BUILD_NUMBER]) || 0;
}

export function isPaused({ metadata }: BuildConfig): boolean {
  return metadata.annotations?.[CONFIG_PAUSED]?.toLowerCase() === "true";
}

/** The image that a build starts from. A Docker build may leave that to its Dockerfile. */
export function baseImageOf(strategy: BuildStrategy): ObjectReference | undefined {
  return (strategy.sourceStrategy ?? strategy.dockerStrategy ?? strategy.customStrategy)?.from;
}

/** The base image, and those from which files are copied. */
export function inputImagesOf({ strategy, source }: CommonSpec): ObjectReference[] {
  return [baseImageOf(strategy) ?? [], (source?.images ?? []).map(({ from }) => from)].flat();
}

export interface ImageTrigger {
  /** An ImageStreamTag, with its namespace. */
  readonly from: ObjectReference;
  readonly paused: boolean;
  /** The image that the tag stood for at the latest build. */
  readonly lastImage?: string;
}

/** `namespace/stream:tag`. */
export function tagKeyOf({ namespace, name = "" }: ObjectReference, ownNamespace?: string): string {
  return keyOf({ namespace: namespace || ownNamespace, name });
}

export function imageTriggersOf({ metadata: { namespace }, spec, status }: BuildConfig): ImageTrigger[] {
  return (spec.triggers ?? []).flatMap(({ type, imageChange }) => {
    const from = imageChange?.from ?? baseImageOf(spec.strategy);
    if (type !== "ImageChange" || from?.kind !== "ImageStreamTag") return [];
    const key = tagKeyOf(from, namespace);
    const last = status.imageChangeTriggers?.find((known) => tagKeyOf(known.from ?? {}, namespace) === key);
    return {
      from: { kind: from.kind, namespace: from.namespace || namespace, name: from.name },
      paused: imageChange?.paused === true,
      lastImage: last?.lastTriggeredImageID,
    };
  });
}

/** The config's `status.imageChangeTriggers`, once a build has used these images, which are given by `tagKeyOf`. */
export function triggerStatusAfter(
  config: BuildConfig,
  images: Readonly<Record<string, unknown>>,
  nowMs: number,
): BuildConfig["status"]["imageChangeTriggers"] {
  return imageTriggersOf(config).map(({ from: { namespace, name }, lastImage }) => {
    const key = tagKeyOf({ namespace, name });
    const image = images[key];
    if (typeof image !== "string") return { from: { namespace, name } };
    if (image !== lastImage)
      return { from: { namespace, name }, lastTriggeredImageID: image, lastTriggerTime: timestamp(nowMs) };
    const known = config.status.imageChangeTriggers?.find(
      ({ from = {} }) => tagKeyOf(from, config.metadata.namespace) === key,
    );
    return known ?? { from: { namespace, name } };
  });
}
