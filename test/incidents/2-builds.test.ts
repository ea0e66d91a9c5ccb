// Rounds of builds in many projects. Every build completes, and no node is the worse for those that it has run.
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { Client } from "../../src/client/client.ts";
import { httpTransport } from "../../src/client/http.ts";
import { Informer } from "../../src/client/informer.ts";
import { readKubeconfig } from "../../src/client/kubeconfig.ts";
import { ClusterDir } from "../../src/cluster/directory.ts";
import { findCgroup } from "../../src/linux/cgroups.ts";
import { systemClock } from "../../src/model/clock.ts";
import { Lease } from "../../src/model/generated/coordination-v1.ts";
import { ConfigMap, Pod, Secret } from "../../src/model/generated/core-v1.ts";
import { Build, BuildConfig } from "../../src/model/generated/openshift-build-v1.ts";
import { waitsOf } from "../promises/explained.ts";
import { pushImage, s2iBuilderImage, startGitServer } from "../support/builds.ts";
import { newCluster } from "../support/cluster.ts";
import { BUSYBOX } from "../support/images.ts";
import { poller } from "../support/poll.ts";
import { INCIDENT_TIMEOUT_MS, sized } from "./size.ts";

const NODES = sized(2, 10);
const PROJECTS = Array.from({ length: sized(2, 100) }, (_, number) => `shop-${number}`);
const AT_ONCE = sized(2, 20);
const ROUNDS = sized(2, 10);
const APP = "cakephp-mysql-example";
/** Only the full size is run on a quiet machine. A heartbeat is due every 5 s. */
const HEARTBEAT_WITHIN_S = sized(Infinity, 12);
const START_WITHIN_S = sized(Infinity, 1);
/** More than the agent puts on one connection. At full size, more than the server allows on one. */
const HELD_WATCHES = sized(100, 1100);

const cluster = newCluster();
const stopped = new AbortController();
let client, developer, beats;

const soon = poller(sized(170_000, 900_000));

async function follow(resource, selection = {}) {
  const informer = new Informer(resource, { client, clock: systemClock, signal: stopped.signal }, selection);
  await informer.loaded();
  return informer;
}

/** By node, the times at which its heartbeats were seen. */
async function recordHeartbeats() {
  const { table } = await follow(Lease, { namespace: "kube-node-lease" });
  const times = new Map(table.all().map(({ metadata }) => [metadata.name, [performance.now()]]));
  table.subscribe((_key, lease) => times.get(lease.metadata.name).push(performance.now()));
  return times;
}

const longestSilenceS = () =>
  Math.max(
    ...[...beats.values()].flatMap((times) => times.map((atMs, at) => (times[at + 1] ?? performance.now()) - atMs)),
  ) / 1000;

/** By node, how many watches it has open on the server, of the resources that match. */
async function openWatches(resources = /./) {
  const counts = Object.fromEntries([...beats.keys()].map((node) => [node, 0]));
  const metrics = await client.request({ method: "GET", path: "/metrics" });
  for (const [, node, resource, count] of metrics.matchAll(
    /^underway_open_watches{node="(.+)",resource="(.+)"} (\d+)/gm,
  ))
    if (resources.test(resource)) counts[node] += Number(count);
  return counts;
}

const INPUTS = /^(configmaps|secrets)$/;
const most = (counts) => Math.max(...Object.values(counts));

/** Notes each build pod as it was created, and the revision at which each ConfigMap and Secret was. */
async function recordBuildPods() {
  const firstVersions = new Map();
  for (const resource of [ConfigMap, Secret]) {
    const { table } = await follow(resource);
    const note = (key, object) => {
      const name = `${resource.kind} ${key}`;
      if (object && !firstVersions.has(name)) firstVersions.set(name, Number(object.metadata.resourceVersion));
    };
    for (const key of table.keys()) note(key, table.get(key));
    table.subscribe(note);
  }
  const pods = new Map();
  (await follow(Pod, { labelSelector: "openshift.io/build.name" })).table.subscribe((key, pod) => {
    if (!pod) return;
    if (!pods.has(key)) pods.set(key, { first: pod });
    pods.get(key).node = pod.spec.nodeName;
  });
  const lateInputsOf = ({ first: { metadata, spec } }) =>
    spec.volumes
      .flatMap(({ configMap, secret }) => [
        ...(configMap ? [`ConfigMap ${metadata.namespace}/${configMap.name}`] : []),
        ...(secret ? [`Secret ${metadata.namespace}/${secret.secretName}`] : []),
      ])
      .filter((name) => !(firstVersions.get(name) < Number(metadata.resourceVersion)));
  return {
    count: () => pods.size,
    nodes: () => new Set(Array.from(pods.values(), ({ node }) => node)),
    lateInputs: () => [...pods.values()].flatMap(lateInputsOf),
  };
}

async function createProject(project, uri) {
  const spec = {
    source: { git: { uri } },
    strategy: { sourceStrategy: { from: { kind: "ImageStreamTag", namespace: "openshift", name: "httpd:latest" } } },
    output: { to: { kind: "ImageStreamTag", name: `${APP}:latest` } },
  };
  const items = [
    { apiVersion: "image.openshift.io/v1", kind: "ImageStream", metadata: { name: APP } },
    { apiVersion: "build.openshift.io/v1", kind: "BuildConfig", metadata: { name: APP }, spec },
  ];
  await developer.oc("new-project", project, "--skip-config-write");
  const input = items.map((item) => JSON.stringify(item)).join("\n");
  await developer.oc("-n", project, "create", "--validate=false", "-f", "-", { input });
}

