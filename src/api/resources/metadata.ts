// Rules for the parts that many kinds share: labels, annotations, selectors and conditions.
import type { Field } from "../../model/field.ts";
import type { Condition, LabelSelector, LabelSelectorRequirement } from "../../model/generated/meta-v1.ts";
import { labelValue, qualifiedKey } from "../../model/names.ts";
import type { Labels } from "../../model/selectors.ts";
import { must } from "./rules.ts";

const ANNOTATIONS_LIMIT_BYTES = 256 * 1024;

export const knownFinalizer = must<string>(
  (name) => name.includes("/") || ["kubernetes", "orphan", "foregroundDeletion"].includes(name),
  "name is neither a standard finalizer name nor is it fully qualified",
);

export function validateLabels(labels: Labels | undefined, at: Field): void {
  for (const [key, value] of Object.entries(labels ?? {})) {
    at.check(key, qualifiedKey);
    at.check(value, labelValue);
  }
}

export function validateAnnotations(annotations: Labels | undefined, at: Field): void {
  let bytes = 0;
  for (const [key, value] of Object.entries(annotations ?? {})) {
    at.check(key, (name) => qualifiedKey(name.toLowerCase()));
    bytes += Buffer.byteLength(key) + Buffer.byteLength(value);
  }
  if (bytes > ANNOTATIONS_LIMIT_BYTES) at.tooLong(ANNOTATIONS_LIMIT_BYTES);
}

export function validateLabelSelector(selector: LabelSelector | undefined, at: Field): void {
  validateLabels(selector?.matchLabels, at.child("matchLabels"));
  at.child("matchExpressions").each(selector?.matchExpressions, (requirement, term) => {
    if (!["In", "NotIn", "Exists", "DoesNotExist"].includes(requirement.operator))
      term.child("operator").invalid(requirement.operator, "not a valid selector operator");
    validateValueCount(requirement, term);
    validateLabelTerms(requirement, term);
  });
}

export function validateValueCount({ operator, values = [] }: LabelSelectorRequirement, at: Field): void {
  if ((operator === "In" || operator === "NotIn") && values.length === 0)
    at.child("values").required("must be specified when `operator` is 'In' or 'NotIn'");
  if ((operator === "Exists" || operator === "DoesNotExist") && values.length > 0)
    at.child("values").forbidden("may not be specified when `operator` is 'Exists' or 'DoesNotExist'");
}

export function validateLabelTerms({ key, values }: LabelSelectorRequirement, at: Field): void {
  at.child("key").check(key, qualifiedKey);
  at.child("values").each(values, (value, item) => item.check(value, labelValue));
}

export function validateConditions(conditions: readonly Condition[] | undefined, at: Field): void {
  const seen = new Set<string>();
  at.each(conditions, ({ type, status, reason, message, observedGeneration, lastTransitionTime }, condition) => {
    if (seen.has(type)) condition.child("type").duplicate(type);
    seen.add(type);
    condition.child("type").check(type, qualifiedKey);
    condition.child("status").oneOf(status, ["False", "True", "Unknown"]);
    condition.child("observedGeneration").nonNegative(observedGeneration);
    if (!lastTransitionTime) condition.child("lastTransitionTime").required();
    if (!reason) condition.child("reason").required();
    else if (reason.length > 1024) condition.child("reason").tooLong(1024);
    else if (!/^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$/.test(reason)) {
      condition
        .child("reason")
        .invalid(reason, "must start with a letter, and consist of letters, digits, '_', ',' and ':'");
    }
    if (Buffer.byteLength(message) > 32_768) condition.child("message").tooLong(32_768);
  });
}
