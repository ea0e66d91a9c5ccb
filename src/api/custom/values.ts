// OpenAPI's rules for values. Paths and wording are upstream's, which clients and tests match.
import { RE2JS } from "re2js";
import { Field } from "../../model/field.ts";
import { equal, getOwn, isJsonObject, type JsonObject } from "../../model/json.ts";
import { memoized } from "../../model/memo.ts";
import { stringFormat } from "./formats.ts";
import { earlierItems, fieldOf, itemsOf, type OpenApiSchema } from "./schema.ts";

/** The field of an error that is about no field in particular. */
const NO_FIELD = "<nil>";

/** Checks a value. What an update leaves as it was in `old` passes, even if the schema has since become stricter. */
export function validateValue(value: unknown, schema: OpenApiSchema | undefined, at: Field, old?: unknown): void {
  if (!schema || value === undefined || (old !== undefined && equal(value, old))) return;
  checkType(value, schema, at);
  if (value !== null) checkJunctors(value, schema, at);
  if (typeof value === "string") checkString(value, schema, at);
  else if (typeof value === "number") checkNumber(value, schema, at);
  else if (Array.isArray(value)) checkList(value, schema, at, old);
  if (schema.enum && !schema.enum.some((allowed) => equal(allowed, value))) {
    const supported = schema.enum.map((allowed) => (typeof allowed === "string" ? allowed : JSON.stringify(allowed)));
    named(at).unsupported(value, supported);
  }
  if (isJsonObject(value)) checkObject(value, schema, at, old);
}

/** Checks a value that stands by itself, such as a status or a default. Messages name places from that value down. */
export function validateApart(value: unknown, schema: OpenApiSchema | undefined, at: Field, old?: unknown): void {
  const root = new Field();
  validateValue(value, schema, root, old);
  for (const error of root.errors) {
    const isAtRoot = error.field === "" || error.field === NO_FIELD;
    at.errors.push({ ...error, field: isAtRoot ? at.path : at.child(error.field).path });
  }
}

export function named(at: Field): Field {
  return at.path ? at : new Field(NO_FIELD, at.errors);
}

function refuse(at: Field, value: unknown, rule: string): void {
  named(at).invalid(value, `${at.path} in body ${rule}`);
}

function refuseType(at: Field, wanted: string, found: string): void {
  named(at).wrongType(found, `${at.path} in body must be of type ${wanted}: ${JSON.stringify(found)}`);
}

function typeOf(value: unknown): string {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return Number.isInteger(value) && Math.abs(value as number) <= 2 ** 63 ? "integer" : typeof value;
}

function checkType(value: unknown, schema: OpenApiSchema, at: Field): void {
  const wanted = schema["x-kubernetes-int-or-string"] ? ["integer", "string"] : schema.type ? [schema.type] : [];
  const found = typeOf(value);
  if (wanted.length === 0 || wanted.includes(found) || (found === "integer" && schema.type === "number")) return;
  if (value !== null || !schema.nullable) refuseType(at, wanted.join(","), found);
}

/** RE2 has Go's syntax, and matches in linear time. Throws if the pattern is malformed. */
export const patternOf = memoized((schema: OpenApiSchema): RE2JS => RE2JS.compile(schema.pattern ?? ""));

function checkString(text: string, schema: OpenApiSchema, at: Field): void {
  const { minLength, maxLength, pattern, format = "" } = schema;
  const length = minLength === undefined && maxLength === undefined ? 0 : [...text].length;
  if (maxLength !== undefined && length > maxLength) at.tooLong(maxLength);
  else if (minLength !== undefined && length < minLength)
    refuse(at, text, `should be at least ${minLength} chars long`);
  else if (pattern && !patternOf(schema).test(text)) refuse(at, text, `should match '${pattern}'`);
  if (stringFormat(format)?.(text) === false) refuseType(at, format, text);
}