async function forEachProject(work) {
  const queue = [...PROJECTS];
  const worker = async () => {
    while (queue.length > 0) await work(queue.shift());
  };
  await Promise.all(Array.from({ length: AT_ONCE }, worker));
}

beforeAll(async () => {
  await cluster.start("--nodes", String(NODES));
  client = new Client(httpTransport(await readKubeconfig(cluster.kubeconfig)));
  developer = await cluster.login();
}, INCIDENT_TIMEOUT_MS);
afterEach(({ task }) => void (task.result?.state === "fail" && console.error(cluster.complaints())));
afterAll(async () => {
  stopped.abort();
  client?.close();
  await cluster.dispose();
}, INCIDENT_TIMEOUT_MS);

test("every build completes, and leaves its node no watch", { timeout: INCIDENT_TIMEOUT_MS }, async () => {
  const [git, { token }] = await Promise.all([startGitServer(cluster), cluster.login("kubeadmin")]);
  await pushImage(cluster, token, s2iBuilderImage(), "openshift/httpd:latest");
  const { url } = await git.commit("cakephp", { "index.html": "cake\n" });
  const [builds, pods] = await Promise.all([follow(Build), recordBuildPods()]);
  await forEachProject((project) => createProject(project, url));

  // What `oc start-build` sends. A thousand starts of oc would cost a good part of what the builds do.
  const user = new Client(httpTransport(await readKubeconfig(developer.kubeconfig)));
  stopped.signal.addEventListener("abort", () => user.close());
  async function build(namespace) {
    const request = { apiVersion: "build.openshift.io/v1", kind: "BuildRequest", metadata: { name: APP } };
    const { metadata } = await user.post(BuildConfig, { namespace, name: APP }, "instantiate", request);
    const status = () => builds.table.get(`${namespace}/${metadata.name}`)?.status;
    await builds.until(() => status()?.completionTimestamp, sized(400_000, 1_800_000));
    expect(status(), JSON.stringify(status())).toMatchObject({
      phase: "Complete",
      output: { to: { imageDigest: expect.stringMatching(/^sha256:/) } },
    });
  }

  const dir = new ClusterDir(cluster.dir);
  const cpuS = () => findCgroup(dir.cgroupName(), dir.run).usage().cpuNanos / 1e9;
  beats = await recordHeartbeats();
  const [inputsAtRest, startCpuS, startMs] = [await openWatches(INPUTS), cpuS(), performance.now()];
  const afterRounds = [];
  for (let round = 1; round <= ROUNDS; round++) {
    await forEachProject(build);
    await soon(() => openWatches(INPUTS)).toEqual(inputsAtRest);
    afterRounds.push(most(await openWatches()));
    if (ROUNDS > 2) console.log(`Round ${round} ended after ${Math.round((performance.now() - startMs) / 1000)} s`);
  }
  const count = ROUNDS * PROJECTS.length;
  console.log(
    `Incident 2: ${count} of ${count} builds completed on ${pods.nodes().size} nodes in ` +
      `${Math.round((performance.now() - startMs) / 1000)} s, at ${((cpuS() - startCpuS) / count).toFixed(2)} s of the ` +
      `cluster's CPU each; the most watches of a node after each round were ${afterRounds.join(", ")}; ` +
      `the longest time between heartbeats was ${longestSilenceS().toFixed(1)} s.`,
  );
  await soon(pods.count).toBe(count);
  await soon(pods.lateInputs).toEqual([]);
  await soon(async () => most(await openWatches())).toBeLessThanOrEqual(afterRounds[0]);
  expect(longestSilenceS()).toBeLessThan(HEARTBEAT_WITHIN_S);
});

test("a node that is full of watches keeps its heartbeat, and starts a pod when its ConfigMap comes", async () => {
  beats = await recordHeartbeats();
  const before = (await openWatches(INPUTS))["node-1"];
  const metadata = { namespace: "default", name: "late" };
  const envFrom = Array.from({ length: HELD_WATCHES }, (_, number) => ({
    configMapRef: { name: `absent-${number}`, optional: true },
  }));
  const volumeMounts = [{ name: "late", mountPath: "/late" }];
  const spec = {
    nodeName: "node-1",
    terminationGracePeriodSeconds: 0,
    containers: [{ name: "main", image: BUSYBOX, command: ["sleep", "3600"], envFrom, volumeMounts }],
    volumes: [{ name: "late", configMap: { name: "late" } }],
  };
  const pods = await follow(Pod, { namespace: "default" });
  const pod = () => pods.table.get("default/late");
  await client.create(Pod, { metadata, spec });
  await soon(() => waitsOf(pod() ?? {}).map(({ reason }) => reason)).toEqual(["ConfigMapMissing"]);
  await soon(async () => (await openWatches(INPUTS))["node-1"]).toBeGreaterThan(before + HELD_WATCHES);
  const { length } = beats.get("node-1");
  await soon(() => beats.get("node-1").length).toBeGreaterThan(length);

  const startMs = performance.now();
  await client.create(ConfigMap, { metadata });
  await pods.until(() => pod().status.phase === "Running", 120_000);
  const startS = (performance.now() - startMs) / 1000;
  expect(pod().status.phase).toBe("Running");
  console.log(
    `Incident 2: with ${HELD_WATCHES} watches on its node, a pod ran ${startS.toFixed(2)} s after its ConfigMap came.`,
  );
  expect.soft(startS).toBeLessThan(START_WITHIN_S);
  expect.soft(longestSilenceS()).toBeLessThan(HEARTBEAT_WITHIN_S);

  await client.delete(Pod, metadata);
  await soon(async () => (await openWatches(INPUTS))["node-1"]).toBe(before);
});
