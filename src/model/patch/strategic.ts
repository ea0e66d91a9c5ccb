import { resolveSchema } from "../definitions.ts";
import { asText, clone, getOwn, isJsonObject, type JsonObject, setOwn } from "../json.ts";
import type { Schema } from "../schema.ts";
import { badRequest, StatusError } from "../status.ts";

const ORDER = "$setElementOrder/";
const DELETE_VALUES = "$deleteFromPrimitiveList/";

/** A strategic merge patch. The result shares nothing with the arguments. */
export function applyStrategicPatch(document: unknown, patch: unknown, schema: Schema): unknown {
  if (!isJsonObject(patch)) throw badRequest("a strategic merge patch must be a JSON object");
  return mergeValue(clone(document), patch, schema);
}

/** `target` is ours to change; `patch` is not. */
function mergeValue(target: unknown, patch: unknown, unresolved: Schema): unknown {
  const schema = resolveSchema(unresolved);
  if (isJsonObject(patch)) {
    return mergeObject(isJsonObject(target) && !hasStrategy(schema, "replace") ? target : {}, patch, schema);
  }
  if (!Array.isArray(patch) || !hasStrategy(schema, "merge")) return clone(patch);
  return Array.isArray(target) ? mergeList(target, patch, schema) : newList(patch, schema);
}

function hasStrategy({ patchStrategy }: Schema, strategy: string): boolean {
  return patchStrategy?.split(",").includes(strategy) ?? false;
}

function fieldSchema(schema: Schema, name: string): Schema {
  return resolveSchema(getOwn(schema.properties, name) ?? schema.values ?? {});
}

function mergeObject(target: JsonObject, patch: JsonObject, schema: Schema): JsonObject {
  const { $patch: directive, $retainKeys: retained, ...rest } = patch;
  if (directive === "delete") return {};
  if (directive === "replace") return mergeObject({}, rest, schema);
  if (directive !== undefined) throw unknownDirective(patch);

  const keys = Object.keys(rest).filter((key) => rest[key] !== undefined);
  const fields = keys.filter((key) => !key.startsWith(ORDER) && !key.startsWith(DELETE_VALUES));
  if (retained !== undefined) {
    if (!Array.isArray(retained) || fields.some((name) => rest[name] !== null && !retained.includes(name))) {
      throw badRequest("invalid patch format of retainKeys");
    }
    for (const name of Object.keys(target)) if (!retained.includes(name)) delete target[name];
  }

  const before = { ...target };
  for (const name of fields) {
    const value = rest[name];
    const current = getOwn(target, name);
    if (value === null || (current === undefined && isDeletion(value))) delete target[name];
    else setOwn(target, name, mergeValue(current, value, fieldSchema(schema, name)));
  }
  for (const key of keys) {
    if (key.startsWith(DELETE_VALUES)) deleteValues(target, key.slice(DELETE_VALUES.length), rest[key]);
    if (!key.startsWith(ORDER)) continue;
    const name = key.slice(ORDER.length);
    const identify = identifier(fieldSchema(schema, name));
    const order = checkedOrder(rest[key], getOwn(rest, name), identify);
    const [merged, original] = [getOwn(target, name), getOwn(before, name)];
    if (!Array.isArray(merged)) continue;
    const reference = withReplacements(Array.isArray(original) ? original : [], merged, identify);
    setOwn<unknown>(target, name, arrange(merged, order, reference, identify));
  }
  return target;
}

/** Under `$setElementOrder`, upstream counts one new item for each deleted one as having been at the list's end. */
function withReplacements(original: readonly unknown[], merged: readonly unknown[], identify: Identify): unknown[] {
  const known = new Set(original.map(identify));
  const added = merged.filter((item) => !known.has(identify(item)));
  const deletedCount = original.length + added.length - merged.length;
  return original.concat(added.slice(0, Math.max(0, deletedCount)));
}

function isDeletion(value: unknown): boolean {
  return isJsonObject(value) && value.$patch === "delete";
}

function isDirective(value: unknown): value is JsonObject {
  return isJsonObject(value) && value.$patch !== undefined;
}

function deleteValues(target: JsonObject, name: string, values: unknown): void {
  if (!Array.isArray(values)) throw badRequest("invalid patch format of primitive list");
  const list = getOwn(target, name);
  if (!Array.isArray(list)) return;
  const kept = list.filter((item) => !values.includes(item));
  setOwn<unknown>(target, name, kept);
}

