// Three nodes, each with a pod `web-N`, and a pod `host-N` in the node's own network.
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { PUBLISHED_PORTS } from "../../src/model/load-balancer.ts";
import { newCluster, run } from "../support/cluster.ts";
import { eventually } from "../support/host.ts";
import { ask, DROPPED, expectAnswers, readyPods, servingPod } from "../support/matrix.ts";

const NUMBERS = [1, 2, 3];
const ALL = "web-1,web-2,web-3";
const cluster = newCluster();
let pods, services, components;

const service = (name, spec = {}) => ({
  apiVersion: "v1",
  kind: "Service",
  metadata: { name },
  spec: { selector: { app: "web" }, ports: [{ port: 8080 }], ...spec },
});
const web = (n) => pods[`web-${n}`];
const at = (pod) => `${pod.status.podIP}:8080`;
const clusterIp = (name) => `${services[name].spec.clusterIP}:8080`;
const nodePort = (name, n) => `${web(n).status.hostIP}:${services[name].spec.ports[0].nodePort}`;
const everyPod = () => Object.values(pods);

/** Runs a script of this machine's programs in a node's network. */
function onNode(n, script) {
  const { pid } = components.find(({ name }) => name === `node-${n}`);
  return run(["nsenter", `--net=/proc/${pid}/ns/net`, "sh", "-ec", script]);
}

function podsReachEachOther() {
  const from = (pod) => Object.fromEntries(NUMBERS.map((n) => [at(web(n)), `web-${n} ${pod.status.podIP}`]));
  return Promise.all(NUMBERS.map((n) => expectAnswers(cluster, web(n), from(web(n)), { words: 2 })));
}

beforeAll(async () => {
  await cluster.start("--nodes", "3", "--fake-nodes", "1");
  ({ components } = await cluster.status());
  const hosts = NUMBERS.map((n) => servingPod(`host-${n}`, `node-${n}`, { hostNetwork: true }));
  const second = { "statefulset.kubernetes.io/pod-name": "web-2" };
  const webs = NUMBERS.map((n) => servingPod(`web-${n}`, `node-${n}`));
  Object.assign(webs[1].metadata.labels, second);
  await cluster.apply(
    ...webs,
    ...hosts,
    service("plain"),
    service("hosts", { selector: { app: "host" } }),
    service("headless", { clusterIP: "None", selector: second }),
    service("alias", { type: "ExternalName", externalName: "headless.default.svc.cluster.local", selector: undefined }),
    service("sticky", { sessionAffinity: "ClientIP" }),
    service("near", { internalTrafficPolicy: "Local" }),
    service("second", { type: "NodePort", selector: second }),
    service("direct", { type: "NodePort", selector: second, externalTrafficPolicy: "Local" }),
    service("balanced", { type: "LoadBalancer", selector: second }),
  );
  pods = await readyPods(cluster);
  services = Object.fromEntries((await cluster.get("services")).items.map((each) => [each.metadata.name, each]));
}, 300_000);

beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.complaints())));
afterAll(() => cluster.dispose());

test("pods on all nodes see each other's own addresses, through VXLAN, in packets of full size", async () => {
  await podsReachEachOther();
  expect(await onNode(1, `ip route get ${web(3).status.podIP}`)).toContain("dev underway-vxlan");
  expect(await onNode(1, "ip neighbour show dev underway-vxlan | wc -l")).toBe("2\n");
  const script = `cat /sys/class/net/eth0/mtu; head -c 1000000 /dev/zero >/tmp/www/big`;
  expect(await cluster.kubectl("exec", "web-3", "--", "sh", "-c", script)).toBe("1450\n");
  expect(await cluster.kubectl("exec", "web-1", "--", "wget", "-qO-", `http://${at(web(3))}/big`)).toHaveLength(
    1_000_000,
  );
});

