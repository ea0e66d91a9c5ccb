import { withCondition } from "../model/conditions.ts";
import type { DeletionCause } from "../model/deletion.ts";
import { Pod, type PodStatus } from "../model/generated/core-v1.ts";
import type { DeleteOptions } from "../model/generated/meta-v1.ts";
import { patch, remove } from "../reconcile/actions.ts";
import type { Action } from "../reconcile/controller.ts";

export const DISRUPTION_TARGET = "DisruptionTarget";

/** A pod that is still not deleted this long after its disruption was announced is taken to have been spared. */
export const DISRUPTION_TIMEOUT_MS = 2 * 60_000;

export interface Disruption {
  /** The reason of the pod's DisruptionTarget condition. Jobs' failure policies match on upstream's words. */
  readonly reason: string;
  readonly cause: DeletionCause;
  readonly phase?: PodStatus["phase"];
  readonly options?: DeleteOptions;
}

/** Deletes a pod that is not itself at fault, and first says so on the pod, where its owner can see it. */
export function disrupt(pod: Pod, { reason, cause, phase, options }: Disruption, nowMs: number): Action[] {
  const target = { type: DISRUPTION_TARGET, status: "True", reason, message: cause.message };
  const conditions = withCondition([], { ...target, observedGeneration: pod.metadata.generation }, nowMs);
  const change = { metadata: { uid: pod.metadata.uid }, status: { phase, conditions } };
  return [patch(Pod, pod, change, { type: "strategic", subresource: "status" }), remove(Pod, pod, cause, options)];
}
