// What the properties share. `test/properties.test.ts` runs them with one seed, and `command.ts` with ever new ones.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { StatusError } from "../../src/model/status.ts";

/** `check` throws if it does not hold for the inputs. One seed gives it `runs` tries. */
export function property(title, runs, inputs, check) {
  const tried = fc.asyncProperty(...inputs, async (...values) => void (await check(...values)));
  return { title, assert: (options) => fc.assert(tried, { numRuns: runs, ...options }) };
}

/** Undefined for a refusal with one of these codes. Any other error is thrown on. */
export async function unlessRefused(codes, work) {
  try {
    return await work();
  } catch (error) {
    if (error instanceof StatusError && codes.includes(error.status.code)) return undefined;
    throw error;
  }
}

export async function inScratch(work) {
  const dir = mkdtempSync(join(tmpdir(), "underway-fuzz-"));
  try {
    return await work(dir);
  } finally {
    rmSync(dir, { recursive: true });
  }
}

/** Names that every plain object seems to have. */
export const inherited = fc.constantFrom("__proto__", "constructor", "toString", "valueOf", "hasOwnProperty");
export const key = fc.oneof(fc.constantFrom("a", "b"), inherited);

export const mapOf = (keys, values, maxLength = 3) =>
  fc.array(fc.tuple(keys, values), { maxLength }).map(Object.fromEntries);

/** JSON over few keys and scalars, so that two values have much in common. */
export function jsonOf(keys, scalars) {
  return fc.letrec((again) => ({
    value: fc.oneof({ maxDepth: 3 }, scalars, again("object"), fc.array(again("value"), { maxLength: 3 })),
    object: mapOf(keys, again("value")),
  }));
}

export const textOf = (pieces, maxLength = 12) =>
  fc.array(fc.constantFrom(...pieces), { maxLength }).map((parts) => parts.join(""));

const place = fc.noBias(fc.nat(2 ** 20));

/** Each edit removes some bytes at a place, and puts others there. */
export const edits = fc.array(
  fc.record({ at: place, removed: fc.constantFrom(0, 1, 1, 1, 7, Infinity), added: fc.uint8Array({ maxLength: 2 }) }),
  { minLength: 1, maxLength: 3 },
);

export function damaged(original, changes) {
  return changes.reduce((bytes, { at, removed, added }) => {
    const start = at % (bytes.length + 1);
    return Buffer.concat([bytes.subarray(0, start), added, bytes.subarray(start + removed)]);
  }, Buffer.from(original));
}

export const cuts = fc.array(place, { maxLength: 12 });

export function chunksOf(bytes, places) {
  const ends = [...new Set([...places.map((at) => at % (bytes.length + 1)), bytes.length])].toSorted((a, b) => a - b);
  return ends.map((end, index) => bytes.subarray(ends[index - 1] ?? 0, end)).filter(({ length }) => length > 0);
}
