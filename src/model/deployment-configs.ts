// A DeploymentConfig's revision N is the ReplicationController `<name>-N`. All that is known of its rollout is in that
// object's annotations, where `oc` reads and writes it too.
import { schemaOfKind } from "./definitions.ts";
import type { Container, Pod, ReplicationController } from "./generated/core-v1.ts";
import {
  type DeploymentCause,
  DeploymentConfig,
  type DeploymentConfigStatus,
  type DeploymentTriggerImageChangeParams,
} from "./generated/openshift-apps-v1.ts";
import { clone, equal, isJsonObject } from "./json.ts";
import { normalize } from "./normalize.ts";
import type { ObjectKey } from "./object.ts";

/** A label as well as an annotation. */
export const CONFIG_NAME = "openshift.io/deployment-config.name";
export const VERSION = "openshift.io/deployment-config.latest-version";
export const ENCODED_CONFIG = "openshift.io/encoded-deployment-config";
export const PHASE = "openshift.io/deployment.phase";
export const STATUS_REASON = "openshift.io/deployment.status-reason";
export const CANCELLED = "openshift.io/deployment.cancelled";
export const JOURNAL = "underway.dev/rollout";

export type Phase = "New" | "Pending" | "Running" | "Complete" | "Failed";

/** A line of a rollout's log. The output of `pod` follows it. */
export interface Entry {
  readonly atMs: number;
  readonly text: string;
  readonly pod?: string;
}

/** How far a rollout has come, and how it got there. */
export interface Journal {
  readonly format: 1;
  readonly startedAtMs: number;
  /** The index of the stage that is under way. */
  readonly stage: number;
  /** When that stage last did something. Absent until it has. */
  readonly movedAtMs?: number;
  readonly entries: readonly Entry[];
}

export function revisionKey({ metadata }: DeploymentConfig, version: number): ObjectKey {
  return { namespace: metadata.namespace, name: `${metadata.name}-${version}` };
}

export function versionOf({ metadata }: ReplicationController): number {
  const text = metadata.annotations?.[VERSION] ?? "";
  return /^\d{1,15}$/.test(text) ? Number(text) : 0;
}

export function phaseOf({ metadata }: ReplicationController): Phase {
  const phases = ["Pending", "Running", "Complete", "Failed"] as const;
  return phases.find((phase) => phase === metadata.annotations?.[PHASE]) ?? "New";
}

export function isOver(revision: ReplicationController): boolean {
  return phaseOf(revision) === "Complete" || phaseOf(revision) === "Failed";
}

export function isCancelled({ metadata }: ReplicationController): boolean {
  return metadata.annotations?.[CANCELLED]?.toLowerCase() === "true";
}

/** Anyone may edit an annotation, so one that does not parse counts as absent. */
function parsed<V>({ metadata }: ReplicationController, key: string, read: (value: unknown) => V): V | undefined {
  try {
    return read(JSON.parse(metadata.annotations?.[key] ?? ""));
  } catch {
    return undefined;
  }
}

/** The config as it was when the revision was made. */
export function configOf(revision: ReplicationController): DeploymentConfig | undefined {
  return parsed(revision, ENCODED_CONFIG, (value) => {
    const config = normalize(value, schemaOfKind(DeploymentConfig) ?? {}).value as DeploymentConfig;
    return config.spec.template ? config : undefined;
  });
}

/** `oc rollout retry` only sets the phase back to New, which discards the journal of the failed try. */
export function journalOf(revision: ReplicationController): Journal | undefined {
  if (phaseOf(revision) === "New") return undefined;
  return parsed(revision, JOURNAL, (value) => {
    const { format, startedAtMs, stage, entries } = value as Journal;
    const isEntry = (entry: unknown): boolean => isJsonObject(entry) && Number.isInteger(entry["atMs"]);
    const isSound = format === 1 && [startedAtMs, stage].every(Number.isInteger) && entries.every(isEntry);
    return isSound ? (value as Journal) : undefined;
  });
}

export function imageTriggersOf({ spec }: DeploymentConfig): DeploymentTriggerImageChangeParams[] {
  return (spec.triggers ?? []).flatMap(({ type, imageChangeParams }) =>
    type === "ImageChange" && imageChangeParams ? [imageChangeParams] : [],
  );
}

export function containersOf(
  { spec }: DeploymentConfig,
  { containerNames = [] }: DeploymentTriggerImageChangeParams,
): Container[] {
  const { containers = [], initContainers = [] } = spec.template?.spec ?? {};
  return [...containers, ...initContainers].filter(({ name }) => containerNames.includes(name));
}

/**
 * A copy with the images that `imageFor` gives for its triggers. An image that was set by hand stays until the tag
 * moves. One that was blanked, as applying the original manifest does, is filled in again.
 */
export function withTriggeredImages(
  config: DeploymentConfig,
  imageFor: (trigger: DeploymentTriggerImageChangeParams) => string | undefined,
): DeploymentConfig {
  const next = clone(config);
  for (const trigger of imageTriggersOf(next)) {
    const image = imageFor(trigger) ?? trigger.lastTriggeredImage;
    if (!image) continue;
    for (const container of containersOf(next, trigger)) {
      if (image !== trigger.lastTriggeredImage || !container.image?.trim()) container.image = image;
    }
    trigger.lastTriggeredImage = image;
  }
  return next;
}

const CAUSE_MESSAGES: Readonly<Record<string, string>> = {
  ConfigChange: "config change",
  ImageChange: "image change",
  Manual: "manual change",
};

export const NO_STATUS: DeploymentConfigStatus = {
  latestVersion: 0,
  observedGeneration: 0,
  replicas: 0,
  updatedReplicas: 0,
  availableReplicas: 0,
  unavailableReplicas: 0,
};

/** The status that asks for the next revision. It no longer tells how the last rollout ended. */
export function withNextVersion(
  status: DeploymentConfigStatus | undefined,
  causes: DeploymentCause[],
): DeploymentConfigStatus {
  return {
    ...NO_STATUS,
    ...status,
    latestVersion: (status?.latestVersion ?? 0) + 1,
    updatedReplicas: 0,
    details: { message: CAUSE_MESSAGES[causes[0]?.type ?? ""], causes },
    conditions: status?.conditions?.filter(({ type }) => type !== "Progressing"),
  };
}

/** Why a config should be rolled out, given the config of its latest revision. Empty if it should not. */
export function causesOf(config: DeploymentConfig, rolledOut: DeploymentConfig | undefined): DeploymentCause[] {
  const before = rolledOut ? imageTriggersOf(rolledOut) : [];
  const isNews = ({ automatic, from, lastTriggeredImage }: DeploymentTriggerImageChangeParams): boolean =>
    !!automatic && !before.some((old) => equal(old.from, from) && old.lastTriggeredImage === lastTriggeredImage);
  const hasChanged = !equal(config.spec.template, rolledOut?.spec.template);
  if (!hasChanged) return [];
  const images = imageTriggersOf(config).filter(isNews);
  if (images.length > 0) return images.map(({ from }) => ({ type: "ImageChange", imageTrigger: { from } }));
  return config.spec.triggers?.some(({ type }) => type === "ConfigChange") ? [{ type: "ConfigChange" }] : [];
}

/** Whether a pod is one that a revision's rollout runs: a hook, or a custom strategy. */
export function isRolloutPod({ metadata }: Pod, revision: ReplicationController): boolean {
  return !!metadata.ownerReferences?.some(({ uid, controller }) => uid === revision.metadata.uid && !controller);
}
