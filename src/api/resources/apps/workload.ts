// What the kinds that keep a number of pods running have in common.
import type { Field } from "../../../model/field.ts";
import type { PodTemplateSpec } from "../../../model/generated/core-v1.ts";
import type { LabelSelector } from "../../../model/generated/meta-v1.ts";
import type { KubeObject } from "../../../model/object.ts";
import { formatSelector, type Labels, matchesSelector } from "../../../model/selectors.ts";
import type { Column, ScaleSubresource } from "../../kind.ts";
import { containerColumns, count, selectorCell, wide } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { validateTemplate } from "../core/pod/template.ts";
import { validateLabelSelector } from "../metadata.ts";
import { passes } from "../rules.ts";

interface WorkloadSpec {
  replicas?: number;
  selector?: LabelSelector;
  template?: PodTemplateSpec;
}

interface Workload extends KubeObject {
  spec: WorkloadSpec;
  status?: { replicas?: number; readyReplicas?: number };
}

/** Checks that the selector selects the template's pods. Returns whether it is well formed. `at` is the spec. */
export function validateSelection({ selector, template }: WorkloadSpec, at: Field): boolean {
  const isWellFormed = passes(at, () => validateLabelSelector(selector, at.child("selector")));
  if (isWellFormed) validateSelectedLabels({ selector, template }, at);
  return isWellFormed;
}

export function validateSelectedLabels({ selector, template }: WorkloadSpec, at: Field): void {
  const labels = template?.metadata?.labels;
  if (!matchesSelector(selector, labels))
    at.child("template", "metadata", "labels").invalid(labels, "`selector` does not match template `labels`");
}

export function validateSelectorValue({ selector }: WorkloadSpec, at: Field, old: WorkloadSpec | undefined): void {
  if (selector && !selector.matchLabels && !selector.matchExpressions)
    at.child("selector").invalid(selector, "empty selector is invalid");
  if (old) at.child("selector").immutable(selector, old.selector);
}

/** Pods that are replaced when they end must themselves keep running. `at` is the template. */
export function validateLongRunning({ spec }: PodTemplateSpec = {}, at: Field): void {
  at.child("spec", "restartPolicy").oneOf(spec?.restartPolicy, ["Always"]);
  if (spec?.activeDeadlineSeconds !== undefined)
    at.child("spec", "activeDeadlineSeconds").forbidden("is not supported for pods that are kept running");
}

export function validateKeptPods(template: PodTemplateSpec | undefined, at: Field): void {
  validateTemplate(template, at);
  validateLongRunning(template, at);
}

export function validateWorkload(
  spec: WorkloadSpec,
  at: Field,
  old: WorkloadSpec | undefined,
  validatePods: typeof validateTemplate = validateKeptPods,
): void {
  const { selector, template } = spec;
  at.child("replicas").nonNegative(spec.replicas);
  if (!selector) at.child("selector").required();
  validateSelectorValue(spec, at, old);
  if (!validateSelection(spec, at)) return at.child("selector").invalid(selector, "invalid label selector");
  validatePods(template, at.child("template"));
}

/** No count in a status may be negative, and the first of each pair may not exceed the second. */
export function validateCounts<S extends object>(
  status: S | undefined,
  at: Field,
  bounds: readonly (readonly [part: keyof S & string, whole: keyof S & string])[] = [],
): void {
  for (const [name, value] of Object.entries(status ?? {})) {
    if (typeof value === "number") at.child(name).nonNegative(value);
  }
  for (const [part, whole] of bounds) {
    if (Number(status?.[part] ?? 0) > Number(status?.[whole] ?? 0))
      at.child(part).invalid(status?.[part] ?? 0, `cannot be greater than status.${whole}`);
  }
}

export const READINESS_BOUNDS = [
  ["readyReplicas", "replicas"],
  ["availableReplicas", "replicas"],
  ["availableReplicas", "readyReplicas"],
] as const;

export function validateCollisionCount(
  status: { collisionCount?: number } | undefined,
  at: Field,
  old: { collisionCount?: number } | undefined,
): void {
  if (old?.collisionCount !== undefined && (status?.collisionCount ?? -Infinity) < old.collisionCount)
    at.child("collisionCount").invalid(status?.collisionCount ?? 0, "cannot be decremented");
}

export const workloadScale: ScaleSubresource<Workload> = {
  type: "scale",
  replicasPath: ["spec", "replicas"],
  observe: ({ spec, status }) => ({ replicas: status?.replicas ?? 0, selector: formatSelector(spec.selector ?? {}) }),
};

/** For the older kinds, whose selector is a plain map of labels. */
export const labelsScale: ScaleSubresource<Omit<Workload, "spec"> & { spec: { selector?: Labels } }> = {
  type: "scale",
  replicasPath: ["spec", "replicas"],
  observe: ({ spec, status }) => ({
    replicas: status?.replicas ?? 0,
    selector: formatSelector({ matchLabels: spec.selector }),
  }),
};

export const readyColumn: Column<Workload> = {
  name: "Ready",
  cell: ({ spec, status }) => `${status?.readyReplicas ?? 0}/${spec.replicas}`,
};

export const templateColumns = containerColumns<{ spec: Pick<WorkloadSpec, "template"> }>(({ spec }) => spec.template);

export const selectorColumn = wide<{ spec: WorkloadSpec }>("Selector", ({ spec }) => selectorCell(spec.selector));

export const replicaColumns: readonly Column<Omit<Workload, "spec"> & { spec: Omit<WorkloadSpec, "selector"> }>[] = [
  count("Desired", ({ spec }) => spec.replicas),
  count("Current", ({ status }) => status?.replicas),
  count("Ready", ({ status }) => status?.readyReplicas),
  ageColumn,
  ...templateColumns,
];
