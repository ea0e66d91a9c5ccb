// When each replacement of a pod fails in turn, as on a node that rejects it, replacing at once would make pods without
// end. The failed pods are themselves the record of how often that has happened, so it needs no memory.
import { backOffMs, timestamp } from "../../model/clock.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { isBeingDeleted, type KubeObject, referenceTo } from "../../model/object.ts";
import { isPodReady } from "../../model/pod.ts";
import { remove } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { createdAtMs, groupBy, oldestFirst } from "../lists.ts";

/** A pod that lived longer than this before it failed says nothing about its replacement. */
const SHORT_LIFE_MS = 10 * 60_000;
const FIRST_DELAY_MS = 1000;
const LONGEST_DELAY_MS = 5 * 60_000;
/** Enough to reach the longest delay. */
const FAILURES_KEPT = 10;

export interface BackOff {
  /** Set while no replacement may be created. */
  readonly wait?: Wait;
  /** Deletes the failed pods that add nothing to the record. */
  readonly pruning: readonly Action[];
}

export function backOffAfterFailures(owner: KubeObject, pods: readonly Pod[], world: World): BackOff {
  const failed = world.profile === "upstream" ? [] : failuresSinceLastSuccess(pods);
  const last = failed.at(-1);
  if (!last) return { pruning: [] };

  // Pods that were created in the same second were one try. The last of each stands for it.
  const tries = [...groupBy(failed, createdAtMs).values()].map((group) => group.at(-1));
  const kept = failed.length > FAILURES_KEPT ? tries.slice(-FAILURES_KEPT) : failed;
  const cause = {
    reason: "FailedPodLimit",
    message: `The pods of ${owner.kind} ${owner.metadata.name} keep failing, and at most ${FAILURES_KEPT} are kept`,
    causedBy: referenceTo(owner),
  };
  const pruning = failed.filter((pod) => !kept.includes(pod)).map((pod) => remove(Pod, pod, cause));

  const deadlineMs = failedAtMs(last) + backOffMs(tries.length, FIRST_DELAY_MS, LONGEST_DELAY_MS);
  if (deadlineMs <= world.nowMs) return { pruning };
  const why = [last.status?.reason, last.status?.message].filter(Boolean).join(": ") || "no reason given";
  const message = `Pod ${last.metadata.name} failed (${why}). The next try is at ${timestamp(deadlineMs)}`;
  return { pruning, wait: { reason: "ReplacementBackOff", message, on: [awaiting(Pod, last.metadata)], deadlineMs } };
}

function failuresSinceLastSuccess(pods: readonly Pod[]): Pod[] {
  const failed = pods.filter((pod) => pod.status?.phase === "Failed" && !isBeingDeleted(pod));
  if (failed.length === 0) return [];
  const lastSuccessMs = Math.max(...pods.filter(isPodReady).map(createdAtMs));
  return failed
    .filter((pod) => createdAtMs(pod) >= lastSuccessMs && failedAtMs(pod) - createdAtMs(pod) < SHORT_LIFE_MS)
    .toSorted(oldestFirst);
}

function failedAtMs(pod: Pod): number {
  const times = [
    ...(pod.status?.conditions ?? []).map((condition) => condition.lastTransitionTime),
    ...(pod.status?.containerStatuses ?? []).map(({ state }) => state?.terminated?.finishedAt),
  ];
  return Math.max(createdAtMs(pod), ...times.map((time) => Date.parse(time ?? "") || 0));
}
