import { timestamp } from "../../model/clock.ts";
import { isConditionTrue, withCondition } from "../../model/conditions.ts";
import { Job, type JobStatus } from "../../model/generated/batch-v1.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { isBeingDeleted, referenceTo } from "../../model/object.ts";
import { isPodActive, isPodFinished, isPodReady } from "../../model/pod.ts";
import { event, together } from "../../reconcile/actions.ts";
import type { Action, Controller, Decision } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import { claim } from "../workloads/ownership.ts";
import { deletePods, isTerminating, MOST_PODS_AT_ONCE } from "../workloads/pods.ts";
import { type Cause, waitForPods } from "../workloads/waits.ts";
import { type Entries, makeEntries, type Progress, progressOf } from "./ledger.ts";
import { announcedOutcome, finalConditionOf, HERALDS, type Outcome, outcomeOf } from "./outcome.ts";
import { isTracked, TRACKING_FINALIZER, untrack } from "./pods.ts";
import { keepWorkers } from "./workers.ts";

const BUILT_IN_MANAGER = "kubernetes.io/job-controller";

export function isManagedHere({ spec }: Job): boolean {
  return (spec.managedBy ?? BUILT_IN_MANAGER) === BUILT_IN_MANAGER;
}

/** A Job works until it has an outcome, announces that, winds down its pods, and only then is `Complete` or `Failed`. */
export const jobController: Controller<Job> = {
  name: "job-controller",
  resource: Job,
  selects: (job) => isManagedHere(job) && !finalConditionOf(job),

  decide(job, world) {
    const { owned, transfers } = claim(world, job, Pod, job.spec.selector, undefined, TRACKING_FINALIZER);
    if (transfers.length > 0) return { actions: [together(transfers)] };
    if (isBeingDeleted(job)) return { status: statusOf(job, owned, {}) };
    const progress = progressOf(job, owned);
    const outcome = announcedOutcome(job);
    return outcome ? windDown(job, owned, progress, outcome, world) : work(job, owned, progress, world);
  },
};

function work(job: Job, pods: readonly Pod[], progress: Progress, world: World): Decision<Job> {
  const { nowMs } = world;
  const entries = makeEntries(job, pods, progress);
  const { status, actions: notices } = followSuspension(job, statusOf(job, pods, entries.counts), nowMs);
  const deadlineMs = deadlineOf(job, status);

  // Nothing is done about an outcome until it is stored: its evidence may be in the pods that would be let go.
  const outcome = outcomeOf(job, pods.filter(isPodActive), progress, nowMs >= (deadlineMs ?? Infinity));
  if (outcome) return { status: withJobCondition(status, HERALDS[outcome.type], "True", outcome, nowMs) };

  const { actions = [], wait } = keepWorkers(job, pods, progress, world);
  return { status, actions: [release(entries), ...actions, ...notices], wait, revisitAtMs: deadlineMs };
}

function windDown(job: Job, pods: readonly Pod[], progress: Progress, outcome: Outcome, world: World): Decision<Job> {
  const entries = makeEntries(job, pods, progress, outcome.type);
  const status = statusOf(job, pods, entries.counts);
  const running = pods.filter((pod) => !isPodFinished(pod));
  if (running.length === 0 && !pods.some(isTracked)) return finish(status, outcome, world.nowMs);

  // A pod is stopped only once it is accounted for, so that how it takes the signal changes no count.
  const stoppable = running.filter((pod) => isPodActive(pod) && !isTracked(pod)).slice(0, MOST_PODS_AT_ONCE);
  const message = `Job ${job.metadata.name} has ${outcome.type === "Failed" ? "failed" : "succeeded"}: ${outcome.message}`;
  const deletions = deletePods(stoppable, { reason: outcome.reason, message, causedBy: referenceTo(job) });
  return { status, actions: [release(entries), ...deletions], wait: waitForPods(running) };
}

function finish(status: JobStatus, outcome: Outcome, nowMs: number): Decision<Job> {
  const { type, reason, message } = outcome;
  const { startTime = timestamp(nowMs) } = status;
  const ended = { ...withJobCondition(status, type, "True", outcome, nowMs), startTime };
  if (type === "Failed") return { status: ended, actions: [event({ type: "Warning", reason, message })] };
  return {
    status: { ...ended, completionTime: timestamp(Math.max(nowMs, Date.parse(startTime))) },
    actions: [event({ type: "Normal", reason: "Completed", message: "Job completed" })],
  };
}

function release({ releasable }: Entries): Action {
  return together(releasable.slice(0, MOST_PODS_AT_ONCE).map(untrack));
}

function statusOf(job: Job, pods: readonly Pod[], counts: Entries["counts"]): JobStatus {
  const active = pods.filter(isPodActive);
  return {
    ...job.status,
    ...counts,
    active: active.length,
    ready: active.filter(isPodReady).length,
    terminating: pods.filter(isTerminating).length,
  };
}

/** The clock starts when the Job first may run, and again each time that it is resumed. */
function followSuspension(job: Job, status: JobStatus, nowMs: number): { status: JobStatus; actions: Action[] } {
  const { suspend = false } = job.spec;
  const isChange = suspend !== isConditionTrue(status.conditions, "Suspended");
  const starts = !suspend && (isChange || !status.startTime);
  const timed = starts ? { ...status, startTime: timestamp(nowMs) } : status;
  if (!isChange) return { status: timed, actions: [] };
  const [reason, message] = suspend ? ["Suspended", "Job suspended"] : ["Resumed", "Job resumed"];
  return {
    status: withJobCondition(
      timed,
      "Suspended",
      suspend ? "True" : "False",
      { reason: `Job${reason}`, message },
      nowMs,
    ),
    actions: [event({ type: "Normal", reason, message })],
  };
}

function deadlineOf({ spec: { suspend, activeDeadlineSeconds } }: Job, { startTime }: JobStatus): number | undefined {
  if (suspend || activeDeadlineSeconds === undefined || !startTime) return undefined;
  return Date.parse(startTime) + activeDeadlineSeconds * 1000;
}

function withJobCondition(status: JobStatus, type: string, value: string, cause: Cause, nowMs: number): JobStatus {
  const { reason, message } = cause;
  const condition = { type, status: value, reason, message, lastProbeTime: timestamp(nowMs) };
  return { ...status, conditions: withCondition(status.conditions, condition, nowMs) };
}
