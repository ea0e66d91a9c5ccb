// Five pods on three nodes, in two namespaces. Each test gives the whole matrix of who reaches whom, at two ports.
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { newCluster } from "../support/cluster.ts";
import { DROPPED, expectAnswers, readyPods, servingPod } from "../support/matrix.ts";

const cluster = newCluster();
const app = (name) => ({ matchLabels: { app: name } });
let pods;

/** Replaces the policies of the namespace `default`. */
async function setPolicies(...specs) {
  const policy = (spec, n) => ({
    apiVersion: "networking.k8s.io/v1",
    kind: "NetworkPolicy",
    metadata: { name: `p${n}` },
    spec,
  });
  await cluster.kubectl("delete", "networkpolicies", "--all");
  if (specs.length > 0) await cluster.apply(...specs.map(policy));
}

/** `allows(from, to, port)` need not mention a pod's traffic to itself. The Service `web` leads to that pod. */
function expectMatrix(allows) {
  const row = (from) => {
    const answer = (to, port) => (from === to || allows(from, to, port) ? to : DROPPED);
    const direct = Object.entries(pods).flatMap(([to, { status }]) =>
      from === to ? [] : [8080, 8081].map((port) => [`${status.podIP}:${port}`, answer(to, port)]),
    );
    return { ...Object.fromEntries(direct), "web.default.svc.cluster.local:80": answer("web", 8080) };
  };
  return Promise.all(Object.entries(pods).map(([from, pod]) => expectAnswers(cluster, pod, row(from))));
}

beforeAll(async () => {
  await cluster.start("--nodes", "3");
  await cluster.createNamespace("ops");
  await cluster.apply(
    servingPod("web", "node-1"),
    servingPod("api-near", "node-1"),
    servingPod("api-far", "node-2"),
    servingPod("api-ops", "node-3", { namespace: "ops" }),
    servingPod("probe", "node-1", { namespace: "ops" }),
  );
  await cluster.kubectl("expose", "pod", "web", "--port=80", "--target-port=8080");
  pods = await readyPods(cluster);
}, 300_000);

beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.complaints())));
afterAll(() => cluster.dispose());

const isOps = (name) => pods[name].metadata.namespace === "ops";

test("a default denial stops all but replies, DNS and the node's probes", async () => {
  await setPolicies({ podSelector: {} });
  await expectMatrix((_from, to) => isOps(to));
  await setPolicies({ podSelector: {}, policyTypes: ["Egress"] });
  await expectMatrix((from) => isOps(from));
});

test("ingress follows pod selectors, namespace selectors and ports' names, and policies add up", async () => {
  const trusted = { namespaceSelector: { matchLabels: { trusted: "yes" } }, podSelector: app("api") };
  await setPolicies(
    { podSelector: app("web"), ingress: [{ from: [{ podSelector: app("api") }], ports: [{ port: "http" }] }] },
    { podSelector: app("web"), ingress: [{ from: [trusted], ports: [{ port: 8081, endPort: 8090 }] }] },
  );
  const byName = (from, to, port) => to !== "web" || (["api-near", "api-far"].includes(from) && port === 8080);
  await expectMatrix(byName);
  await cluster.kubectl("label", "namespace", "ops", "trusted=yes");
  await cluster.kubectl("label", "pod", "api-far", "app-");
  await expectMatrix((from, to, port) => to !== "web" || ["api-near 8080", "api-ops 8081"].includes(`${from} ${port}`));
  await cluster.kubectl("label", "pod", "api-far", "app=api");
});

test("egress follows address blocks with exceptions, and a Service's endpoints", async () => {
  const block = { cidr: "10.128.0.0/14", except: ["10.128.0.0/23", `${pods["api-far"].status.podIP}/32`] };
  const egress = [{ to: [{ ipBlock: block }] }, { to: [{ podSelector: app("web") }], ports: [{ port: "http" }] }];
  await setPolicies({ podSelector: app("api"), policyTypes: ["Egress"], egress });
  await expectMatrix(
    (from, to, port) => !["api-near", "api-far"].includes(from) || to === "api-ops" || (to === "web" && port === 8080),
  );
});

test("a new pod's first packet is already judged, and its node's probes reach it", async () => {
  await setPolicies({ podSelector: app("new"), policyTypes: ["Ingress", "Egress"] });
  const pod = servingPod("new", "node-2");
  const first = `timeout 1 wget -qO- http://${pods.probe.status.podIP}:8080/cgi-bin/who; echo status $?`;
  pod.spec.containers[0].command[2] = `${first}\n${pod.spec.containers[0].command[2]}`;
  await cluster.apply(pod);
  await readyPods(cluster);
  expect(await cluster.kubectl("logs", "new")).toContain("status 143");
});

test("all is open again once the policies are gone", async () => {
  await setPolicies();
  await expectMatrix(() => true);
});

test("a node learns where other nodes' pods are, and nothing of what they run", async () => {
  const asNode = ["--as=system:node:node-2", "--as-group=system:nodes"];
  await expect(cluster.get("pod", "web", ...asNode)).rejects.toThrow("Forbidden");
  const { items } = await cluster.get("podaddresses", ...asNode);
  const { metadata, ...rest } = items.find((each) => each.metadata.name === "web");
  expect(metadata.annotations).toBeUndefined();
  expect(rest).toEqual({
    apiVersion: "network.underway.dev/v1",
    kind: "PodAddress",
    address: pods.web.status.podIP,
    ports: [{ name: "http", protocol: "TCP", port: 8080 }],
  });
});
