import { fail } from "../errors.ts";
import { BOOL, DOUBLE, INT, maxSizeOf, paramOf, type Type } from "../types.ts";
import { Box, compare, DURATION, equals, int, isList, listOf, typeNameOf, uint, UINT } from "../values.ts";
import type { List, Value } from "../values.ts";
import {
  A,
  ANY,
  crossing,
  func,
  limitResult,
  method,
  ORDERED,
  scan,
  times,
  type Overload,
  type Traits,
} from "./overload.ts";

const LIST = listOf(A);

const VISITS: Traits = {
  cost: (items) => items,
  estimate(list) {
    const item = paramOf(list);
    return times(maxSizeOf(list), 1 + (item.name === "string" || item.name === "bytes" ? scan(maxSizeOf(item)) : 0));
  },
};
const SEEKS: Traits = { ...VISITS, charge: (list, wanted) => crossing(list, [wanted]) };
const COPIES: Traits = { cost: (items) => items + 11, size: maxSizeOf };
const COMPARES_ALL: Traits = {
  cost: (items) => 2 * items * items + 11,
  charge: (list) => crossing(list, list),
  size: maxSizeOf,
};
const CROSSES: Traits = { cost: (a, b) => 1 + times(a, b), charge: crossing };

function includes(list: List, wanted: Value): boolean {
  return list.some((item) => equals(item, wanted));
}

function containsAll(list: List, wanted: List): boolean {
  return wanted.every((item) => includes(list, item));
}

function extreme(name: string, sign: number): (list: List) => Value {
  return (list) =>
    list.length === 0
      ? fail(`${name} called on empty list`)
      : list.reduce((best, item) => (compare(item, best) * sign > 0 ? item : best));
}

function isSorted(list: List): boolean {
  return list.every((item, index) => index === 0 || compare(list[index - 1] ?? null, item) <= 0);
}

/** A list that is `dyn` may mix types after its first item. */
function sum<V extends Value>(type: Type<V>, total: (items: readonly V[]) => V): Overload {
  const checked = (items: readonly V[]): V =>
    items.every((item) => typeNameOf(item) === type.name) ? total(items) : fail("no such overload");
  return method("sum", [listOf(type)], type, checked, VISITS);
}

function totalOf(boxes: readonly Box<bigint>[]): bigint {
  return boxes.reduce((total, { data }) => total + data, 0n);
}

function slice(list: List, start: bigint, end: bigint): List {
  if (start < 0 || start > end || end > list.length)
    fail(`cannot slice(${start}, ${end}), list is length ${list.length}`);
  return list.slice(Number(start), Number(end));
}

function flatten(list: List, depth: bigint = 1n): List {
  if (depth < 0) fail("level must be non-negative");
  if (depth === 0n) return list;
  let size = 0;
  return list.flatMap((item) => {
    const items = isList(item) ? flatten(item, depth - 1n) : [item];
    limitResult((size += items.length));
    return items;
  });
}

function range(length: bigint): bigint[] {
  return Array.from({ length: Number(length) }, (_, index) => BigInt(index));
}

export const listFunctions: readonly Overload[] = [
  ...ORDERED.flatMap((type) => [
    method("isSorted", [listOf(type)], BOOL, isSorted, VISITS),
    method("min", [listOf(type)], type, extreme("min", -1), VISITS),
    method("max", [listOf(type)], type, extreme("max", 1), VISITS),
    method("sort", [listOf(type)], listOf(type), (list) => list.toSorted(compare), COMPARES_ALL),
  ]),
  sum(INT, (items) => items.reduce((total, item) => int(total + item), 0n)),
  sum(DOUBLE, (items) => items.reduce((total, item) => total + item, 0)),
  sum(UINT, (items) => uint(totalOf(items))),
  sum(DURATION, (items) => new Box(DURATION, int(totalOf(items)))),
  method("indexOf", [LIST, A], INT, (list, wanted) => BigInt(list.findIndex((item) => equals(item, wanted))), SEEKS),
  method(
    "lastIndexOf",
    [LIST, A],
    INT,
    (list, wanted) => BigInt(list.findLastIndex((item) => equals(item, wanted))),
    SEEKS,
  ),

  method("slice", [LIST, INT, INT], LIST, slice, COPIES),
  method("reverse", [LIST], LIST, (list) => list.toReversed(), COPIES),
  method("flatten", [listOf(LIST)], LIST, flatten, {
    ...COPIES,
    size: (lists) => times(maxSizeOf(lists), maxSizeOf(paramOf(lists))),
  }),
  method("flatten", [listOf(ANY), INT], listOf(ANY), flatten, COPIES),
  method(
    "distinct",
    [LIST],
    LIST,
    (list) => list.filter((item, at) => !includes(list.slice(0, at), item)),
    COMPARES_ALL,
  ),
  func("lists.range", [INT], listOf(INT), range, {
    charge: (length) => Math.max(Number(length), 0) + 11,
    estimate: ({ constant = Infinity }) => constant + 11,
    size: ({ constant = Infinity }) => constant,
  }),

  func("sets.contains", [LIST, LIST], BOOL, containsAll, CROSSES),
  func("sets.intersects", [LIST, LIST], BOOL, (a, b) => a.some((item) => includes(b, item)), CROSSES),
  func("sets.equivalent", [LIST, LIST], BOOL, (a, b) => containsAll(a, b) && containsAll(b, a), {
    cost: (a, b) => 1 + 2 * times(a, b),
    charge: crossing,
  }),
];
