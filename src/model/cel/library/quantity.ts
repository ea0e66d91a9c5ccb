import { parseQuantity } from "../../quantity.ts";
import { fail } from "../errors.ts";
import { BOOL, DOUBLE, INT, STRING, type Type } from "../types.ts";
import { Box, order } from "../values.ts";
import { comparisons, func, method, SCANS, succeeds, type Overload } from "./overload.ts";

/** In billionths. */
const QUANTITY: Type<Box<bigint>> = { name: "kubernetes.Quantity", maxSize: 1 };
const UNIT = 1_000_000_000n;

function quantity(text: string): Box<bigint> {
  const parsed = parseQuantity(text) ?? fail(`"${text}" is not a quantity, such as 100m or 1.5Gi`);
  return new Box(QUANTITY, parsed.nanos);
}

function asInteger({ data }: Box<bigint>): bigint {
  const whole = BigInt.asIntN(64, data / UNIT);
  return whole * UNIT === data ? whole : fail("cannot convert value to integer");
}

export const quantityFunctions: readonly Overload[] = [
  func("quantity", [STRING], QUANTITY, quantity, SCANS),
  func("isQuantity", [STRING], BOOL, succeeds(quantity), SCANS),
  func("sign", [QUANTITY], INT, ({ data }) => BigInt(order(data, 0n))),
  method("asInteger", [QUANTITY], INT, asInteger),
  method("isInteger", [QUANTITY], BOOL, succeeds(asInteger)),
  method("asApproximateFloat", [QUANTITY], DOUBLE, ({ data }) => Number(`${data}e-9`)),
  ...Object.entries({ add: 1n, sub: -1n }).flatMap(([name, sign]) => [
    method(name, [QUANTITY, QUANTITY], QUANTITY, (a, b) => new Box(QUANTITY, a.data + sign * b.data)),
    method(name, [QUANTITY, INT], QUANTITY, ({ data }, units) => new Box(QUANTITY, data + sign * units * UNIT)),
  ]),
  ...comparisons(QUANTITY, order),
];
