// The properties of the parsers, with one fixed seed. `npm run fuzz` tries others.
import { expect, test } from "vitest";
import { PROPERTIES } from "./fuzz/index.ts";

for (const { title, assert } of PROPERTIES)
  test(`${title}`, () => expect(assert({ seed: 1 })).resolves.toBeUndefined());
