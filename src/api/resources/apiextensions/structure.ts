// A schema is structural if it gives the type of every field outside `allOf`, `anyOf`, `oneOf` and `not`, and those only
// restrict values. Pruning and defaults can then ignore them.
import type { Field } from "../../../model/field.ts";
import { equal, getOwn } from "../../../model/json.ts";
import { messageOf } from "../../../model/log.ts";
import { childrenOf, fieldOf, itemsOf, junctorsOf, type OpenApiSchema } from "../../custom/schema.ts";
import { patternOf } from "../../custom/values.ts";

const ROOT = "at the root";

export function validateStructure(schema: OpenApiSchema, at: Field, where: string = ROOT): void {
  const { type, "x-kubernetes-embedded-resource": isEmbedded, "x-kubernetes-int-or-string": isIntOrString } = schema;
  const isOpen = schema["x-kubernetes-preserve-unknown-fields"];
  if (type === "array" && !schema.items) at.child("items").required("must be specified");
  if (isEmbedded) validateEmbeddedShape(schema, at);
  else if (!type && !isIntOrString && !isOpen) at.child("type").required(`must not be empty ${where}`);
  for (const keyword of ["x-kubernetes-preserve-unknown-fields", "x-kubernetes-embedded-resource"] as const)
    if (isIntOrString && schema[keyword])
      at.child(keyword).invalid(true, "must be false if x-kubernetes-int-or-string is true");
  if (where === ROOT) validateRoot(schema, at);
  if (where === ROOT || isEmbedded) validateResourceFields(schema, at);
  validatePattern(schema, at);

  for (const child of childrenOf(schema, at))
    validateStructure(
      child.schema,
      child.at,
      `for specified ${child.schema === schema.items ? "array items" : "object fields"}`,
    );
  for (const member of junctorsOf(withoutIntOrString(schema), at)) {
    validateRestriction(member.schema, member.at);
    if (where === ROOT) validateCovered(member.schema, member.at, schema, at);
  }
}

function validateEmbeddedShape(schema: OpenApiSchema, at: Field): void {
  const condition = "if x-kubernetes-embedded-resource is true";
  if (!schema.type) at.child("type").required(`must be object ${condition}`);
  else if (schema.type !== "object") at.child("type").invalid(schema.type, `must be object ${condition}`);
  if (schema.additionalProperties !== undefined)
    at.child("additionalProperties").forbidden(`must not be used ${condition}`);
  if (!schema.properties && !schema["x-kubernetes-preserve-unknown-fields"])
    at.child("properties").required(`must not be empty ${condition} without x-kubernetes-preserve-unknown-fields`);
}

function validateRoot({ type, additionalProperties, properties }: OpenApiSchema, at: Field): void {
  if (type && type !== "object") at.child("type").invalid(type, "must be object at the root");
  if (additionalProperties !== undefined) at.child("additionalProperties").forbidden("must not be used at the root");
  const metadata = properties?.["metadata"] ?? {};
  const harmless = ["type", "default", "properties", "example", "externalDocs"];
  if (
    Object.keys(metadata).some((keyword) => !harmless.includes(keyword)) ||
    Object.keys(metadata.properties ?? {}).some((name) => name !== "name" && name !== "generateName")
  ) {
    at.child("properties")
      .index("metadata")
      .forbidden("must not specify anything other than name and generateName, but metadata is implicitly specified");
  }
}

function validateResourceFields({ properties }: OpenApiSchema, at: Field): void {
  for (const [name, type] of Object.entries({ apiVersion: "string", kind: "string", metadata: "object" })) {
    const field = getOwn(properties, name);
    if (field && field.type !== type)
      at.child("properties")
        .index(name)
        .child("type")
        .invalid(field.type ?? "", `must be ${type}`);
  }
}

function validatePattern(schema: OpenApiSchema, at: Field): void {
  try {
    if (schema.pattern) patternOf({ pattern: schema.pattern });
  } catch (error) {
    at.child("pattern").invalid(schema.pattern, `must be a valid regular expression, but isn't: ${messageOf(error)}`);
  }
}

const INT_OR_STRING = [{ type: "integer" }, { type: "string" }];

/** The one choice of types that is allowed, by itself or as the first of `allOf`. */
function withoutIntOrString(schema: OpenApiSchema): OpenApiSchema {
  const strip = (it: OpenApiSchema): OpenApiSchema =>
    equal(it.anyOf, INT_OR_STRING) ? { ...it, anyOf: undefined } : it;
  return schema.allOf
    ? { ...strip(schema), allOf: schema.allOf.map((it, index) => (index === 0 ? strip(it) : it)) }
    : strip(schema);
}

/** The keywords that describe a value, and what each must be in a schema that only restricts one. */
const DESCRIBING = {
  type: "empty",
  title: "empty",
  description: "empty",
  default: "undefined",
  additionalProperties: "undefined",
  nullable: "false",
  "x-kubernetes-preserve-unknown-fields": "false",
  "x-kubernetes-embedded-resource": "false",
  "x-kubernetes-int-or-string": "false",
  "x-kubernetes-list-map-keys": "empty",
  "x-kubernetes-list-type": "undefined",
  "x-kubernetes-map-type": "undefined",
  "x-kubernetes-validations": "empty",
} as const;

function validateRestriction(schema: OpenApiSchema, at: Field): void {
  for (const [keyword, wanted] of Object.entries(DESCRIBING))
    if (Object.hasOwn(schema, keyword) && !(keyword === "additionalProperties" && !schema.additionalProperties))
      at.child(keyword).forbidden(`must be ${wanted} to be structural`);
  if (schema.properties?.["metadata"])
    at.child("properties").index("metadata").forbidden("must not be specified in a nested context");
  validatePattern(schema, at);
  for (const inner of [...childrenOf({ ...schema, additionalProperties: undefined }, at), ...junctorsOf(schema, at)])
    validateRestriction(inner.schema, inner.at);
}

/** Whatever a restriction of the root speaks of must be described outside it. */
function validateCovered(
  restriction: OpenApiSchema,
  at: Field,
  described: OpenApiSchema | undefined,
  describedAt: Field,
): void {
  if (!described) return describedAt.required(`because it is defined in ${at.path}`);
  for (const member of junctorsOf(restriction, at)) validateCovered(member.schema, member.at, described, describedAt);
  for (const { schema, at: place, name } of childrenOf({ ...restriction, additionalProperties: undefined }, at)) {
    if (name === undefined) validateCovered(schema, place, itemsOf(described), describedAt.child("items"));
    else validateCovered(schema, place, fieldOf(described, name), describedAt.child("properties").index(name));
  }
}