test("every pod and every node reaches every type of Service", async () => {
  await Promise.all(
    everyPod().map(async (pod) => {
      await expectAnswers(cluster, pod, {
        ...Object.fromEntries(NUMBERS.map((n) => [nodePort("second", n), "web-2"])),
        ...Object.fromEntries(NUMBERS.map((n) => [at(pods[`host-${n}`]), `host-${n}`])),
        [clusterIp("near")]: `web-${pod.spec.nodeName.at(-1)}`,
        [clusterIp("balanced")]: "web-2",
        ...(!pod.spec.hostNetwork && { "headless:8080": "web-2", "alias:8080": "web-2" }),
      });
      const spread = {
        [clusterIp("plain")]: ALL,
        [clusterIp("hosts")]: "host-1,host-2,host-3",
        [clusterIp("sticky")]: expect.stringMatching(/^web-\d$/),
      };
      await expectAnswers(cluster, pod, spread, { count: 12 });
    }),
  );
});

test("a cluster IP keeps a pod's address, and a Local node port another machine's", async () => {
  const host = pods["host-1"];
  await Promise.all([
    expectAnswers(cluster, web(1), { [clusterIp("second")]: `web-2 ${web(1).status.podIP}` }, { words: 2 }),
    expectAnswers(
      cluster,
      host,
      { [nodePort("direct", 2)]: `web-2 ${host.status.hostIP}`, [nodePort("direct", 3)]: DROPPED },
      { words: 2 },
    ),
  ]);
});

test("the server reaches pods and Services on every node", async () => {
  for (const name of ["pods/web-1", "pods/web-3", "services/second"]) {
    const path = `/api/v1/namespaces/default/${name}:8080/proxy/cgi-bin/who`;
    expect(await cluster.kubectl("get", "--raw", path)).toMatch(/^web-/);
  }
});

test("the overlay comes back by itself, whatever someone has removed", async () => {
  for (const damage of [
    "nft flush ruleset",
    "ip route flush dev underway-vxlan",
    "ip neighbour flush dev underway-vxlan nud permanent || true",
    "bridge fdb delete 0a:58:0a:80:02:01 dev underway-vxlan",
    "ip link set underway-vxlan down",
    "ip link delete underway-vxlan",
  ]) {
    await onNode(1, damage);
    await expectAnswers(cluster, web(1), { [clusterIp("second")]: "web-2", [at(web(3))]: "web-3" });
  }
  expect(await onNode(1, "nft list tables")).toContain("underway_overlay");
});

test("a rebooted node's pods have addresses again, and it keeps no others", async () => {
  await cluster.underway("node", "kill", "node-3");
  const leases = join(cluster.dir, "nodes/node-3/network/leases");
  writeFileSync(join(leases, "10.128.4.200"), JSON.stringify({ version: 1, podUid: "ended", hostPorts: [] }));
  await cluster.underway("node", "start", "node-3");
  await eventually(async () => {
    pods["web-3"] = await cluster.get("pod", "web-3");
    return [readdirSync(leases).map((address) => `${address}:8080`), await ask(cluster, web(1), [at(web(3))])];
  }).toSatisfy(([held, answers]) => held.length === 1 && answers[held[0]] === "web-3");
  await podsReachEachOther();
  await expectAnswers(cluster, web(3), { "second:8080": "web-2" });
});

test("a load balancer is published by one node, and outlives it", async () => {
  const publishers = async () =>
    (await cluster.get("nodes")).items.flatMap(({ metadata }) =>
      metadata.annotations?.[PUBLISHED_PORTS] ? metadata.name : [],
    );
  const fetchPublished = async () => {
    const { annotations } = (await cluster.get("service", "balanced")).metadata;
    const port = JSON.parse(annotations?.[PUBLISHED_PORTS] ?? "{}")[8080] ?? 8080;
    return (await fetch(`http://127.0.0.1:${port}/cgi-bin/who`, { signal: AbortSignal.timeout(10_000) })).text();
  };
  await eventually(fetchPublished).toMatch(/^web-2 /);
  expect(await publishers()).toEqual(["node-1"]);
  await cluster.underway("node", "kill", "node-1");
  await cluster.underway("node", "fence", "node-1");
  await eventually(fetchPublished).toMatch(/^web-2 /);
});
