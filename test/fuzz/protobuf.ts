// Objects of every built-in kind, made from their schemas and written with protobufjs.
import assert from "node:assert/strict";
import fc from "fast-check";
import protobuf from "protobufjs/minimal.js";
import { definitions, resolveSchema } from "../../src/model/definitions.ts";
import { normalize } from "../../src/model/normalize.ts";
import { apiVersionOf } from "../../src/model/object.ts";
import { decodeProtobuf } from "../../src/model/protobuf.ts";
import { damaged, edits, inherited, property, unlessRefused } from "./property.ts";

/** A message from `{number: value}`. A list repeats the field, and a plain object is a nested message. */
export function message(fields) {
  const writer = protobuf.Writer.create();
  for (const [number, values] of Object.entries(fields)) {
    for (const value of [values].flat()) {
      if (typeof value === "number") writer.uint32(number << 3).int64(value);
      else {
        const isBytes = typeof value === "string" || Buffer.isBuffer(value);
        writer.uint32((number << 3) | 2).bytes(isBytes ? Buffer.from(value) : message(value));
      }
    }
  }
  return writer.finish();
}

export const body = (apiVersion, kind, fields) =>
  Buffer.concat([Buffer.from("k8s\0"), message({ 1: { 1: apiVersion, 2: kind }, 2: fields })]);

const text = fc.oneof(fc.string({ unit: "binary", maxLength: 5 }), inherited);
const both = (values, json, wire) => values.map((value) => ({ json: json(value), wire: wire(value) }));
const same = (value) => value;
const timeOf = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 19);

/** Each value as JSON and as a field of `message`. */
const SCALARS = {
  string: both(text, same, same),
  byte: both(fc.uint8Array({ maxLength: 5 }).map(Buffer.from), (bytes) => bytes.toString("base64"), same),
  "date-time": both(
    fc.nat(),
    (seconds) => `${timeOf(seconds)}Z`,
    (seconds) => ({ 1: seconds }),
  ),
  "date-time-micro": both(
    fc.nat(),
    (seconds) => `${timeOf(seconds)}.000042Z`,
    (seconds) => ({ 1: seconds, 2: 42_000 }),
  ),
  int32: both(fc.integer(), same, same),
  int64: both(fc.maxSafeInteger(), same, same),
  boolean: both(fc.boolean(), same, Number),
  quantity: both(fc.constantFrom("1", "5m", "2Gi"), same, (amount) => ({ 1: amount })),
  "int-or-string": both(fc.oneof(fc.integer(), text), same, (value) =>
    typeof value === "number" ? { 2: value } : { 1: 1, 3: value },
  ),
};

/** Undefined for the few types that wrap a JSON document or a union, which have examples in `protobuf.test.ts`. */
function valuesOf(unresolved, depth, isInMap = false) {
  const { type, format, items, values, properties } = resolveSchema(unresolved);
  if (items) {
    const item = valuesOf(items, depth);
    const list = item && fc.array(item, { minLength: 1, maxLength: 2 });
    // A list in a map is a message around the items.
    const wireOf = (all) => (isInMap ? { 1: all.map(({ wire }) => wire) } : all.map(({ wire }) => wire));
    return list && both(list, (all) => all.map(({ json }) => json), wireOf);
  }
  if (values) {
    const value = valuesOf(values, depth, true);
    const entries = value && fc.array(fc.tuple(text, value), { minLength: 1, maxLength: 2 });
    const jsonOf = (all) => Object.fromEntries(all.map(([name, { json }]) => [name, json]));
    return entries && both(entries, jsonOf, (all) => all.map(([name, { wire }]) => ({ 1: name, 2: wire })));
  }
  return properties ? structsOf(properties, depth) : (SCALARS[format] ?? SCALARS[type]);
}

function structsOf(properties, depth) {
  const names = Object.keys(properties).filter((name) => properties[name].protobuf);
  return fc.shuffledSubarray(names, { maxLength: Math.min(names.length, depth) }).chain((chosen) => {
    const fields = chosen.map((name) => [name, valuesOf(properties[name], depth - 1)]).filter(([, values]) => values);
    return fc.record(Object.fromEntries(fields)).map((struct) => {
      const [json, wire] = [{}, {}];
      for (const [name, value] of Object.entries(struct)) {
        const numbers = properties[name].protobuf;
        json[name] = value.json;
        numbers.slice(0, -1).reduce((outer, number) => (outer[number] ??= {}), wire)[numbers.at(-1)] = value.wire;
      }
      return { json, wire };
    });
  });
}

const kinds = Object.entries(definitions).filter(([, { kinds: named, properties }]) => named?.length && properties);
const objects = fc.constantFrom(...kinds.keys()).chain((index) => {
  const [
    ref,
    {
      kinds: [type],
    },
  ] = kinds[index];
  const [apiVersion, { kind }] = [apiVersionOf(type), type];
  return valuesOf({ ref }, 6).map(({ json, wire }) => ({
    ref,
    object: { apiVersion, kind, ...json },
    bytes: body(apiVersion, kind, wire),
  }));
});

export const PROTOBUF = [
  property("protobuf: any object comes back as it was written", 300, [objects], ({ object, bytes }) =>
    assert.deepEqual(decodeProtobuf(bytes), object),
  ),
  property("protobuf: a damaged body is read or refused", 300, [objects, edits], ({ ref, bytes }, changes) =>
    unlessRefused([400, 415], () => normalize(decodeProtobuf(damaged(bytes, changes)), { ref })),
  ),
];
