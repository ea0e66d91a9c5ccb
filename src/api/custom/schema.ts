// A CRD's OpenAPI schema, and the ways of walking a value along it.
import type { CustomResourceDefinitionVersion, JSONSchemaProps } from "../../model/generated/apiextensions-v1.ts";
import type { Field } from "../../model/field.ts";
import { getOwn, isJsonObject, type JsonObject } from "../../model/json.ts";
import { memoized } from "../../model/memo.ts";
import { OBJECT_META, type Schema } from "../../model/schema.ts";

export type OpenApiSchema = JSONSchemaProps;

export function schemaOfVersion(version: CustomResourceDefinitionVersion | undefined): OpenApiSchema {
  return version?.schema?.openAPIV3Schema ?? { type: "object", "x-kubernetes-preserve-unknown-fields": true };
}

export function itemsOf(schema: OpenApiSchema | undefined): OpenApiSchema | undefined {
  return isJsonObject(schema?.items) ? schema.items : undefined;
}

/** The schema of a map's values. */
export function valuesOf(schema: OpenApiSchema | undefined): OpenApiSchema | undefined {
  return isJsonObject(schema?.additionalProperties) ? schema.additionalProperties : undefined;
}

/** The schema of a struct's field or of a map's value. */
export function fieldOf(schema: OpenApiSchema | undefined, name: string): OpenApiSchema | undefined {
  return getOwn(schema?.properties, name) ?? valuesOf(schema);
}

/** The schemas directly below one, each with its place in the CRD, and its name if it is a struct's field. */
export function childrenOf(schema: OpenApiSchema, at: Field): { schema: OpenApiSchema; at: Field; name?: string }[] {
  const [items, values] = [itemsOf(schema), valuesOf(schema)];
  return [
    ...(values ? [{ schema: values, at: at.child("additionalProperties") }] : []),
    ...Object.entries(schema.properties ?? {}).map(([name, field]) => ({
      schema: field,
      at: at.child("properties").index(name),
      name,
    })),
    ...(items ? [{ schema: items, at: at.child("items") }] : []),
  ];
}

/** The schemas under `allOf`, `anyOf`, `oneOf` and `not`, which restrict a value without describing it. */
export function junctorsOf(schema: OpenApiSchema, at: Field): { schema: OpenApiSchema; at: Field }[] {
  const listed = (["allOf", "anyOf", "oneOf"] as const).flatMap((name) =>
    (schema[name] ?? []).map((member, index) => ({ schema: member, at: at.child(name).index(index) })),
  );
  return schema.not ? [...listed, { schema: schema.not, at: at.child("not") }] : listed;
}

/** The fields that every object has, whatever its schema says. */
export function isResourceField(name: string): boolean {
  return name === "apiVersion" || name === "kind" || name === "metadata";
}

/** The key fields of an item in a list of type `map`. */
export function keysOfItem(item: unknown, list: OpenApiSchema): JsonObject {
  const names = list["x-kubernetes-list-map-keys"] ?? [];
  return Object.fromEntries(names.map((name) => [name, isJsonObject(item) ? getOwn(item, name) : undefined]));
}

/** Finds the earlier state of a list's item. Only the items of a list of type `map` can be told apart. */
export function earlierItems(old: unknown, list: OpenApiSchema): (item: unknown) => unknown {
  if (!Array.isArray(old) || list["x-kubernetes-list-type"] !== "map") return () => undefined;
  const byKey = new Map(old.map((item) => [JSON.stringify(keysOfItem(item, list)), item]));
  return (item) => byKey.get(JSON.stringify(keysOfItem(item, list)));
}

const RESOURCE_FIELDS = { apiVersion: { type: "string" }, kind: { type: "string" }, metadata: OBJECT_META } as const;

/** The facts that server-side apply merges by. */
export function mergeSchemaOf(schema: OpenApiSchema): Schema {
  const [items, values] = [itemsOf(schema), valuesOf(schema)];
  const fields = Object.entries(schema.properties ?? {}).map(([name, field]) => [name, mergeSchemaOf(field)]);
  const common = schema["x-kubernetes-embedded-resource"] ? RESOURCE_FIELDS : undefined;
  return {
    type: schema["x-kubernetes-int-or-string"] ? "int-or-string" : (schema.type as Schema["type"]),
    properties: schema.properties || common ? { ...Object.fromEntries(fields), ...common } : undefined,
    values: values && mergeSchemaOf(values),
    items: items && mergeSchemaOf(items),
    default: schema.default,
    preserveUnknown: schema["x-kubernetes-preserve-unknown-fields"] || schema.additionalProperties === true,
    listType: schema["x-kubernetes-list-type"] as Schema["listType"],
    listMapKeys: schema["x-kubernetes-list-map-keys"],
    mapType: schema["x-kubernetes-map-type"] as Schema["mapType"],
  };
}

/** Whether a schema, or one below it, has `x-kubernetes-validations`. Where none has, CEL is never loaded. */
export const hasRules = memoized((schema: OpenApiSchema): boolean => {
  const below = [itemsOf(schema), valuesOf(schema), ...Object.values(schema.properties ?? {})];
  return Boolean(schema["x-kubernetes-validations"]?.length) || below.some((child) => child && hasRules(child));
});
