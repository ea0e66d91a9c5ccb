// A node that is short of disk or memory. The disk is a small tmpfs, and memory is only declared short, never used up.
import { randomBytes } from "node:crypto";
import { readdirSync, statfsSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { findCondition } from "../../src/model/conditions.ts";
import { attempt, newCluster, run } from "../support/cluster.ts";
import { BUSYBOX, busyboxImage } from "../support/images.ts";
import { eventually } from "../support/poll.ts";
import { startRegistry } from "../support/registry.ts";

const MIB = 2 ** 20;
const IDLE = "trap 'exit 0' TERM; sleep 3600 & wait";
const AT_EASE = "evictionPressureTransitionPeriod: 0s";
const cluster = newCluster();
const settingsFile = join(cluster.dir, "nodes", "node-1", "eviction.yaml");
const waitFor = (condition, ...what) => cluster.kubectl("wait", `--for=${condition}`, "--timeout=90s", ...what);
const untilPhase = (phase, ...pods) => waitFor(`jsonpath={.status.phase}=${phase}`, "pod", ...pods);
const events = async (reason) => (await cluster.get("events", "--field-selector", `reason=${reason}`)).items;
const taints = async () => (await cluster.get("node", "node-1")).spec.taints?.map(({ key }) => key) ?? [];

function setThreshold(signal, value) {
  writeFileSync(settingsFile, `evictionHard:\n  ${signal}: ${value}\n${AT_EASE}`);
}

function freeBytes() {
  const { bavail, bsize } = statfsSync(cluster.dir);
  return bavail * bsize;
}

/** Makes the disk short by this much. */
const lack = (bytes) => setThreshold("nodefs.available", freeBytes() + bytes);

/** It is ready once its script has run. */
function pod(name, script, { image = BUSYBOX, memory, stays = true, ...spec } = {}) {
  const container = {
    name: "main",
    image,
    command: ["sh", "-c", `${script}; touch /tmp/done; ${stays ? IDLE : ""}`],
    readinessProbe: { exec: { command: ["test", "-e", "/tmp/done"] } },
    resources: { requests: memory && { memory } },
  };
  const common = { containers: [container], nodeName: "node-1", restartPolicy: "Never" };
  return { apiVersion: "v1", kind: "Pod", metadata: { name }, spec: { ...common, ...spec } };
}

const fill = (path, mebibytes) => `dd if=/dev/zero of=${path} bs=1M count=${mebibytes}`;

beforeAll(async () => {
  await run(["mount", "-t", "tmpfs", "-o", "size=160m", "pressure-test", cluster.scratch]);
  await cluster.start();
  writeFileSync(settingsFile, AT_EASE);
});
afterEach(async ({ task }) => {
  if (task.result?.state === "fail") console.error(cluster.complaints());
  writeFileSync(settingsFile, AT_EASE);
  await cluster.kubectl("delete", "pods,events", "--all");
  await eventually(taints).toEqual([]);
});
afterAll(async () => {
  await cluster.tryUnderway("delete");
  await run(["umount", "--lazy", cluster.scratch]);
  await cluster.dispose();
});

test("a full disk costs unused images first, then dead containers' logs, and then only the pod that filled it", async ({
  onTestFinished,
}) => {
  const registry = await startRegistry({ anonymous: true });
  onTestFinished(registry.stop);
  const push = async (name) =>
    (await registry.push(busyboxImage(name, { files: [{ name: "data", content: randomBytes(8 * MIB) }] }))).name;
  const [unused, used] = [await push("unused:1"), await push("used:1")];
  await cluster.apply(
    pod("talker", "yes $(seq -s- 200) | head -c 6000000", { image: unused, stays: false }),
    pod("hog", fill("/hoard", 20)),
    pod("modest", fill("/little", 1), { image: used }),
  );
  await Promise.all([untilPhase("Succeeded", "talker"), waitFor("condition=Ready", "pod", "hog", "modest")]);
  // No image is collected in its first minutes.
  for (const dir of ["index", "holders/node-1"].map((name) => join(cluster.dir, "images", name)))
    for (const name of readdirSync(dir)) utimesSync(join(dir, name), 0, 0);

  lack(4 * MIB);
  await eventually(() => events("ImagesCollected")).toHaveLength(1);
  const images = await cluster.underway("image", "list");
  expect([unused, used, BUSYBOX].map((name) => images.includes(name))).toEqual([false, true, true]);
  expect((await cluster.kubectl("logs", "talker")).length).toBe(6_000_000);

  lack(12 * MIB);
  await untilPhase("Failed", "hog");
  expect(await cluster.kubectl("logs", "talker")).toMatch(/^The node removed this log .* short of disk space\.\n$/);
  const { status } = await cluster.get("pod", "hog");
  expect(status.message).toMatch(/^The node was low on resource: ephemeral-storage\. .*Container main was using 20/);
  await waitFor("condition=DiskPressure=False", "node", "node-1");
  expect(await cluster.kubectl("exec", "modest", "--", "wc", "-c", "/data")).toContain(`${8 * MIB}`);
  expect(await events("Evicted")).toHaveLength(1);
});

test("a node recovers from a disk that a pod has filled to the last byte", async () => {
  await cluster.apply(pod("bystander", "true"), pod("glutton", "true"));
  await waitFor("condition=Ready", "pod", "--all");
  // The exec itself can fail: the eviction may end it, and runc may find no room for its file of the process id.
  await attempt(["kubectl", "exec", "glutton", "--", "sh", "-c", "cat /dev/zero > /hoard"], { env: cluster.env });
  await untilPhase("Failed", "glutton");
  expect((await cluster.get("pod", "glutton")).status.reason).toBe("Evicted");
  // The Node's condition cannot show that it is over: the store, on the same disk, may never have taken it in.
  await eventually(freeBytes).toBeGreaterThan(64 * MIB);
  await cluster.apply(pod("next", "true"));
  await waitFor("condition=Ready", "pod", "bystander", "next");
  await waitFor("condition=DiskPressure=False", "node", "node-1");
});

test("a node that is short of memory evicts in order, spares critical pods, and refuses new ones", async () => {
  await cluster.apply(
    pod("promised", fill("/dev/shm/held", 8), { memory: "64Mi" }),
    pod("small", "true"),
    pod("large", fill("/dev/shm/held", 16)),
    pod("critical", "true", { priorityClassName: "system-node-critical" }),
  );
  await waitFor("condition=Ready", "pod", "--all");
  setThreshold("memory.available", "99.99%");

  await untilPhase("Failed", "large");
  const { status } = await cluster.get("pod", "large");
  expect(status).toMatchObject({ reason: "Evicted", message: expect.stringContaining("low on resource: memory") });
  expect(findCondition(status.conditions, "DisruptionTarget")).toMatchObject({
    status: "True",
    reason: "TerminationByKubelet",
  });
  await eventually(taints).toEqual(["node.kubernetes.io/memory-pressure"]);
  await cluster.apply(pod("late", "true"));
  await untilPhase("Failed", "late", "small", "promised");
  expect((await cluster.get("pod", "late")).status.message).toBe(
    "Pod was rejected: The node had condition: [MemoryPressure]. ",
  );
  const evicted = (await events("Evicted")).toSorted((a, b) => a.metadata.resourceVersion - b.metadata.resourceVersion);
  expect(evicted.map(({ involvedObject }) => involvedObject.name).filter((name) => name !== "late")).toEqual([
    "large",
    "small",
    "promised",
  ]);
  expect((await cluster.get("pod", "critical")).status.phase).toBe("Running");
});

test("a mistake in the settings is told on the node", async () => {
  setThreshold("memory.available", "plenty");
  await eventually(() => cluster.kubectl("describe", "node", "node-1")).toMatch(
    /InvalidEvictionSettings.*eviction\.yaml is ignored: .*"plenty"/,
  );
});
