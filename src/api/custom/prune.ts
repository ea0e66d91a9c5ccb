// What a schema does to a custom object before anything checks it: pruning and defaults.
import { clone, getOwn, isJsonObject, setOwn, type JsonObject } from "../../model/json.ts";
import { formatPath, normalize } from "../../model/normalize.ts";
import { OBJECT_META } from "../../model/schema.ts";
import { badRequest, isStatus } from "../../model/status.ts";
import { fieldOf, isResourceField, itemsOf, type OpenApiSchema } from "./schema.ts";

interface Walk {
  readonly path: (string | number)[];
  readonly unknownFields: string[];
  /** The value is stored already, so it must stay readable although a later schema finds its metadata malformed. */
  readonly isStored: boolean;
}

/**
 * A fresh copy of a value without the fields that its schema does not know, and without the nulls that it does not allow.
 * Values of the wrong type stay, for validation to report. Malformed metadata is a 400.
 */
export function prune(
  value: unknown,
  schema: OpenApiSchema,
  { isResource = true, isStored = false }: { isResource?: boolean; isStored?: boolean } = {},
): { value: unknown; unknownFields: string[] } {
  const walk: Walk = { path: [], unknownFields: [], isStored };
  const pruned =
    isResource && isJsonObject(value)
      ? pruneObject(value, schema, walk, keepsUnknown(schema), true)
      : pruneValue(value, schema, walk);
  return { value: pruned, unknownFields: walk.unknownFields };
}

function keepsUnknown(schema: OpenApiSchema | undefined): boolean {
  return schema?.["x-kubernetes-preserve-unknown-fields"] === true;
}

/** A list that keeps unknown fields keeps those of its items. */
function pruneValue(value: unknown, schema: OpenApiSchema | undefined, walk: Walk, inOpenList = false): unknown {
  const isOpen = inOpenList || keepsUnknown(schema);
  if (isJsonObject(value))
    return pruneObject(value, schema, walk, isOpen, schema?.["x-kubernetes-embedded-resource"] === true);
  if (!Array.isArray(value)) return value;
  return value.map((item, index) => {
    walk.path.push(index);
    const pruned = pruneValue(item, itemsOf(schema), walk, isOpen);
    walk.path.pop();
    return pruned;
  });
}

function pruneObject(
  source: JsonObject,
  schema: OpenApiSchema | undefined,
  walk: Walk,
  isOpen: boolean,
  isResource: boolean,
): JsonObject {
  const result: JsonObject = {};
  for (const name of Object.keys(source).sort()) {
    const value = source[name];
    const field = fieldOf(schema, name);
    if (value === undefined || (value === null && field && !field.nullable && field.default === undefined)) continue;
    walk.path.push(name);
    if (isResource && isResourceField(name)) result[name] = readResourceField(name, value, walk);
    else if (field || schema?.additionalProperties !== undefined)
      setOwn<unknown>(result, name, pruneValue(value, field, walk));
    else if (isOpen) setOwn<unknown>(result, name, clone(value));
    else walk.unknownFields.push(formatPath(walk.path));
    walk.path.pop();
  }
  return result;
}

function readResourceField(name: string, value: unknown, walk: Walk): unknown {
  const place = formatPath(walk.path);
  try {
    const read = normalize(value, name === "metadata" ? OBJECT_META : { type: "string" });
    walk.unknownFields.push(...read.unknownFields.map((path) => `${place}.${path}`));
    return read.value;
  } catch (error) {
    if (!isStatus(error, "BadRequest")) throw error;
    if (walk.isStored) return clone(value);
    throw badRequest(`${place}: ${error.message}`);
  }
}

/** Fills in, in place, each missing field and each forbidden null that has a default. Defaults get defaults in turn. */
export function applyDefaults(value: unknown, schema: OpenApiSchema | undefined): void {
  if (!schema) return;
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) value[index] = defaulted(item, itemsOf(schema));
  } else if (isJsonObject(value)) {
    for (const name of new Set([...Object.keys(value), ...Object.keys(schema.properties ?? {})])) {
      const field = defaulted(getOwn(value, name), fieldOf(schema, name));
      if (field !== undefined) setOwn<unknown>(value, name, field);
    }
  }
}

function defaulted(value: unknown, schema: OpenApiSchema | undefined): unknown {
  const isMissing = value === undefined || (value === null && !schema?.nullable);
  const result = isMissing && schema?.default !== undefined ? clone(schema.default) : value;
  applyDefaults(result, schema);
  return result;
}
