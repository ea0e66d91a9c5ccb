// Incident 1: an idled Jenkins with a ReadWriteOnce volume is woken on another node, by Route and by Service.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { dialFrom } from "../../src/linux/sockets.ts";
import { IDLE_AFTER, IDLED_AT, QUIET_SERVICES } from "../../src/model/idling.ts";
import { readyPods, withClaim } from "../support/block-volumes.ts";
import { newCluster } from "../support/cluster.ts";
import { eventually, processesWith } from "../support/host.ts";
import { BUSYBOX } from "../support/images.ts";
import { routeFetcher } from "../support/routes.ts";
import { until } from "../support/until.ts";
import { INCIDENT_TIMEOUT_MS, sized } from "./size.ts";

const ROUNDS = sized(2, 50);
const KILLS = sized(1, 12);
const NODES = ["node-1", "node-2"];
const options = { timeout: INCIDENT_TIMEOUT_MS };

/** Each run writes to the volume all the time, and notes each request there before it answers. It stops abruptly. */
const JENKINS = `
export RUN=$(cat /proc/sys/kernel/random/uuid)
mkdir /tmp/cgi-bin
cat >/tmp/cgi-bin/build <<'END'
#!/bin/sh
echo "$RUN $QUERY_STRING" >>/data/log && sync /data/log && printf '\\r\\n%s %s' "$QUERY_STRING" "$REMOTE_ADDR"
END
chmod +x /tmp/cgi-bin/build
trap exit TERM
while [ -e /data/paused ]; do sleep 0.2; done
httpd -p 0.0.0.0:8080 -h /tmp
while :; do echo "$RUN alive" >>/data/log; sleep 0.2; done`;

const cluster = newCluster();
const answered = [];
let oc, fetchRoute, service, components;
let requests = 0;

const jenkins = () => cluster.get("-nci", "service", "jenkins");
const inProject = { get: (...args) => cluster.get("-nci", ...args) };
const pods = async () => (await inProject.get("pods", "-lapp=jenkins")).items;
const create = (...items) => oc("create", "-f-", { input: items.map((item) => JSON.stringify(item)).join("\n") });
const inJenkins = (...command) => oc("exec", "deploy/jenkins", "--", ...command);
const nodeDir = (node) => join(cluster.dir, "nodes", node);
const pathOf = (id) => `/cgi-bin/build?${id}`;

/** Each makes one request, with no second try, and resolves to the answer. */
const WAYS = {
  route: async (id) => (await fetchRoute(`https://jenkins-ci.apps.localhost${pathOf(id)}`)).body,
  service: (id, pod = "agent") => oc("exec", pod, "--", "wget", "-qO-", `http://jenkins${pathOf(id)}`),
  async nodePort(id) {
    const [from, to] = NODES.map((node) => components.find(({ name }) => name === node));
    const socket = await dialFrom(`/proc/${from.pid}/ns/net`)(to.address, service.spec.ports[0].nodePort);
    socket.write(`GET ${pathOf(id)} HTTP/1.0\r\n\r\n`);
    return (await text(socket)).split("\r\n").at(-1);
  },
};

/** Resolves to the address that Jenkins saw. */
async function request(way) {
  const id = `${way}-${++requests}`;
  const answer = await WAYS[way](id);
  expect(answer).toMatch(new RegExp(`^${id} `));
  answered.push(id);
  return answer.split(" ")[1];
}

