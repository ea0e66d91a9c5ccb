import { expect, test } from "vitest";
import {
  addQuantities,
  compareQuantities,
  formatQuantity,
  millisOf,
  parseQuantity,
  subtractQuantities,
  unitsOf,
} from "./quantity.ts";

test.each([
  ["0Gi", "0"],
  ["0.5", "500m"],
  ["+1000m", "1"],
  ["1500", "1500"],
  ["2000", "2k"],
  ["1.5Gi", "1536Mi"],
  ["1024Mi", "1Gi"],
  ["0.5Ki", "512"],
  ["0.1Ki", "102400m"],
  ["12e6", "12e6"],
  ["1e2", "100"],
  ["1E", "1E"],
  ["0.1n", "1n"],
  ["-0.1n", "-1n"],
])("%s is written %s", (text, canonical) => expect(formatQuantity(parseQuantity(text))).toBe(canonical));

test.each(["", "Gi", "1 Gi", "1GB", "1K", "1ki", "1.2.3", "1e", "0x10", "1e99999"])("%j is no quantity", (text) => {
  expect(parseQuantity(text)).toBeUndefined();
});

test("amounts round up to whole units, and an absent one is zero", () => {
  expect([unitsOf("1m"), unitsOf("1Ki"), millisOf("1u"), millisOf(undefined)]).toEqual([1, 1024, 1, 0]);
});

test("a sum may be longer than any quantity, but no quantity's canonical form may", () => {
  expect(compareQuantities(addQuantities("9e999", "1n"), "9e999")).toBe(1);
  expect(subtractQuantities(addQuantities("500e999", "500e999"), "999e999")).toBe("1e999");
  expect([parseQuantity("1000e999"), parseQuantity(`${"7".repeat(98)}.1`)]).toEqual([undefined, undefined]);
});
