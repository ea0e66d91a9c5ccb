// What a definition's schema may say. It is checked in stages, each of which relies on those before it.
import { Field } from "../../../model/field.ts";
import { getOwn } from "../../../model/json.ts";
import { isStatus } from "../../../model/status.ts";
import { prune } from "../../custom/prune.ts";
import {
  childrenOf,
  hasRules,
  isResourceField,
  itemsOf,
  junctorsOf,
  valuesOf,
  type OpenApiSchema,
} from "../../custom/schema.ts";
import { validateEmbedded } from "../../custom/validation.ts";
import { validateApart } from "../../custom/values.ts";
import { passes } from "../rules.ts";
import { validateStructure } from "./structure.ts";

const TYPES = ["array", "boolean", "integer", "number", "object", "string"];
const UNSUPPORTED = ["id", "additionalItems", "patternProperties", "definitions", "dependencies", "$ref"] as const;
/** The status subresource checks `status` by itself, so the root may not have rules that span its fields. */
const NOT_BESIDE_STATUS = [
  ...UNSUPPORTED,
  "$schema",
  "allOf",
  "anyOf",
  "oneOf",
  "not",
  "enum",
  "default",
  "nullable",
  "minProperties",
  "maxProperties",
  "additionalProperties",
  "x-kubernetes-map-type",
] as const;

export async function validateSchema(schema: OpenApiSchema, hasStatus: boolean, at: Field): Promise<void> {
  const spanning = hasStatus ? NOT_BESIDE_STATUS.find((keyword) => schema[keyword] !== undefined) : undefined;
  if (spanning) at.invalid(spanning, "is not allowed at the root of the schema if the status subresource is enabled");
  if (hasStatus && schema.type && schema.type !== "object")
    at.child("type").invalid(
      schema.type,
      'only "object" is allowed as the type at the root of the schema if the status subresource is enabled',
    );
  if (schema.nullable) at.child("nullable").forbidden("nullable cannot be true at the root");

  const hasSoundKeywords = passes(at, () => validateKeywords(schema, at, { isResource: true }));
  if (anyPart(schema, ({ $schema }) => $schema !== undefined)) return at.invalid("", "$schema is not supported");
  if (anyPart(schema, cannotBeStructural)) return;
  if (!passes(at, () => validateStructure(schema, at))) return;
  validateDefaults(schema, at, true, false);
  if (hasSoundKeywords && hasRules(schema)) (await import("./rules.ts")).validateSchemaRules(schema, at);
}

function cannotBeStructural(schema: OpenApiSchema): boolean {
  if (UNSUPPORTED.some((keyword) => schema[keyword] !== undefined) || Array.isArray(schema.items)) return true;
  return schema["x-kubernetes-preserve-unknown-fields"] === false;
}

function anyPart(schema: OpenApiSchema, holds: (part: OpenApiSchema) => boolean): boolean {
  const at = new Field();
  return (
    holds(schema) ||
    [...childrenOf(schema, at), ...junctorsOf(schema, at)].some((child) => anyPart(child.schema, holds))
  );
}

interface Position {
  readonly isResource?: boolean;
  /** The field of an object's own that this lies in: `apiVersion`, `kind` or `metadata`. */
  readonly within?: string;
  /** Why no default may be set here. */
  readonly noDefaults?: string;
}

function validateKeywords(
  schema: OpenApiSchema,
  at: Field,
  position: Position,
  isRoot: boolean = position.isResource === true,
): void {
  const { within, noDefaults } = position;
  for (const keyword of UNSUPPORTED)
    if (schema[keyword] !== undefined) at.child(keyword).forbidden(`${keyword} is not supported`);
  if (schema.default !== undefined && noDefaults) at.child("default").forbidden(`must not be set ${noDefaults}`);
  if (schema.type === "null") at.child("type").forbidden("type cannot be set to null, use nullable as an alternative");
  at.child("type").oneOf(schema.type, TYPES);
  if (Array.isArray(schema.items)) at.child("items").forbidden("items must be a schema object and not an array");
  if (within && schema["x-kubernetes-embedded-resource"])
    at.child("x-kubernetes-embedded-resource").forbidden("must not be used inside of resource meta");
  if (schema.uniqueItems)
    at.child("uniqueItems").forbidden(
      "uniqueItems cannot be set to true since the runtime complexity becomes quadratic",
    );
  if (schema.properties && (schema.additionalProperties === false || valuesOf(schema)))
    at.child("additionalProperties").forbidden("additionalProperties and properties are mutual exclusive");
  if (schema["x-kubernetes-preserve-unknown-fields"] === false)
    at.child("x-kubernetes-preserve-unknown-fields").invalid(false, "must be true or undefined");
  validateMergeTypes(schema, at);

  const isResource = isRoot || schema["x-kubernetes-embedded-resource"];
  for (const { schema: child, at: place, name } of childrenOf(schema, at)) {
    let inner: Position = { within, noDefaults };
    if (isResource && name !== undefined && isResourceField(name))
      inner = { within: name, noDefaults: isRoot ? `in top-level ${name}` : noDefaults };
    else if (within && child === valuesOf(schema))
      inner = { within, noDefaults: "inside additionalProperties applying to object metadata" };
    validateKeywords(child, place, inner);
  }
  for (const member of junctorsOf(schema, at)) validateKeywords(member.schema, member.at, { within, noDefaults });
}

