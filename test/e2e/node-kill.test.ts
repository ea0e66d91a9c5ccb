import { expect, test } from "vitest";
import { eventually, testCluster } from "../support/host.ts";
import { expectDeleteToLeaveNothing, inTime, placeWorkloads } from "../support/node-loss.ts";

test("when a node's power is cut its replicas and members move, and its ownerless pod comes back with it [156]", async () => {
  const cluster = await testCluster().start("--nodes", "2");
  expect(await cluster.underway("node", "add")).toBe("node-3 is ready.\n");
  await eventually(() => cluster.kubectl("get", "nodes")).toMatch(
    /node-1 +Ready +control-plane,master,worker .*\nnode-2 +Ready +worker .*\nnode-3 +Ready +worker /,
  );
  await eventually(async () => (await cluster.get("nodes")).items.flatMap(({ spec }) => spec.taints ?? [])).toEqual([]);
  const { places, copies, marker } = await placeWorkloads(cluster, "node-3");
  const ownerless = await cluster.get("pod", "ownerless");

  await cluster.underway("node", "kill", "node-3");
  const killedAtMs = Date.now();
  expect(["replica", "member", "ownerless"].map(copies)).toEqual([0, 0, 0]);
  await cluster.underway("up");
  expect(await cluster.status()).toMatchObject({ state: "degraded", problem: "node-3 is killed" });

  const elsewhere = [expect.stringMatching(/node-[12]/)];
  await inTime(places).toEqual({ replica: elsewhere, member: elsewhere, ownerless: [] });
  console.log(`The pods ran elsewhere ${(Date.now() - killedAtMs) / 1000} s after the power cut.`);
  expect((await cluster.get("node", "node-3")).spec.taints).toContainEqual(
    expect.objectContaining({ key: "node.kubernetes.io/out-of-service", value: "underway-processes-gone" }),
  );

  await cluster.underway("node", "start", "node-3");
  await eventually(places).toEqual({ replica: elsewhere, member: elsewhere, ownerless: ["node-3"] });
  await eventually(async () => (await cluster.get("node", "node-3")).spec.taints).toBeUndefined();
  await eventually(() => ["replica", "member", "ownerless"].map(copies)).toEqual([1, 1, 1]);
  const { metadata, status } = await cluster.get("pod", "ownerless");
  expect(metadata.uid).toBe(ownerless.metadata.uid);
  const fetch = ["exec", "member-0", "--", "wget", "-qO-", `${status.podIP}:8080`];
  await eventually(() => cluster.kubectl(...fetch)).toBe(`${marker("ownerless")}\n`);

  await cluster.underway("node", "kill", "node-1");
  await cluster.underway("node", "partition", "node-2");
  await expectDeleteToLeaveNothing(cluster);
}, 300_000);
