// Seeded changes to one place in an object, and the same changes as patches.
import { resolveSchema } from "../../src/model/definitions.ts";
import { clone, isJsonObject } from "../../src/model/json.ts";
import { formatPath } from "../../src/model/normalize.ts";
import { keyFor, valueFor } from "./values.ts";

/** These differ between the servers, or choose the request's path. */
const FIXED = /^(kind|apiVersion|metadata\.(namespace|uid|resourceVersion|creationTimestamp|managedFields))$/;

const childOf = (schema, step) =>
  resolveSchema((typeof step === "number" ? schema.items : (schema.properties?.[step] ?? schema.values)) ?? {});
const valueAt = (object, path) => path.reduce((value, step) => value?.[step], object);

function* placesIn(value, schema, path) {
  if (FIXED.test(formatPath(path)) || value === null || value === undefined) return;
  yield { path, value, schema };
  if (typeof value !== "object") return;
  for (const step of Array.isArray(value) ? value.keys() : Object.keys(value).toSorted())
    yield* placesIn(value[step], childOf(schema, step), [...path, step]);
}

const set = (value) => ({ change: () => value });
const isText = ({ value }) => typeof value === "string";
const isNumber = ({ value }) => typeof value === "number";
const isStruct = ({ value, schema }) => isJsonObject(value) && schema.properties !== undefined;
const anywhere = () => true;

function addField({ schema }, random) {
  const step = random.pick(Object.keys(schema.properties));
  return { step, ...set(valueFor(schema.properties[step], step, random)) };
}

/** A name, how often it is chosen, where it fits, and what it does there or one `step` below. */
const MUTATORS = [
  ["drop", 3, anywhere, () => set(undefined)],
  ["null", 1, anywhere, () => set(null)],
  ["wrong type", 1, anywhere, (place) => set(isText(place) ? [1] : "text")],
  ["empty", 3, anywhere, ({ value }) => set(value.constructor())],
  ["negative", 1, isNumber, () => set(-1)],
  ["huge number", 1, isNumber, (_, random) => set(random.pick([65_536, 2 ** 31 - 1, 2 ** 31]))],
  ["huge text", 1, isText, (_, random) => set("a".repeat(random.pick([64, 254, 1100])))],
  ["bad name", 2, isText, (_, random) => set(random.pick(["Not a name!", "-a", "a.b", "a/b", "A", " a", "..", "1"]))],
  ["duplicate", 2, ({ value }) => Array.isArray(value), () => ({ change: (list) => list?.concat(list.slice(0, 1)) })],
  ["unknown field", 1, isStruct, () => ({ step: "unheardOf", ...set(1) })],
  ["other enum", 2, ({ schema }) => schema.enum, ({ schema }, random) => set(random.pick([...schema.enum, "Other"]))],
  [
    "other value",
    3,
    ({ schema }) => schema.type,
    ({ schema, path }, random) => set(valueFor(schema, path.at(-1), random)),
  ],
  ["new field", 10, isStruct, addField],
  [
    "new key",
    2,
    ({ schema }) => schema.values,
    ({ schema }, random) => ({ step: keyFor(schema.values, random), ...set(valueFor(schema.values, "", random)) }),
  ],
].flatMap(([name, weight, fits, make]) => Array.from({ length: weight }, () => ({ name, fits, make })));

/** Picks `{description, path, change}`, at or below the top-level field `within` if one is given. */
export function pickMutation(object, schema, random, within) {
  const root = resolveSchema(schema);
  const places = within
    ? [...placesIn(object[within] ?? {}, childOf(root, within), [within])]
    : [...placesIn(object, root, [])].filter(({ path }) => path[0] !== "status");
  for (;;) {
    const { name, fits, make } = random.pick(MUTATORS);
    const place = random.pick(places.filter(fits));
    if (!place) continue;
    const { step, change } = make(place, random);
    const path = step === undefined ? place.path : [...place.path, step];
    if (path.length === 0 || FIXED.test(formatPath(path))) continue;
    // Whole new metadata would hold the fields that must stay fixed.
    if (["other value", "new field"].includes(name) && formatPath(path) === "metadata") continue;
    const result = JSON.stringify(change(valueAt(object, path))) ?? "";
    return { description: `${name} at ${formatPath(path)} ${result.slice(0, 400)}`, path, change };
  }
}

export function mutated(object, { path, change }) {
  const copy = clone(object);
  const parent = path.slice(0, -1).reduce((value, step) => (value[step] ??= {}), copy);
  const last = path.at(-1);
  const value = change(parent[last]);
  if (value !== undefined) parent[last] = value;
  else if (Array.isArray(parent)) parent.splice(last, 1);
  else delete parent[last];
  return copy;
}

export function asJsonPatch(object, { path, change }) {
  const pointer = path.map((step) => `/${String(step).replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
  const old = valueAt(object, path);
  const value = change(old);
  return [{ op: value === undefined ? "remove" : old === undefined ? "add" : "replace", path: pointer, value }];
}

/** A merge patch, or with a schema a strategic one, which names only the item that changes in a list that has keys. */
export function asMergePatch(object, { path, change }, schema = {}) {
  if (path.length === 0) return change(object) ?? null;
  const [step, ...rest] = path;
  const resolved = resolveSchema(schema);
  const below = () => asMergePatch(object?.[step], { path: rest, change }, childOf(resolved, step));
  if (typeof step === "string") return { [step]: below() };
  const key = resolved.patchMergeKey;
  if (!key) return mutated(object, { path, change });
  const item = below() ?? { $patch: "delete" };
  return [isJsonObject(item) ? { [key]: object[step][key], ...item } : item];
}
