import { expect, test } from "vitest";
import { storedNode } from "../../../test/support/decisions.ts";
import { ManualClock } from "../../model/clock.ts";
import { Node } from "../../model/generated/core-v1.ts";
import { Table } from "../../model/table.ts";
import { Hearing } from "./hearing.ts";
import { sharedCauses } from "./holds.ts";

function listenTo(names, profile = "default") {
  const manual = new ManualClock();
  const state = { stalledMs: 0, isStoreDown: false };
  const clock = { nowMs: () => manual.nowMs() + state.stalledMs, after: (ms, callback) => manual.after(ms, callback) };
  const [nodes, leases] = [new Table(), new Table()];
  // The nodes' own clocks say nothing of use: any change will do.
  let renewals = 0;
  const renew = (name) =>
    leases.set(`kube-node-lease/${name}`, {
      metadata: { namespace: "kube-node-lease", name },
      spec: { renewTime: `${renewals--}` },
    });
  for (const name of names) nodes.set(name, storedNode(name));
  names.forEach(renew);
  const informers = { of: (resource) => ({ table: resource === Node ? nodes : leases, state: { loaded: true } }) };
  const find = async (_, { namespace, name }) => {
    if (state.isStoreDown) throw new Error("the store is down");
    return leases.get(`${namespace}/${name}`);
  };
  const { silences } = new Hearing({
    informers,
    client: { find },
    clock,
    profile,
    signal: new AbortController().signal,
  });
  /** Lets seconds go by in which only these nodes are heard, and says of each silent node whether it is held. */
  async function pass(seconds, ...heard) {
    for (let second = 0; second < seconds; second++) {
      manual.advance(1000);
      heard.forEach(renew);
      // One turn to confirm a silence, and one to publish it.
      await new Promise(setImmediate);
      await new Promise(setImmediate);
    }
    return Object.fromEntries(
      [...silences.keys()].map((name) => [name, silences.get(name).sharedCause ? "held" : "lost"]),
    );
  }
  return { pass, state };
}

test.each([
  ["default", 20],
  ["upstream", 50],
])("under the %s profile a node is silent after %i s, until it is heard", async (profile, seconds) => {
  const { pass } = listenTo(["a", "b"], profile);
  expect(await pass(seconds - 1, "b")).toEqual({});
  expect(await pass(1, "b")).toEqual({ a: "lost" });
  expect(await pass(1, "a", "b")).toEqual({});
});

test("a stall of the server begins the count again, even for a node that was silent before", async () => {
  const { pass, state } = listenTo(["a", "b"]);
  expect(await pass(25, "b")).toEqual({ a: "lost" });
  state.stalledMs += 60_000;
  expect(await pass(20, "b")).toEqual({});
  expect(await pass(1, "b")).toEqual({ a: "lost" });
});

test("a large cluster gets longer to return to a server that has just started", async () => {
  const [late, ...others] = Array.from({ length: 1000 }, (_, n) => `node-${n}`);
  const { pass } = listenTo([late, ...others]);
  expect(await pass(43, ...others)).toEqual({});
  expect(await pass(1, ...others)).toEqual({ [late]: "lost" });
});

test("no node is silent while the store is down", async () => {
  const { pass, state } = listenTo(["a"]);
  state.isStoreDown = true;
  expect(await pass(100)).toEqual({});
});

test("of nodes that are cut off together even the first is held, and the last is not lost as the others return", async () => {
  const { pass } = listenTo(["a", "b", "c"]);
  await pass(5, "b", "c");
  expect(await pass(15, "c")).toEqual({ a: "held" });
  expect(await pass(300, "c")).toEqual({ a: "held", b: "held" });
  expect(await pass(20, "a", "c")).toEqual({ b: "held" });
  expect(await pass(1, "a", "c")).toEqual({ b: "lost" });
});

test("a hold takes two nodes and a third of all within 60 s; upstream's takes all", () => {
  const held = (seconds, nodeCount, profile = "default") => {
    const lapses = seconds.map((second) => ({ name: `at-${second}`, sinceMs: second * 1000 }));
    return [...sharedCauses(lapses, nodeCount, profile).keys()];
  };
  expect(held([0], 1)).toEqual([]);
  expect(held([0, 61], 3)).toEqual([]);
  expect(held([0, 60], 6)).toEqual(["at-0", "at-60"]);
  expect(held([0, 60], 7)).toEqual([]);
  expect(held([0, 500, 510, 520], 9)).toEqual(["at-500", "at-510", "at-520"]);
  expect(held([0, 1], 3, "upstream")).toEqual([]);
  expect(held([0, 900], 2, "upstream")).toEqual(["at-0", "at-900"]);
});
