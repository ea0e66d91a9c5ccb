import { shortDuration } from "../../../model/duration.ts";
import { isConditionTrue } from "../../../model/conditions.ts";
import type { Field } from "../../../model/field.ts";
import { Job, type JobSpec } from "../../../model/generated/batch-v1.ts";
import type { PodTemplateSpec } from "../../../model/generated/core-v1.ts";
import { equal } from "../../../model/json.ts";
import { dnsLabel, labelValue } from "../../../model/names.ts";
import { isBeingDeleted } from "../../../model/object.ts";
import { matchesSelector } from "../../../model/selectors.ts";
import { statusSubresource, type Kind } from "../../kind.ts";
import { selectorColumn, templateColumns, validateSelection } from "../apps/workload.ts";
import { ageColumn } from "../columns.ts";
import { hostNameWarnings, prepareTemplate, templateWarnings } from "../core/pod/template.ts";
import { INT32_MAX } from "../rules.ts";
import { defaultJobSpec, validateJobSpec } from "./job-spec.ts";
import { validateJobStatus } from "./job-status.ts";

const UID_LABEL = "batch.kubernetes.io/controller-uid";
const FIXED_FIELDS = [
  "selector",
  "completionMode",
  "podFailurePolicy",
  "backoffLimitPerIndex",
  "managedBy",
  "successPolicy",
] as const;

/** The labels that tie pods to a Job whose selector is not manual. */
function ownLabels({ metadata: { name, uid } }: Job): Record<string, string> {
  return { "job-name": name, "batch.kubernetes.io/job-name": name, "controller-uid": uid, [UID_LABEL]: uid };
}

function generateSelector(job: Job): void {
  const { metadata, spec } = job;
  const template = (spec.template.metadata ??= {});
  template.labels = { ...ownLabels(job), ...template.labels };
  spec.selector = { ...spec.selector, matchLabels: { [UID_LABEL]: metadata.uid, ...spec.selector?.matchLabels } };
}

function validateNew(job: Job, at: Field): void {
  const { metadata, spec } = job;
  const lastHostName = `${metadata.name}-${(spec.completions ?? 0) - 1}`;
  if (spec.completionMode === "Indexed" && (spec.completions ?? 0) > 0 && dnsLabel(lastHostName).length > 0)
    at.child("metadata", "name").invalid(
      metadata.name,
      `will not able to create pod with invalid DNS label: ${lastHostName}`,
    );
}

function validateGeneratedSelector(job: Job, at: Field): void {
  const { spec } = job;
  const labels = spec.template.metadata?.labels;
  for (const [key, value] of Object.entries(ownLabels(job))) {
    const field = at.child("spec", "template", "metadata", "labels").index(key);
    if (labels?.[key] === undefined) field.required(`must be '${value}'`);
    else if (labels[key] !== value) field.invalid(labels, `must be '${value}'`);
  }
  if (!matchesSelector(spec.selector, ownLabels(job)))
    at.child("spec", "selector").invalid(spec.selector, "`selector` not auto-generated");
}

/** A template without what a queue may change before it lets the Job start. */
function withoutPlacement({ metadata, spec }: PodTemplateSpec): unknown {
  const affinity = { ...spec?.affinity, nodeAffinity: undefined };
  return {
    metadata: { ...metadata, labels: undefined, annotations: undefined },
    spec: { ...spec, affinity, nodeSelector: undefined, tolerations: undefined, schedulingGates: undefined },
  };
}

function validateChange(spec: JobSpec, at: Field, { spec: old, status }: Job): void {
  for (const name of FIXED_FIELDS) at.child(name).immutable(spec[name], old[name]);
  if (spec.completionMode !== "Indexed") at.child("completions").immutable(spec.completions, old.completions);
  else if (spec.completions !== old.completions && spec.completions !== spec.parallelism)
    at.child("completions").invalid(spec.completions, "can only be modified in tandem with spec.parallelism");
  const isQueued = old.suspend && !status?.startTime;
  if (!isQueued || !equal(withoutPlacement(spec.template), withoutPlacement(old.template)))
    at.child("template").immutable(spec.template, old.template);
}

function statusCell(job: Job): string {
  const firstOf = (...types: string[]): string | undefined =>
    types.find((type) => isConditionTrue(job.status?.conditions, type));
  const unfinished = isBeingDeleted(job) ? "Terminating" : firstOf("Suspended", "FailureTarget", "SuccessCriteriaMet");
  return firstOf("Complete", "Failed") ?? unfinished ?? "Running";
}

function completionsCell({ spec: { completions, parallelism = 0 }, status }: Job): string {
  return `${status?.succeeded ?? 0}/${completions ?? (parallelism > 1 ? `1 of ${parallelism}` : 1)}`;
}

function durationCell({ status: { startTime, completionTime } = {} }: Job, nowMs: number): string {
  return startTime ? shortDuration((completionTime ? Date.parse(completionTime) : nowMs) - Date.parse(startTime)) : "";
}

export const jobKind: Kind<Job> = {
  resource: Job,
  categories: ["all"],

  defaults({ spec }) {
    if (spec.parallelism === undefined) spec.completions ??= 1;
    spec.parallelism ??= 1;
    spec.backoffLimit ??= spec.backoffLimitPerIndex === undefined ? 6 : INT32_MAX;
    spec.completionMode ??= "NonIndexed";
    spec.suspend ??= false;
    spec.manualSelector ??= false;
    spec.podReplacementPolicy ??= spec.podFailurePolicy ? "Failed" : "TerminatingOrFailed";
    defaultJobSpec(spec);
  },
  asWritten: (job) => ({ ...job, metadata: { labels: job.spec.template.metadata?.labels, ...job.metadata } }),
  prepare(job, old) {
    const { metadata, spec } = job;
    prepareTemplate(spec.template);
    // A name that is no label's value is reported for the template, and not again for labels that are all generated.
    const takesLabels = spec.template.metadata?.labels !== undefined || labelValue(metadata.name).length === 0;
    if (!old && !spec.manualSelector) generateSelector(job);
    if (takesLabels && spec.template.metadata?.labels) metadata.labels ??= { ...spec.template.metadata.labels };
  },
  validate(job, at, old) {
    validateJobSpec(job.spec, at.child("spec"));
    if (!job.spec.selector) at.child("spec", "selector").required();
    validateSelection(job.spec, at.child("spec"));
    if (job.spec.selector && !job.spec.manualSelector) validateGeneratedSelector(job, at);
    if (old) validateChange(job.spec, at.child("spec"), old);
    else validateNew(job, at);
  },
  warnings: (job, old) => [...hostNameWarnings(job, old), ...templateWarnings(job.spec.template, old?.spec.template)],
  generationOf: ({ spec }) => spec,

  deletion: { propagation: "Orphan" },
  columns: [
    { name: "Status", cell: statusCell },
    { name: "Completions", cell: completionsCell },
    { name: "Duration", cell: durationCell },
    ageColumn,
    ...templateColumns,
    selectorColumn,
  ],
  fields: { "status.successful": ({ status }) => String(status?.succeeded ?? 0) },
  subresources: { status: statusSubresource<Job>(validateJobStatus) },
};
