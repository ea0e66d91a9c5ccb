// What a Job asks for, whether in a Job or in a CronJob's template.
import type { Field } from "../../../model/field.ts";
import type { JobSpec, PodFailurePolicyRule, SuccessPolicyRule } from "../../../model/generated/batch-v1.ts";
import { qualifiedKey } from "../../../model/names.ts";
import { allContainers } from "../../../model/pod.ts";
import { defaultTemplate, validateTemplate } from "../core/pod/template.ts";
import {
  between,
  domainPrefixed,
  nonNegativeFields,
  optional,
  required,
  requiredChoice,
  setFields,
  uniqueness,
} from "../rules.ts";

const MAX_RULES = 20;
const MAX_INDEXED = 100_000;

export function defaultJobSpec(spec: JobSpec | undefined): void {
  defaultTemplate(spec?.template);
  for (const { onPodConditions = [] } of spec?.podFailurePolicy?.rules ?? []) {
    for (const pattern of onPodConditions) pattern.status ||= "True";
  }
}

/** How many indexes a list such as `1,3-5` names. Undefined unless they rise, and are all below `completions`. */
export function countIndexes(text: string, completions: number): number | undefined {
  let [total, previous] = [0, -1];
  for (const range of text === "" ? [] : text.split(",")) {
    const [, from, to] = /^(\d+)(?:-(\d+))?$/.exec(range) ?? [];
    const [first, last] = [Number(from), Number(to ?? from)];
    if (!(first > previous && last < completions && (to === undefined || last > first))) return undefined;
    total += last - first + 1;
    previous = last;
  }
  return total;
}

function validateExitCodes({ onExitCodes }: PodFailurePolicyRule, at: Field, { template }: JobSpec): void {
  if (!onExitCodes) return;
  const { operator, containerName, values } = onExitCodes;
  requiredChoice(at.child("operator"), operator, ["In", "NotIn"]);
  if (
    containerName !== undefined &&
    !(template.spec && allContainers(template.spec).some(({ name }) => name === containerName))
  )
    at.child("containerName").invalid(
      containerName,
      "must be one of the container or initContainer names in the pod template",
    );
  const list = at.child("values");
  if (values.length === 0) list.invalid(values, "at least one value is required");
  if (values.length > 255) list.tooMany(values.length, 255);
  if (values.some((code, index) => code < (values[index - 1] ?? code))) list.invalid(values, "must be ordered");
  const unique = uniqueness();
  list.each(values, (code, item) => {
    if (code === 0 && operator === "In") item.invalid(code, "must not be 0 for the In operator");
    unique(item, code);
  });
}

function validateFailureRule(rule: PodFailurePolicyRule, at: Field, spec: JobSpec): void {
  requiredChoice(at.child("action"), rule.action, ["Count", "FailIndex", "FailJob", "Ignore"]);
  if (rule.action === "FailIndex" && spec.backoffLimitPerIndex === undefined)
    at.child("action").invalid(rule.action, "requires the backoffLimitPerIndex to be set");
  validateExitCodes(rule, at.child("onExitCodes"), spec);
  at.child("onPodConditions").each(rule.onPodConditions, ({ type, status }, pattern) => {
    pattern.child("type").check(type, qualifiedKey);
    pattern.child("status").oneOf(status, ["False", "True", "Unknown"]);
  });
  if (Boolean(rule.onExitCodes) === Boolean(rule.onPodConditions?.length))
    at.invalid(rule, "must specify one of onExitCodes and onPodConditions");
}

function validateSuccessRule(
  { succeededCount, succeededIndexes }: SuccessPolicyRule,
  at: Field,
  completions: number,
): void {
  if (succeededCount === undefined && succeededIndexes === undefined)
    at.required("at least one of succeededCount or succeededIndexes must be specified");
  const named = succeededIndexes === undefined ? completions : countIndexes(succeededIndexes, completions);
  if (named === undefined)
    at.child("succeededIndexes").invalid(succeededIndexes, "must be rising indexes below completions, such as 1,3-5");
  optional(at.child("succeededCount"), succeededCount, between(0, named ?? 0));
}

function validatePolicies(spec: JobSpec, at: Field): void {
  const { podFailurePolicy, successPolicy } = spec;
  for (const name of setFields(spec, ["podFailurePolicy", "successPolicy"])) {
    const count = spec[name]?.rules.length ?? 0;
    if (count > MAX_RULES) at.child(name, "rules").tooMany(count, MAX_RULES);
  }
  at.child("podFailurePolicy", "rules").each(podFailurePolicy?.rules, (rule, item) =>
    validateFailureRule(rule, item, spec),
  );
  at.child("podReplacementPolicy").oneOf(
    spec.podReplacementPolicy,
    podFailurePolicy ? ["Failed"] : ["Failed", "TerminatingOrFailed"],
  );
  if (!successPolicy || spec.completionMode !== "Indexed") return;
  const rules = at.child("successPolicy", "rules");
  if (successPolicy.rules.length === 0) rules.required("at least one rule must be specified");
  rules.each(successPolicy.rules, (rule, item) => validateSuccessRule(rule, item, spec.completions ?? 0));
}

function validateIndexing(spec: JobSpec, at: Field): void {
  const { completionMode, completions, maxFailedIndexes, backoffLimitPerIndex } = spec;
  at.child("completionMode").oneOf(completionMode, ["NonIndexed", "Indexed"]);
  if (maxFailedIndexes !== undefined && backoffLimitPerIndex === undefined)
    at.child("backoffLimitPerIndex").required("when maxFailedIndexes is specified");
  if (completionMode !== "Indexed") {
    const isKnown = completionMode === undefined || completionMode === "NonIndexed";
    for (const name of setFields(
      spec,
      isKnown ? ["backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"] : ["successPolicy"],
    ))
      at.child(name).invalid(spec[name], "requires indexed completion mode");
    return;
  }
  if (completions === undefined) at.child("completions").required("when completion mode is Indexed");
  optional(at.child("parallelism"), spec.parallelism, between(0, MAX_INDEXED));
  optional(at.child("maxFailedIndexes"), maxFailedIndexes, between(0, Math.min(completions ?? Infinity, MAX_INDEXED)));
  if ((completions ?? 0) > MAX_INDEXED && backoffLimitPerIndex !== undefined && maxFailedIndexes === undefined)
    at.child("maxFailedIndexes").required(`must be specified when completions is above ${MAX_INDEXED}`);
}

export function validateJobSpec(spec: JobSpec, at: Field): void {
  nonNegativeFields(at, spec, "parallelism", "completions", "activeDeadlineSeconds", "ttlSecondsAfterFinished");
  nonNegativeFields(at, spec, "backoffLimit", "backoffLimitPerIndex", "maxFailedIndexes");
  if (spec.managedBy !== undefined) required(at.child("managedBy"), spec.managedBy, domainPrefixed);
  if ((spec.managedBy?.length ?? 0) > 63) at.child("managedBy").tooLong(63);
  validateIndexing(spec, at);
  validatePolicies(spec, at);
  validateTemplate(spec.template, at.child("template"));
  const [restartPolicy, field] = [spec.template.spec?.restartPolicy, at.child("template", "spec", "restartPolicy")];
  if (restartPolicy === "Always") field.required('valid values: "OnFailure", "Never"');
  else if (restartPolicy === "OnFailure" && spec.podFailurePolicy)
    field.invalid(restartPolicy, 'only "Never" is supported when podFailurePolicy is specified');
  else field.oneOf(restartPolicy, ["OnFailure", "Never"]);
}
