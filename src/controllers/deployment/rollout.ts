import type { Deployment, ReplicaSet } from "../../model/generated/apps-v1.ts";
import { oldestFirst } from "../lists.ts";
import type { Replicated } from "../replica-set/replicas.ts";
import { podCount } from "../workloads/amounts.ts";
import { hasTemplateOf } from "./revisions.ts";

/** A Deployment, its ReplicaSets, and its limits as plain numbers. */
export interface Rollout {
  readonly deployment: Deployment;
  readonly replicas: number;
  readonly maxSurge: number;
  readonly maxUnavailable: number;
  /** The set that has the Deployment's template, once it exists. */
  readonly current?: ReplicaSet;
  /** The other sets, oldest first. */
  readonly old: readonly ReplicaSet[];
  /** The old sets, then the current one. */
  readonly all: readonly ReplicaSet[];
}

/** The sizes that sets should have next. A set that is not named keeps its size. */
export type Sizes = ReadonlyMap<ReplicaSet, number>;

export function rolloutOf(deployment: Deployment, sets: readonly ReplicaSet[]): Rollout {
  const sorted = sets.toSorted(oldestFirst);
  const current = sorted.find((set) => hasTemplateOf(deployment, set));
  const old = sorted.filter((set) => set !== current);
  const { replicas = 1, strategy } = deployment.spec;
  const rollout = { deployment, replicas, current, old, all: current ? [...old, current] : old };
  if (isRecreate(deployment)) return { ...rollout, maxSurge: 0, maxUnavailable: 0 };

  const maxSurge = podCount(strategy?.rollingUpdate?.maxSurge, replicas, Math.ceil);
  const maxUnavailable = podCount(strategy?.rollingUpdate?.maxUnavailable, replicas, Math.floor);
  // Rounding may leave no room either way, and then nothing could ever move.
  return { ...rollout, maxSurge, maxUnavailable: Math.min(replicas, maxUnavailable || Number(maxSurge === 0)) };
}

export function isRecreate(deployment: Deployment): boolean {
  return deployment.spec.strategy?.type === "Recreate";
}

export function sizeOf(set: Replicated | undefined): number {
  return set?.spec.replicas ?? 0;
}

/** A set's status lags behind its spec. Pods that it is about to delete must not be counted on. */
export function availableIn(set: Replicated): number {
  return Math.min(set.status?.availableReplicas ?? 0, sizeOf(set));
}

/** The pods that a set has or is about to have, whichever are more. */
export function podsIn(set: Replicated): number {
  return Math.max(set.status?.replicas ?? 0, sizeOf(set));
}

/** Whether a set has no pods, and none can still be on their way. */
export function isEmpty(set: Replicated): boolean {
  return podsIn(set) === 0 && (set.status?.observedGeneration ?? 0) >= (set.metadata.generation ?? 0);
}
