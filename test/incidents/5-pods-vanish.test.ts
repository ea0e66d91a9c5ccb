// Nodes lose the server's name, and then the way to it. No pod may go, and one that crashes must come back.
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { attempt, UNDERWAY } from "../support/cluster.ts";
import { processesWith } from "../support/host.ts";
import { newHosts } from "../support/hosts.ts";
import { BUSYBOX } from "../support/images.ts";
import { conditionOf } from "../support/node-loss.ts";
import { poller } from "../support/poll.ts";
import { INCIDENT_TIMEOUT_MS, sized } from "./size.ts";

const NODES = sized(2, 4);
const PODS = NODES * sized(2, 250);
const WITHOUT_NAME_MS = sized(0, 120_000);
const WITHOUT_ROUTE_MS = sized(0, 600_000);
/** Only the full size is run on a quiet machine. */
const READY_WITHIN_S = sized(Infinity, 10);
const SERVER_NAME = "api.cluster.test";
const WORD = `word-${process.pid}-of-the-secret`;

const soon = poller(sized(170_000, 1_800_000));
const object = (kind, name, rest, apiVersion = "v1") => ({ apiVersion, kind, metadata: { name }, ...rest });

/** It serves what it read at its start, from a variable and a volume, and how often it has started. */
const WITNESS = {
  command: [
    "sh",
    "-ec",
    `echo >>/data/starts; test -s /run/secrets/kubernetes.io/serviceaccount/token
     echo $WORD $(cat /config/colour) $(wc -l </data/starts) >/data/index.html; exec httpd -f -p 8080 -h /data`,
  ],
  envFrom: [{ secretRef: { name: "word" } }, { configMapRef: { name: "absent", optional: true } }],
  volumeMounts: [
    { name: "data", mountPath: "/data" },
    { name: "config", mountPath: "/config" },
    { name: "token", mountPath: "/run/secrets/kubernetes.io/serviceaccount" },
  ],
};

/** A claim and its user. The first half are ownerless, and the very first is the witness. */
function workload(number) {
  const name = `app-${number}`;
  const metadata = { labels: { app: name } };
  const idler = { command: ["sleep", "1000000"], volumeMounts: [{ name: "data", mountPath: "/data" }] };
  const spec = {
    nodeSelector: { "kubernetes.io/hostname": `node-${number % NODES}` },
    terminationGracePeriodSeconds: 1,
    // So that an eviction would be due at once.
    tolerations: [
      { key: "node.kubernetes.io/unreachable", operator: "Exists", tolerationSeconds: 1, effect: "NoExecute" },
    ],
    imagePullSecrets: [{ name: "pull" }],
    containers: [{ name: "main", image: BUSYBOX, ...(number === 0 ? WITNESS : idler) }],
    volumes: [
      { name: "data", persistentVolumeClaim: { claimName: name } },
      { name: "config", configMap: { name: "config" } },
      { name: "token", projected: { sources: [{ serviceAccountToken: { path: "token" } }] } },
    ],
  };
  const claim = {
    storageClassName: "local",
    accessModes: ["ReadWriteOnce"],
    resources: { requests: { storage: "1Mi" } },
  };
  const owner = { spec: { selector: { matchLabels: metadata.labels }, template: { metadata, spec } } };
  return [
    object("PersistentVolumeClaim", name, { spec: claim }),
    number < PODS / 2
      ? object("Pod", name, { metadata: { name, ...metadata }, spec })
      : object("Deployment", name, owner, "apps/v1"),
  ];
}

const SHARED = [
  object("Secret", "word", { stringData: { WORD } }),
  object("Secret", "pull", {
    type: "kubernetes.io/dockerconfigjson",
    stringData: { ".dockerconfigjson": '{"auths":{}}' },
  }),
  object("ConfigMap", "config", { data: { colour: "green" } }),
  object("Service", "witness", { spec: { selector: { app: "app-0" }, ports: [{ port: 8080 }] } }),
  object("Route", "witness", { spec: { host: "witness.test", to: { name: "witness" } } }, "route.openshift.io/v1"),
];

/** Gives a host name files of its own, with a resolver that never answers. Returns the way to change its /etc/hosts. */
async function ownNames(host) {
  const write = (name, text) => writeFileSync(join(host.scratch, name), text);
  write("hosts", "");
  write("resolv.conf", "nameserver 127.0.0.1\n");
  await host.sh(`
    for file in hosts resolv.conf; do mount --bind ${host.scratch}/$file /etc/$file; done
    nft 'add table ip mute; add chain ip mute in { type filter hook input priority 0; }'
    nft 'add rule ip mute in ip daddr 127.0.0.1 udp dport 53 drop'`);
  return (text) => write("hosts", text);
}

async function startMachines() {
  const hosts = newHosts();
  onTestFinished(async ({ task }) => {
    if (task.result?.state === "fail") console.error(hosts.complaints());
    await hosts.dispose();
  }, INCIDENT_TIMEOUT_MS);
  const server = await hosts.add("control");
  const first = await server.start("server", "--api-names", SERVER_NAME);
  const restartServer = () => first.stop().then(() => server.start("server"));
  const nodes = [];
  for (let number = 0; number < NODES; number++) {
    const host = await hosts.add(`node-${number}`);
    const setHosts = await ownNames(host);
    const setResolvable = (is) => setHosts(is ? `${server.address} ${SERVER_NAME}\n` : "");
    setResolvable(true);
    let agent = await host.join({ ...server, url: `https://${SERVER_NAME}:6443` });
    const restartAgent = async () => {
      await agent.stop();
      return (agent = host.spawn([process.execPath, UNDERWAY, "agent"]));
    };
    nodes.push({ ...host, setResolvable, restartAgent });
  }
  return { server, nodes, restartServer };
}

