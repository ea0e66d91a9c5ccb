// The lenient cousin of the API's `normalize`: a dump may be redacted or edited, and its good fields still count.
import { resolveSchema } from "../../model/definitions.ts";
import { getOwn, isJsonObject, type JsonObject, setOwn } from "../../model/json.ts";
import { parseQuantity } from "../../model/quantity.ts";
import type { Schema } from "../../model/schema.ts";
import { MAX_DEPTH } from "./limits.ts";

const ANYTHING: Schema = {};
const ZEROS: Readonly<Record<string, unknown>> = {
  object: {},
  array: [],
  string: "",
  integer: 0,
  number: 0,
  boolean: false,
  "int-or-string": 0,
  quantity: "0",
};

/**
 * A copy of a value that has the schema's types, or undefined. A field of the wrong type is left out, one that every
 * served object has gets its zero value, and one that the schema does not know is kept.
 */
export function fit(value: unknown, unresolved: Schema, depth: number = 0): unknown {
  if (value === null || value === undefined || depth > MAX_DEPTH) return undefined;
  const schema = resolveSchema(unresolved);
  switch (schema.type) {
    case "string":
      if (typeof value === "object") return undefined;
      return schema.format?.startsWith("date-time") && !isTime(value) ? undefined : String(value);
    case "integer":
    case "number":
      if (typeof value === "string" && /^-?\d+$/.test(value)) return Number(value);
      return typeof value === "number" ? value : undefined;
    case "boolean":
      if (value === "true" || value === "false") return value === "true";
      return typeof value === "boolean" ? value : undefined;
    case "int-or-string":
      return typeof value === "string" || typeof value === "number" ? value : undefined;
    case "quantity":
      return typeof value !== "object" && parseQuantity(String(value)) ? String(value) : undefined;
    case "array":
      return Array.isArray(value) ? fitItems(value, schema, depth) : undefined;
    case "object":
      return isJsonObject(value) ? fitFields(value, schema, depth) : undefined;
    default:
      if (Array.isArray(value)) return fitItems(value, schema, depth);
      return isJsonObject(value) ? fitFields(value, schema, depth) : value;
  }
}

function isTime(value: unknown): boolean {
  return typeof value === "string" && /^[12]\d{3}-/.test(value) && !Number.isNaN(Date.parse(value));
}

function fitItems(items: readonly unknown[], schema: Schema, depth: number): unknown[] {
  const fitted = items.map((item) => fit(item, schema.items ?? ANYTHING, depth + 1));
  // A filtered array has spare room, which adds up over a large dump.
  return fitted.includes(undefined) ? fitted.filter((item) => item !== undefined) : fitted;
}

function fitFields(source: JsonObject, schema: Schema, depth: number): JsonObject {
  const result: JsonObject = {};
  for (const name of Object.keys(source)) {
    if (name === "managedFields") continue;
    const value = fit(source[name], getOwn(schema.properties, name) ?? schema.values ?? ANYTHING, depth + 1);
    if (value !== undefined) setOwn<unknown>(result, name, value);
  }
  for (const [name, field] of alwaysPresent(schema)) {
    if (result[name] !== undefined) continue;
    const zero = fit(ZEROS[resolveSchema(field).type ?? ""], field, depth + 1);
    if (zero !== undefined) result[name] = zero;
  }
  return result;
}

const alwaysPresentFields = new WeakMap<Schema, [string, Schema][]>();

function alwaysPresent(schema: Schema): [string, Schema][] {
  let fields = alwaysPresentFields.get(schema);
  if (!fields) {
    fields = Object.entries(schema.properties ?? {}).filter(([, { presence }]) => presence === "always");
    alwaysPresentFields.set(schema, fields);
  }
  return fields;
}
