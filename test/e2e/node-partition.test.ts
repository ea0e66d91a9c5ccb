import { expect, test } from "vitest";
import { eventually, testCluster } from "../support/host.ts";
import { conditionOf, inTime, placeWorkloads } from "../support/node-loss.ts";

test("a partition moves replicas, a member waits for a fence, and the node stops its stale pods when it is healed", async () => {
  const cluster = await testCluster().start("--nodes", "3");
  const { places, copies } = await placeWorkloads(cluster, "node-2", 1);
  const elsewhere = [expect.stringMatching(/node-[13]/)];

  await cluster.underway("node", "partition", "node-2");
  await inTime(places).toEqual({ replica: elsewhere, member: [], ownerless: [] });
  expect(conditionOf(await cluster.get("node", "node-2"), "Ready").status).toBe("Unknown");
  await eventually(async () => conditionOf(await cluster.get("statefulset", "member"), "Waiting")?.message).toContain(
    "underway node fence node-2",
  );
  for (const name of ["member-0", "ownerless"]) {
    expect((await cluster.get("pod", name)).metadata.deletionTimestamp).toBeUndefined();
  }
  await eventually(() => ["replica", "member", "ownerless"].map(copies)).toEqual([2, 1, 1]);

  await cluster.underway("node", "fence", "node-2");
  await eventually(places).toEqual({ replica: elsewhere, member: elsewhere, ownerless: [] });
  await eventually(async () => (await cluster.get("pods")).items).toHaveLength(2);

  await cluster.underway("node", "heal", "node-2");
  const healedAtMs = Date.now();
  await eventually(async () => (await cluster.get("node", "node-2")).spec.taints).toBeUndefined();
  console.log(`The node was back in service ${(Date.now() - healedAtMs) / 1000} s after the heal.`);
  expect(["replica", "member", "ownerless"].map(copies)).toEqual([1, 1, 0]);
  expect(await cluster.status()).toMatchObject({ state: "ready" });
}, 300_000);
