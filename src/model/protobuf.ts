// Reads the request bodies of clients that speak Kubernetes' protobuf encoding, led by the schemas' field numbers.
import { timestamp } from "./clock.ts";
import { resolveSchema, schemaOfKind } from "./definitions.ts";
import { MAX_VALUES, parseJson } from "./documents.ts";
import { setOwn, type JsonObject } from "./json.ts";
import { parseApiVersion } from "./object.ts";
import type { Schema } from "./schema.ts";
import { badRequest, statusError } from "./status.ts";

const MAGIC = Buffer.from("k8s\0");
const EMPTY = Buffer.alloc(0);
const MAX_DEPTH = 200;
const DELETE_OPTIONS: Schema = { ref: "io.k8s.apimachinery.pkg.apis.meta.v1.DeleteOptions" };
const SCHEMA_PROPS: Schema = { ref: "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSONSchemaProps" };

/** In the body that is being decoded. Fields are counted for each message alone, since Go writes the unset ones too. */
let messageCount = 0;

/** The body as JSON. It still has the zero values that Go writes for unset fields: `normalize` drops them. */
export function decodeProtobuf(bytes: Uint8Array): unknown {
  messageCount = 0;
  return decodeEnvelope(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength), 0);
}

function hasMagic(bytes: Buffer): boolean {
  return MAGIC.equals(bytes.subarray(0, MAGIC.length));
}

function decodeEnvelope(bytes: Buffer, depth: number): unknown {
  if (!hasMagic(bytes)) malformed('it does not start with "k8s\\0"');
  const envelope = split(bytes.subarray(MAGIC.length));
  const type = split(last(envelope, 1));
  const [apiVersion, kind] = [textOf(last(type, 1)), textOf(last(type, 2))];
  const schema = kind === "DeleteOptions" ? DELETE_OPTIONS : schemaOfKind({ ...parseApiVersion(apiVersion), kind });
  if (!schema) {
    throw statusError("UnsupportedMediaType", `kind "${kind}" of "${apiVersion}" has no protobuf form: send JSON`);
  }
  return { kind, apiVersion, ...(decodeValue(last(envelope, 2) ?? EMPTY, schema, depth) as JsonObject) };
}

/** A varint, or the bytes of any other field. */
type Wire = bigint | Buffer;
type Message = ReadonlyMap<number, readonly Wire[]>;

function decodeValue(wire: Wire | undefined, unresolved: Schema, depth: number): unknown {
  if (depth > MAX_DEPTH) malformed(`it is nested too deeply: the limit is ${MAX_DEPTH} levels`);
  if (unresolved.ref?.startsWith(`${SCHEMA_PROPS.ref}Or`)) return decodeSchemaUnion(split(wire), unresolved.ref, depth);
  const schema = resolveSchema(unresolved);
  switch (schema.type) {
    case "string":
      if (schema.format?.startsWith("date-time")) return decodeTime(split(wire), schema.format === "date-time-micro");
      return bytesOf(wire).toString(schema.format === "byte" ? "base64" : "utf8");
    case "integer":
      return integerOf(wire);
    case "boolean":
      return integerOf(wire) !== 0;
    case "number":
      return bytesOf(wire).length === 8 ? bytesOf(wire).readDoubleLE() : malformed("a double is not 8 bytes long");
    case "quantity":
      return textOf(last(split(wire), 1)) || "0";
    case "int-or-string": {
      const message = split(wire);
      return integerOf(last(message, 1)) === 0 ? integerOf(last(message, 2)) : textOf(last(message, 3));
    }
    case "array":
      // A list that is a map's value has a message of its own around it.
      return decodeField(split(wire).get(1) ?? [], schema, depth);
    default:
      if (schema.properties) return decodeStruct(split(wire), schema.properties, depth + 1);
      return decodeEmbedded(bytesOf(last(split(wire), 1)), unresolved, depth + 1);
  }
}

function decodeStruct(message: Message, properties: Readonly<Record<string, Schema>>, depth: number): JsonObject {
  const result: JsonObject = {};
  const inlined = new Map<Wire | undefined, Message>();
  for (const [name, schema] of Object.entries(properties)) {
    let holder = message;
    let wires: readonly Wire[] | undefined;
    for (const [level, number] of schema.protobuf?.entries() ?? []) {
      if (level > 0) {
        const wire = wires?.at(-1);
        inlined.set(wire, (holder = inlined.get(wire) ?? split(wire)));
      }
      wires = holder.get(number);
    }
    const value = wires && decodeField(wires, schema, depth);
    if (value !== undefined) result[name] = value;
  }
  return result;
}

