import { timestamp } from "./clock.ts";
import { resolveSchema } from "./definitions.ts";
import { clone, freeze, getOwn, isJsonObject, setOwn, type JsonObject } from "./json.ts";
import { memoizedByText } from "./memo.ts";
import { formatQuantity, parseQuantity } from "./quantity.ts";
import type { Schema } from "./schema.ts";
import { badRequest } from "./status.ts";

/**
 * A fresh copy of a value, as upstream would give it back after decoding it into its structs: fields in upstream's
 * order, scalars in canonical form, no nulls, and no unknown fields. Idempotent. A value of the wrong type is a 400.
 * Only the `fieldsV1` of managed fields are shared with the value, and frozen.
 */
export function normalize(value: unknown, schema: Schema): { value: unknown; unknownFields: string[] } {
  const walk: Walk = { path: [], unknownFields: [] };
  return { value: readerOf(schema)(value, walk), unknownFields: walk.unknownFields };
}

interface Walk {
  readonly path: (string | number)[];
  readonly unknownFields: string[];
}

/** Given null or undefined, a reader returns its type's zero value. */
type Reader = (value: unknown, walk: Walk) => unknown;

const readers = new WeakMap<Schema, Reader>();

function readerOf(schema: Schema): Reader {
  let reader = readers.get(schema);
  if (!reader) readers.set(schema, (reader = compile(schema)));
  return reader;
}

const SCHEMA_PROPS: Schema = { ref: "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSONSchemaProps" };

const FIELD_SET = "io.k8s.apimachinery.pkg.apis.meta.v1.FieldsV1";

/** These are large and never changed, so every copy and version of an object shares them. */
function readFieldSet(value: unknown): unknown {
  return Object.isFrozen(value) ? (value ?? null) : freeze(clone(value));
}

function compile(unresolved: Schema): Reader {
  if (unresolved.ref === FIELD_SET) return readFieldSet;
  if (unresolved.ref === `${SCHEMA_PROPS.ref}OrBool`) return readSchemaOrBoolean;
  if (unresolved.ref?.startsWith(`${SCHEMA_PROPS.ref}Or`)) return readSchemaUnion;
  const schema = resolveSchema(unresolved);
  switch (schema.type) {
    case "string":
      if (schema.format === "byte") return readBytes;
      if (schema.format === "date-time") return (value, walk) => readTime(value, walk, false);
      if (schema.format === "date-time-micro") return (value, walk) => readTime(value, walk, true);
      return readString;
    case "integer":
      return schema.format === "int32" ? readInt32 : readInt64;
    case "number":
      return (value, walk) => (typeof (value ??= 0) === "number" ? value : mismatch(value, "float64", walk));
    case "boolean":
      return (value, walk) => (typeof (value ??= false) === "boolean" ? value : mismatch(value, "bool", walk));
    case "int-or-string":
      return (value, walk) => (typeof value === "string" ? value : readInt32(value, walk));
    case "quantity":
      return readQuantity;
    case "array":
      return listReader(schema.items ?? {});
    default:
      if (schema.properties) return structReader(schema.properties, schema.preserveUnknown ?? false);
      return schema.values ? mapReader(schema.values) : (value) => clone(value ?? null);
  }
}

interface StructField {
  readonly name: string;
  readonly position: number;
  readonly schema: Schema;
  readonly always: boolean;
  readonly nonZero: boolean;
  /** Made on first use, because definitions are recursive and most fields are never set. */
  read: Reader | undefined;
}

function structReader(properties: Readonly<Record<string, Schema>>, preserveUnknown: boolean): Reader {
  const fields = Object.entries(properties).map(([name, schema], position): StructField => {
    const { presence } = schema;
    return { name, position, schema, always: presence === "always", nonZero: presence === "nonZero", read: undefined };
  });
  const byName = new Map(fields.map((field) => [field.name, field]));
  const always = fields.filter((field) => field.always);
  return (value, walk) => {
    const source = value ?? {};
    if (!isJsonObject(source)) return mismatch(source, "object", walk);
    // A struct has many more fields than a value sets, so it is the value's that are gone through.
    const present = always.slice();
    let unknown: string[] | undefined;
    for (const name of Object.keys(source)) {
      const field = byName.get(name);
      if (!field) (unknown ??= []).push(name);
      else if (!field.always) insertInOrder(present, field);
    }
    const result: JsonObject = {};
    for (const field of present) {
      const given = field.always ? getOwn(source, field.name) : source[field.name];
      if ((given === undefined || given === null) && !field.always) continue;
      walk.path.push(field.name);
      const read = (field.read ??= readerOf(field.schema))(given, walk);
      walk.path.pop();
      if (read !== undefined && !(field.nonZero && isZero(read))) setOwn<unknown>(result, field.name, read);
    }
    for (const name of unknown ?? []) {
      if (source[name] === undefined) continue;
      if (preserveUnknown) setOwn<unknown>(result, name, clone(source[name]));
      else walk.unknownFields.push(formatPath([...walk.path, name]));
    }
    return result;
  };
}

function insertInOrder(fields: StructField[], field: StructField): void {
  let place = fields.length;
  for (let before; place > 0 && (before = fields[place - 1]) && before.position > field.position; place--)
    fields[place] = before;
  fields[place] = field;
}

function isZero(value: unknown): boolean {
  if (typeof value !== "object" || value === null) return !value;
  return (Array.isArray(value) ? value : Object.keys(value)).length === 0;
}

