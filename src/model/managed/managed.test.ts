// What depends on the clock or on a custom kind's schema. test/behaviour/apply.test.ts holds the rest to upstream.
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { freeze } from "../json.ts";
import { difference, intersection, pathsOf, setOfPath, union } from "./field-set.ts";
import { changesOnlyTimes, recordScale, recordUpdate, serverSideApply } from "./index.ts";

const text = { type: "string" };
const port = {
  type: "object",
  properties: { port: { type: "integer" }, protocol: { ...text, default: "TCP" }, name: text },
};
const schema = {
  type: "object",
  properties: {
    spec: {
      type: "object",
      preserveUnknown: true,
      properties: {
        replicas: { type: "integer" },
        ports: { type: "array", items: port, listType: "map", listMapKeys: ["protocol", "port"] },
        tags: { type: "array", items: text, listType: "set" },
        closed: { type: "object", properties: { known: text } },
      },
    },
    status: { type: "object" },
  },
};
const ignores = (field) => field === "status";
const widget = (spec, rest) =>
  freeze({ apiVersion: "example.com/v1", kind: "Widget", metadata: { name: "w" }, spec, ...rest });

function apply(live, manager, spec, options) {
  return freeze(serverSideApply({ live, applied: widget(spec), schema, manager, ignores, nowMs: 0, ...options }));
}

function update(live, manager, spec, { metadata, ...options } = {}) {
  const next = widget(spec, { metadata: { name: "w", ...live?.metadata, ...metadata } });
  const managedFields = recordUpdate({ live, next, schema, manager, ignores, nowMs: 0, ...options });
  return freeze({ ...next, metadata: { ...next.metadata, managedFields } });
}

const owners = ({ metadata }) =>
  Object.fromEntries((metadata.managedFields ?? []).map((entry) => [entry.manager, pathsOf(entry.fieldsV1)]));

test("operations on field sets agree with those on plain sets of paths", () => {
  const paths = fc.array(fc.array(fc.constantFrom("a", "b"), { minLength: 1, maxLength: 3 }));
  fc.assert(
    fc.property(paths, paths, (first, second) => {
      const [a, b] = [first, second].map((list) => freeze(list.map(setOfPath).reduce(union, undefined)));
      const [inA, inB] = [first, second].map((list) => new Set(list.map((path) => `.${path.join(".")}`)));
      expect(new Set(pathsOf(union(a, b)))).toEqual(new Set([...inA, ...inB]));
      expect(new Set(pathsOf(intersection(a, b)))).toEqual(new Set([...inA].filter((path) => inB.has(path))));
      expect(new Set(pathsOf(difference(a, b)))).toEqual(new Set([...inA].filter((path) => !inB.has(path))));
    }),
    { seed: 1 },
  );
});

describe("an apply", () => {
  test("claims keyed items, set members and undeclared fields, but no ignored field", () => {
    const applied = widget({ ports: [{ port: 80 }], tags: ["a"], free: { list: [1] } }, { status: { ok: true } });
    expect(apply(undefined, "a", undefined, { applied }).metadata.managedFields[0].fieldsV1).toEqual({
      "f:spec": {
        "f:free": { ".": {}, "f:list": {} },
        "f:ports": { 'k:{"port":80,"protocol":"TCP"}': { ".": {}, "f:port": {} } },
        "f:tags": { 'v:"a"': {} },
      },
    });
  });

  test("by a sole owner always leaves just what was applied", () => {
    const spec = fc.record(
      {
        replicas: fc.nat(2),
        tags: fc.shuffledSubarray(["a", "b", "c"], { minLength: 1 }),
        ports: fc.shuffledSubarray([{ port: 1 }, { port: 2, name: "x" }, { port: 2, protocol: "UDP" }], {
          minLength: 1,
        }),
        free: fc.oneof(fc.nat(1), fc.dictionary(fc.constantFrom("x", "__proto__"), fc.nat(1))),
      },
      { requiredKeys: ["replicas"] },
    );
    fc.assert(
      fc.property(spec, spec, (first, second) => {
        expect(apply(apply(undefined, "a", first), "a", second)).toEqual(apply(undefined, "a", second));
      }),
      { seed: 2, numRuns: 300 },
    );
  });

  test("that changes nothing keeps its time", () => {
    const live = apply(undefined, "a", { replicas: 1 });
    expect(apply(live, "a", { replicas: 1 }, { nowMs: 5000 })).toEqual(live);
    const later = apply(live, "a", { replicas: 2 }, { nowMs: 5000 });
    expect(later.metadata.managedFields[0].time).toBe("1970-01-01T00:00:05Z");
    expect([changesOnlyTimes(live, later), changesOnlyTimes(live, { ...later, spec: live.spec })]).toEqual([
      false,
      true,
    ]);
  });

  test.each([
    [{ closed: { other: "x" } }, ".spec.closed.other: field not declared in schema"],
    [{ replicas: "1" }, ".spec.replicas: expected numeric (int or float), got string"],
    [{ tags: ["a", "a"] }, '.spec.tags: duplicate entries for key [="a"]'],
    [{ ports: [80] }, ".spec.ports: element 0"],
  ])("refuses %j", (spec, message) => expect(() => apply(undefined, "a", spec)).toThrow(message));
});

describe("an update", () => {
  test("that changes nothing leaves the entries as they are", () => {
    const live = update(undefined, "a", { replicas: 1 });
    expect(update(live, "b", { replicas: 1 }, { nowMs: 5000 })).toEqual(live);
  });

  test("owns items that share a key as one value", () => {
    const live = update(undefined, "a", { ports: [{ port: 1 }, { port: 1, name: "again" }] });
    expect(owners(live)).toEqual({ a: [".spec", ".spec.ports", '.spec.ports[port=1,protocol="TCP"]'] });
  });

  test("takes the entries that the client sends, unless they are malformed or go to a subresource", () => {
    const live = update(undefined, "a", { replicas: 1 });
    const entry = { ...live.metadata.managedFields[0], manager: "b" };
    const after = (sent, options) =>
      Object.keys(owners(update(live, "c", live.spec, { metadata: { managedFields: [sent] }, ...options })));
    expect(after(entry)).toEqual(["b"]);
    expect(after({ ...entry, fieldsV1: { "k:{": {} } })).toEqual(["a"]);
    expect(after(entry, { subresource: "status" })).toEqual(["a"]);
  });

  test("folds the oldest updaters into one once there are more than ten", () => {
    let live;
    for (let i = 0; i < 12; i++) live = update(live, `m${i}`, { ...live?.spec, [`f${i}`]: i }, { nowMs: i * 1000 });
    expect(live.metadata.managedFields).toHaveLength(10);
    expect(owners(live)["ancient-changes"]).toEqual([".spec", ".spec.f0", ".spec.f1", ".spec.f2"]);
  });
});

test("scaling takes the replicas from their owner, which an apply does only by force", () => {
  const live = apply(undefined, "a", { replicas: 1, tags: ["t"] });
  const write = { live, next: widget({ replicas: 2 }), replicasPath: ["spec", "replicas"], manager: "hpa" };
  const after = (options) => owners({ metadata: { managedFields: recordScale({ ...write, ...options }) } });
  const expected = { a: ['.spec.tags[="t"]'], hpa: [".spec.replicas"] };
  expect(after({ apply: false })).toEqual(expected);
  expect(after({ apply: true, force: true })).toEqual(expected);
  expect(() => after({ apply: true })).toThrow('conflict with "a": .spec.replicas');
});
