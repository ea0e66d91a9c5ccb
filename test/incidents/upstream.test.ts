// What upstream Kubernetes does with the faults of the incidents, as far as its one node can meet them. These wait for
// upstream's own timers, so they run only at full size.
import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { CHECKOUT, run } from "../support/cluster.ts";
import { BUSYBOX } from "../support/images.ts";
import { conditionOf } from "../support/node-loss.ts";
import { INCIDENT_TIMEOUT_MS, IS_FULL_SIZE } from "./size.ts";

const PEER = join(CHECKOUT, "tools/peer/upstream");
/** Past the retry at which upstream's back-off reaches its cap. */
const LATE_S = 135;
const SILENT_S = 600;

let dir;
/** The peer's processes have numbers of their own, so it is signalled only from inside. */
const onNode = (script, options = {}) => run([PEER, "run", dir, "sh", "-ec", script], options);
const find = async (what) => JSON.parse((await onNode(`kubectl get ${what} -o json --ignore-not-found`)) || "null");
const eventsOf = async (name) => (await find(`events --field-selector involvedObject.name=${name}`)).items;
const warningsOf = async (name) => (await eventsOf(name)).filter(({ type }) => type === "Warning");

/** Seconds until the check holds. */
async function secondsUntil(check) {
  const startMs = performance.now();
  await vi.waitUntil(check, { timeout: 900_000, interval: 2000 });
  return Math.round((performance.now() - startMs) / 1000);
}

const untilRunning = (name) => secondsUntil(async () => (await find(`pod/${name}`)).status.phase === "Running");
const untilGone = (name) => secondsUntil(async () => !(await find(`pod/${name}`)));

function createPod(name, volume) {
  const volumeMounts = [{ name: "data", mountPath: "/data", readOnly: true }];
  const spec = {
    terminationGracePeriodSeconds: 1,
    containers: [{ name: "main", image: BUSYBOX, command: ["sleep", "3600"], volumeMounts }],
    volumes: [{ name: "data", ...volume }],
  };
  return onNode("kubectl create -f -", {
    input: JSON.stringify({ apiVersion: "v1", kind: "Pod", metadata: { name }, spec }),
  });
}

describe.runIf(IS_FULL_SIZE)("upstream", { timeout: INCIDENT_TIMEOUT_MS }, () => {
  beforeAll(async () => {
    dir = mkdtempSync(join(tmpdir(), "underway-peer-"));
    await run([PEER, "up", dir]);
  });
  afterAll(async () => {
    await run([PEER, "down", dir]);
    rmSync(dir, { recursive: true });
  });

  test.concurrent("starts a pod long after its ConfigMap came", async () => {
    await createPod("late", { configMap: { name: "late" } });
    await sleep(LATE_S * 1000);
    await onNode("kubectl create configmap late");
    const startS = await untilRunning("late");
    console.log(`Incident 2 upstream: a pod ran ${startS} s after its ConfigMap, which came ${LATE_S} s late.`);
    expect(startS).toBeGreaterThan(1);
  });

  test.concurrent("keeps a pod whose volume does not unmount, and does not say why", async () => {
    await createPod("held", { emptyDir: { medium: "Memory" } });
    await untilRunning("held");
    const { uid } = (await find("pod/held")).metadata;
    await onNode(`cd /var/lib/kubelet/pods/${uid}/volumes/kubernetes.io~empty-dir/data
      kubectl delete pod held --wait=false; sleep ${LATE_S}`);
    expect(await find("pod/held")).toMatchObject({ metadata: { deletionTimestamp: expect.any(String) } });
    expect(await warningsOf("held")).toEqual([]);
    const goneS = await untilGone("held");
    console.log(`Incident 3 upstream: a pod stayed while its mount was busy for ${LATE_S} s, and ${goneS} s more.`);
  });

  test.concurrent("makes a directory for a missing file, with no warning", async () => {
    const path = join(dir, "hostname");
    await createPod("logger", { hostPath: { path } });
    await untilRunning("logger");
    expect(statSync(path).isDirectory()).toBe(true);
    expect(await warningsOf("logger")).toEqual([]);
  });

  test("deletes an ownerless pod whose node falls silent", async () => {
    await createPod("ownerless", { emptyDir: {} });
    await untilRunning("ownerless");
    await onNode(`kill -STOP "$(cat ${dir}/state/kubelet.pid)"`);
    const silence = sleep(SILENT_S * 1000);
    const [notReadyS, evictedS] = await Promise.all([
      secondsUntil(async () => conditionOf(await find("node/upstream"), "Ready").status !== "True"),
      secondsUntil(async () => (await find("pod/ownerless")).metadata.deletionTimestamp),
    ]);
    await silence;
    await onNode(`kill -CONT "$(cat ${dir}/state/kubelet.pid)"`);
    const goneS = await untilGone("ownerless");
    console.log(
      `Incident 5 upstream: a silent node was NotReady after ${notReadyS} s, and its ownerless pod was evicted after ` +
        `${evictedS} s. The pod was gone ${goneS} s after the node came back.`,
    );
    expect(evictedS).toBeLessThan(SILENT_S);
  });
});
