import fc from "fast-check";
import { expect, test } from "vitest";
import { freeze } from "./json.ts";
import { Sharing } from "./sharing.ts";

const isFrozenThroughout = (value) =>
  typeof value !== "object" || !value || (Object.isFrozen(value) && Object.values(value).every(isFrozenThroughout));

test("an object shares what is unchanged with its old version, and what is alike with the object before it", () => {
  const sharing = new Sharing();
  const pod = (name, phase) => ({ metadata: { name }, spec: { hostname: name, ports: [80] }, status: { phase } });
  const pending = sharing.freeze(pod("a", "Pending"));
  const sibling = sharing.freeze(pod("b", "Running"));
  const running = sharing.freeze(pod("a", "Running"), pending);
  expect(sibling.spec.ports).toBe(pending.spec.ports);
  expect(running.spec).toBe(pending.spec);
  expect(running.status).toBe(sibling.status);
  expect(running).toEqual(pod("a", "Running"));
});

test("whatever came before it, an object keeps its JSON and is frozen, and the others are untouched", () => {
  // With so few keys and values, parts are often equal or nearly so.
  const key = fc.constantFrom("a", "0", "length", "__proto__", "constructor");
  const { text } = fc.letrec((tie) => ({
    text: fc.oneof({ maxDepth: 3 }, fc.constantFrom("1", "null", '"1"', "{}", "[]"), tie("list"), tie("object")),
    list: fc.array(tie("text"), { maxLength: 2 }).map((items) => `[${items}]`),
    object: fc
      .array(fc.tuple(key, tie("text")), { maxLength: 2 })
      .map((entries) => `{${entries.map(([name, value]) => `"${name}":${value}`)}}`),
  }));
  const keepsAll = (texts, hasFrozenPart) => {
    const sharing = new Sharing();
    const parsed = () => texts.map((each) => JSON.parse(`{"part":${each}}`));
    const [old, before, object] = parsed();
    if (hasFrozenPart) freeze(object.part);
    const kept = [sharing.freeze(old), sharing.freeze(before), sharing.freeze(object, old)];
    expect(JSON.stringify(kept)).toBe(JSON.stringify(parsed()));
    expect(kept.every(isFrozenThroughout)).toBe(true);
    expect(Object.isFrozen(Object.prototype)).toBe(false);
  };
  fc.assert(fc.property(fc.tuple(text, text, text), fc.boolean(), keepsAll), { seed: 1, numRuns: 3000 });
});
