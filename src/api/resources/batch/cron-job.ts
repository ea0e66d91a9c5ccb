import type { Field } from "../../../model/field.ts";
import { CronJob, type JobSpec } from "../../../model/generated/batch-v1.ts";
import { statusSubresource, type Kind } from "../../kind.ts";
import { containerColumns, count, NONE, wide } from "../cells.ts";
import { ageColumn, timeSince } from "../columns.ts";
import { hostNameWarnings, prepareTemplate, templateWarnings } from "../core/pod/template.ts";
import { nonNegativeFields, optional, required } from "../rules.ts";
import { defaultJobSpec, validateJobSpec } from "./job-spec.ts";
import { cronSchedule, timeZoneName } from "./schedule.ts";

/** Its Jobs' names add 11 characters, and must fit in a label. */
const LONGEST_NAME = 52;

function validateJobTemplate(spec: JobSpec = { template: {} }, at: Field): void {
  validateJobSpec(spec, at);
  if (spec.selector) at.child("selector").invalid(spec.selector, "`selector` will be auto-generated");
  if (spec.manualSelector) at.child("manualSelector").unsupported(true, ["nil", "false"]);
}

export const cronJobKind: Kind<CronJob> = {
  resource: CronJob,
  shortNames: ["cj"],
  categories: ["all"],

  defaults({ spec }) {
    spec.concurrencyPolicy ??= "Allow";
    spec.suspend ??= false;
    spec.successfulJobsHistoryLimit ??= 3;
    spec.failedJobsHistoryLimit ??= 1;
    defaultJobSpec(spec.jobTemplate.spec);
  },
  prepare: ({ spec }) => prepareTemplate(spec.jobTemplate.spec?.template),
  validate({ metadata: { name }, spec }, root) {
    const at = root.child("spec");
    if (name.length > LONGEST_NAME)
      root.child("metadata", "name").invalid(name, `must be no more than ${LONGEST_NAME} characters`);
    required(at.child("schedule"), spec.schedule, cronSchedule);
    optional(at.child("timeZone"), spec.timeZone, timeZoneName);
    at.child("concurrencyPolicy").oneOf(spec.concurrencyPolicy, ["Allow", "Forbid", "Replace"]);
    nonNegativeFields(at, spec, "startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit");
    validateJobTemplate(spec.jobTemplate.spec, at.child("jobTemplate", "spec"));
  },
  warnings: (job, old) => [
    ...hostNameWarnings(job, old),
    ...templateWarnings(
      job.spec.jobTemplate.spec?.template,
      old?.spec.jobTemplate.spec?.template,
      "spec.jobTemplate.spec.template",
    ),
  ],
  generationOf: ({ spec }) => spec,

  columns: [
    { name: "Schedule", cell: ({ spec }) => spec.schedule },
    { name: "Timezone", cell: ({ spec }) => spec.timeZone ?? NONE },
    { name: "Suspend", type: "boolean", cell: ({ spec }) => (spec.suspend ? "True" : "False") },
    count("Active", ({ status }) => status?.active?.length),
    {
      name: "Last Schedule",
      cell: ({ status }, nowMs) => (status?.lastScheduleTime ? timeSince(status.lastScheduleTime, nowMs) : NONE),
    },
    ageColumn,
    ...containerColumns<CronJob>(({ spec }) => spec.jobTemplate.spec?.template),
    // A template may not have one.
    wide("Selector", () => NONE),
  ],
  subresources: { status: statusSubresource() },
};
