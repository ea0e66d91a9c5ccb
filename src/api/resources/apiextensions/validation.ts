// The rules for a definition, apart from its schemas. Loaded on the first write of one.
import { isConditionTrue } from "../../../model/conditions.ts";
import type { Field } from "../../../model/field.ts";
import type {
  CustomResourceDefinition,
  CustomResourceDefinitionNames,
  CustomResourceDefinitionSpec,
} from "../../../model/generated/apiextensions-v1.ts";
import { dns1035Label, dnsSubdomain } from "../../../model/names.ts";
import { kindName } from "../../custom/validation.ts";
import { required, requiredChoice, requiredFields } from "../rules.ts";
import { validateConversion } from "./conversion.ts";
import { validateVersions } from "./versions.ts";

export async function validateDefinition(
  definition: CustomResourceDefinition,
  root: Field,
  old: CustomResourceDefinition | undefined,
): Promise<void> {
  const { metadata, spec } = definition;
  const at = root.child("spec");
  if (!old && metadata.name && metadata.name !== `${spec.names.plural}.${spec.group}`)
    root.child("metadata", "name").invalid(metadata.name, 'must be spec.names.plural+"."+spec.group');
  required(at.child("group"), spec.group, (group) =>
    dnsSubdomain(group).length > 0 || group.includes(".")
      ? dnsSubdomain(group)
      : ["should be a domain with at least one dot"],
  );
  requiredChoice(at.child("scope"), spec.scope, ["Cluster", "Namespaced"]);
  await validateVersions(spec.versions ?? [], at, old?.spec.versions);
  requiredFields(at.child("names"), spec.names, "plural", "singular", "kind", "listKind");
  validateNames(spec.names, at.child("names"));
  validateConversion(spec.conversion, at.child("conversion"));
  if (spec.preserveUnknownFields) {
    const advice = "set x-kubernetes-preserve-unknown-fields to true in spec.versions[*].schema instead";
    at.child("preserveUnknownFields").invalid(true, `cannot set to true, ${advice}`);
  }
  if (old) validateChange(spec, old, at);
  validateStatus(definition, root);
  validateStoredVersions(definition, root.child("status", "storedVersions"));
  validateApproval(definition, old, root.child("metadata", "annotations").index(APPROVAL));
}

export function validateStatus({ status }: CustomResourceDefinition, root: Field): void {
  if (status?.acceptedNames) validateNames(status.acceptedNames, root.child("status", "acceptedNames"));
}

function validateNames(names: CustomResourceDefinitionNames, at: Field): void {
  for (const field of ["plural", "singular"] as const)
    if (names[field]) at.child(field).check(names[field], dns1035Label);
  for (const field of ["kind", "listKind"] as const) if (names[field]) at.child(field).check(names[field], kindName);
  for (const field of ["shortNames", "categories"] as const)
    at.child(field).each(names[field], (name, item) => item.check(name, dns1035Label));
  if (names.kind && names.kind === names.listKind)
    at.child("listKind").invalid(names.listKind, "kind and listKind may not be the same");
}

function validateChange(spec: CustomResourceDefinitionSpec, old: CustomResourceDefinition, at: Field): void {
  // Stored objects depend on these two.
  if (isConditionTrue(old.status?.conditions, "Established")) {
    at.child("scope").immutable(spec.scope, old.spec.scope);
    at.child("names", "kind").immutable(spec.names.kind, old.spec.names.kind);
  }
  at.child("group").immutable(spec.group, old.spec.group);
  at.child("names", "plural").immutable(spec.names.plural, old.spec.names.plural);
}

function validateStoredVersions({ spec: { versions = [] }, status }: CustomResourceDefinition, at: Field): void {
  const stored = status?.storedVersions;
  if (!stored) return at.invalid(null, "must have at least one stored version");
  for (const { name, storage } of versions)
    if (storage && !stored.includes(name)) at.invalid(stored, `must have the storage version ${name}`);
  at.each(stored, (name, item) => {
    if (versions.some((version) => version.name === name)) return;
    const remedy = "migrate the objects stored in it, and then remove it from status.storedVersions";
    item.invalid(name, `missing from spec.versions; ${name} was previously a storage version: ${remedy}`);
  });
}

const APPROVAL = "api-approved.kubernetes.io";

/** A definition in one of Kubernetes' own groups says who approved it, or that nobody did. */
function validateApproval(
  definition: CustomResourceDefinition,
  old: CustomResourceDefinition | undefined,
  at: Field,
): void {
  const approval = definition.metadata.annotations?.[APPROVAL];
  if (!/(^|\.)(k8s|kubernetes)\.io$/.test(definition.spec.group)) return;
  if (old && old.metadata.annotations?.[APPROVAL] === approval) return;
  const rule = `protected groups must have approval annotation "${APPROVAL}"`;
  if (!approval) at.required(rule);
  else if (!approval.startsWith("unapproved") && !(URL.canParse(approval) && new URL(approval).host))
    at.invalid(approval, `${rule} with either a URL or a reason starting with "unapproved"`);
}