function decodeField(wires: readonly Wire[], schema: Schema, depth: number): unknown {
  const { items, values } = schema;
  if (items) {
    const unpacked = items.type === "integer" ? wires.flatMap(unpack) : wires;
    return unpacked.map((wire) => decodeValue(wire, items, depth) ?? null);
  }
  if (!values) return decodeValue(wires.at(-1), schema, depth);
  const map: JsonObject = {};
  for (const entry of wires.map(split)) setOwn(map, textOf(last(entry, 1)), decodeValue(last(entry, 2), values, depth));
  return map;
}

/** RawExtension, FieldsV1 and a CRD's JSON wrap a document. The other definitions without fields are empty structs. */
function decodeEmbedded(raw: Buffer, { ref = "" }: Schema, depth: number): unknown {
  if (!/\.(RawExtension|FieldsV1|JSON)$/.test(ref)) return {};
  if (raw.length === 0) return undefined;
  return hasMagic(raw) ? decodeEnvelope(raw, depth) : parseJson(raw.toString()).value;
}

function decodeSchemaUnion(message: Message, ref: string, depth: number): unknown {
  const isOrBool = ref.endsWith("OrBool");
  const schema = last(message, isOrBool ? 2 : 1);
  if (schema !== undefined) return decodeValue(schema, SCHEMA_PROPS, depth);
  if (isOrBool) return integerOf(last(message, 1)) !== 0;
  const items: Schema = ref.endsWith("OrStringArray") ? { type: "string" } : SCHEMA_PROPS;
  return message.get(2)?.map((wire) => decodeValue(wire, items, depth));
}

const SECONDS_OF_YEARS_1_TO_9999 = { first: -62_135_596_800, last: 253_402_300_799 };

function decodeTime(message: Message, withMicroseconds: boolean): string | undefined {
  if (message.size === 0) return undefined;
  const seconds = integerOf(last(message, 1));
  if (seconds < SECONDS_OF_YEARS_1_TO_9999.first || seconds > SECONDS_OF_YEARS_1_TO_9999.last) {
    malformed("a time is out of range");
  }
  const time = timestamp(seconds * 1000);
  if (!withMicroseconds) return time;
  return `${time.slice(0, -1)}.${String(Math.trunc(integerOf(last(message, 2)) / 1000)).padStart(6, "0")}Z`;
}

// The wire format.

class Cursor {
  readonly #bytes: Buffer;
  #offset = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  get isAtEnd(): boolean {
    return this.#offset >= this.#bytes.length;
  }

  varint(): bigint {
    let value = 0n;
    for (let shift = 0n; shift < 70n; shift += 7n) {
      const byte = this.#bytes[this.#offset++] ?? malformed("it ends inside a number");
      value |= BigInt(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    return malformed("a number is too long");
  }

  take(length: number): Buffer {
    if (length > this.#bytes.length - this.#offset) malformed("it ends inside a field");
    return this.#bytes.subarray(this.#offset, (this.#offset += length));
  }

  field(wireType: number): Wire {
    if (wireType === 0) return this.varint();
    if (wireType === 2) return this.take(Number(this.varint()));
    if (wireType === 1 || wireType === 5) return this.take(wireType === 1 ? 8 : 4);
    return malformed(`wire type ${wireType} is unknown`);
  }
}

function requireFew(count: number): void {
  if (count > MAX_VALUES) throw badRequest(`the body holds more than ${MAX_VALUES} values`);
}

function split(wire: Wire | undefined): Message {
  requireFew(++messageCount);
  const message = new Map<number, Wire[]>();
  for (let cursor = new Cursor(bytesOf(wire)), count = 0; !cursor.isAtEnd;) {
    requireFew(++count);
    const tag = Number(cursor.varint());
    const wires = message.get(tag >>> 3) ?? [];
    wires.push(cursor.field(tag & 7));
    message.set(tag >>> 3, wires);
  }
  return message;
}

function unpack(wire: Wire): Wire[] {
  if (typeof wire === "bigint") return [wire];
  const values: Wire[] = [];
  for (const cursor = new Cursor(wire); !cursor.isAtEnd;) requireFew(values.push(cursor.varint()));
  return values;
}

function last(message: Message, number: number): Wire | undefined {
  return message.get(number)?.at(-1);
}

function bytesOf(wire: Wire = EMPTY): Buffer {
  return typeof wire === "bigint" ? malformed("a field holds a number where bytes belong") : wire;
}

function textOf(wire: Wire | undefined): string {
  return bytesOf(wire).toString();
}

function integerOf(wire: Wire = 0n): number {
  return typeof wire === "bigint" ? Number(BigInt.asIntN(64, wire)) : malformed("a field holds bytes, not a number");
}

function malformed(problem: string): never {
  throw badRequest(`the body is not valid protobuf: ${problem}`);
}
