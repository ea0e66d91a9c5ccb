// Three servers on three members of etcd, each on a host of its own, and faults one after another under load.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { afterAll, afterEach, beforeAll, expect, test, vi } from "vitest";
import { Client } from "../../src/client/client.ts";
import { failoverTransport } from "../../src/client/failover.ts";
import { httpTransport } from "../../src/client/http.ts";
import { readKubeconfig } from "../../src/client/kubeconfig.ts";
import { dialFrom } from "../../src/linux/sockets.ts";
import { Deployment } from "../../src/model/generated/apps-v1.ts";
import { Lease } from "../../src/model/generated/coordination-v1.ts";
import { ConfigMap, Endpoints } from "../../src/model/generated/core-v1.ts";
import { isStatus } from "../../src/model/status.ts";
import { clientUrl, startEtcdMembers } from "../support/etcd-members.ts";
import { eventually, webDeployment } from "../support/host.ts";
import { newHosts } from "../support/hosts.ts";

vi.setConfig({ testTimeout: 240_000, hookTimeout: 240_000 });
const LOAD = { namespace: "default", labelSelector: "load" };
const WEB = { namespace: "default", name: "web" };

let hosts, members, servers, node, access, client, load;

const through = (urls) => new Client(failoverTransport({ servers: () => urls, access: () => access }));
const urlsFrom = (first) => servers.map((_, n) => servers[(first + n) % servers.length].url);

beforeAll(async () => {
  hosts = newHosts();
  [members, servers] = [[], []];
  for (const n of [1, 2, 3]) members.push(await hosts.add(`etcd-${n}`));
  for (const n of [1, 2, 3]) servers.push(await hosts.add(`server-${n}`));
  node = await hosts.add("node");
  const tls = await startEtcdMembers(members);
  // Each server prefers another member, so that every member's fault is felt. All start at once, on an empty etcd.
  await Promise.all(
    servers.map(async (server, n) => {
      const urls = members.map((_, step) => clientUrl(members[(n + step) % 3])).join(",");
      const flags = Object.entries(tls).map(([name, file]) => `--etcd-${name}=${file}`);
      server.program = await server.start("server", "--etcd", urls, ...flags);
    }),
  );
  access = { ...(await readKubeconfig(servers[0].kubeconfig)), dial: dialFrom(node.network) };
  client = through(urlsFrom(0));
  load = await startLoad();
});
afterEach(({ task }) => task.result?.state === "fail" && console.error(hosts.complaints()));
afterAll(async () => {
  await load?.stop();
  client?.close();
  await hosts.dispose();
});

/** A writer and a watcher for each server. They move on when it fails, and a watcher only ever resumes. */
async function startLoad() {
  const [writing, watching] = [new AbortController(), new AbortController()];
  const { resourceVersion: start } = (await client.list(ConfigMap, LOAD)).metadata;
  const acknowledged = servers.map(() => []);
  const histories = servers.map(() => []);
  const violations = [];

  async function write(lane, own) {
    const metadata = { namespace: "default", name: `lane-${lane}`, labels: { load: "" } };
    for (let n = 0; !writing.signal.aborted; n++) {
      try {
        const object = { apiVersion: "v1", kind: "ConfigMap", metadata, data: { n: `${n}` } };
        const stored = await own.patch(ConfigMap, metadata, object, { type: "apply", fieldManager: "load" });
        acknowledged[lane].push({ entry: entryOf(stored), atMs: performance.now() });
      } catch (error) {
        if (error.status && error.status.code !== 503) violations.push(error.message);
      }
      await pause(100); // The pace of the load.
    }
  }

  async function watch(lane, own) {
    const { signal } = watching;
    for (let resourceVersion = start; !signal.aborted; await pause(100)) {
      try {
        for await (const { object } of own.watch(ConfigMap, { ...LOAD, resourceVersion, signal })) {
          resourceVersion = object.metadata.resourceVersion;
          histories[lane].push(entryOf(object));
        }
      } catch (error) {
        // A server that has restarted has no earlier history. A client would list again; this one asks the next.
        if (!isStatus(error, "Expired")) violations.push(error.message);
        own.close();
        own = through(urlsFrom(Math.floor(Math.random() * servers.length)));
      }
    }
    own.close();
  }

  const writers = servers.map((_, lane) => through(urlsFrom(lane)));
  const writes = Promise.all(writers.map((own, lane) => write(lane, own)));
  const watches = Promise.all(servers.map((_, lane) => watch(lane, through(urlsFrom(lane)))));
  return {
    acknowledged,
    histories,
    violations,
    stopWriting: () => (writing.abort(), writes),
    async stop() {
      for (const each of [writing, watching]) each.abort();
      for (const own of writers) own.close();
      await watches;
    },
  };
}

function entryOf({ metadata, data }) {
  return `${metadata.resourceVersion} ${metadata.name} ${data.n}`;
}