/** Reports a keyword that is absent as required, and one that has another value as invalid. */
function demand(at: Field, value: unknown, wanted: unknown, rule: string): void {
  if (value === undefined) at.required(rule);
  else if (value !== wanted) at.invalid(value, rule);
}

function validateMergeTypes(schema: OpenApiSchema, at: Field): void {
  const { type, "x-kubernetes-list-type": listType, "x-kubernetes-map-type": mapType } = schema;
  const items = itemsOf(schema);
  if (mapType !== undefined)
    demand(at.child("type"), type, "object", "must be object if x-kubernetes-map-type is specified");
  at.child("x-kubernetes-map-type").oneOf(mapType, ["atomic", "granular"]);
  if (listType !== undefined)
    demand(at.child("type"), type, "array", "must be array if x-kubernetes-list-type is specified");
  at.child("x-kubernetes-list-type").oneOf(listType, ["atomic", "set", "map"]);
  if (schema["x-kubernetes-list-map-keys"])
    demand(
      at.child("x-kubernetes-list-type"),
      listType,
      "map",
      "must be map if x-kubernetes-list-map-keys is non-empty",
    );

  if (listType === "map") validateMapKeys(schema, at);
  if (listType === "set" && items) {
    const rule = "must be atomic as item of a list with x-kubernetes-list-type=set";
    const { "x-kubernetes-list-type": innerList = "atomic", "x-kubernetes-map-type": innerMap } = items;
    if (items.type === "array" && innerList !== "atomic")
      at.child("items", "x-kubernetes-list-type").invalid(innerList, rule);
    if (items.type === "object" && innerMap !== "atomic")
      at.child("items", "x-kubernetes-map-type").invalid(innerMap, rule);
  }
  if ((listType === "set" || listType === "map") && items?.nullable)
    at.child("items", "nullable").forbidden(`cannot be nullable when x-kubernetes-list-type is ${listType}`);
}

function validateMapKeys(list: OpenApiSchema, at: Field): void {
  const keys = list["x-kubernetes-list-map-keys"] ?? [];
  const keysAt = at.child("x-kubernetes-list-map-keys");
  const items = itemsOf(list);
  if (keys.length === 0) keysAt.required("must not be empty if x-kubernetes-list-type is map");
  if (!items) return at.child("items").required("must have a schema if x-kubernetes-list-type is map");
  if (items.type !== "object")
    return at
      .child("items", "type")
      .invalid(items.type ?? "", "must be object if parent array's x-kubernetes-list-type is map");
  if (new Set(keys).size < keys.length) keysAt.invalid(keys, "must not contain duplicate entries");
  for (const key of keys) {
    const field = getOwn(items.properties, key);
    const place = at.child("items", "properties").index(key);
    if (!field) {
      keysAt.invalid(keys, "entries must all be names of item properties");
      continue;
    }
    if (field.type === "array" || field.type === "object")
      place.child("type").invalid(items.type, "must be a scalar type if parent array's x-kubernetes-list-type is map");
    const isKey = "this property is in x-kubernetes-list-map-keys, so it";
    if (field.default === undefined && !items.required?.includes(key))
      place.child("default").required(`${isKey} must have a default or be a required property`);
    if (field.nullable) place.child("nullable").forbidden(`${isKey} cannot be nullable`);
  }
}

/** A default must pass its own schema, and pruning must leave it whole. Metadata is not pruned by the schema. */
function validateDefaults(schema: OpenApiSchema, at: Field, isRoot: boolean, inMetadata: boolean): void {
  const place = at.child("default");
  if (schema.default !== undefined) {
    const isWhole = inMetadata || passes(place, () => validatePruned(schema, place, isRoot));
    if (isWhole) validateEmbedded(schema.default, schema, place);
    validateApart(schema.default, schema, place);
  }
  const isResource = isRoot || schema["x-kubernetes-embedded-resource"] === true;
  // Upstream does not look below a map, and so takes definitions that a closer look would refuse.
  for (const child of childrenOf({ ...schema, additionalProperties: undefined }, at))
    validateDefaults(child.schema, child.at, false, inMetadata || (isResource && child.name === "metadata"));
}

function validatePruned(schema: OpenApiSchema, at: Field, isResource: boolean): void {
  try {
    const { unknownFields } = prune(schema.default, schema, { isResource });
    if (unknownFields.some((path) => !/(^|\.)metadata\./.test(path)))
      at.invalid(schema.default, "must not have unknown fields");
  } catch (error) {
    if (!isStatus(error, "BadRequest")) throw error;
    at.invalid(schema.default, error.message);
  }
}
