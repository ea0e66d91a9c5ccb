import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startPool } from "../support/gluster.ts";
import { eventually, processesWith, testCluster, testNetwork } from "../support/host.ts";
import { BUSYBOX } from "../support/images.ts";

const claim = (name) => ({
  apiVersion: "v1",
  kind: "PersistentVolumeClaim",
  metadata: { name },
  spec: { storageClassName: "shared", accessModes: ["ReadWriteMany"], resources: { requests: { storage: "8Mi" } } },
});

function pod(name, node, claimName, script = "trap 'exit 0' TERM; sleep 3600 & wait") {
  const volumeMounts = [{ name: "data", mountPath: "/data" }];
  const spec = {
    nodeSelector: { "kubernetes.io/hostname": node },
    securityContext: { runAsUser: 1000, fsGroup: 2000 },
    terminationGracePeriodSeconds: 1,
    containers: [{ name: "main", image: BUSYBOX, command: ["sh", "-c", script], volumeMounts }],
    volumes: [{ name: "data", persistentVolumeClaim: { claimName } }],
  };
  return { apiVersion: "v1", kind: "Pod", metadata: { name }, spec };
}

test("pods on two nodes share a replicated volume, which outlives an agent and holds no pod when its pool is lost", async () => {
  const host = testNetwork();
  const pool = await startPool(host.path);
  onTestFinished(() => pool.stop());
  // With a default route the cluster opens its way out. This one ends at the pool's bridge, which must go on bridging.
  await host.sh("ip route add default dev pool");
  const cluster = await testCluster(host).start("--nodes", "2");
  const sh = (name, script) => cluster.kubectl("exec", name, "--", "sh", "-ec", script);
  const untilReady = (...names) => cluster.kubectl("wait", "--for=condition=Ready", "--timeout=120s", "pod", ...names);
  const clients = () =>
    processesWith("cmdline", cluster.dir).filter((pid) => processesWith("comm", "glusterfs").includes(pid));

  const storageClass = {
    apiVersion: "storage.k8s.io/v1",
    kind: "StorageClass",
    metadata: { name: "shared" },
    provisioner: "glusterfs.underway.dev",
    parameters: pool.parameters,
    allowVolumeExpansion: true,
  };
  await cluster.apply(storageClass, claim("data"), pod("one", "node-1", "data"), pod("two", "node-2", "data"));
  await untilReady("one", "two");
  const { volumeName } = (await cluster.get("pvc", "data")).spec;
  await sh("one", "echo one >/data/log; sync /data/log");
  await eventually(() => sh("two", "cat /data/log || true")).toBe("one\n");

  const before = clients();
  expect(before).toHaveLength(2);
  const agent = async () => (await cluster.status()).components.find(({ name }) => name === "node-2").pid;
  process.kill(await agent(), "SIGKILL");
  await eventually(() => sh("two", "cat /data/log").catch(String)).toBe("one\n");
  await sh("two", "echo two >>/data/log; sync /data/log");
  expect(clients()).toEqual(before);
  for (const { brick } of pool.servers) expect(readFileSync(join(brick, volumeName, "log"), "utf8")).toBe("one\ntwo\n");

  await cluster.kubectl("patch", "pvc/data", "-p", '{"spec":{"resources":{"requests":{"storage":"16Mi"}}}}');
  await eventually(async () => (await cluster.get("pvc", "data")).status.capacity.storage).toBe("16Mi");
  await eventually(() => sh("one", "df -k /data")).toMatch(/\s16384\s/);

  await cluster.kubectl("delete", "pod/one", "pod/two", "pvc/data");
  await eventually(async () => (await cluster.get("pv")).items).toEqual([]);
  for (const { brick } of pool.servers) expect(readdirSync(brick)).not.toContain(volumeName);
  expect(clients()).toEqual([]);

  const write = "while :; do date >>/data/$HOSTNAME; sync /data/$HOSTNAME; sleep 0.2; done";
  await cluster.apply(claim("lost"), pod("hung", "node-1", "lost", write), pod("left", "node-2", "lost", write));
  await untilReady("hung", "left");
  for (const server of pool.servers) server.setReachable(false);
  const startMs = performance.now();
  await cluster.kubectl("delete", "pod/hung");
  console.log(`With its pool cut off, the pod went in ${((performance.now() - startMs) / 1000).toFixed(1)} s`);
  await cluster.underway("delete");
  expect(clients()).toEqual([]);
  expect(existsSync(cluster.dir)).toBe(false);
}, 300_000);
