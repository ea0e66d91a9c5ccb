import { Field, invalid } from "../../model/field.ts";
import { dnsLabel, dnsSubdomain, pathSegment, qualifiedKey } from "../../model/names.ts";
import { parseApiVersion, type KubeObject, type Metadata } from "../../model/object.ts";
import type { Kind } from "../kind.ts";
import { knownFinalizer, validateAnnotations, validateLabels } from "../resources/metadata.ts";
import type { Operation } from "./operation.ts";
import { ownerWarnings } from "./owner-warnings.ts";

/** Checks an object's metadata, which is the same for every kind, and then the given rules. Throws a 422. */
export async function validate(
  operation: Operation,
  object: KubeObject,
  old: KubeObject | undefined,
  rules: (at: Field) => void | Promise<void>,
): Promise<void> {
  const root = new Field();
  const at = root.child("metadata");
  if (old) checkChanges(object.metadata, old.metadata, at);
  else checkName(object.metadata, operation.kind, at);
  checkContent(object.metadata, at);
  checkAdditions(object.metadata, old?.metadata, operation.kind, at);
  await rules(root);
  if (root.errors.length > 0) throw invalid(operation.kind.resource, object.metadata.name ?? "", root.errors);
  for (const warning of ownerWarnings(object, old, operation)) operation.request.warn(warning);
}

/** Rules that do not hold up an update of an object that already breaks them. */
function checkAdditions(
  { generateName, finalizers }: Metadata,
  old: Metadata | undefined,
  kind: Kind,
  at: Field,
): void {
  const { nameRule = dnsSubdomain } = kind;
  // A prefix may end in a hyphen, since a suffix follows it.
  if (generateName && generateName !== old?.generateName)
    at.child("generateName").check(generateName, (prefix) => nameRule(prefix.replace(/(?<=.)-$/, "a")));
  if (kind.takesBareFinalizers) return;
  at.child("finalizers").each(finalizers, (finalizer, item) => {
    if (!old?.finalizers?.includes(finalizer)) item.check(finalizer, knownFinalizer);
  });
}

function checkName({ name, namespace }: Metadata, { nameRule = dnsSubdomain }: Kind, at: Field): void {
  if (!name) at.child("name").required("name or generateName is required");
  else at.child("name").check(name, (text) => (nameRule(text).length > 0 ? nameRule(text) : pathSegment(text)));
  if (namespace) at.child("namespace").check(namespace, dnsLabel);
}

function checkChanges(metadata: Metadata, old: Metadata, at: Field): void {
  for (const field of ["name", "namespace", "uid", "deletionTimestamp", "deletionGracePeriodSeconds"] as const) {
    at.child(field).immutable(metadata[field], old[field]);
  }
  const added = metadata.finalizers?.filter((finalizer) => !old.finalizers?.includes(finalizer)) ?? [];
  if (old.deletionTimestamp && added.length > 0) {
    at.child("finalizers").forbidden(
      `no new finalizers can be added if the object is being deleted, found new finalizers ${JSON.stringify(added)}`,
    );
  }
}

function checkContent(
  { labels, annotations, generation, finalizers = [], ownerReferences = [] }: Metadata,
  at: Field,
): void {
  validateLabels(labels, at.child("labels"));
  validateAnnotations(annotations, at.child("annotations"));
  at.child("generation").nonNegative(generation);

  for (const finalizer of finalizers) at.child("finalizers").check(finalizer, qualifiedKey);
  if (finalizers.includes("orphan") && finalizers.includes("foregroundDeletion")) {
    at.child("finalizers").invalid(finalizers, "finalizer orphan and foregroundDeletion cannot be both set");
  }

  const owners = at.child("ownerReferences");
  for (const owner of ownerReferences) {
    if (!parseApiVersion(owner.apiVersion).version)
      owners.child("apiVersion").invalid(owner.apiVersion, "version must not be empty");
    for (const field of ["kind", "name", "uid"] as const)
      if (!owner[field]) owners.child(field).invalid("", "must not be empty");
    if (owner.apiVersion === "v1" && owner.kind === "Event") owners.invalid(owner, "an Event cannot be an owner");
  }
  const controllers = ownerReferences.filter(({ controller }) => controller).map(({ kind, name }) => `${kind}/${name}`);
  if (controllers.length > 1) {
    owners.invalid(
      ownerReferences,
      `Only one reference can have Controller set to true. Found "true" in references for ${controllers.join(" and ")}`,
    );
  }
}
