import { expect, test } from "vitest";
import { loopDevicesOf, readyPods, startWriter } from "../support/block-volumes.ts";
import { eventually, testCluster } from "../support/host.ts";
import { conditionOf, inTime } from "../support/node-loss.ts";

test("a partitioned node is fenced from its block volume, which moves with every synced write", async () => {
  const cluster = await testCluster().start("--nodes", "3");
  const writer = await startWriter(cluster);
  const [isOldDeviceThere] = loopDevicesOf((await cluster.status()).components);

  const cutAtMs = Date.now();
  await cluster.underway("node", "partition", "node-2");
  await inTime(writer.newNode).toBeDefined();
  console.log(`The writer was writing elsewhere ${(Date.now() - cutAtMs) / 1000} s after the partition.`);
  const syncedBeforeFence = writer.receipts("node-2");
  expect(isOldDeviceThere()).toBe(true);

  // The old writer is still alive, in the middle of a write that can now reach the storage host.
  await cluster.underway("node", "heal", "node-2");
  await eventually(isOldDeviceThere).toBe(false);
  await eventually(async () => {
    const node = await cluster.get("node", "node-2");
    return [conditionOf(node, "Ready").status, node.status.volumesInUse];
  }).toEqual(["True", undefined]);
  await writer.untilMoreWrites(writer.newNode());
  expect((await readyPods(cluster, "writer")).map(({ spec }) => spec.nodeName)).toEqual([writer.newNode()]);
  expect(writer.receipts("node-2")).toEqual(syncedBeforeFence);
  await writer.expectWholeAfterDown();
}, 300_000);
