import { expect, test } from "vitest";
import { firstFreeBlock, levelOfBlock, parseIdPool, parseIdRanges } from "./id-ranges.ts";

test("ranges are read in both of OpenShift's forms, and one malformed part spoils the list", () => {
  expect(parseIdRanges("100/10, 5-7")).toEqual([
    { min: 100, max: 109 },
    { min: 5, max: 7 },
  ]);
  for (const text of ["", "100", "100/0", "7-5", "1/1,x", "2147483647/2"]) expect(parseIdRanges(text)).toBeUndefined();
});

test("a pool may not hand out root, and holds at least one block", () => {
  expect(() => parseIdPool("0-999/10")).toThrow("must lie between 1 and");
  expect(() => parseIdPool("1-9/0")).toThrow("no room for one block");
  expect(() => parseIdPool("1000/10")).toThrow("FIRST-LAST/SIZE");
});

test.each([
  ["1-5", 100],
  ["100/10,120/10", 110],
  ["105-112", 120],
  ["50-115,101/2", 120],
  ["100/30,139/1", undefined],
])("beside %s, the first free block of 100-144/10 starts at %s", (taken, first) => {
  expect(firstFreeBlock(parseIdPool("100-144/10"), parseIdRanges(taken))).toBe(first);
});

test("each block has a pair of SELinux categories of its own", () => {
  expect([0, 1, 2, 3, 9].map(levelOfBlock)).toEqual(["s0:c1,c0", "s0:c2,c0", "s0:c2,c1", "s0:c3,c0", "s0:c4,c3"]);
});
