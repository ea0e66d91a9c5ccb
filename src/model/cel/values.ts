import { equal } from "../json.ts";
import { fail } from "./errors.ts";
import type { Type } from "./types.ts";

/** An int is a bigint and a double is a number. */
export type Value = null | boolean | bigint | number | string | Uint8Array | List | Mapping | Optional | Box;
export type List = readonly Value[];

/** A value of a type that JavaScript has no primitive for. Two are equal when their data is. */
export class Box<D = unknown> {
  readonly typeName: string;
  readonly data: D;
  readonly fields?: ReadonlyMap<string, Value>;

  constructor(type: Type<Box<D>>, data: D, fields?: ReadonlyMap<string, Value>) {
    this.fields = fields;
    this.typeName = type.name;
    this.data = data;
  }
}

export class Optional<V = Value> {
  readonly value: V | undefined;

  constructor(value?: V) {
    this.value = value;
  }
}

/** A map or an object. */
export abstract class Mapping {
  abstract get(key: Value): Value | undefined;
  abstract keys(): List;

  entries(): [Value, Value][] {
    return this.keys().map((key) => [key, this.get(key) ?? null]);
  }

  /** The entry that `.name` selects. */
  select(name: string): Value | undefined {
    return this.get(name);
  }
}

export class BuiltMap extends Mapping {
  readonly #values = new Map<unknown, Value>();
  readonly #keys: Value[] = [];

  constructor(entries: Iterable<readonly [Value, Value]> = []) {
    super();
    for (const [key, value] of entries) this.set(key, value);
  }

  set(key: Value, value: Value): void {
    if (this.get(key) === undefined) this.#keys.push(key);
    this.#values.set(slotOf(key), value);
  }

  get(key: Value): Value | undefined {
    return this.#values.get(slotOf(key));
  }

  keys(): List {
    return this.#keys;
  }
}

/** Numbers that are equal are one key, whatever their types. */
function slotOf(key: Value): unknown {
  const number = numberOf(key);
  return typeof number === "number" && Number.isInteger(number) ? BigInt(number) : (number ?? key);
}

export const UINT: Type<Box<bigint>> = { name: "uint", maxSize: 1 };
/** Nanoseconds since 1970. */
export const TIMESTAMP: Type<Box<bigint>> = { name: "google.protobuf.Timestamp", maxSize: 1 };
/** Nanoseconds. */
export const DURATION: Type<Box<bigint>> = { name: "google.protobuf.Duration", maxSize: 1 };
export const TYPE: Type<Box<string>> = { name: "type", maxSize: 1 };

export function listOf<V>(item: Type<V>, maxSize?: number): Type<readonly V[]> {
  return { name: "list", params: [item], maxSize };
}

export function mapOf(key: Type, value: Type, maxSize?: number): Type<Mapping> {
  return { name: "map", params: [key, value], maxSize };
}

export function optionalOf<V>(held: Type<V>): Type<Optional<V>> {
  return { name: "optional_type", params: [held], maxSize: held.maxSize };
}

export function isList(value: Value | undefined): value is List {
  return Array.isArray(value);
}

const PRIMITIVE_NAMES: Readonly<Record<string, string>> = {
  boolean: "bool",
  bigint: "int",
  number: "double",
  string: "string",
};

export function typeNameOf(value: Value): string {
  if (typeof value !== "object") return PRIMITIVE_NAMES[typeof value] ?? "dyn";
  if (value === null) return "null_type";
  if (value instanceof Box) return value.typeName;
  if (value instanceof Mapping) return "map";
  if (value instanceof Optional) return "optional_type";
  return isList(value) ? "list" : "bytes";
}

export function int(value: bigint): bigint {
  return BigInt.asIntN(64, value) === value ? value : fail("integer overflow");
}

export function uint(value: bigint): Box<bigint> {
  return BigInt.asUintN(64, value) === value ? new Box(UINT, value) : fail("unsigned integer overflow");
}

export function numberOf(value: Value): bigint | number | undefined {
  if (typeof value === "bigint" || typeof value === "number") return value;
  return value instanceof Box && value.typeName === UINT.name ? (value.data as bigint) : undefined;
}