function kill(pid) {
  try {
    process.kill(pid, "SIGKILL");
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}

async function untilAwake() {
  await eventually(async () => (await jenkins()).metadata.annotations?.[IDLED_AT]).toBeUndefined();
  const [pod] = await readyPods(inProject, "jenkins");
  return pod;
}

async function idle() {
  await untilAwake();
  await oc("idle", "jenkins");
  await eventually(pods).toEqual([]);
}

beforeAll(async () => {
  await cluster.start("--nodes", "2");
  ({ oc } = await cluster.login());
  ({ components } = await cluster.status());
  fetchRoute = await routeFetcher(cluster);
  await oc("new-project", "ci");
  const readinessProbe = { tcpSocket: { port: 8080 }, periodSeconds: 1 };
  const client = (name) => ({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, labels: { app: name } },
    spec: { containers: [{ name, image: BUSYBOX, command: ["sleep", "86400"] }], terminationGracePeriodSeconds: 0 },
  });
  const ports = [
    { name: "web", port: 80, targetPort: 8080 },
    { name: "discovery", port: 53, targetPort: 8053, protocol: "UDP" },
  ];
  const spec = { type: "NodePort", selector: { app: "jenkins" }, ports };
  await create(
    ...withClaim("jenkins", "32Mi", { image: BUSYBOX, command: ["sh", "-c", JENKINS], readinessProbe }),
    { apiVersion: "v1", kind: "Service", metadata: { name: "jenkins" }, spec },
    client("agent"),
    client("stranger"),
  );
  service = await jenkins();
  await oc("create", "route", "edge", "--service=jenkins", "--port=web");
  await oc("wait", "--for=condition=Ready", "--timeout=300s", "pod/agent", "pod/stranger");
  await oc("rollout", "status", "deployment/jenkins");
  await until(() => Promise.all(Object.values(WAYS).map(async (ask) => expect(await ask("up")).toMatch(/^up /))));
}, INCIDENT_TIMEOUT_MS);

afterEach(({ task }) => void (task.result?.state === "fail" && console.error(cluster.complaints())));
afterAll(() => cluster.dispose(), INCIDENT_TIMEOUT_MS);

test("every request is answered while Jenkins is idled, and woken on the other node", options, async () => {
  const wakingMs = [];
  for (let round = 0; round < ROUNDS; round++) {
    const { nodeName } = (await untilAwake()).spec;
    await cluster.kubectl("cordon", nodeName);
    if (round % 2 === 0) {
      await idle();
      const began = Date.now();
      await request(Object.keys(WAYS)[(round / 2) % 3]);
      wakingMs.push(Date.now() - began);
    } else {
      // Requests keep coming by all ways, from before the mark until after it has gone.
      let isOver = false;
      const callers = Object.keys(WAYS).map(async (way) => {
        do await request(way);
        while (!isOver);
      });
      const idling = oc("idle", "jenkins").then(untilAwake);
      await Promise.all([...callers, idling.finally(() => (isOver = true))]);
    }
    expect((await untilAwake()).spec.nodeName).not.toBe(nodeName);
    await Promise.all(Object.keys(WAYS).map(request));
    await cluster.kubectl("uncordon", nodeName);
  }
  const sorted = wakingMs.toSorted((a, b) => a - b);
  console.log(
    `incident 1: ${ROUNDS} wakings, ${answered.length} of ${requests} requests answered, waking took ${sorted[sorted.length >> 1]} ms (median), ${sorted.at(-1)} ms (most)`,
  );
});

test("a held connection keeps its client's address, and meets the NetworkPolicies", options, async () => {
  await idle();
  const peers = [
    { podSelector: { matchLabels: { app: "agent" } } },
    { namespaceSelector: { matchLabels: { "policy-group.network.openshift.io/ingress": "" } } },
  ];
  const spec = { podSelector: { matchLabels: { app: "jenkins" } }, ingress: [{ from: peers }] };
  await create({ apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata: { name: "guard" }, spec });
  // With no node to run on, Jenkins cannot wake until all of these are held. Then it runs where the node port is.
  await cluster.kubectl("cordon", ...NODES);
  const refused = [WAYS.service("forbidden", "stranger"), WAYS.nodePort("forbidden")].map((each) => each.catch(String));
  const allowed = request("service");
  for (const pod of ["agent", "stranger"])
    await eventually(() => oc("exec", pod, "--", "netstat", "-tn")).toMatch(/:80 +ESTABLISHED/);
  await eventually(async () => JSON.stringify((await jenkins()).status)).toMatch(/Idled at .*, woken at .*not ready/);
  await cluster.kubectl("uncordon", "node-2");
  expect(await allowed).toBe((await inProject.get("pod", "agent")).status.podIP);
  for (const outcome of await Promise.all(refused)) expect(outcome).toMatch(/reset/i);
  await cluster.kubectl("uncordon", "node-1");
  await oc("delete", "networkpolicy", "guard");
});

