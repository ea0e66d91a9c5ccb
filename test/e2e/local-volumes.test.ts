import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { eventually, testCluster } from "../support/host.ts";

const claim = {
  apiVersion: "v1",
  kind: "PersistentVolumeClaim",
  metadata: { name: "data" },
  spec: { storageClassName: "local", accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } },
};

/** It adds a line to the volume's log at each start. */
function writer(name, spec) {
  const command = ["sh", "-c", "trap 'exit 0' TERM; echo started >> /data/log; sleep 3600 & wait"];
  const volumeMounts = [{ name: "data", mountPath: "/data", subPath: "logs" }];
  const containers = [{ name: "main", image: "localhost/busybox:1", command, volumeMounts }];
  const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
  return { apiVersion: "v1", kind: "Pod", metadata: { name }, spec: { containers, volumes, ...spec } };
}

test("a local volume outlives its agent and the cluster's stop, draws pods to its node, and is deleted there", async () => {
  const cluster = await testCluster().start("--nodes", "2");
  await cluster.apply(claim, writer("first", { nodeSelector: { "kubernetes.io/hostname": "node-2" } }));
  await cluster.kubectl("wait", "--for=condition=Ready", "pod/first", "--timeout=120s");
  const { volumeName } = (await cluster.get("pvc", "data")).spec;
  const dir = join(cluster.dir, "nodes/node-2/storage/local.underway.dev", volumeName);
  const untilStarts = (count) =>
    eventually(() => readFileSync(join(dir, "logs/log"), "utf8")).toBe("started\n".repeat(count));
  await untilStarts(1);

  process.kill((await cluster.status()).components.find(({ name }) => name === "node-2").pid, "SIGKILL");
  await cluster.apply(writer("second"));
  await untilStarts(2);
  await cluster.underway("down");
  await cluster.underway("up");
  await untilStarts(4);

  await cluster.kubectl("delete", "pod/first", "pod/second", "pvc/data");
  await eventually(async () => (await cluster.get("pv")).items).toEqual([]);
  expect(existsSync(dir)).toBe(false);
  await eventually(async () => JSON.stringify(await cluster.get("node", "node-2"))).not.toContain(
    "erase.underway.dev/",
  );

  await cluster.apply(claim, writer("last"));
  await cluster.kubectl("wait", "--for=condition=Ready", "pod/last", "--timeout=120s");
  const pids = (await cluster.status()).components.map(({ pid }) => pid);
  await cluster.underway("delete");
  expect(pids.filter((pid) => existsSync(`/proc/${pid}/ns/mnt`))).toEqual([]);
  expect(readFileSync("/proc/self/mountinfo", "utf8")).not.toContain(cluster.dir);
  expect(existsSync(cluster.dir)).toBe(false);
});
