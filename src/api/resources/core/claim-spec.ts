// What a claim asks for, whether in a PersistentVolumeClaim or in a template for one.
import type { Field } from "../../../model/field.ts";
import type { PersistentVolumeClaimSpec, TypedObjectReference } from "../../../model/generated/core-v1.ts";
import { equal } from "../../../model/json.ts";
import { dnsLabel, dnsSubdomain } from "../../../model/names.ts";
import { compareQuantities } from "../../../model/quantity.ts";
import { validateLabelSelector } from "../metadata.ts";
import { must, optional, requiredFields } from "../rules.ts";
import { roundAmounts } from "./resource-lists.ts";

export const VOLUME_MODES = ["Block", "Filesystem"];

export const positiveAmount = must<string>((amount) => compareQuantities(amount, "0") > 0, "must be greater than zero");

export function defaultClaimSpec(spec: PersistentVolumeClaimSpec): void {
  spec.volumeMode ??= "Filesystem";
  roundAmounts(spec.resources?.limits, spec.resources?.requests);
}

export function validateAccessModes(modes: readonly string[] = [], at: Field): void {
  if (modes.length === 0) at.required("at least 1 access mode is required");
  const supported = ["ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"];
  for (const mode of modes) at.oneOf(mode, supported);
  if (modes.includes("ReadWriteOncePod") && supported.slice(0, -1).some((other) => modes.includes(other)))
    at.forbidden("may not use ReadWriteOncePod with other access modes");
}

function validateDataSource(source: TypedObjectReference | undefined, at: Field): void {
  if (!source) return;
  requiredFields(at, source, "name", "kind");
  if (source.apiGroup) at.child("apiGroup").check(source.apiGroup, dnsSubdomain);
  else if (source.kind !== "PersistentVolumeClaim")
    at.invalid(source.kind, "must be 'PersistentVolumeClaim' when referencing the default apiGroup");
  optional(at.child("namespace"), source.namespace || undefined, dnsLabel);
}

export function validateClaimSpec(spec: PersistentVolumeClaimSpec, at: Field): void {
  validateAccessModes(spec.accessModes, at.child("accessModes"));
  validateLabelSelector(spec.selector, at.child("selector"));
  const size = spec.resources?.requests?.storage;
  if (size === undefined) at.child("resources").index("storage").required();
  else at.child("resources").index("storage").check(size, positiveAmount);
  for (const name of ["storageClassName", "volumeAttributesClassName"] as const)
    optional(at.child(name), spec[name] || undefined, dnsSubdomain);
  at.child("volumeMode").oneOf(spec.volumeMode, VOLUME_MODES);
  validateDataSource(spec.dataSource, at.child("dataSource"));
  validateDataSource(spec.dataSourceRef, at.child("dataSourceRef"));
  if (spec.dataSource && spec.dataSourceRef && !equal(spec.dataSource, spec.dataSourceRef))
    at.invalid(spec.dataSource, "dataSource must match dataSourceRef");
}
