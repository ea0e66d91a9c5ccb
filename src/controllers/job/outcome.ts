// When a Job is over, and how. Reasons and messages are upstream's, which clients match.
import { findCondition, isConditionTrue } from "../../model/conditions.ts";
import type { Job, JobCondition, SuccessPolicyRule } from "../../model/generated/batch-v1.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import { containerStatusesOf } from "../../model/pod.ts";
import { oldestFirst, sumOf } from "../lists.ts";
import type { Cause } from "../workloads/waits.ts";
import { ruleOn } from "./failure-policy.ts";
import { Indexes } from "./indexes.ts";
import type { Progress } from "./ledger.ts";

/** Each final condition, and the one that announces it while the last pods are stopping. */
export const HERALDS = { Failed: "FailureTarget", Complete: "SuccessCriteriaMet" } as const;
const TYPES = ["Failed", "Complete"] as const;

export interface Outcome extends Cause {
  readonly type: keyof typeof HERALDS;
}

/** The `Complete` or `Failed` condition of a Job that has finished. */
export function finalConditionOf({ status }: Job): JobCondition | undefined {
  return status?.conditions?.find((it) => (it.type === "Complete" || it.type === "Failed") && it.status === "True");
}

/** Once it is announced, an outcome stands. */
export function announcedOutcome({ status }: Job): Outcome | undefined {
  const type = TYPES.find((each) => isConditionTrue(status?.conditions, HERALDS[each]));
  if (!type) return undefined;
  const { reason = type, message = "" } = findCondition(status?.conditions, HERALDS[type]) ?? {};
  return { type, reason, message };
}

/** Failure is looked for first. */
export function outcomeOf(
  job: Job,
  active: readonly Pod[],
  progress: Progress,
  isOverdue: boolean,
): Outcome | undefined {
  const failure = failureOf(job, active, progress, isOverdue);
  if (failure) return { type: "Failed", ...failure };
  const success = successOf(job, active, progress);
  return success && { type: "Complete", ...success };
}

function failureOf(job: Job, active: readonly Pod[], progress: Progress, isOverdue: boolean): Cause | undefined {
  const { backoffLimit = Infinity, maxFailedIndexes = Infinity, completions = Infinity } = job.spec;
  const { failures, failed, failedIndexes, succeeded } = progress;
  const rulings = failures.toSorted(oldestFirst).map((pod) => ruleOn(pod, job));
  const fatal = rulings.find(({ action }) => action === "FailJob");
  if (fatal?.message) return { reason: "PodFailurePolicy", message: fatal.message };
  if (failed > backoffLimit || restartsOf(job, active) >= Math.max(1, backoffLimit))
    return { reason: "BackoffLimitExceeded", message: "Job has reached the specified backoff limit" };
  if (isOverdue) return { reason: "DeadlineExceeded", message: "Job was active longer than specified deadline" };
  if (failedIndexes.size > maxFailedIndexes) {
    const message = "Job has exceeded the specified maximal number of failed indexes";
    return { reason: "MaxFailedIndexesExceeded", message };
  }
  if (failedIndexes.size > 0 && failedIndexes.size + succeeded >= completions)
    return { reason: "FailedIndexes", message: "Job has failed indexes" };
  return undefined;
}

/** Containers that are restarted in place use up the back-off limit too. */
function restartsOf({ spec }: Job, active: readonly Pod[]): number {
  if (spec.template.spec?.restartPolicy !== "OnFailure") return 0;
  return sumOf(active.flatMap(containerStatusesOf), ({ restartCount }) => restartCount);
}

function successOf({ spec }: Job, active: readonly Pod[], progress: Progress): Cause | undefined {
  // Without `completions` the pods share a queue, and the first to succeed has found it empty.
  const { completions = 1, successPolicy } = spec;
  const place = successPolicy?.rules.findIndex((rule) => isMet(rule, progress.completedIndexes, completions)) ?? -1;
  if (place >= 0) return { reason: "SuccessPolicy", message: `Matched rules at index ${place}` };
  if (progress.succeeded < completions || active.length > 0) return undefined;
  return { reason: "CompletionsReached", message: "Reached expected number of succeeded pods" };
}

function isMet({ succeededIndexes, succeededCount }: SuccessPolicyRule, done: Indexes, completions: number): boolean {
  const named = Indexes.parse(succeededIndexes ?? `0-${completions - 1}`, completions);
  const namedAndDone = named.size + done.size - named.union(done).size;
  return namedAndDone > 0 && namedAndDone >= (succeededCount ?? named.size);
}