/** The size by which work on a value is charged. */
export function sizeOf(value: Value): number {
  if (typeof value === "string" || isList(value) || value instanceof Uint8Array) return value.length;
  return value instanceof Mapping ? value.keys().length : 1;
}

const weights = new WeakMap<object, number>();

/** The work of comparing a value with its equal: the values within it, where a long text counts as several. */
export function weightOf(value: Value): number {
  if (value instanceof Optional) return weightOf(value.value ?? null);
  if (!isList(value) && !(value instanceof Mapping)) return 1 + sizeOf(value) / 100;
  let weight = weights.get(value);
  if (weight === undefined) {
    const parts = isList(value) ? value : value.keys().map((key) => value.get(key) ?? null);
    weights.set(value, (weight = parts.reduce((sum: number, part) => sum + weightOf(part), 1)));
  }
  return weight;
}

/** The lists whose order does not matter, each with the fields that identify an item: see `Type.identity`. */
export const unorderedLists = new WeakMap<List, readonly string[]>();

/** A text that equal values share. */
export function fingerprint(value: Value | undefined): string {
  if (value === undefined) return "";
  if (typeof value === "string") return JSON.stringify(value);
  if (isList(value)) return `[${value.map(fingerprint).join()}]`;
  if (value instanceof Mapping) return `{${value.entries().map(fingerprint).sort().join()}}`;
  if (value instanceof Optional) return `?${fingerprint(value.value)}`;
  if (value instanceof Box && numberOf(value) === undefined) return `${value.typeName}(${String(value.data)})`;
  return value instanceof Uint8Array ? `b${Buffer.from(value).toString("hex")}` : String(slotOf(value));
}

export function identityOf(item: Value, fields: readonly string[]): string {
  return fingerprint(fields.length > 0 && item instanceof Mapping ? fields.map((key) => item.get(key) ?? null) : item);
}

export function equals(a: Value | undefined, b: Value | undefined): boolean {
  if (a === b) return true;
  if (a === undefined || b === undefined) return false;
  const [x, y] = [numberOf(a), numberOf(b)];
  if (x !== undefined && y !== undefined) return slotOf(x) === slotOf(y);
  if (isList(a)) return isList(b) && a.length === b.length && sameItems(a, b);
  if (a instanceof Mapping)
    return b instanceof Mapping && sizeOf(a) === sizeOf(b) && a.keys().every((key) => equals(a.get(key), b.get(key)));
  if (a instanceof Optional) return b instanceof Optional && equals(a.value, b.value);
  if (a instanceof Box) return b instanceof Box && a.typeName === b.typeName && equal(a.data, b.data);
  return a instanceof Uint8Array && b instanceof Uint8Array && Buffer.compare(a, b) === 0;
}

/** The list on the left decides whether order matters. */
function sameItems(a: List, b: List): boolean {
  const fields = unorderedLists.get(a);
  if (!fields) return a.every((item, index) => equals(item, b[index]));
  const byIdentity = new Map(a.map((item) => [identityOf(item, fields), item]));
  return b.every((item) => equals(byIdentity.get(identityOf(item, fields)), item));
}

export function order<T>(a: T, b: T): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

/** By code point, which is the order of UTF-8 but not of UTF-16. */
function compareText(a: string, b: string): number {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  return order(a.codePointAt(at) ?? -1, b.codePointAt(at) ?? -1);
}

export function compare(a: Value, b: Value): number {
  const [x, y] = [numberOf(a), numberOf(b)];
  if (x !== undefined && y !== undefined)
    return Number.isNaN(x) || Number.isNaN(y) ? fail("NaN values cannot be ordered") : order(x, y);
  if (typeNameOf(a) === typeNameOf(b)) {
    if (typeof a === "boolean") return order<Value>(a, b);
    if (typeof a === "string") return compareText(a, b as string);
    if (a instanceof Uint8Array) return Buffer.compare(a, b as Uint8Array);
    if (a instanceof Box && typeof a.data === "bigint") return order(a.data, (b as Box<bigint>).data);
  }
  return fail("no such overload");
}