test("a pod whose processes are killed during its set-up is retried, and leaks no address", options, async () => {
  for (let round = 0; round < KILLS; round++) {
    // However late the kill comes, the next pod has not begun to serve.
    await inJenkins("touch", "/data/paused");
    await idle();
    await cluster.kubectl("cordon", ...NODES);
    const waking = request("route");
    await eventually(pods).toHaveLength(1);
    const [{ metadata }] = await pods();
    // In turn: the container's monitor and its runtime, and the first process in the pod's cgroup.
    const monitors = () => NODES.flatMap((node) => processesWith("cmdline", join(nodeDir(node), "containers")));
    const others = monitors();
    const find = round % 2 === 0 ? monitors : () => processesWith("cgroup", metadata.uid);
    const killing = until(() => {
      const victims = find().filter((pid) => !others.includes(pid));
      expect(victims).not.toEqual([]);
      for (const pid of victims) kill(pid);
    });
    await Promise.all([killing, cluster.kubectl("uncordon", ...NODES)]);
    await eventually(() => inJenkins("rm", "-f", "/data/paused").catch(String)).toBe("");
    await waking;
  }
  await untilAwake();
  const leased = () => NODES.flatMap((node) => readdirSync(join(nodeDir(node), "network/leases")));
  await eventually(leased).toHaveLength((await cluster.get("pods", "-A")).items.length);
});

test("a quiet Service is idled, though not under an open connection, and a datagram wakes it", options, async () => {
  const quietNodes = async () =>
    (await cluster.get("nodes")).items.filter(({ metadata }) => metadata.annotations?.[QUIET_SERVICES]);
  const generation = async () => (await inProject.get("deployment", "jenkins")).metadata.generation;
  const before = await generation();
  const open = oc(
    "exec",
    "agent",
    "--",
    "sh",
    "-c",
    "nc jenkins 80 -e sh -c 'until [ -e /tmp/enough ]; do sleep 0.2; done'",
  ).catch(() => {});
  await eventually(() => oc("exec", "agent", "--", "netstat", "-tn")).toMatch(/:80 +ESTABLISHED/);
  await oc("annotate", "service", "jenkins", `${IDLE_AFTER}=2s`);
  await eventually(quietNodes).toHaveLength(1);
  await request("route");
  await eventually(quietNodes).toHaveLength(1);
  expect(await generation()).toBe(before);

  await oc("exec", "agent", "--", "touch", "/tmp/enough");
  await open;
  await eventually(pods).toEqual([]);
  await oc("annotate", "service", "jenkins", `${IDLE_AFTER}-`);
  await oc("exec", "stranger", "--", "nslookup", "-timeout=1", "anything", service.spec.clusterIP).catch(() => {});
  await untilAwake();
});

test("the volume has every answered request, and never had two writers", options, async () => {
  const log = (await inJenkins("cat", "/data/log")).trim().split("\n");
  const lines = log.map((line) => line.split(" "));
  const noted = new Set(lines.map(([, id]) => id));
  expect(answered.filter((id) => !noted.has(id))).toEqual([]);
  expect(noted).not.toContain("forbidden");
  const turns = lines.map(([run]) => run).filter((run, n, all) => run !== all[n - 1]);
  expect(turns.length).toBeGreaterThan(ROUNDS);
  expect(turns).toEqual([...new Set(turns)]);
});
