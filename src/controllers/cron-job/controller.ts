import { timestamp } from "../../model/clock.ts";
import { CronJob, Job } from "../../model/generated/batch-v1.ts";
import { controlledBy, isBeingDeleted, referenceTo } from "../../model/object.ts";
import { parseSchedule } from "../../model/schedule.ts";
import { create } from "../../reconcile/actions.ts";
import type { Action, Controller } from "../../reconcile/controller.ts";
import { awaiting, type Wait, WAITING } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { waitForTriggers } from "../image-triggers/controller.ts";
import { oldestFirst } from "../lists.ts";
import type { Plan } from "../workloads/plans.ts";
import { causeIn, waitForRuns } from "../workloads/waits.ts";
import { deleteJob, isRunning, pruneJobs, reportFinished, SCHEDULED_AT, statusOf } from "./history.ts";
import { latestRun, nextRun, zonedTimestamp } from "./times.ts";

/** Of the runs that are due, only the latest is made up for. */
export const cronJobController: Controller<CronJob> = {
  name: "cronjob-controller",
  resource: CronJob,

  decide(cronJob, world) {
    const { metadata, spec, status: stored } = cronJob;
    const jobs = world.controlled(Job, cronJob).toSorted(oldestFirst);
    const status = statusOf(cronJob, jobs);
    if (isBeingDeleted(cronJob)) return { status };

    // A Job may go only once the stored status has what it tells.
    const isRecorded =
      status.lastScheduleTime === stored?.lastScheduleTime && status.lastSuccessfulTime === stored?.lastSuccessfulTime;
    const upkeep = [...reportFinished(cronJob, jobs), ...(isRecorded ? pruneJobs(cronJob, jobs) : [])];
    const runWait = world.failure ? undefined : waitForRuns(Job, jobs.filter(isRunning));
    if (spec.suspend) return { status, actions: upkeep, wait: runWait };
    const imageWait = waitForTriggers(CronJob, cronJob, world);
    if (imageWait) return { status, actions: upkeep, wait: imageWait };

    const schedule = parseSchedule(spec.schedule);
    const sinceMs = Date.parse(status.lastScheduleTime ?? metadata.creationTimestamp);
    const dueMs = latestRun(schedule, spec.timeZone, sinceMs, world.nowMs);
    const nextMs = nextRun(schedule, spec.timeZone, dueMs ?? sinceMs);
    const { actions = [], wait } = dueMs === undefined ? {} : startRun(cronJob, dueMs, jobs.filter(isRunning), world);
    return {
      status,
      actions: [...actions, ...upkeep],
      wait: nextMs === undefined ? waitForRealDate(cronJob) : (wait ?? runWait),
      revisitAtMs: nextMs,
    };
  },
};

function startRun(cronJob: CronJob, dueMs: number, running: readonly Job[], world: World): Plan {
  const { metadata, spec } = cronJob;
  const run = `The run of ${timestamp(dueMs)}`;
  // The deadline is in whole seconds, and its last one counts.
  const tooLateMs =
    spec.startingDeadlineSeconds === undefined ? undefined : dueMs + (spec.startingDeadlineSeconds + 1) * 1000;
  if (tooLateMs !== undefined && world.nowMs >= tooLateMs) {
    const message = `${run} did not start within startingDeadlineSeconds (${spec.startingDeadlineSeconds}), and is left out`;
    return { wait: { reason: "MissSchedule", message, on: [] } };
  }

  const key = { namespace: metadata.namespace, name: `${metadata.name}-${Math.floor(dueMs / 60_000)}` };
  if (world.get(Job, key)) {
    const message = `${run} needs the name of Job ${key.name}, which exists`;
    return { wait: { reason: "JobNameTaken", message, on: [awaiting(Job, key)], deadlineMs: tooLateMs } };
  }

  const [blocker] = spec.concurrencyPolicy === "Forbid" ? running : [];
  if (blocker) {
    const cause = causeIn(blocker.status?.conditions, WAITING, "True");
    const message = `${run} waits for Job ${blocker.metadata.name} to finish, as concurrencyPolicy is Forbid${cause ? `. ${cause.message}` : ""}`;
    return {
      wait: { reason: "JobAlreadyActive", message, on: [awaiting(Job, blocker.metadata)], deadlineMs: tooLateMs },
    };
  }

  const message = `CronJob ${metadata.name} has the concurrencyPolicy Replace, and its run of ${timestamp(dueMs)} was due`;
  const cause = { reason: "ReplacedByNextRun", message, causedBy: referenceTo(cronJob) };
  const replaced = spec.concurrencyPolicy === "Replace" ? running : [];
  return { actions: [...replaced.flatMap((job) => deleteJob(job, cause)), createJob(cronJob, key.name, dueMs)] };
}

function createJob(cronJob: CronJob, name: string, dueMs: number): Action {
  const { jobTemplate, timeZone } = cronJob.spec;
  const metadata = {
    namespace: cronJob.metadata.namespace,
    name,
    labels: jobTemplate.metadata?.labels,
    annotations: { ...jobTemplate.metadata?.annotations, [SCHEDULED_AT]: zonedTimestamp(dueMs, timeZone) },
    ownerReferences: [controlledBy(cronJob)],
  };
  return create(Job, { metadata, spec: jobTemplate.spec ?? { template: {} } }, () => ({
    type: "Normal",
    reason: "SuccessfulCreate",
    message: `Created job ${name}`,
  }));
}

function waitForRealDate({ spec }: CronJob): Wait {
  return { reason: "InvalidSchedule", message: `No date matches the schedule "${spec.schedule}"`, on: [] };
}
