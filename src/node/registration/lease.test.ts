import { expect, onTestFinished, test } from "vitest";
import { ManualClock } from "../../model/clock.ts";
import { keepLease } from "./lease.ts";

test("a node keeps its beat when the server has been slow to answer", async () => {
  const clock = new ManualClock(0);
  const stopped = new AbortController();
  onTestFinished(() => stopped.abort());
  const renewals = [];
  const client = { patch: () => new Promise((answer) => renewals.push({ atMs: clock.nowMs(), answer })) };
  const node = { metadata: { name: "a" } };
  void keepLease(node, { client, clock, log: console, signal: stopped.signal, periodMs: 5000 });

  clock.advance(3000);
  renewals[0].answer();
  await new Promise((resolve) => setImmediate(resolve));
  clock.advance(2000);
  await expect.poll(() => renewals.map(({ atMs }) => atMs)).toEqual([0, 5000]);
});
