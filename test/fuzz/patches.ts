import assert from "node:assert/strict";
import fc from "fast-check";
import jsonPatch from "fast-json-patch/index.mjs";
import { freeze, isJsonObject } from "../../src/model/json.ts";
import { applyJsonPatch } from "../../src/model/patch/json.ts";
import { applyMergePatch } from "../../src/model/patch/merge.ts";
import { applyStrategicPatch } from "../../src/model/patch/strategic.ts";
import { jsonOf, key, mapOf, property, unlessRefused } from "./property.ts";

const schemaOf = (name) => ({ ref: `io.k8s.api.core.v1.${name}` });
const json = jsonOf(key, fc.constantFrom(null, 0, "a"));
/** Without the keys that the library itself trips over. */
const plain = jsonOf(fc.constantFrom("a", "~", "/", "0"), fc.nat(3)).object;

const pointer = fc
  .array(fc.oneof(key, fc.constantFrom("0", "-", "-1", "~", "")), { maxLength: 3 })
  .map((steps) => steps.map((step) => `/${step}`).join(""));
const mostly = (usual) => fc.oneof({ arbitrary: usual, weight: 8 }, { arbitrary: json.value, weight: 1 });
const operation = fc.record({
  op: mostly(fc.constantFrom("add", "remove", "replace", "move", "copy", "test")),
  path: mostly(pointer),
  from: pointer,
  value: json.value,
});

/** RFC 7386 on Maps, where no key is special. Like upstream, it drops null fields inside lists too. */
function merged(target, patch) {
  if (Array.isArray(patch)) return patch.map((item) => merged(undefined, item));
  if (!isJsonObject(patch)) return patch;
  const result = new Map(isJsonObject(target) ? Object.entries(target) : []);
  for (const [name, value] of Object.entries(patch)) {
    if (value === null) result.delete(name);
    else result.set(name, merged(result.get(name), value));
  }
  return Object.fromEntries(result);
}

const [strings, changes] = [mapOf(key, fc.constantFrom("1", "2")), mapOf(key, fc.constantFrom("3", null))];
const envOf = (values) =>
  Object.entries(values).map(([name, value]) => (value === null ? { name, $patch: "delete" } : { name, value }));
const directives = jsonOf(
  fc.oneof(
    key,
    fc.constantFrom("env", "name", "$patch", "$retainKeys", "$setElementOrder/env", "$deleteFromPrimitiveList/env"),
  ),
  fc.constantFrom(null, 0, "a", "env", "delete", "replace"),
).object;

export const PATCHES = [
  property("patches: a library's JSON patch turns one document into the other", 200, [plain, plain], (from, to) =>
    assert.deepEqual(applyJsonPatch(freeze(from), jsonPatch.compare(from, to)), to),
  ),
  property(
    "patches: any JSON patch gives JSON or is refused",
    400,
    [json.object, fc.array(operation, { maxLength: 2 })],
    async (document, patch) => {
      const result = await unlessRefused([422], () => applyJsonPatch(freeze(document), freeze(patch)));
      if (result !== undefined) assert.deepEqual(result, JSON.parse(JSON.stringify(result)));
    },
  ),
  property("patches: a merge patch does what a model does", 200, [json.object, json.object], (document, patch) =>
    assert.deepEqual(applyMergePatch(freeze(document), freeze(patch)), merged(document, patch)),
  ),
  property(
    "patches: a strategic patch merges a map, and a list by its key",
    200,
    [strings, changes],
    (before, patch) => {
      const { data } = applyStrategicPatch(freeze({ data: before }), { data: patch }, schemaOf("ConfigMap"));
      assert.deepEqual(data, merged(before, patch));
      const { env } = applyStrategicPatch(freeze({ env: envOf(before) }), { env: envOf(patch) }, schemaOf("Container"));
      const byName = (a, b) => (a.name < b.name ? -1 : 1);
      assert.deepEqual(env.toSorted(byName), envOf(data).toSorted(byName));
    },
  ),
  // Upstream answers some malformed patches with a 500.
  property("patches: any strategic patch applies or is refused", 400, [strings, directives], (before, patch) =>
    unlessRefused([400, 500], () =>
      applyStrategicPatch(freeze({ env: envOf(before) }), freeze(patch), schemaOf("Container")),
    ),
  ),
];
