// What an apply does to the object. Results share values with the arguments, and change neither.
import { getOwn, isJsonObject, setOwn, type JsonObject } from "../json.ts";
import type { Schema } from "../schema.ts";
import { isMember, type FieldSet } from "./field-set.ts";
import { fieldSchema, groupItems, hasOwnedFields, hasOwnedItems, isDeclared, itemSchema, itemStep } from "./shape.ts";

export function mergeApplied(live: unknown, applied: unknown, schema: Schema): unknown {
  if (applied === undefined) return live;
  if (hasOwnedItems(live, schema) && live.length > 0 && (applied === null || Array.isArray(applied))) {
    return mergeItems(live, applied ?? [], schema);
  }
  if (!hasOwnedFields(live, schema)) return applied;
  if (applied === null) return schema.type === "object" && Object.keys(live).length > 0 ? live : null;
  if (!isJsonObject(applied)) return applied;
  const merged = { ...live };
  for (const [name, value] of Object.entries(applied)) {
    setOwn(merged, name, mergeApplied(getOwn(live, name), value, fieldSchema(schema, name)));
  }
  return merged;
}

/** Applied items take the applied order. The others stay behind the item that they followed, where that is possible. */
function mergeItems(live: readonly unknown[], applied: readonly unknown[], list: Schema): unknown[] {
  const liveGroups = groupItems(live, list);
  const appliedItems = new Map(applied.map((item) => [itemStep(item, list), item]));
  const shared = [...appliedItems.keys()].filter((step) => liveGroups.has(step));
  const merged: unknown[] = [];
  let position = 0;
  const keepLiveItemsUpTo = (stop: string | undefined): void => {
    for (; position < live.length; position++) {
      const step = itemStep(live[position], list);
      if (step === stop) return;
      if (!appliedItems.has(step)) merged.push(live[position]);
    }
  };
  let sharedSoFar = 0;
  for (const [step, item] of appliedItems) {
    keepLiveItemsUpTo(shared[sharedSoFar]);
    const group = liveGroups.get(step);
    if (group) sharedSoFar++;
    merged.push(mergeApplied(group?.length === 1 ? group[0] : undefined, item, itemSchema(list)));
  }
  keepLiveItemsUpTo(undefined);
  return merged;
}

/**
 * Removes what the applier claimed last time and nobody owns now. A declared field counts as owned by whoever owns
 * something inside it; a list's item or a map's entry only by those who own the item itself.
 */
export function prune(
  value: unknown,
  schema: Schema,
  last: FieldSet | undefined,
  owned: FieldSet | undefined,
): unknown {
  if (!last) return value;
  const isAbandoned = (step: string): boolean => isMember(last[step]) && !isMember(owned?.[step]);
  if (hasOwnedItems(value, schema)) {
    return value.flatMap((item) => {
      const step = itemStep(item, schema);
      return isAbandoned(step) ? [] : [prune(item, itemSchema(schema), last[step], owned?.[step])];
    });
  }
  if (!hasOwnedFields(value, schema)) return value;
  const kept: JsonObject = {};
  for (const [name, child] of Object.entries(value)) {
    const step = `f:${name}`;
    if (isDeclared(schema, name) ? last[step] && !owned?.[step] : isAbandoned(step)) continue;
    setOwn(kept, name, prune(child, fieldSchema(schema, name), last[step], owned?.[step]));
  }
  return kept;
}
