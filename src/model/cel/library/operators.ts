import { fail } from "../errors.ts";
import { BOOL, BYTES, DOUBLE, INT, maxSizeOf, STRING, type Type } from "../types.ts";
import { compare, equals, identityOf, int, listOf, mapOf, numberOf, sizeOf, uint, UINT } from "../values.ts";
import { unorderedLists, weightOf, type List, type Value } from "../values.ts";
import { textOf } from "./conversions.ts";
import { A, B, crossing, func, method, NUMBERS, ORDERED, scan, type Overload, type Traits } from "./overload.ts";

const FREE: Traits = { cost: () => 0 };
const COMPARES: Traits = { cost: (a, b) => scan(Math.min(a, b)) };
const EQUATES: Traits = { ...COMPARES, charge: (a, b) => Math.floor(Math.min(weightOf(a), weightOf(b)) / 10) };
const JOINS: Traits = { cost: (a, b) => scan(a + b), size: (a, b) => maxSizeOf(a) + maxSizeOf(b) };

const RELATIONS: Readonly<Record<string, (order: number) => boolean>> = {
  "_<_": (order) => order < 0,
  "_<=_": (order) => order <= 0,
  "_>_": (order) => order > 0,
  "_>=_": (order) => order >= 0,
};

const WHOLE_ARITHMETIC: Readonly<Record<string, (a: bigint, b: bigint) => bigint>> = {
  "_+_": (a, b) => a + b,
  "_-_": (a, b) => a - b,
  "_*_": (a, b) => a * b,
  "_/_": (a, b) => (b === 0n ? fail("division by zero") : a / b),
  "_%_": (a, b) => (b === 0n ? fail("modulus by zero") : a % b),
};

/** Numbers are ordered across their types. */
function comparableWith(type: Type<Value>): readonly Type<Value>[] {
  return NUMBERS.includes(type) ? NUMBERS : [type];
}

/** Adding to a set or a keyed list merges: an item that is there already keeps its place. */
function concatenate(a: List, b: List): List {
  const fields = unorderedLists.get(a);
  if (!fields) return [...a, ...b];
  const merged = [...new Map([...a, ...b].map((item) => [identityOf(item, fields), item])).values()];
  unorderedLists.set(merged, fields);
  return merged;
}

export function itemAt(list: List, index: Value): Value | undefined {
  return list[Number(numberOf(index))];
}

function found(value: Value | undefined, problem: string, key: Value): Value {
  return value === undefined ? fail(`${problem}: ${textOf(key)}`) : value;
}

export function codePointsIn(text: string): number {
  return text.length - (text.match(/[\ud800-\udbff]/g)?.length ?? 0);
}

export const operators: readonly Overload[] = [
  // These three give the types. The evaluator skips the operands that do not matter.
  func("_&&_", [BOOL, BOOL], BOOL, (a, b) => a && b, FREE),
  func("_||_", [BOOL, BOOL], BOOL, (a, b) => a || b, FREE),
  func("_?_:_", [BOOL, A, A], A, (condition, a, b) => (condition ? a : b), FREE),
  func("!_", [BOOL], BOOL, (a) => !a),

  func("_==_", [A, A], BOOL, equals, EQUATES),
  func("_!=_", [A, A], BOOL, (a, b) => !equals(a, b), EQUATES),
  ...Object.entries(RELATIONS).flatMap(([name, holds]) =>
    ORDERED.flatMap((left) =>
      comparableWith(left).map((right) =>
        func(name, [left, right], BOOL, (a, b) => holds(compare(a, b)), left.maxSize ? {} : COMPARES),
      ),
    ),
  ),

  ...Object.entries(WHOLE_ARITHMETIC).flatMap(([name, apply]) => [
    func(name, [INT, INT], INT, (a, b) => int(apply(a, b))),
    func(name, [UINT, UINT], UINT, (a, b) => uint(apply(a.data, b.data))),
  ]),
  func("_+_", [DOUBLE, DOUBLE], DOUBLE, (a, b) => a + b),
  func("_-_", [DOUBLE, DOUBLE], DOUBLE, (a, b) => a - b),
  func("_*_", [DOUBLE, DOUBLE], DOUBLE, (a, b) => a * b),
  func("_/_", [DOUBLE, DOUBLE], DOUBLE, (a, b) => a / b),
  func("-_", [INT], INT, (a) => int(-a)),
  func("-_", [DOUBLE], DOUBLE, (a) => -a),

  func("_+_", [STRING, STRING], STRING, (a, b) => a + b, JOINS),
  func("_+_", [BYTES, BYTES], BYTES, (a, b) => Buffer.concat([a, b]), JOINS),
  func("_+_", [listOf(A), listOf(A)], listOf(A), concatenate, { ...JOINS, estimate: () => 1 }),

  func("_[_]", [listOf(A), INT], A, (list, index) => found(itemAt(list, index), "index out of bounds", index)),
  func("_[_]", [mapOf(A, B), A], B, (map, key) => found(map.get(key), "no such key", key)),
  func("@in", [A, listOf(A)], BOOL, (wanted, list) => list.some((item) => equals(wanted, item)), {
    cost: (_, items) => items,
    charge: (wanted, list) => crossing([wanted], list),
  }),
  func("@in", [A, mapOf(A, B)], BOOL, (key, map) => map.get(key) !== undefined),

  ...[func, method].flatMap((declare) => [
    declare("size", [STRING], INT, (text) => BigInt(codePointsIn(text))),
    ...[BYTES, listOf(A), mapOf(A, B)].map((type: Type<Value>) =>
      declare("size", [type], INT, (value) => BigInt(sizeOf(value))),
    ),
  ]),
];
