// The few messages of etcd's v3 API that the store needs, by the field numbers of its rpc.proto and kv.proto.
import protobuf from "protobufjs/minimal.js";

export interface Entry {
  readonly key: string;
  /** The revision of its last change. */
  readonly revision: number;
  /** Undefined for a removal. */
  readonly value: string | undefined;
}

export interface Range {
  readonly key: string;
  /** With it, every key from `key` up to but not including this one. */
  readonly end?: string;
  readonly limit?: number;
  /** Absent: the latest, which etcd confirms with a quorum. */
  readonly revision?: number;
  readonly keysOnly?: boolean;
}

export interface Transaction {
  /** The revision that each of these keys must have, or 0 if it must be absent. */
  readonly expect?: ReadonlyMap<string, number>;
  /** A value for each key to store, or undefined for one to remove. */
  readonly changes: ReadonlyMap<string, string | undefined>;
  /** The keys whose revisions are reported if an expectation fails. */
  readonly inspect?: readonly string[];
}

export interface Page {
  readonly revision: number;
  readonly entries: readonly Entry[];
  readonly hasMore: boolean;
}

export interface Outcome {
  readonly succeeded: boolean;
  readonly revision: number;
  /** Of the inspected keys that exist. */
  readonly found: ReadonlyMap<string, number>;
}

export interface WatchMessage {
  readonly entries: readonly Entry[];
  readonly isCancelled: boolean;
  readonly isCompacted: boolean;
}

/** Every key that starts with a prefix, which ends with a slash. */
export function under(prefix: string): Range {
  return { key: prefix, end: `${prefix.slice(0, -1)}0` };
}

type Field = readonly [number, number | string | Uint8Array | undefined];
const VARINT = 0;
const DELIMITED = 2;
const COMPARE_MOD_REVISION = 2;

function encode(...fields: readonly Field[]): Uint8Array {
  const writer = protobuf.Writer.create();
  for (const [number, value] of fields) {
    if (typeof value === "number") writer.uint32((number << 3) | VARINT).int64(value);
    else if (value !== undefined)
      writer.uint32((number << 3) | DELIMITED).bytes(typeof value === "string" ? Buffer.from(value) : value);
  }
  return writer.finish();
}

class Message {
  readonly #numbers = new Map<number, number>();
  readonly #parts: { number: number; bytes: Uint8Array }[] = [];

  constructor(bytes: Uint8Array = new Uint8Array()) {
    const reader = protobuf.Reader.create(bytes);
    while (reader.pos < reader.len) {
      const tag = reader.uint32();
      if ((tag & 7) === VARINT) this.#numbers.set(tag >>> 3, Number(reader.uint64()));
      else if ((tag & 7) === DELIMITED) this.#parts.push({ number: tag >>> 3, bytes: reader.bytes() });
      else reader.skipType(tag & 7);
    }
  }

  number(field: number): number {
    return this.#numbers.get(field) ?? 0;
  }

  text(field: number): string {
    return Buffer.from(this.#parts.find(({ number }) => number === field)?.bytes ?? []).toString();
  }

  child(field: number): Message {
    return this.children(field)[0] ?? new Message();
  }

  children(field: number): Message[] {
    return this.#parts.filter(({ number }) => number === field).map(({ bytes }) => new Message(bytes));
  }
}

function entryOf(keyValue: Message): Entry {
  return { key: keyValue.text(1), revision: keyValue.number(3), value: keyValue.text(5) };
}

const headerRevision = (response: Message): number => response.child(1).number(3);

export function encodeRange({ key, end, limit, revision, keysOnly }: Range): Uint8Array {
  return encode([1, key], [2, end], [3, limit], [4, revision], [8, keysOnly ? 1 : undefined]);
}

export function decodePage(bytes: Uint8Array): Page {
  const response = new Message(bytes);
  return {
    revision: headerRevision(response),
    entries: response.children(2).map(entryOf),
    hasMore: response.number(3) === 1,
  };
}

export function encodeTransaction({ expect = new Map(), changes, inspect = [] }: Transaction): Uint8Array {
  const operation = (key: string, value: string | undefined): Uint8Array =>
    value === undefined ? encode([3, encode([1, key])]) : encode([2, encode([1, key], [2, value])]);
  return encode(
    ...[...expect].map(([key, revision]): Field => [1, encode([2, COMPARE_MOD_REVISION], [3, key], [6, revision])]),
    ...[...changes].map(([key, value]): Field => [2, operation(key, value)]),
    ...inspect.map((key): Field => [3, encode([1, encodeRange({ key, keysOnly: true })])]),
  );
}

export function decodeOutcome(bytes: Uint8Array): Outcome {
  const response = new Message(bytes);
  const found = response.children(3).flatMap((operation) => operation.child(1).children(2).map(entryOf));
  return {
    succeeded: response.number(2) === 1,
    revision: headerRevision(response),
    found: new Map(found.map(({ key, revision }) => [key, revision])),
  };
}

export function encodeCompaction(revision: number): Uint8Array {
  return encode([1, revision]);
}

export function encodeWatch({ key, end }: Range, from: number): Uint8Array {
  return encode([1, encode([1, key], [2, end], [3, from])]);
}

export function decodeWatch(bytes: Uint8Array): WatchMessage {
  const response = new Message(bytes);
  const entries = response.children(11).map((event) => {
    const entry = entryOf(event.child(2));
    return event.number(1) === 1 ? { ...entry, value: undefined } : entry;
  });
  return { entries, isCancelled: response.number(4) === 1, isCompacted: response.number(5) > 0 };
}
