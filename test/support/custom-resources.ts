// Definitions for behaviour tests. Each test has a group of its own, named after its namespace.
import { isConditionTrue } from "../../src/model/conditions.ts";
import { CustomResourceDefinition } from "../../src/model/generated/apiextensions-v1.ts";

export const OPEN = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
export const STRING = { type: "string" };
export const INTEGER = { type: "integer" };

export const struct = (properties, rest = {}) => ({ type: "object", properties, ...rest });
export const listOf = (items, rest = {}) => ({ type: "array", items, ...rest });

export function version(name, openAPIV3Schema = OPEN, rest = {}) {
  return { name, served: true, storage: name === "v1", schema: { openAPIV3Schema }, ...rest };
}

/** A namespaced `Widget` with one open version, unless `spec` says otherwise. */
export function definitionOf(group, { kind = "Widget", names, versions = [version("v1")], ...spec } = {}) {
  const all = { kind, plural: `${kind.toLowerCase()}s`, ...names };
  return {
    metadata: { name: `${all.plural}.${group}` },
    spec: { group, scope: "Namespaced", names: all, versions, ...spec },
  };
}

export const groupOf = ({ namespace }) => `${namespace}.example.com`;

/** Creates a definition and waits until it is served. Returns the Resource of its first version, and its `name`. */
export async function define(tools, spec = {}) {
  const draft = definitionOf(spec.group ?? groupOf(tools), spec);
  await tools.create(CustomResourceDefinition, draft);
  await tools.until(CustomResourceDefinition, draft, ({ status }) => isConditionTrue(status.conditions, "Established"));
  const { group, names, scope, versions } = draft.spec;
  const { kind, plural } = names;
  const resource = { group, version: versions[0].name, kind, plural, namespaced: scope === "Namespaced" };
  await tools.eventually(() => tools.client.list(resource));
  return { ...resource, name: draft.metadata.name };
}

/** The fields that a refusal names, sorted, each with its kind of error. */
export function causesOf({ details }) {
  return details.causes.map(({ field, reason }) => `${field} ${reason.replace("FieldValue", "")}`).toSorted();
}
