// Projects with a Jenkins on a Gluster volume are deleted, with the pool sound, frozen and dead. The tests share a cluster.
import { closeSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { openNewNamespace } from "../../src/linux/namespaces.ts";
import { newCluster, run } from "../support/cluster.ts";
import { startPool } from "../support/gluster.ts";
import { eventually, processesWith } from "../support/host.ts";
import { BUSYBOX } from "../support/images.ts";
import { conditionOf } from "../support/node-loss.ts";
import { INCIDENT_TIMEOUT_MS, sized } from "./size.ts";

const CYCLES = sized(1, 100);
const PROJECTS = sized(2, 3);
const GRACE_S = 1;
/** Only the full size is run on a quiet machine. */
const GONE_WITHIN_S = sized(Infinity, GRACE_S + 30);

let network, pool, cluster;

beforeAll(async () => {
  network = openNewNamespace("net");
  const path = `/proc/${process.pid}/fd/${network}`;
  const within = ["nsenter", `--net=${path}`];
  await run([...within, "ip", "link", "set", "lo", "up"]);
  pool = await startPool(path);
  // Or on a slow machine the clients could give up by themselves, before anything had to be forced.
  await pool.gluster("volume", "set", "claims", "network.ping-timeout", "600");
  // With a default route the cluster opens its way out. This one ends at the pool's bridge, which must go on bridging.
  await run([...within, "ip", "route", "add", "default", "dev", "pool"]);
  cluster = newCluster({ within });
  await cluster.start("--nodes", "2");
  await cluster.apply({
    apiVersion: "storage.k8s.io/v1",
    kind: "StorageClass",
    metadata: { name: "shared" },
    provisioner: "glusterfs.underway.dev",
    parameters: pool.parameters,
    allowVolumeExpansion: true,
  });
}, 300_000);
afterEach(({ task }) => task.result?.state === "fail" && console.error(cluster.complaints()));
afterAll(async () => {
  await cluster?.dispose();
  await pool?.stop();
  closeSync(network);
});

const sh = (name, script) => cluster.kubectl("exec", name, "--", "sh", "-ec", script);
const untilReady = (...names) => cluster.kubectl("wait", "--for=condition=Ready", "--timeout=120s", "pod", ...names);
const clients = () =>
  processesWith("cmdline", cluster.dir).filter((pid) => processesWith("comm", "glusterfs").includes(pid));

const claim = (name, mode = "ReadWriteMany", storageClassName = "shared", storage = "8Mi") => ({
  apiVersion: "v1",
  kind: "PersistentVolumeClaim",
  metadata: { name },
  spec: { storageClassName, accessModes: [mode], resources: { requests: { storage } } },
});

function pod(name, node, claimName, script = "trap 'exit 0' TERM; sleep 3600 & wait") {
  const volumeMounts = [{ name: "data", mountPath: "/data" }];
  const spec = {
    nodeSelector: { "kubernetes.io/hostname": node },
    securityContext: { runAsUser: 1000, fsGroup: 2000 },
    terminationGracePeriodSeconds: GRACE_S,
    containers: [{ name: "main", image: BUSYBOX, command: ["sh", "-c", script], volumeMounts }],
    volumes: [{ name: "data", persistentVolumeClaim: { claimName } }],
  };
  return { apiVersion: "v1", kind: "Pod", metadata: { name }, spec };
}

const WRITE = "while :; do date >>/data/$HOSTNAME; sync /data/$HOSTNAME; sleep 0.2; done";

/** Resolves once its Jenkins is writing. */
async function createProject(project, node, storageClass = "shared") {
  const { spec } = pod("jenkins", node, "jenkins", WRITE);
  const template = { metadata: { labels: { name: "jenkins" } }, spec: { ...spec, securityContext: undefined } };
  const config = { apiVersion: "apps.openshift.io/v1", kind: "DeploymentConfig", metadata: { name: "jenkins" } };
  const items = [
    claim("jenkins", "ReadWriteOnce", storageClass, "32Mi"),
    { ...config, spec: { replicas: 1, strategy: { type: "Recreate" }, template } },
  ];
  await cluster.oc("adm", "new-project", project, "--admin=ann");
  const input = items.map((item) => JSON.stringify(item)).join("\n");
  await cluster.oc("--as=ann", "-n", project, "create", "-f", "-", { input });
  const written = () => cluster.oc("-n", project, "exec", "dc/jenkins", "--", "ls", "/data").catch(String);
  await expect.poll(written, { timeout: 120_000, interval: 1000 }).toMatch(/^jenkins-1-/);
}

const deleteProjects = (...projects) => cluster.oc("--as=ann", "delete", "project", "--wait=false", ...projects);

async function expectNothingLeft() {
  const left = async () =>
    (await cluster.kubectl("get", "namespaces,pv,volumeattachments", "-o", "name")).match(/.*(\/ci-|volume).*/g);
  await eventually(left).toBeNull();
  expect((await cluster.get("pods", "-A", "-l", "name=jenkins")).items).toEqual([]);
  expect(clients()).toEqual([]);
  for (const { pid } of (await cluster.status()).components.filter(({ name }) => name.startsWith("node-")))
    expect(readFileSync(`/proc/${pid}/mountinfo`, "utf8")).not.toMatch(new RegExp(`${cluster.dir}/nodes/[^/]+/staged`));
  for (const { brick } of pool.servers)
    expect(readdirSync(brick).filter((name) => name.startsWith("pvc-"))).toEqual([]);
}

test("pods on two nodes share a replicated volume, which outlives an agent and grows", async () => {
  await cluster.apply(claim("data"), pod("one", "node-1", "data"), pod("two", "node-2", "data"));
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
});

test("deleted projects leave no pod, mount or volume", { timeout: INCIDENT_TIMEOUT_MS }, async () => {
  let slowestMs = 0;
  for (let cycle = 0; cycle < CYCLES; cycle++) {
    const projects = Array.from({ length: PROJECTS }, (_, number) => `ci-${cycle}-${number}`);
    await Promise.all(projects.map((project, number) => createProject(project, `node-${(number % 2) + 1}`)));
    const startMs = Date.now();
    await deleteProjects(...projects);
    await expectNothingLeft();
    slowestMs = Math.max(slowestMs, Date.now() - startMs);
  }
  console.log(
    `Incident 3: ${CYCLES} cycles of ${PROJECTS} projects left nothing; the slowest deletion took ${slowestMs / 1000} s.`,
  );
});

test(
  "frozen storage holds up no pod, and each forced unmount is recorded",
  { timeout: INCIDENT_TIMEOUT_MS },
  async () => {
    const projects = ["ci-shared", "ci-block"];
    await Promise.all([createProject("ci-shared", "node-1"), createProject("ci-block", "node-1", "block")]);
    const volumes = await Promise.all(
      projects.map(async (project) => (await cluster.get("pvc", "jenkins", "-n", project)).spec.volumeName),
    );
    // The block volume's export is never woken: detaching kills it.
    const exports = processesWith("cmdline", `${cluster.dir}/storage/block`).filter((pid) =>
      processesWith("comm", "nbdkit").includes(pid),
    );
    expect(exports).not.toEqual([]);
    for (const pid of exports) process.kill(pid, "SIGSTOP");
    for (const server of pool.servers) server.setFrozen(true);
    const startMs = Date.now();
    await deleteProjects(...projects);

    const bystander = pod("bystander", "node-1", "none");
    bystander.spec.volumes = [{ name: "data", emptyDir: {} }];
    await cluster.apply(bystander);
    await untilReady("bystander");
    await eventually(async () => (await cluster.get("pods", "-A", "-l", "name=jenkins")).items).toEqual([]);
    const goneS = (Date.now() - startMs) / 1000;
    console.log(
      `Incident 3: with their storage frozen and a grace period of ${GRACE_S} s, the pods went in ${goneS} s.`,
    );
    expect.soft(goneS).toBeLessThan(GONE_WITHIN_S);
    for (const [position, project] of projects.entries()) {
      const { items } = await cluster.get(
        "deletionrecords",
        "-n",
        project,
        "-l",
        "name=jenkins",
        "--field-selector=object.kind=Pod",
      );
      expect(conditionOf(items[0].lastState, "UnmountForced")?.message).toContain(volumes[position]);
    }

    for (const server of pool.servers) server.setFrozen(false);
    await expectNothingLeft();
  },
);

test("a dead pool holds up no pod, nor the cluster's deletion", { timeout: INCIDENT_TIMEOUT_MS }, async () => {
  await cluster.apply(claim("lost"), pod("hung", "node-1", "lost", WRITE), pod("left", "node-2", "lost", WRITE));
  await untilReady("hung", "left");
  for (const server of pool.servers) server.setReachable(false);
  const startMs = Date.now();
  await cluster.kubectl("delete", "pod/hung");
  const goneS = (Date.now() - startMs) / 1000;
  console.log(`Incident 3: with its pool cut off, the pod went in ${goneS} s.`);
  expect.soft(goneS).toBeLessThan(GONE_WITHIN_S);
  await cluster.underway("delete");
  expect(clients()).toEqual([]);
  expect(existsSync(cluster.dir)).toBe(false);
});
