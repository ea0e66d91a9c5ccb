import fc from "fast-check";
import { expect, test } from "vitest";
import { Table } from "./table.ts";

const byTag = (item) => item.tags;

test("an index agrees with a scan, whenever it is first used", () => {
  const item = fc.option(fc.record({ tags: fc.array(fc.constantFrom("x", "y"), { maxLength: 3 }) }), {
    nil: undefined,
  });
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.constantFrom("a", "b", "c"), item, fc.boolean())), (steps) => {
      const table = new Table();
      for (const [key, value, looks] of steps) {
        table.set(key, value && { key, ...value });
        const scanned = table.all().filter(({ tags }) => tags.includes("x"));
        expect(new Set(looks ? table.lookup(byTag, "x") : scanned)).toEqual(new Set(scanned));
      }
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("a lookup gives the same array until its own items change", () => {
  const table = new Table();
  table.set("a", { tags: ["x"] });
  const before = table.lookup(byTag, "x");
  table.set("b", { tags: ["y"] });
  expect(table.lookup(byTag, "x")).toBe(before);
  table.set("a", { tags: ["x", "y"] });
  expect([before, table.lookup(byTag, "x")]).toEqual([[{ tags: ["x"] }], [{ tags: ["x", "y"] }]]);
});

test("a listener hears of each change, until it leaves", () => {
  const table = new Table();
  const heard = [];
  const leave = table.subscribe((key, item, old) => heard.push([key, item, old, table.size]));
  for (const item of [1, 1, 2, undefined, undefined]) table.set("a", item);
  leave();
  table.set("a", 3);
  expect(heard).toEqual([
    ["a", 1, undefined, 1],
    ["a", 2, 1, 1],
    ["a", undefined, 2, 0],
  ]);
});