function mapReader(values: Schema): Reader {
  const read = readerOf(values);
  return (value, walk) => {
    const source = value ?? {};
    if (!isJsonObject(source)) return mismatch(source, "map", walk);
    const result: JsonObject = {};
    for (const key of Object.keys(source).sort()) {
      if (source[key] === undefined) continue;
      walk.path.push(key);
      setOwn<unknown>(result, key, read(source[key], walk) ?? null);
      walk.path.pop();
    }
    return result;
  };
}

function listReader(items: Schema): Reader {
  const read = readerOf(items);
  return (value, walk) => {
    const source = value ?? [];
    if (!Array.isArray(source)) return mismatch(source, "array", walk);
    return source.map((item, index) => {
      walk.path.push(index);
      const result = read(item, walk) ?? null;
      walk.path.pop();
      return result;
    });
  };
}

/** A CRD's `items`, `additionalProperties` and `dependencies`. Upstream drops unknown fields below them in silence. */
function readSchemaUnion(value: unknown, walk: Walk): unknown {
  if (Array.isArray(value)) return value.map((item) => readSchemaUnion(item, walk));
  return isJsonObject(value) ? readerOf(SCHEMA_PROPS)(value, { path: walk.path, unknownFields: [] }) : value;
}

function readSchemaOrBoolean(value: unknown, walk: Walk): unknown {
  const fits = typeof value === "boolean" || isJsonObject(value);
  return fits ? readSchemaUnion(value, walk) : refuse("boolean or JSON schema expected", walk);
}

function readString(value: unknown, walk: Walk): string {
  const text = value ?? "";
  return typeof text === "string" ? text : mismatch(text, "string", walk);
}

function readInt32(value: unknown, walk: Walk): number {
  const number = value ?? 0;
  return typeof number === "number" && (number | 0) === number ? number | 0 : mismatch(number, "int32", walk);
}

function readInt64(value: unknown, walk: Walk): number {
  const number = value ?? 0;
  const fits = typeof number === "number" && Number.isInteger(number) && Math.abs(number) <= 2 ** 63;
  return fits ? number : mismatch(number, "int64", walk);
}

function readBytes(value: unknown, walk: Walk): string {
  if (Array.isArray(value) && value.every((byte) => byte === (byte & 255)))
    return Buffer.from(value).toString("base64");
  const text = readString(value, walk).replace(/[\r\n]/g, "");
  const padding = text.endsWith("==") ? 2 : Number(text.endsWith("="));
  const illegalAt = text.slice(0, text.length - padding).search(/[^A-Za-z0-9+/]/);
  if (illegalAt >= 0 || text.length % 4 !== 0) {
    refuse(`illegal base64 data at input byte ${illegalAt >= 0 ? illegalAt : text.length - (text.length % 4)}`, walk);
  }
  return text;
}

const QUANTITY_RULE = "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'";

function readQuantity(value: unknown, walk: Walk): string {
  const text = typeof value === "number" || value === undefined || value === null ? String(value ?? 0) : value;
  return (typeof text === "string" && canonicalQuantity(text)) || refuse(QUANTITY_RULE, walk);
}

const canonicalQuantity = memoizedByText((text) => {
  const quantity = parseQuantity(text.trim());
  return quantity && formatQuantity(quantity);
});

const TIME = /^(\d{4}-\d\d-\d\d)T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.(\d+))?(?:Z|[+-]\d\d:\d\d)$/;
const ZERO_TIME_MS = -62_135_596_800_000;

function readTime(value: unknown, walk: Walk, withMicroseconds: boolean): string | undefined {
  if (value === undefined || value === null) return undefined;
  const text = readString(value, walk);
  const time = canonicalTime(text) ?? refuse(`cannot parse ${JSON.stringify(text)} as an RFC 3339 time`, walk);
  return withMicroseconds ? time.microseconds : time.seconds;
}

/** The zero time has neither form. */
const canonicalTime = memoizedByText((text): { seconds?: string; microseconds?: string } | undefined => {
  const [, date, fraction = ""] = TIME.exec(text) ?? [];
  const ms = date !== undefined && isCalendarDate(date) ? Date.parse(text) : NaN;
  if (Number.isNaN(ms)) return undefined;
  if (ms === ZERO_TIME_MS) return {};
  const seconds = timestamp(ms);
  return { seconds, microseconds: `${seconds.slice(0, -1)}.${fraction.padEnd(6, "0").slice(0, 6)}Z` };
});

/** `Date` rolls February 30 over into March. */
function isCalendarDate(date: string): boolean {
  const day = Number(date.slice(-2));
  return day <= 28 || new Date(date).getUTCDate() === day;
}

function mismatch(value: unknown, expected: string, walk: Walk): never {
  const type = Array.isArray(value) ? "array" : typeof value === "boolean" ? "bool" : typeof value;
  const found = typeof value === "number" && expected.startsWith("int") ? `number ${value}` : type;
  const place = walk.path.length > 0 ? `field ${formatPath(walk.path)}` : "a value";
  throw badRequest(`cannot unmarshal ${found} into ${place} of type ${expected}`);
}

function refuse(problem: string, walk: Walk): never {
  throw badRequest(`${formatPath(walk.path)}: ${problem}`);
}

/** Such as `spec.containers[0].name`. */
export function formatPath(path: readonly (string | number)[]): string {
  return path.map((step, i) => (typeof step === "number" ? `[${step}]` : i === 0 ? step : `.${step}`)).join("");
}
