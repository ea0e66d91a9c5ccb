import type { Field } from "../../../model/field.ts";
import type { Job } from "../../../model/generated/batch-v1.ts";
import { equal } from "../../../model/json.ts";
import { validateCounts } from "../apps/workload.ts";
import { uniqueness } from "../rules.ts";
import { countIndexes } from "./job-spec.ts";

type Report = (field: string, problem: string, isMissing?: boolean) => void;

const CONTRADICTIONS = [
  ["Complete", "Failed"],
  ["Complete", "FailureTarget"],
  ["SuccessCriteriaMet", "Failed"],
  ["SuccessCriteriaMet", "FailureTarget"],
] as const;

/** Each outcome, and the condition that announces it while the last pods are stopping. */
const OUTCOMES = [
  ["Complete", "SuccessCriteriaMet"],
  ["Failed", "FailureTarget"],
] as const;

function has({ status }: Job, type: string): boolean {
  return status?.conditions?.some((condition) => condition.type === type && condition.status === "True") ?? false;
}

function checkConditions(job: Job, old: Job, report: Report): void {
  if (equal(job.status?.conditions, old.status?.conditions)) return;
  for (const [one, other] of CONTRADICTIONS) {
    if (has(job, one) && has(job, other)) report("conditions", `cannot set ${one}=True and ${other}=True conditions`);
  }
  for (const [outcome, herald] of OUTCOMES) {
    if (has(job, outcome) && !has(job, herald))
      report("conditions", `cannot set ${outcome}=True condition without the ${herald}=true condition`);
  }
  for (const type of OUTCOMES.flat()) {
    if (has(old, type) && !has(job, type)) report("conditions", `cannot disable the terminal ${type}=True condition`);
  }
}

function checkEnding(job: Job, old: Job, report: Report): void {
  const { spec, status = {} } = job;
  const { startTime, completionTime, uncountedTerminatedPods = {} } = status;
  if (has(job, "Complete") && !completionTime) report("completionTime", "is required for Complete jobs", true);
  if (completionTime && !has(job, "Complete"))
    report("completionTime", "cannot be set without the Complete=True condition");
  if (completionTime && old.status?.completionTime && completionTime !== old.status.completionTime)
    report("completionTime", "field is immutable");
  if (startTime && completionTime && completionTime < startTime)
    report("completionTime", "must not be before startTime");
  if (!has(job, "Complete") && !has(job, "Failed")) return;
  if (!startTime && !(spec.suspend && spec.completions === 0))
    report("startTime", "is required for a finished job", true);
  for (const name of ["active", "terminating"] as const) {
    if (status[name]) report(name, "must be 0 for a finished job");
  }
  if (!equal(uncountedTerminatedPods, {})) report("uncountedTerminatedPods", "must be empty for a finished job");
}

function checkStart(job: Job, old: Job, report: Report): void {
  const isResuming = has(old, "Suspended") && !has(job, "Suspended");
  if (old.status?.startTime && job.status?.startTime !== old.status.startTime && !job.spec.suspend && !isResuming)
    report("startTime", "cannot be changed or removed while the job is not suspended", true);
}

function checkProgress({ spec, status = {} }: Job, old: Job, report: Report): void {
  if ((status.ready ?? 0) > (status.active ?? 0)) report("ready", "cannot set more ready pods than active");
  if ((status.failed ?? 0) < (old.status?.failed ?? 0)) report("failed", "cannot decrease the failed counter");
  // An Indexed Job can be scaled down, and then forgets the indexes that it no longer has.
  const isElastic = spec.completionMode === "Indexed" && spec.completions === spec.parallelism;
  if (!isElastic && (status.succeeded ?? 0) < (old.status?.succeeded ?? 0))
    report("succeeded", "cannot decrease the succeeded counter");
  for (const name of ["completedIndexes", "failedIndexes"] as const) {
    const indexes = status[name];
    if (!indexes || indexes === old.status?.[name]) continue;
    if (spec.completionMode !== "Indexed") report(name, "may only be set for an Indexed job");
    else if (countIndexes(indexes, spec.completions ?? 0) === undefined)
      report(name, "must be rising indexes below completions");
  }
  if (status.failedIndexes !== undefined && spec.backoffLimitPerIndex === undefined)
    report("failedIndexes", "may only be set with backoffLimitPerIndex");
  if (overlap(status.completedIndexes, status.failedIndexes))
    report("failedIndexes", "must not overlap completedIndexes");
}

function overlap(...lists: (string | undefined)[]): boolean {
  const ranges = lists
    .flatMap((list) => (list ? list.split(",") : []))
    .map((range) => range.split("-").map(Number))
    .toSorted(([a = 0], [b = 0]) => a - b);
  return lists.every(Boolean) && ranges.some(([first = 0], index) => first <= (ranges[index - 1]?.at(-1) ?? -1));
}

function validateUncounted({ status }: Job, at: Field): void {
  const unique = uniqueness();
  for (const list of ["succeeded", "failed"] as const)
    at.child(list).each(status?.uncountedTerminatedPods?.[list], (uid, item) =>
      uid ? unique(item, uid) : item.invalid(uid, "must not be empty"),
    );
}

export function validateJobStatus(job: Job, root: Field, old: Job): void {
  const at = root.child("status");
  const values: Record<string, unknown> = { ...job.status };
  const report: Report = (name, problem, isMissing) =>
    isMissing ? at.child(name).required(problem) : at.child(name).invalid(values[name], problem);
  validateCounts(job.status, at);
  validateUncounted(job, at.child("uncountedTerminatedPods"));
  for (const check of [checkConditions, checkStart, checkEnding, checkProgress]) check(job, old, report);
}
