// The types that schemas give to values, with the sizes from which costs are estimated.
import { resolveSchema } from "../definitions.ts";
import type { JSONSchemaProps } from "../generated/apiextensions-v1.ts";
import { asText, getOwn, isJsonObject } from "../json.ts";
import type { Schema } from "../schema.ts";
import { BOOL, BYTES, DOUBLE, DYN, INT, objectType, STRING, type Type } from "./types.ts";
import { DURATION, listOf, mapOf, TIMESTAMP } from "./values.ts";

/** Where a schema sets no bound, the largest request does. */
const REQUEST_BYTES = 3 * 1024 * 1024;
const CONTENT_BYTES = REQUEST_BYTES - 2;
const SCALARS = new Map<string | undefined, Type>(Object.entries({ boolean: BOOL, integer: INT, number: DOUBLE }));
const TIMES = new Map<string | undefined, { type: Type; minBytes: number }>([
  ["duration", { type: { ...DURATION, maxSize: 32 }, minBytes: 3 }],
  ["date", { type: { ...TIMESTAMP, maxSize: 12 }, minBytes: 12 }],
  ["date-time", { type: { ...TIMESTAMP, maxSize: 32 }, minBytes: 21 }],
]);

function asSchema(value: unknown): JSONSchemaProps | undefined {
  return isJsonObject(value) ? value : undefined;
}

/**
 * The type of the values of an OpenAPI schema, or undefined if the schema says too little for rules to read them. Objects
 * are named by their path from `name`. A whole resource also shows its kind, API version and names.
 */
export function typeOfSchema(schema: JSONSchemaProps, name: string, isResource: boolean = false): Type | undefined {
  if (schema["x-kubernetes-int-or-string"]) return { ...DYN, maxSize: (schema.maxLength ?? NaN) * 4 || CONTENT_BYTES };
  if (schema.type === "string") return typeOfString(schema);
  if (schema.type === "array") return typeOfArray(schema, name);
  if (schema.type === "object")
    return typeOfObject(isResource || schema["x-kubernetes-embedded-resource"] ? withIdentity(schema) : schema, name);
  const scalar = SCALARS.get(schema.type);
  return scalar && { ...scalar, maxSize: 0 };
}

function typeOfString({ format, maxLength, enum: choices }: JSONSchemaProps): Type {
  if (format === "byte") return { ...BYTES, maxSize: maxLength ?? CONTENT_BYTES };
  const longest = choices?.reduce((most: number, choice) => Math.max(most, asText(choice).length), 0);
  // A character takes up to four bytes.
  const maxSize = maxLength === undefined ? longest || CONTENT_BYTES : maxLength * 4;
  return TIMES.get(format)?.type ?? { ...STRING, maxSize };
}

function typeOfArray(schema: JSONSchemaProps, name: string): Type | undefined {
  const items = asSchema(schema.items);
  const item = items && typeOfSchema(items, `${name}.@idx`);
  if (!item) return undefined;
  const listType = schema["x-kubernetes-list-type"];
  return {
    ...listOf(item, schema.maxItems ?? Math.floor(CONTENT_BYTES / (minBytesOf(items) + 1))),
    identity: listType === "set" ? [] : listType === "map" ? schema["x-kubernetes-list-map-keys"] : undefined,
  };
}

function typeOfObject(schema: JSONSchemaProps, name: string): Type | undefined {
  const values = asSchema(schema.additionalProperties);
  if (values) {
    const value = typeOfSchema(values, `${name}.@elem`);
    const maxSize = schema.maxProperties ?? Math.floor(CONTENT_BYTES / (minBytesOf(values) + 6));
    // No schema can bound a key, so keys are taken to cost nothing.
    return value && mapOf({ ...STRING, maxSize: 0 }, value, maxSize);
  }
  const fields = new Map<string, Type | undefined>();
  const field = (key: string): Type | undefined => {
    const property = getOwn(schema.properties, key);
    if (property && !fields.has(key)) fields.set(key, typeOfSchema(property, `${name}.${key}`));
    return fields.get(key);
  };
  return { ...objectType(name, {}), field };
}

function withIdentity(schema: JSONSchemaProps): JSONSchemaProps {
  const text = { type: "string" };
  const { metadata, ...own } = schema.properties ?? {};
  const names = { type: "object", properties: { name: text, generateName: text, ...metadata?.properties } };
  return { ...schema, properties: { apiVersion: text, kind: text, ...own, metadata: names } };
}

/** The length of the shortest JSON that the schema allows. */
function minBytesOf(schema: JSONSchemaProps): number {
  if (schema.type === "string") return TIMES.get(schema.format)?.minBytes ?? 2;
  if (schema.type === "boolean") return 4;
  if (schema.type !== "object") return schema.type === "array" ? 2 : 1;
  return (schema.required ?? []).reduce((bytes, name) => {
    const property = getOwn(schema.properties, name);
    return property && property.default === undefined ? bytes + name.length + minBytesOf(property) + 4 : bytes;
  }, 2);
}

/** How many values of a schema fit in one request. */
export function maxOccurrencesOf(schema: JSONSchemaProps): number {
  return Math.floor(REQUEST_BYTES / (minBytesOf(schema) + 1));
}

/** The type of a built-in kind, or of a part of one. */
export function typeOfBuiltIn(reference: Schema, name: string): Type {
  const { type, format, properties, items, values } = resolveSchema(reference);
  if (items) return listOf(typeOfBuiltIn(items, `${name}.@idx`));
  if (values) return mapOf(STRING, typeOfBuiltIn(values, `${name}.@elem`));
  if (type === "string") return format === "byte" ? BYTES : format?.startsWith("date-time") ? TIMESTAMP : STRING;
  if (!properties) return SCALARS.get(type) ?? DYN;
  const field = (key: string): Type | undefined => {
    const property = getOwn(properties, key);
    return property && typeOfBuiltIn(property, `${name}.${key}`);
  };
  return { ...objectType(name, {}), field };
}
