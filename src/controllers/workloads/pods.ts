// Creating, deleting and counting the pods of a workload.
import { findCondition } from "../../model/conditions.ts";
import type { DeletionCause } from "../../model/deletion.ts";
import { Pod, type PodTemplateSpec } from "../../model/generated/core-v1.ts";
import { controlledBy, type Draft, isBeingDeleted, type KubeObject } from "../../model/object.ts";
import { isPodFinished, isPodReady } from "../../model/pod.ts";
import { create, event, remove, together } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import { earliest } from "../lists.ts";

/** The most pods that one decision creates or deletes, so that a change of mind is noticed soon. */
export const MOST_PODS_AT_ONCE = 500;

export function podFromTemplate(owner: KubeObject, template: PodTemplateSpec | undefined): Draft<Pod> {
  const { labels, annotations, finalizers } = template?.metadata ?? {};
  const { namespace, name } = owner.metadata;
  return {
    metadata: {
      namespace,
      generateName: `${name}-`.slice(0, 253),
      labels,
      annotations,
      finalizers,
      ownerReferences: [controlledBy(owner)],
    },
    spec: template?.spec ?? { containers: [] },
  };
}

export function createPod(draft: Draft<Pod>): Action {
  return create(Pod, draft, ({ metadata }) => ({
    type: "Normal",
    reason: "SuccessfulCreate",
    message: `Created pod: ${metadata.name}`,
  }));
}

/** Deletes the pods side by side. The events follow once all are deleted. */
export function deletePods(pods: readonly Pod[], cause: DeletionCause): Action[] {
  if (pods.length === 0) return [];
  return [
    together(pods.map((pod) => remove(Pod, pod, cause))),
    ...pods.map(({ metadata }) =>
      event({ type: "Normal", reason: "SuccessfulDelete", message: `Deleted pod: ${metadata.name}` }),
    ),
  ];
}

/** Whether the pod is being deleted and may still be running. */
export function isTerminating(pod: Pod): boolean {
  return isBeingDeleted(pod) && !isPodFinished(pod);
}

/** When the pod last became ready. Undefined if it is not ready. */
export function readySinceMs(pod: Pod): number | undefined {
  if (!isPodReady(pod)) return undefined;
  return Date.parse(findCondition(pod.status?.conditions, "Ready")?.lastTransitionTime ?? "") || 0;
}

export interface Availability {
  readonly ready: readonly Pod[];
  /** Those that have been ready for `minReadySeconds`. */
  readonly available: readonly Pod[];
  /** When the next of the others will have been. */
  readonly nextAtMs?: number;
}

export function availabilityOf(pods: readonly Pod[], minReadySeconds: number | undefined, nowMs: number): Availability {
  const ready = pods.filter(isPodReady);
  if (!minReadySeconds) return { ready, available: ready };
  const availableAtMs = (pod: Pod): number => (readySinceMs(pod) ?? 0) + minReadySeconds * 1000;
  const later = ready.map(availableAtMs).filter((atMs) => atMs > nowMs);
  return {
    ready,
    available: ready.filter((pod) => availableAtMs(pod) <= nowMs),
    nextAtMs: earliest(later),
  };
}
