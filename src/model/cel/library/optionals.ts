import { fail } from "../errors.ts";
import { BOOL, INT, maxSizeOf, OPEN } from "../types.ts";
import { Box, isList, listOf, Mapping, mapOf, Optional, optionalOf, sizeOf, type Value } from "../values.ts";
import { itemAt } from "./operators.ts";
import { A, B, func, method, type Overload } from "./overload.ts";

const MAYBE = optionalOf(A);

function isZero(value: Value): boolean {
  if (isList(value) || value instanceof Mapping || value instanceof Uint8Array) return sizeOf(value) === 0;
  return value instanceof Box ? value.data === 0n : !value;
}

function unwrap(optionals: readonly Optional[]): Value[] {
  return optionals
    .map((item) => (item instanceof Optional ? item.value : fail("no such overload")))
    .filter((value) => value !== undefined);
}

export const optionalFunctions: readonly Overload[] = [
  func("optional.of", [A], MAYBE, (value) => new Optional(value), { size: maxSizeOf }),
  func("optional.ofNonZeroValue", [A], MAYBE, (value) => new Optional(isZero(value) ? undefined : value)),
  func("optional.none", [], optionalOf(OPEN), () => new Optional()),
  func("optional.unwrap", [listOf(MAYBE)], listOf(A), unwrap, { size: maxSizeOf }),
  method("unwrapOpt", [listOf(MAYBE)], listOf(A), unwrap, { size: maxSizeOf }),
  method("hasValue", [MAYBE], BOOL, ({ value }) => value !== undefined),
  method("value", [MAYBE], A, ({ value }) => (value === undefined ? fail("optional.none() dereference") : value)),
  // These two give the types. The evaluator skips the alternative when it is not needed.
  method("or", [MAYBE, MAYBE], MAYBE, (first, second) => (first.value === undefined ? second : first)),
  method("orValue", [MAYBE, A], A, ({ value }, fallback) => (value === undefined ? fallback : value)),
  method("first", [listOf(A)], MAYBE, (list) => new Optional(list[0])),
  method("last", [listOf(A)], MAYBE, (list) => new Optional(list.at(-1))),

  func("_[?_]", [listOf(A), INT], MAYBE, (list, index) => new Optional(itemAt(list, index))),
  func("_[?_]", [mapOf(B, A), B], MAYBE, (map, key) => new Optional(map.get(key))),
  ...["_[_]", "_[?_]"].flatMap((name) => [
    func(name, [optionalOf(listOf(A)), INT], MAYBE, ({ value }, index) => new Optional(value && itemAt(value, index))),
    func(name, [optionalOf(mapOf(B, A)), B], MAYBE, ({ value }, key) => new Optional(value?.get(key))),
  ]),
];
