import { isJsonObject, type JsonObject } from "../json.ts";
import type { Schema } from "../schema.ts";
import { showStep } from "./field-set.ts";
import { fieldSchema, hasOwnedItems, isDeclared, itemSchema, itemStep, keyFields } from "./shape.ts";

/** Why an applied configuration cannot be merged: unknown fields, wrong types, and items without a key of their own. */
export function problemsOf(value: unknown, schema: Schema, path: string = ""): string[] {
  if (value === null || value === undefined) return [];
  const expected = (type: string): string[] => [
    `${path}: expected ${type}, got ${Array.isArray(value) ? "list" : isJsonObject(value) ? "map" : typeof value}`,
  ];
  switch (schema.type) {
    case "string":
    case "boolean":
      return typeof value === schema.type ? [] : expected(schema.type);
    case "integer":
    case "number":
      return typeof value === "number" ? [] : expected("numeric (int or float)");
    case "int-or-string":
    case "quantity":
      return typeof value === "object" ? expected("any scalar") : [];
    case "array":
      return Array.isArray(value) ? problemsOfItems(value, schema, path) : expected("list");
    case "object":
      return isJsonObject(value) ? problemsOfFields(value, schema, path) : expected("map");
    case undefined:
      return isJsonObject(value) && schema.properties ? problemsOfFields(value, schema, path) : [];
  }
}

function problemsOfFields(value: JsonObject, schema: Schema, path: string): string[] {
  const isOpen = schema.preserveUnknown || schema.values || !schema.properties;
  return Object.entries(value).flatMap(([name, child]) =>
    isOpen || child === undefined || isDeclared(schema, name)
      ? problemsOf(child, fieldSchema(schema, name), `${path}.${name}`)
      : [`${path}.${name}: field not declared in schema`],
  );
}

function problemsOfItems(items: readonly unknown[], list: Schema, path: string): string[] {
  const schema = itemSchema(list);
  if (!hasOwnedItems(items, list)) return items.flatMap((item, i) => problemsOf(item, schema, `${path}[${i}]`));
  const keys = keyFields(list);
  const seen = new Set<string>();
  return items.flatMap((item, index) => {
    const step = itemStep(item, list);
    const element = `${path}: element ${index}: associative list with keys`;
    if (keys.length > 0 && !isJsonObject(item)) return [`${element} may not have non-map elements`];
    if (step === "k:{}") return [`${element} has an element that omits all key fields ${JSON.stringify(keys)}`];
    if (seen.has(step)) return [`${path}: duplicate entries for key ${showStep(step)}`];
    seen.add(step);
    return problemsOf(item, schema, path + showStep(step));
  });
}