function checkNumber(number: number, schema: OpenApiSchema, at: Field): void {
  const { minimum, maximum, exclusiveMinimum, exclusiveMaximum, multipleOf } = schema;
  if (multipleOf !== undefined && !isMultiple(number, multipleOf))
    refuse(at, number, `should be a multiple of ${multipleOf}`);
  if (minimum !== undefined && (exclusiveMinimum ? number <= minimum : number < minimum))
    refuse(at, number, `should be greater than ${exclusiveMinimum ? "" : "or equal to "}${minimum}`);
  if (maximum !== undefined && (exclusiveMaximum ? number >= maximum : number > maximum))
    refuse(at, number, `should be less than ${exclusiveMaximum ? "" : "or equal to "}${maximum}`);
}

/** Binary fractions are inexact: 0.3 / 0.1 is not quite 3. */
function isMultiple(number: number, factor: number): boolean {
  if (Number.isInteger(number) && Number.isInteger(factor)) return number % factor === 0;
  const quotient = number / factor;
  return Math.abs(quotient - Math.round(quotient)) <= 1e-9 * Math.abs(quotient);
}

function checkList(items: readonly unknown[], schema: OpenApiSchema, at: Field, old: unknown): void {
  const { minItems = 0, maxItems = Infinity } = schema;
  const earlier = earlierItems(old, schema);
  at.each(items, (item, place) => validateValue(item, itemsOf(schema), place, earlier(item)));
  if (items.length < minItems) refuse(at, items.length, `should have at least ${minItems} items`);
  if (items.length > maxItems) at.tooMany(items.length, maxItems);
}

function checkObject(object: JsonObject, schema: OpenApiSchema, at: Field, old: unknown): void {
  const { minProperties = 0, maxProperties = Infinity } = schema;
  const names = Object.keys(object);
  if (names.length < minProperties) refuse(at, names.length, `should have at least ${minProperties} properties`);
  if (names.length > maxProperties) named(at).tooMany(names.length, maxProperties);
  for (const name of names) {
    const field = fieldOf(schema, name);
    if (field) validateValue(object[name], field, at.child(name), isJsonObject(old) ? getOwn(old, name) : undefined);
    else if (schema.additionalProperties === false)
      named(at).invalid(name, `${at.child(name).path} in body is a forbidden property`);
  }
  for (const name of schema.required ?? []) if (getOwn(object, name) === undefined) at.child(name).required();
}

function checkJunctors(value: unknown, { allOf, anyOf, oneOf, not }: OpenApiSchema, at: Field): void {
  if (!allOf && !anyOf && !oneOf && !not) return;
  const outcomesOf = (members: readonly OpenApiSchema[] = []): Field["errors"][] =>
    members.map((member) => {
      const trial = new Field(at.path);
      validateValue(value, member, trial);
      return trial.errors;
    });
  const passed = (outcomes: Field["errors"][]): number => outcomes.filter((errors) => errors.length === 0).length;
  const fail = (rule: string, details: Field["errors"] = []): void => {
    new Field(NO_FIELD, at.errors).invalid("", `${JSON.stringify(at.path)} ${rule}`);
    for (const error of details) at.errors.push(error);
  };
  const nearest = (outcomes: Field["errors"][]): Field["errors"] | undefined =>
    outcomes.toSorted((a, b) => a.length - b.length)[0];

  const [any, one, all] = [outcomesOf(anyOf), outcomesOf(oneOf), outcomesOf(allOf)];
  if (anyOf && passed(any) === 0) fail("must validate at least one schema (anyOf)", nearest(any));
  if (oneOf && passed(one) !== 1) {
    const found = passed(one) === 0 ? "none valid" : `${passed(one)} valid alternatives`;
    fail(`must validate one and only one schema (oneOf). Found ${found}`, nearest(one));
  }
  if (passed(all) < all.length)
    fail(`must validate all the schemas (allOf)${passed(all) === 0 ? ". None validated" : ""}`, all.flat());
  if (not && passed(outcomesOf([not])) > 0) fail("must not validate the schema (not)");
}
