// How a schema divides a value into parts that can have different owners.
import { resolveSchema } from "../definitions.ts";
import { getOwn, isJsonObject, type JsonObject } from "../json.ts";
import { OBJECT_META, type Schema } from "../schema.ts";

/** Of a value that no schema describes: objects are owned field by field, and lists as a whole. */
const DEDUCED: Schema = {};
const RAW_EXTENSION = "io.k8s.apimachinery.pkg.runtime.RawExtension";
const OPAQUE: Schema = { mapType: "atomic" };

const roots = new WeakMap<Schema, Schema>();

/** A kind's schema with the fields that every object has, which a custom kind's may leave out. */
export function rootSchema(schema: Schema): Schema {
  let root = roots.get(schema);
  if (!root) {
    const own = resolveSchema(schema);
    const common = { apiVersion: { type: "string" }, kind: { type: "string" }, metadata: OBJECT_META } as const;
    const properties = { ...own.properties, ...common };
    root = { ...own, mapType: undefined, preserveUnknown: own.preserveUnknown || !own.properties, properties };
    roots.set(schema, root);
  }
  return root;
}

function resolve(schema: Schema | undefined): Schema {
  return schema?.ref === RAW_EXTENSION ? OPAQUE : resolveSchema(schema ?? DEDUCED);
}

export function fieldSchema(schema: Schema, name: string): Schema {
  return resolve(getOwn(schema.properties, name) ?? schema.values);
}

export function itemSchema(schema: Schema): Schema {
  return resolve(schema.items);
}

export function isDeclared(schema: Schema, name: string): boolean {
  return getOwn(schema.properties, name) !== undefined;
}

export function hasOwnedFields(value: unknown, schema: Schema): value is JsonObject {
  return isJsonObject(value) && schema.mapType !== "atomic";
}

export function hasOwnedItems(value: unknown, schema: Schema): value is unknown[] {
  if (!Array.isArray(value)) return false;
  return schema.listType ? schema.listType !== "atomic" : (schema.patchStrategy?.includes("merge") ?? false);
}

/** The fields that tell a list's items apart. None for a set. */
export function keyFields(list: Schema): readonly string[] {
  if (list.listType === "set") return [];
  return list.listMapKeys ?? (list.patchMergeKey === undefined ? [] : [list.patchMergeKey]);
}

/** The step from a list to one of its items. */
export function itemStep(item: unknown, list: Schema): string {
  const names = keyFields(list);
  if (names.length === 0 || !isJsonObject(item)) return `v:${JSON.stringify(item)}`;
  const pairs: string[] = [];
  for (const name of names.length > 1 ? names.toSorted() : names) {
    const value = getOwn(item, name) ?? defaultKey(fieldSchema(itemSchema(list), name));
    if (value !== undefined) pairs.push(`${JSON.stringify(name)}:${JSON.stringify(value)}`);
  }
  return `k:{${pairs.join(",")}}`;
}

function defaultKey(schema: Schema): unknown {
  if (schema.default !== undefined || schema.presence !== "always") return schema.default;
  return schema.type === "string" ? "" : 0;
}

/** A list's items by their steps. Only a write other than an apply can give two items the same step. */
export function groupItems(items: readonly unknown[], list: Schema): Map<string, unknown[]> {
  const groups = new Map<string, unknown[]>();
  for (const item of items) {
    const step = itemStep(item, list);
    const group = groups.get(step);
    if (group) group.push(item);
    else groups.set(step, [item]);
  }
  return groups;
}
