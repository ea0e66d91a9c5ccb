import { expect, test } from "vitest";
import { faultsOfVolume } from "./receipts.ts";

/** Each word is a node, a run and a count, of one character each. */
const log = (words) =>
  words.replace(/(\w)(\w)(\w) ?/g, (_, node, run, count) => `node-${node} ${run.repeat(36)} ${count}\n`);
const broken = (receipts, content) =>
  Object.entries(faultsOfVolume("v", log(receipts), log(content))).flatMap(([promise, [finding]]) =>
    finding ? promise : [],
  );

test("a volume may be shared on one node, move, return, and hold writes that have no receipt", () => {
  expect(broken("1a1 1b1 2c1", "1a1 1b1 1a2 2c1 1d1")).toEqual([]);
});

test("a synced write that is missing breaks promise 7", () => {
  expect(broken("1a1 1a2 2b1", "1a1 2b1")).toEqual(["7"]);
});

test("a write from the node that a volume has left breaks promise 4", () => {
  expect(broken("", "1a1 2b1 1a2")).toEqual(["4"]);
});
