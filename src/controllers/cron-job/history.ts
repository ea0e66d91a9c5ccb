// What a CronJob knows and keeps of the Jobs that it has started.
import { type CronJob, type CronJobStatus, Job } from "../../model/generated/batch-v1.ts";
import { isBeingDeleted, referenceTo } from "../../model/object.ts";
import { timestamp } from "../../model/clock.ts";
import type { DeletionCause } from "../../model/deletion.ts";
import { event, remove } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import { finalConditionOf } from "../job/outcome.ts";

/** The run that a Job stands for. One that a person has made from the CronJob does not have it. */
export const SCHEDULED_AT = "batch.kubernetes.io/cronjob-scheduled-timestamp";

const LIMITS = [
  ["Complete", "successfulJobsHistoryLimit"],
  ["Failed", "failedJobsHistoryLimit"],
] as const;

function scheduledAt({ metadata }: Job): string | undefined {
  const atMs = Date.parse(metadata.annotations?.[SCHEDULED_AT] ?? "");
  return Number.isNaN(atMs) ? undefined : timestamp(atMs);
}

export function isRunning(job: Job): boolean {
  return scheduledAt(job) !== undefined && !finalConditionOf(job);
}

/** The Jobs are themselves the record of the runs, so a crash between creating one and noting it repeats nothing. */
export function statusOf({ status }: CronJob, jobs: readonly Job[]): CronJobStatus {
  const latest = (times: (string | undefined)[]): string | undefined => times.filter(Boolean).toSorted().at(-1);
  return {
    active: jobs.filter(isRunning).map(referenceTo),
    lastScheduleTime: latest([status?.lastScheduleTime, ...jobs.map(scheduledAt)]),
    lastSuccessfulTime: latest([status?.lastSuccessfulTime, ...jobs.map((job) => job.status?.completionTime)]),
  };
}

export function reportFinished({ status }: CronJob, jobs: readonly Job[]): Action[] {
  return jobs.flatMap((job) => {
    const { type } = finalConditionOf(job) ?? {};
    if (!type || !status?.active?.some(({ uid }) => uid === job.metadata.uid)) return [];
    const message = `Saw completed job: ${job.metadata.name}, condition: ${type}`;
    return event({ type: "Normal", reason: "SawCompletedJob", message });
  });
}

/** `jobs` has the oldest first. */
export function pruneJobs(cronJob: CronJob, jobs: readonly Job[]): Action[] {
  return LIMITS.flatMap(([type, field]) => {
    const limit = cronJob.spec[field] ?? Infinity;
    const finished = jobs.filter((job) => finalConditionOf(job)?.type === type && !isBeingDeleted(job));
    const message = `The ${field} of CronJob ${cronJob.metadata.name} is ${limit}`;
    const cause = { reason: "HistoryLimit", message, causedBy: referenceTo(cronJob) };
    return finished.slice(0, Math.max(0, finished.length - limit)).flatMap((job) => deleteJob(job, cause));
  });
}

export function deleteJob(job: Job, cause: DeletionCause): Action[] {
  return [
    remove(Job, job, cause, { propagationPolicy: "Background" }),
    event({ type: "Normal", reason: "SuccessfulDelete", message: `Deleted job ${job.metadata.name}` }),
  ];
}
