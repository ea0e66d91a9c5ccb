import { describe, expect, test } from "vitest";
import { freeze } from "../json.ts";
import { applyJsonPatch } from "./json.ts";
import { applyMergePatch } from "./merge.ts";
import { applyStrategicPatch } from "./strategic.ts";

describe("a JSON patch", () => {
  const document = freeze({ a: { "b/c": 1 }, list: [1, 2, 3] });
  const patched = (...operations) => applyJsonPatch(document, freeze(operations));

  test("moves and copies", () => {
    const operations = [
      { op: "move", from: "/list/0", path: "/list/-" },
      { op: "copy", from: "/a/b~1c", path: "/d" },
    ];
    expect(patched(...operations)).toEqual({ a: { "b/c": 1 }, list: [2, 3, 1], d: 1 });
  });

  test("replaces a missing key, finds null at one, and counts from the end, as upstream does", () => {
    const operations = [
      { op: "test", path: "/new", value: null },
      { op: "replace", path: "/new", value: 1 },
      { op: "remove", path: "/list/-1" },
    ];
    expect(patched(...operations)).toMatchObject({ new: 1, list: [1, 2] });
  });

  test.each([
    { op: "test", path: "/list/0", value: 2 },
    { op: "remove", path: "/toString" },
    { op: "add", path: "/list/4", value: 0 },
    { op: "add", path: "/__proto__/polluted", value: 0 },
    { op: "add", path: "a", value: 0 },
    { op: "move", from: "/a", path: "/a/inside" },
    { op: "rename", path: "/a" },
    { op: { toString: 0 }, path: "/a" },
  ])("refuses %j", (operation) => {
    expect(() => patched(operation)).toThrow(
      expect.objectContaining({ status: expect.objectContaining({ code: 422 }) }),
    );
  });

  test("cannot grow without bound by copying", () => {
    const doubling = Array.from({ length: 40 }, () => ({ op: "copy", from: "/list", path: "/list/-" }));
    expect(() => patched(...doubling)).toThrow("rejected our request");
  });
});

test("a merge patch merges objects, deletes by null at any depth and replaces all else", () => {
  const patch = JSON.parse('{"a":{"b":null,"d":{"e":null}},"list":[{"x":null}],"__proto__":{"y":1}}');
  const result = applyMergePatch(freeze({ a: { b: 1, c: 2 }, list: [1] }), freeze(patch));
  expect(JSON.stringify(result)).toBe('{"a":{"c":2,"d":{}},"list":[{}],"__proto__":{"y":1}}');
});

describe("a strategic merge patch", () => {
  const patched = (name, document, patch) =>
    applyStrategicPatch(freeze(document), freeze(patch), { ref: `io.k8s.api.core.v1.${name}` });
  const env = (names) => [...names].map((name) => ({ name }));

  test.each([
    ["puts a new item first", { env: env("x") }, "xabc"],
    ["leaves a changed item in its place", { env: env("b") }, "abc"],
    ["orders the items that it names", { env: env("ca") }, "bca"],
    ["deletes an item", { env: [{ name: "b", $patch: "delete" }] }, "ac"],
    ["replaces a list", { env: [{ $patch: "replace" }, { name: "x" }] }, "x"],
    ["follows $setElementOrder", { "$setElementOrder/env": env("cxa"), env: env("x") }, "bcxa"],
    ["reorders without changing", { "$setElementOrder/env": env("cba") }, "cba"],
  ])("%s", (_title, patch, names) => {
    expect(patched("Container", { env: env("abc") }, patch)).toEqual({ env: env(names) });
  });

  test("merges a list of scalars as a set, and replaces one that has no strategy", () => {
    const patch = { metadata: { finalizers: ["c", "b"], "$deleteFromPrimitiveList/finalizers": ["a"] } };
    expect(patched("Pod", { metadata: { finalizers: ["a", "b"] } }, patch).metadata).toEqual({
      finalizers: ["c", "b"],
    });
    expect(patched("Container", { args: ["a"] }, { args: ["b"] })).toEqual({ args: ["b"] });
  });

  test("keeps only the retained keys, and leaves no directive in what it adds", () => {
    const volume = { name: "v", secret: { secretName: "s" } };
    const patch = { volumes: [{ ...volume, $retainKeys: ["name", "secret"] }] };
    expect(patched("PodSpec", { volumes: [{ name: "v", emptyDir: {} }] }, patch)).toEqual({ volumes: [volume] });
    expect(patched("PodSpec", {}, patch)).toEqual({ volumes: [volume] });
  });

  test("replaces or empties an object", () => {
    const document = { data: { a: "1" } };
    expect(patched("ConfigMap", document, { data: { $patch: "replace", b: "2" } })).toEqual({ data: { b: "2" } });
    expect(patched("ConfigMap", document, { data: { $patch: "delete" } })).toEqual({ data: {} });
  });

  test.each([
    [{ env: [{ value: "x" }] }, "does not contain declared merge key: name"],
    [{ $patch: "rename" }, "unknown patch type: rename"],
    [{ $patch: { toString: 0 } }, 'unknown patch type: {"toString":0}'],
    [{ $retainKeys: ["name"], image: "x" }, "invalid patch format of retainKeys"],
    [{ "$setElementOrder/env": env("ab"), env: env("ba") }, "doesn't match $setElementOrder list"],
  ])("refuses %j", (patch, message) => {
    expect(() => patched("Container", { env: env("a") }, patch)).toThrow(message);
  });
});
