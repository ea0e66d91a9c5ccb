import { equal, getOwn, isJsonObject, type JsonObject } from "../json.ts";
import type { Schema } from "../schema.ts";
import { fieldSet, LEAF, type Child, type FieldSet } from "./field-set.ts";
import { fieldSchema, groupItems, hasOwnedFields, hasOwnedItems, isDeclared, itemSchema, itemStep } from "./shape.ts";

export interface Changes {
  /** Added or modified. */
  readonly written?: FieldSet;
  readonly removed?: FieldSet;
}

/** Undefined when the two are the same. */
export function compare(before: unknown, after: unknown, schema: Schema): Changes | undefined {
  if (before === after) return undefined;
  if (before === undefined) return { written: everyPath(after, schema) };
  if (after === undefined) return { removed: everyPath(before, schema) };
  if (hasOwnedFields(before, schema) && isJsonObject(after)) return compareFields(before, after, schema);
  if (equal(before, after)) return undefined;
  if (hasOwnedItems(before, schema) && Array.isArray(after)) return compareItems(before, after, schema);
  return { written: everyPath(after, schema), removed: fieldSet(false, everyChild(before, schema)) };
}

type ChangedChild = [step: string, changes: Changes];

function compareFields(before: JsonObject, after: JsonObject, schema: Schema): Changes | undefined {
  const children: ChangedChild[] = [];
  for (const name of Object.keys(after)) {
    const previous = getOwn(before, name);
    const changes = previous !== after[name] && compare(previous, after[name], fieldSchema(schema, name));
    if (changes) children.push([`f:${name}`, changes]);
  }
  for (const name of Object.keys(before)) {
    const changes = !Object.hasOwn(after, name) && compare(before[name], undefined, fieldSchema(schema, name));
    if (changes) children.push([`f:${name}`, changes]);
  }
  return gather(children);
}

function compareItems(before: readonly unknown[], after: readonly unknown[], list: Schema): Changes | undefined {
  const [previous, next] = [groupItems(before, list), groupItems(after, list)];
  const children: ChangedChild[] = [];
  for (const step of new Set([...previous.keys(), ...next.keys()])) {
    const changes = compareGroups(previous.get(step) ?? [], next.get(step) ?? [], itemSchema(list));
    if (changes) children.push([step, changes]);
  }
  return gather(children);
}

/** Items that share a key are owned together, as one value. */
function compareGroups(before: readonly unknown[], after: readonly unknown[], schema: Schema): Changes | undefined {
  if (before.length <= 1 && after.length <= 1) return compare(before[0], after[0], schema);
  return equal(before, after) ? undefined : { written: groupPaths(after, schema), removed: groupPaths(before, schema) };
}

function gather(children: readonly ChangedChild[]): Changes | undefined {
  if (children.length === 0) return undefined;
  const written = children.map(([step, changes]): Child => [step, changes.written]);
  const removed = children.map(([step, changes]): Child => [step, changes.removed]);
  return { written: fieldSet(false, written), removed: fieldSet(false, removed) };
}

function groupPaths(group: readonly unknown[], schema: Schema): FieldSet | undefined {
  return group.length > 1 ? LEAF : everyPath(group[0], schema);
}

function everyPath(value: unknown, schema: Schema): FieldSet | undefined {
  if (value === undefined) return undefined;
  return typeof value === "object" ? fieldSet(true, everyChild(value, schema)) : LEAF;
}

function everyChild(value: unknown, schema: Schema): Child[] {
  if (hasOwnedFields(value, schema)) {
    return Object.keys(value).map((name) => [`f:${name}`, everyPath(value[name], fieldSchema(schema, name))]);
  }
  if (!hasOwnedItems(value, schema)) return [];
  return [...groupItems(value, schema)].map(([step, group]) => [step, groupPaths(group, itemSchema(schema))]);
}

/**
 * The paths that an applied configuration claims. It claims a list's item and a map's entry along with what is in them,
 * but a declared field that holds an object only if the object is empty.
 */
export function claimedPaths(value: unknown, schema: Schema, isClaimed: boolean = false): FieldSet | undefined {
  if (value === undefined) return undefined;
  if (hasOwnedFields(value, schema)) {
    const children = Object.keys(value).map((name): Child => [
      `f:${name}`,
      claimedPaths(value[name], fieldSchema(schema, name), !isDeclared(schema, name)),
    ]);
    return fieldSet(isClaimed || children.length === 0, children);
  }
  if (!hasOwnedItems(value, schema)) return LEAF;
  const items = value.map((item): Child => [itemStep(item, schema), claimedPaths(item, itemSchema(schema), true)]);
  return fieldSet(isClaimed, items);
}
