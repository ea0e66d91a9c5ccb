import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { definitions, resolveSchema } from "./definitions.ts";
import { freeze } from "./json.ts";
import { normalize } from "./normalize.ts";
import { StatusError } from "./status.ts";

const core = (name) => ({ ref: `io.k8s.api.core.v1.${name}` });
const normal = (name, value) => normalize(freeze(value), core(name)).value;

test("unknown fields are dropped, and reported by path", () => {
  const pod = JSON.parse('{"spec":{"containers":[{"name":"a","Image":"x"}]},"__proto__":1,"constructor":2}');
  expect(normalize(pod, core("Pod"))).toEqual({
    value: { metadata: {}, spec: { containers: [{ name: "a", resources: {} }] }, status: {} },
    unknownFields: ["spec.containers[0].Image", "__proto__", "constructor"],
  });
});

test("a zero is dropped where upstream holds a value, and kept where it holds a pointer", () => {
  const spec = { hostNetwork: false, nodeName: "", volumes: [], nodeSelector: {}, priority: 0, hostUsers: false };
  expect(normal("PodSpec", { ...spec, affinity: null })).toEqual({ containers: [], priority: 0, hostUsers: false });
});

test("a null in a map or a list is the zero value", () => {
  expect(normal("ConfigMap", { data: { a: null } }).data).toEqual({ a: "" });
  expect(normal("Container", { args: [null] }).args).toEqual([""]);
});

test("a key named __proto__ is data", () => {
  const { data } = normal("ConfigMap", JSON.parse('{"data":{"__proto__":"x"}}'));
  expect(JSON.stringify(data)).toBe('{"__proto__":"x"}');
});

test("quantities and times take their canonical forms", () => {
  const limits = { cpu: 0.5, memory: " 1024Mi", disk: "1.5Gi", count: 2000 };
  expect(normal("ResourceRequirements", { limits }).limits).toEqual({
    cpu: "500m",
    memory: "1Gi",
    disk: "1536Mi",
    count: "2k",
  });
  const event = normal("Event", {
    firstTimestamp: "2026-03-01T01:30:00.9+02:00",
    lastTimestamp: "0001-01-01T00:00:00Z",
    eventTime: "2026-03-01T00:00:00.123456789Z",
  });
  expect(event).toMatchObject({ firstTimestamp: "2026-02-28T23:30:00Z", eventTime: "2026-03-01T00:00:00.123456Z" });
  expect(event).not.toHaveProperty("lastTimestamp");
});

test("free-form values are kept whole, and a CRD's nested schemas are checked", () => {
  const data = { a: null, b: [0, ""] };
  expect(normalize({ data }, { ref: "io.k8s.api.apps.v1.ControllerRevision" }).value.data).toEqual(data);
  const props = { ref: "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSONSchemaProps" };
  const schema = { default: data, items: { type: "string" }, additionalProperties: false };
  expect(normalize(schema, props).value).toEqual(schema);
  expect(() => normalize({ items: { type: 1 } }, props)).toThrow("field items.type of type string");
});

describe.each([
  ["Pod", { spec: { containers: [{ args: [1] }] } }, "number into field spec.containers[0].args[0] of type string"],
  ["Pod", { spec: { priority: 2 ** 31 } }, "number 2147483648 into field spec.priority of type int32"],
  ["Pod", { spec: { activeDeadlineSeconds: 1.5 } }, "number 1.5 into field spec.activeDeadlineSeconds of type int64"],
  ["Pod", { spec: { overhead: { cpu: "lots" } } }, "spec.overhead.cpu: quantities must match"],
  ["Pod", { metadata: { creationTimestamp: "2026-02-30T00:00:00Z" } }, "metadata.creationTimestamp: cannot parse"],
  ["Pod", [], "array into a value of type object"],
  ["Secret", { data: { a: "ab-d" } }, "data.a: illegal base64 data at input byte 2"],
  ["Secret", { data: { a: "abcde" } }, "data.a: illegal base64 data at input byte 4"],
])("%s %j", (kind, value, message) => {
  test("is refused, naming the place", () => expect(() => normal(kind, value)).toThrow(message));
});

/** Mostly what the schema asks for, with zeros, nulls and strays among it. */
function valueOf(unresolved, depth) {
  const { type, format, properties, values, items } = resolveSchema(unresolved);
  const child = (schema) => fc.constant(null).chain(() => fc.option(valueOf(schema, depth + 1)));
  if (depth > 4) return fc.constant(null);
  if (unresolved.ref?.endsWith("OrBool")) return fc.constantFrom(false, { type: "string" });
  if (properties) {
    const fields = Object.entries({ ...properties, stray: {} }).map(([name, schema]) => [name, child(schema)]);
    return fc.record(Object.fromEntries(fields), { requiredKeys: [] });
  }
  if (values) return fc.dictionary(fc.string(), child(values), { maxKeys: 2 });
  if (items) return fc.array(child(items), { maxLength: 2 });
  if (format?.startsWith("date-time")) return fc.constantFrom("2026-01-02T03:04:05.6-07:00", "0001-01-01T00:00:00Z");
  const samples = { string: ["", "abcd"], integer: [0, 7], boolean: [false, true], quantity: [0, 0.25, "1.5Ki"] };
  return fc.constantFrom(...(samples[type] ?? [0, 1]));
}

test("normalizing twice changes nothing more, for any definition", () => {
  const cases = fc
    .constantFrom(...Object.keys(definitions))
    .chain((ref) => fc.tuple(fc.constant({ ref }), valueOf({ ref }, 0)));
  fc.assert(
    fc.property(cases, ([schema, value]) => {
      const once = normalize(freeze(value), schema).value;
      expect(JSON.stringify(normalize(once, schema))).toBe(JSON.stringify({ value: once, unknownFields: [] }));
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("any JSON at all is taken or refused with a 400", () => {
  const keys = fc.constantFrom("metadata", "spec", "status");
  const codeOf = (value) => {
    try {
      return normalize(value, core("Pod")) && 200;
    } catch (error) {
      return error instanceof StatusError ? error.status.code : error;
    }
  };
  fc.assert(
    fc.property(fc.dictionary(keys, fc.jsonValue()), (value) => void expect([200, 400]).toContain(codeOf(value))),
    { seed: 2 },
  );
});
