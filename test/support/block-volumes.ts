// Workloads on block volumes, for the tests that take their node away.
import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { run } from "./cluster.ts";
import { eventually } from "./host.ts";
import { BUSYBOX, busyboxImage, programFiles } from "./images.ts";
import { conditionOf } from "./node-loss.ts";

/** A claim of the default class, and a Deployment of one pod that has it at /data and prefers node-2. */
export function withClaim(name, storage, container, volumes = []) {
  const labels = { app: name };
  const preference = { matchFields: [{ key: "metadata.name", operator: "In", values: ["node-2"] }] };
  const volumeMounts = ["data", ...volumes.map((each) => each.name)].map((at) => ({ name: at, mountPath: `/${at}` }));
  const spec = {
    affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] } },
    containers: [{ name, ...container, volumeMounts }],
    volumes: [{ name: "data", persistentVolumeClaim: { claimName: name } }, ...volumes],
  };
  return [
    {
      apiVersion: "v1",
      kind: "PersistentVolumeClaim",
      metadata: { name },
      spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage } } },
    },
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata: { name },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    },
  ];
}

export async function readyPods(cluster, name) {
  const { items } = await cluster.get("pods", "-l", `app=${name}`);
  return items.filter((pod) => conditionOf(pod, "Ready")?.status === "True" && !pod.metadata.deletionTimestamp);
}

/** It never gives up after an error, so a fence that leaks would show. */
const WRITER = `
trap 'echo unsynced >/data/last-words; exit' TERM
run=$(cat /proc/sys/kernel/random/uuid)
while :; do
  line="$NODE $run $((++count))"
  if echo "$line" | dd of=/data/log oflag=append conv=notrunc,fsync 2>/dev/null
  then echo "$line" >>/receipts/$NODE
  else echo "$line" >>/receipts/$NODE.failed
  fi
  sleep 0.3
done`;

/** Starts a writer on node-2 that notes, outside the cluster, each line that it has synced to its volume. */
export async function startWriter(cluster) {
  const dir = join(cluster.scratch, "receipts");
  mkdirSync(dir);
  const env = [{ name: "NODE", valueFrom: { fieldRef: { fieldPath: "spec.nodeName" } } }];
  const container = { image: BUSYBOX, command: ["sh", "-c", WRITER], env };
  await cluster.apply(...withClaim("writer", "32Mi", container, [{ name: "receipts", hostPath: { path: dir } }]));
  const linesOf = (text) => text.split("\n").slice(0, -1);
  const receipts = (name) => (existsSync(join(dir, name)) ? linesOf(readFileSync(join(dir, name), "utf8")) : []);
  const writer = {
    receipts,
    /** The node, other than the first, on which it has written. */
    newNode: () => ["node-1", "node-3"].find((name) => receipts(name).length > 0),
    async untilMoreWrites(nodeName) {
      const before = receipts(nodeName).length;
      await eventually(() => receipts(nodeName).length).toBeGreaterThan(before + 2);
    },
    /** Stops the cluster, and reads the image: it is sound, has every synced line, and none of node-2's after the move. */
    async expectWholeAfterDown() {
      const { volumeName } = (await cluster.get("pvc", "writer")).spec;
      const image = join(cluster.dir, "storage/block.underway.dev", volumeName, "disk.img");
      await cluster.underway("down");
      await run(["e2fsck", "-fn", image]);
      const read = (name) => run(["debugfs", "-R", `cat /files/${name}`, image]);
      const lines = linesOf(await read("log"));
      const synced = [...receipts("node-2"), ...receipts(writer.newNode())];
      expect(lines.filter((line) => synced.includes(line))).toEqual(synced);
      const afterMove = lines.slice(lines.findIndex((line) => !line.startsWith("node-2")));
      expect(afterMove.filter((line) => line.startsWith("node-2"))).toEqual([]);
      expect(await read("last-words")).toBe("unsynced\n");
    },
  };
  await writer.untilMoreWrites("node-2");
  return writer;
}

/** The loop devices of a cluster's nodes, each as a probe of whether it is still there. */
export function loopDevicesOf(components) {
  const mounts = components.map(({ pid }) => (pid ? readFileSync(`/proc/${pid}/mountinfo`, "utf8") : "")).join("");
  const names = readdirSync("/sys/block").filter((name) => new RegExp(`/staged/.* ext4 /dev/${name} `).test(mounts));
  // Another test may take the device next, but its sequence number changes with every use.
  const useOf = (name) => readFileSync(`/sys/block/${name}/diskseq`, "utf8");
  return names.map((name) => {
    const use = useOf(name);
    return () => useOf(name) === use;
  });
}

export const MARIADB = "localhost/mariadb:1";

/** The installed server and client, with their libraries. */
export function mariadbImage() {
  return busyboxImage(MARIADB, { files: programFiles(["mariadbd", "mariadb"]) });
}