/** The modes of the node's copies that hold the Secret. */
function copiesOfSecret({ dir }) {
  const copies = join(dir, "nodes/agent/copies/inputs");
  return readdirSync(copies)
    .map((name) => join(copies, name))
    .filter((file) => readFileSync(file, "utf8").includes(btoa(WORD)))
    .map((file) => statSync(file).mode & 0o777);
}

test("pods outlast the loss of the server's name and of the way to it", { timeout: INCIDENT_TIMEOUT_MS }, async () => {
  const { server, nodes, restartServer } = await startMachines();
  const [home, neighbour] = nodes;
  // Raw, since kubectl takes seconds to print a thousand pods, and the repair is timed.
  const pods = async () =>
    JSON.parse(await server.kubectl("get", "--raw", "/api/v1/namespaces/default/pods")).items.map(
      ({ metadata, status }) => ({
        name: metadata.name,
        uid: metadata.uid,
        isReady: conditionOf({ status }, "Ready")?.status === "True" && !metadata.deletionTimestamp,
        restarts: status.containerStatuses?.[0].restartCount,
      }),
    );
  const readyCount = async () => (await pods()).filter(({ isReady }) => isReady).length;
  const nodeStates = async () =>
    (await server.get("nodes")).items.map(
      (node) => conditionOf(node, "Waiting")?.reason ?? conditionOf(node, "Ready").status,
    );

  await server.apply(...SHARED);
  for (let first = 0; first < PODS; first += 50)
    await server.apply(...Array.from({ length: Math.min(50, PODS - first) }, (_, at) => workload(first + at)).flat());
  await soon(readyCount).toBe(PODS);
  const before = await pods();

  const { clusterIP } = (await server.get("service", "witness")).spec;
  const output = async ({ within }, ...command) => (await attempt([...within, ...command])).stdout;
  const curl = (node, ...args) => output(node, "curl", "-s", "--noproxy", "*", "--max-time", "5", ...args);
  const expectServed = async (starts) => {
    const page = `${WORD} green ${starts}\n`;
    for (const node of [home, neighbour]) {
      await soon(() => curl(node, `${clusterIP}:8080`)).toBe(page);
      await soon(() => curl(node, "-H", "Host: witness.test", node.address)).toBe(page);
      const lookUp = ["busybox", "nslookup", "-type=a", "witness.default.svc.cluster.local", "172.30.0.10"];
      await soon(() => output(node, ...lookUp)).toContain(clusterIP);
    }
  };
  await expectServed(1);

  // An agent that has to connect afresh finds the server where it last was.
  for (const node of nodes) node.setResolvable(false);
  const reconnected = await home.restartAgent();
  await soon(() => reconnected.output).toContain(" is ready");
  await sleep(WITHOUT_NAME_MS);
  expect(await nodeStates()).toEqual(nodes.map(() => "True"));
  await expectServed(1);

  server.cutOff();
  const cutAtMs = Date.now();
  await home.restartAgent();
  // The server forks for each request, and a child may end by itself.
  await attempt(["sh", "-c", 'kill -KILL "$@"', "sh", ...processesWith("environ", `WORD=${WORD}\0`).map(String)]);
  await expectServed(2);
  await soon(nodeStates).toEqual(nodes.map(() => "NodesSilentTogether"));
  await sleep(Math.max(0, cutAtMs + WITHOUT_ROUTE_MS - Date.now()));
  expect(await pods()).toEqual(before);
  await expectServed(2);

  for (const node of nodes) node.setResolvable(true);
  server.heal();
  const healedAtMs = Date.now();
  await soon(nodeStates).toEqual(nodes.map(() => "True"));
  await soon(pods).toEqual(before.map((pod) => ({ ...pod, restarts: pod.name === "app-0" ? 1 : 0 })));
  const repairS = (Date.now() - healedAtMs) / 1000;
  console.log(
    `Incident 5: ${PODS} of ${PODS} pods on ${NODES} nodes outlasted ${Math.round((healedAtMs - cutAtMs) / 1000)} s ` +
      `without the server; nodes and pods were Ready and up to date ${repairS} s after the repair.`,
  );
  expect.soft(repairS).toBeLessThan(READY_WITHIN_S);

  const owned = before.find(({ name }) => name.startsWith(`app-${PODS - 1}-`));
  await soon(() => copiesOfSecret(home)).toEqual([0o600]);
  await server.kubectl("delete", "pod", "app-0", owned.name);
  await soon(readyCount).toBe(PODS - 1);
  await soon(() => copiesOfSecret(home)).toEqual([]);
  await restartServer();
  for (const name of ["app-0", owned.name]) {
    const { code, stdout } = await server.tryUnderway("why", `pod/${name}`);
    expect({ code, stdout }).toEqual({ code: 1, stdout: expect.stringContaining("system:admin") });
  }
});
