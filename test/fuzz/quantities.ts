import assert from "node:assert/strict";
import fc from "fast-check";
import {
  addQuantities,
  compareQuantities,
  formatQuantity,
  parseQuantity,
  subtractQuantities,
} from "../../src/model/quantity.ts";
import { property, textOf } from "./property.ts";

const FACTORS = { n: 1e-9, m: 1e-3, "": 1, k: 1e3, G: 1e9, E: 1e18, Ki: 1024, Ei: 2 ** 60, "e-3": 1e-3, E7: 1e7 };
const number = fc.tuple(fc.integer(), fc.nat(999)).map(([whole, part]) => `${whole}.${part}`);
const suffix = fc.constantFrom(...Object.keys(FACTORS));
const usual = fc.tuple(number, suffix).map((parts) => parts.join(""));
const noise = textOf([..."019.+-eEiKkmn ", "000", "e999", "e-999", "7".repeat(48)], 5);
const accepted = fc.oneof(usual, noise.filter(parseQuantity));

export const QUANTITIES = [
  property("quantities: an amount is what floating point makes it", 300, [number, suffix], (digits, unit) => {
    const nanos = Number(digits) * FACTORS[unit] * 1e9;
    assert.ok(Math.abs(Number(parseQuantity(digits + unit).nanos) - nanos) <= 1 + Math.abs(nanos) * 1e-12);
  }),
  property("quantities: the canonical form loses nothing, and is read again", 500, [accepted], (text) => {
    const quantity = parseQuantity(text);
    assert.equal(parseQuantity(formatQuantity(quantity))?.nanos, quantity.nanos);
  }),
  property("quantities: arithmetic loses nothing", 300, [accepted, accepted], (a, b) =>
    assert.equal(compareQuantities(subtractQuantities(addQuantities(a, b), b), a), 0),
  ),
];
