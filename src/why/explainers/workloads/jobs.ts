import { findCondition, isConditionTrue } from "../../../model/conditions.ts";
import { CronJob, Job } from "../../../model/generated/batch-v1.ts";
import { Pod } from "../../../model/generated/core-v1.ts";
import { controllerOf, referenceTo } from "../../../model/object.ts";
import { isPodFinished } from "../../../model/pod.ts";
import { shell } from "../../../model/shell.ts";
import { citeCondition, citeEvent, citeField } from "../../evidence.ts";
import { lastSeenMs } from "../../snapshot.ts";
import type { Explainer, Inquiry, Trouble } from "../../trouble.ts";
import { ageMs, msOf, settling, target, WILL_NOT_HELP } from "../../wording.ts";
import { explainShortfall } from "./shortfall.ts";

const RECENT_MS = 24 * 3_600_000;
const MISSED = new Set([
  "JobAlreadyActive",
  "TooManyMissedTimes",
  "MissSchedule",
  "FailedCreate",
  "UnparseableSchedule",
  "UnknownTimeZone",
]);

export const jobExplainer: Explainer<Job> = {
  kind: Job,
  explain(job, inquiry) {
    const { conditions, active = 0 } = job.status ?? {};
    if (isConditionTrue(conditions, "Complete")) return undefined;
    if (isConditionTrue(conditions, "Failed")) return explainFailure(job, inquiry);
    if (job.spec.suspend) return settling(job, "Suspended", "is suspended, until someone resumes it");
    const live = inquiry.snapshot.controlled(Pod, job).filter((pod) => !isPodFinished(pod));
    if (active > 0 && live.every((pod) => !inquiry.troubleOf(pod))) return undefined;
    const evidence = [citeField(job, "status.active", active)];
    const link = { about: referenceTo(job), reason: "JobUnfinished", says: "is not getting on", evidence };
    return explainShortfall(job, link, 1, inquiry);
  },
};

function explainFailure(job: Job, { snapshot, troubleOf }: Inquiry): Trouble {
  const failed = findCondition(job.status?.conditions, "Failed");
  const about = referenceTo(job);
  const link = {
    about,
    reason: "JobFailed",
    says:
      failed?.reason === "DeadlineExceeded"
        ? `failed at its deadline of ${job.spec.activeDeadlineSeconds} s`
        : "has failed",
    evidence: failed ? [citeCondition(job, failed)] : [],
    sinceMs: msOf(failed?.lastTransitionTime),
    // Its CronJob says whether it matters.
    isPast: controllerOf(job) !== undefined || ageMs(failed?.lastTransitionTime, snapshot) > RECENT_MS,
  };
  const because = snapshot.controlled(Pod, job).flatMap((pod) => troubleOf(pod) ?? []);
  if (because.length > 0 && failed?.reason !== "DeadlineExceeded") return { ...link, because };
  const summary = "Mend it, then delete it and create it again: a failed Job never starts another pod";
  return {
    ...link,
    waiting: WILL_NOT_HELP,
    fixes: [{ summary, command: shell`kubectl describe ${target(about)}`, risk: "none" }],
  };
}

export const cronJobExplainer: Explainer<CronJob> = {
  kind: CronJob,
  explain(cron, { snapshot, troubleOf }) {
    const about = referenceTo(cron);
    const [latest] = snapshot
      .controlled(Job, cron)
      .toSorted((a, b) => b.metadata.creationTimestamp.localeCompare(a.metadata.creationTimestamp));
    const trouble = latest && troubleOf(latest);
    const last = cron.status?.lastScheduleTime;
    const evidence = [citeField(cron, "status.lastScheduleTime", last)];
    if (trouble)
      return {
        about,
        reason: "LastRunFails",
        says: "has trouble with its latest run",
        evidence,
        because: [trouble],
        isPast: cron.spec.suspend,
      };
    const missed = snapshot
      .eventsAbout(about)
      .findLast((event) => MISSED.has(event.reason ?? "") && lastSeenMs(event) > (msOf(last) ?? 0) + 1000);
    const isBlocked = missed?.reason === "JobAlreadyActive";
    if (!missed || cron.spec.suspend || (isBlocked && !cron.status?.active?.length)) return undefined;
    const command =
      isBlocked && latest ? shell`kubectl delete ${target(referenceTo(latest))}` : shell`kubectl edit ${target(about)}`;
    return {
      about,
      reason: "RunsMissed",
      says: isBlocked
        ? `skips its runs while Job ${latest?.metadata.name} is still running`
        : "does not start its runs",
      evidence: [citeEvent(missed), ...evidence],
      waiting: { helps: isBlocked ? "perhaps" : "no" },
      fixes: [
        isBlocked
          ? { summary: "End that run", command, risk: "high", caution: "its work is cut short" }
          : { summary: "Mend what the event names", command, risk: "low" },
      ],
    };
  },
};