/** Causes a fault, and waits until every writer has had further answers and every watcher has seen them. */
async function outlive(what, fault) {
  const beganMs = performance.now();
  await fault();
  const sinceMs = performance.now();
  const later = () => load.acknowledged.map((lane) => lane.filter(({ atMs }) => atMs > sinceMs)[2]);
  await eventually(() => later().every(Boolean)).toBe(true);
  const tookMs = Math.max(...later().map(({ atMs }) => atMs)) - beganMs;
  console.log(`${what}: all writers went on within ${Math.round(tookMs)} ms`);
  await eventually(() => load.histories.every((seen) => later().every(({ entry }) => seen.includes(entry)))).toBe(true);
}

async function controllersLeader() {
  const { spec } = await client.get(Lease, { namespace: "kube-system", name: "underway-controllers" });
  return servers.find(({ url }) => url === `https://${spec.holderIdentity}`);
}

function etcdLeader() {
  const term = ({ etcd }) => Number([...etcd.output.matchAll(/became leader at term (\d+)/g)].at(-1)?.[1] ?? 0);
  return members.toSorted((a, b) => term(b) - term(a))[0];
}

const listedServers = async () =>
  (await client.get(Endpoints, { namespace: "default", name: "kubernetes" })).subsets[0].addresses.map(({ ip }) => ip);

async function scaleWeb(replicas) {
  await eventually(() => client.patch(Deployment, WEB, { spec: { replicas } })).toBeDefined();
  await eventually(async () => (await client.get(Deployment, WEB)).status.readyReplicas).toBe(replicas);
}

test("three servers that start at once make one cluster, with one leader, and a node learns them all", async () => {
  await eventually(listedServers).toEqual(servers.map(({ address }) => address));
  await eventually(controllersLeader).toBeDefined();
  node.program = await node.join(await controllersLeader());
  await servers[2].apply(webDeployment("web", 1, "hello"));
  await scaleWeb(1);
  expect(
    new Set(await Promise.all(servers.map(async ({ kubeconfig }) => (await readKubeconfig(kubeconfig)).caCert))).size,
  ).toBe(1);
  const remembered = () => JSON.parse(readFileSync(join(node.dir, "servers.json"), "utf8")).servers;
  await eventually(remembered).toEqual(urlsFrom(0));
});

test("writes and watches go on when etcd's leader is killed, and when the next is cut off", async () => {
  const killed = etcdLeader();
  await outlive("etcd's leader killed", () => killed.etcd.stop());
  await eventually(() => etcdLeader().name).not.toBe(killed.name);
  killed.restart();
  await eventually(() => killed.etcd.output).toContain("ready to serve client requests");
  const cut = etcdLeader();
  await outlive("etcd's leader cut off", () => cut.cutOff());
  await eventually(() => etcdLeader().name).not.toBe(cut.name);
  cut.heal();
});

test("a leading server that is cut off refuses requests, and its controllers and its node move", async () => {
  const leader = await controllersLeader();
  const local = new Client(httpTransport({ ...access, server: leader.url, dial: dialFrom(leader.network) }));
  const answer = (path) => local.request({ method: "GET", path }).catch((error) => error.status.code);
  await eventually(() => answer("/readyz")).toBe("ok");
  const watch = local.watch(ConfigMap, LOAD);
  await watch.next();
  const beganMs = performance.now();
  await outlive("the leading server cut off", () => leader.cutOff());

  while (!(await watch.next()).done);
  expect(await Promise.all(["/readyz", "/api/v1/pods", "/livez"].map(answer))).toEqual([503, 503, "ok"]);
  await scaleWeb(2);
  console.log(`a new leader had a pod running ${Math.round(performance.now() - beganMs)} ms after the cut`);
  expect(leader.program.lines(/to lead/).at(-1)).toContain("ceased to lead");
  await eventually(listedServers).not.toContain(leader.address);

  leader.heal();
  await eventually(() => answer("/readyz")).toBe("ok");
  await eventually(listedServers).toContain(leader.address);
  local.close();
});

test("a killed leader is replaced, and an agent starts while the server that it was given is gone", async () => {
  const leader = await controllersLeader();
  await outlive("the leading server killed", () => leader.program.stop());
  await node.program.stop();
  await node.start("agent", "--server", leader.url);
  await scaleWeb(3);
  await leader.start("server");
  await eventually(listedServers).toHaveLength(3);
  await eventually(() => leader.kubectl("get", "deployment", "web", "-o", "jsonpath={.status.readyReplicas}")).toBe(
    "3",
  );
});

test("no acknowledged write is lost, and every watcher saw the same ordered history", async () => {
  await load.stopWriting();
  const stored = async () => (await client.list(ConfigMap, LOAD)).items.map(entryOf);
  const acknowledged = load.acknowledged.flat().map(({ entry }) => entry);
  for (const history of load.histories) {
    await eventually(async () => (await stored()).filter((entry) => !history.includes(entry))).toEqual([]);
    const versions = history.map((entry) => Number.parseInt(entry));
    expect(versions).toEqual([...new Set(versions)].toSorted((a, b) => a - b));
    expect(acknowledged.filter((entry) => !history.includes(entry))).toEqual([]);
    const writes = history.map((entry) => entry.replace(/^\d+ /, ""));
    expect(new Set(writes).size).toBe(writes.length);
    expect(history).toEqual(load.histories[0]);
  }
  expect(load.violations).toEqual([]);
  console.log(`${acknowledged.length} writes were acknowledged, and ${load.histories[0].length} stored`);
});