type Identify = (item: unknown) => unknown;

/** An item's identity is its merge key's value, or the item itself in a list of scalars. */
function identifier({ patchMergeKey }: Schema): Identify {
  return (item) => {
    if (patchMergeKey === undefined || !isJsonObject(item)) return item;
    const identity = getOwn(item, patchMergeKey);
    if (identity !== undefined) return identity;
    throw malformed(`map: ${JSON.stringify(item)} does not contain declared merge key: ${patchMergeKey}`);
  };
}

function newList(patch: readonly unknown[], schema: Schema): unknown[] {
  return patch.filter((item) => !isDirective(item)).map((item) => mergeValue(undefined, item, schema.items ?? {}));
}

function mergeList(target: readonly unknown[], patch: readonly unknown[], schema: Schema): unknown[] {
  const identify = identifier(schema);
  const deleted = new Set<unknown>();
  for (const item of patch.filter(isDirective)) {
    if (item.$patch === "replace") return newList(patch, schema);
    if (item.$patch !== "delete") throw unknownDirective(item);
    deleted.add(identify(item));
  }
  // A stored item may lack its key, where the key's zero value is left out.
  const key = schema.patchMergeKey;
  const identifyStored: Identify = (item) =>
    key !== undefined && isJsonObject(item) ? (getOwn(item, key) ?? null) : item;
  const kept = key === undefined ? [...new Set(target)] : target.filter((item) => !deleted.has(identifyStored(item)));
  const merged = [...kept];
  const positions = firstPositions(kept.map(identifyStored));
  const changes = patch.filter((item) => !isDirective(item));
  for (const item of changes) {
    const position = positions.get(identify(item)) ?? merged.length;
    positions.set(identify(item), position);
    merged[position] = mergeValue(merged[position], item, schema.items ?? {});
  }
  return arrange(merged, changes.map(identify), kept, identifyStored);
}

function firstPositions(identities: readonly unknown[]): Map<unknown, number> {
  return new Map(identities.map((identity, position): [unknown, number] => [identity, position]).reverse());
}

/** The identities of a `$setElementOrder` list, which must hold the patch's own items in their order. */
function checkedOrder(order: unknown, changes: unknown, identify: Identify): unknown[] {
  if (!Array.isArray(order)) throw badRequest("invalid patch format of setElementOrder list");
  const identities = order.map(identify);
  let from = 0;
  for (const item of Array.isArray(changes) && order.length > 0 ? changes : []) {
    if (isDirective(item)) continue;
    from = identities.indexOf(identify(item), from) + 1;
    if (from === 0) {
      const lists = `${JSON.stringify(changes)} doesn't match $setElementOrder list: ${JSON.stringify(order)}`;
      throw malformed(`The order in patch list: ${lists}`);
    }
  }
  return identities;
}

/**
 * Puts the items that `order` names in that order. Each of the others goes before the first named item that it preceded
 * in `original`, so a new item comes ahead of the items that the patch does not mention.
 */
function arrange(
  items: readonly unknown[],
  order: readonly unknown[],
  original: readonly unknown[],
  identify: Identify,
): unknown[] {
  const wanted = firstPositions(order);
  const previous = firstPositions(original.map(identify));
  const by = (positions: Map<unknown, number>) => (a: unknown, b: unknown) =>
    (positions.get(identify(a)) ?? NaN) - (positions.get(identify(b)) ?? NaN);
  const others = items.filter((item) => !wanted.has(identify(item))).sort(by(previous));
  const result: unknown[] = [];
  let next = 0;
  for (const item of items.filter((candidate) => wanted.has(identify(candidate))).sort(by(wanted))) {
    while (next < others.length && by(previous)(others[next], item) < 0) result.push(others[next++]);
    result.push(item);
  }
  return result.concat(others.slice(next));
}

function unknownDirective(patch: JsonObject): StatusError {
  return malformed(`unknown patch type: ${asText(patch.$patch)} in map: ${JSON.stringify(patch)}`);
}

/** Upstream answers these with a 500 that has no reason. */
function malformed(message: string): StatusError {
  return new StatusError({ message, code: 500 });
}
