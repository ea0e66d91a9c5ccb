// When each replacement of a pod fails in turn, as on a node that rejects it, replacing at once would make pods without
// end. The failed pods are themselves the record of how often that has happened, so it needs no memory.
import { backOffMs, timestamp } from "../../model/clock.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { isBeingDeleted, type KubeObject, referenceTo } from "../../model/object.ts";
import { containerStatusesOf, isPodReady } from "../../model/pod.ts";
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

  return { pruning, wait: waitToReplace(last, backOffMs(tries.length, FIRST_DELAY_MS, LONGEST_DELAY_MS), world.nowMs) };
}

/** Waits until a failed pod has been over for this long. */
export function waitToReplace(failed: Pod, delayMs: number, nowMs: number): Wait | undefined {
  const deadlineMs = endedAtMs(failed) + delayMs;
  if (deadlineMs <= nowMs) return undefined;
  const message = `Pod ${failed.metadata.name} failed (${describeEnd(failed)}). The next try is at ${timestamp(deadlineMs)}`;
  return { reason: "ReplacementBackOff", message, on: [awaiting(Pod, failed.metadata)], deadlineMs };
}

/** Why a pod has ended: its node's reason, or else that of a container. */
export function describeEnd(pod: Pod): string {
  const { reason, message } = pod.status ?? {};
  if (reason || message) return [reason, message].filter(Boolean).join(": ");
  for (const { name, state } of containerStatusesOf(pod)) {
    const end = state?.terminated;
    if (end?.exitCode) return `container ${name}: ${end.reason ?? "Error"}, exit code ${end.exitCode}`;
  }
  return isBeingDeleted(pod) ? "it was deleted" : "no reason given";
}

export function wasShortLived(pod: Pod): boolean {
  return endedAtMs(pod) - createdAtMs(pod) < SHORT_LIFE_MS;
}

function failuresSinceLastSuccess(pods: readonly Pod[]): Pod[] {
  const failed = pods.filter((pod) => pod.status?.phase === "Failed" && !isBeingDeleted(pod));
  if (failed.length === 0) return [];
  const lastSuccessMs = Math.max(...pods.filter(isPodReady).map(createdAtMs));
  return failed.filter((pod) => createdAtMs(pod) >= lastSuccessMs && wasShortLived(pod)).toSorted(oldestFirst);
}

export function endedAtMs(pod: Pod): number {
  const times = [
    ...(pod.status?.conditions ?? []).map((condition) => condition.lastTransitionTime),
    ...(pod.status?.containerStatuses ?? []).map(({ state }) => state?.terminated?.finishedAt),
  ];
  return Math.max(createdAtMs(pod), ...times.map((time) => Date.parse(time ?? "") || 0));
}
