// A pod template, as every workload has.
import type { Field } from "../../../../model/field.ts";
import type { PodTemplateSpec } from "../../../../model/generated/core-v1.ts";
import { equal } from "../../../../model/json.ts";
import { dnsLabel } from "../../../../model/names.ts";
import type { KubeObject } from "../../../../model/object.ts";
import { validateAnnotations, validateLabels } from "../../metadata.ts";
import { defaultPodSpec, dropGatedFields } from "./defaults.ts";
import { validatePodAnnotations, validatePodSpec } from "./spec.ts";
import { podWarnings } from "./warnings.ts";

export function defaultTemplate(template: PodTemplateSpec | undefined): void {
  if (template?.spec) defaultPodSpec(template.spec);
}

export function prepareTemplate(template: PodTemplateSpec | undefined): void {
  if (template?.spec) dropGatedFields(template.spec);
}

export function validateTemplate({ metadata, spec = { containers: [] } }: PodTemplateSpec = {}, at: Field): void {
  // Upstream leaves `metadata` out of these paths.
  validateLabels(metadata?.labels, at.child("labels"));
  validateAnnotations(metadata?.annotations, at.child("annotations"));
  validatePodAnnotations(metadata?.annotations, at.child("annotations"), spec);
  validatePodSpec(spec, at.child("spec"));
  if (spec.ephemeralContainers)
    at.child("spec", "ephemeralContainers").forbidden("ephemeral containers not allowed in pod template");
}

/** For a template that is new or has changed, so that scaling a workload does not repeat them. */
export function templateWarnings(
  template: PodTemplateSpec | undefined,
  old: PodTemplateSpec | undefined,
  path: string = "spec.template",
): string[] {
  return template && !equal(template, old) ? podWarnings(template, path) : [];
}

/** For a new object whose name becomes part of its pods' host names. */
export function hostNameWarnings({ metadata }: KubeObject, old: KubeObject | undefined): string[] {
  if (old || dnsLabel(metadata.name).length === 0) return [];
  return ["metadata.name: is used in pods' host names, so a DNS label (at most 63 characters, no dots) is recommended"];
}
