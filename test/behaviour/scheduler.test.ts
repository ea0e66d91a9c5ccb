import { expect } from "vitest";
import { ReplicaSet } from "../../src/model/generated/apps-v1.ts";
import { Node, Pod } from "../../src/model/generated/core-v1.ts";
import { behaviour } from "../support/behaviour.ts";
import {
  conditionOf,
  reservedPod,
  reservedSpec,
  reserveNode,
  untilBound,
  untilEvent,
  untilPods,
  workload,
} from "../support/workloads.ts";

const HOST = "kubernetes.io/hostname";
const ZONE = "topology.kubernetes.io/zone";
const cpu = (amount) => ({ resources: { requests: { cpu: amount } } });

/** Waits until the scheduler gives this among its reasons for leaving a pod pending. */
async function untilRefused(t, pod, reason) {
  const refused = await t.until(
    Pod,
    await pod,
    (it) => it.spec.nodeName || conditionOf(it, "PodScheduled")?.message?.includes(reason),
  );
  expect(conditionOf(refused, "PodScheduled")).toMatchObject({ status: "False", reason: "Unschedulable" });
  return refused;
}

behaviour("a pod that asks for more than is left waits, and is bound once there is room", [326], async (t) => {
  const node = await reserveNode(t);
  const filler = await reservedPod(t, "filler", cpu("700m"));
  expect((await untilEvent(t, filler, "Scheduled")).message).toBe(
    `Successfully assigned ${t.namespace}/filler to ${node}`,
  );

  const late = await untilRefused(t, reservedPod(t, "late", cpu("400m")), "1 Insufficient cpu");
  expect((await untilEvent(t, late, "FailedScheduling")).message).toMatch(
    /^0\/\d+ nodes are available: 1 Insufficient cpu, .*\. no new claims to deallocate, preemption: 0\/\d+ nodes are available: .*1 No preemption victims found for incoming pod/,
  );
  expect(await untilBound(t, reservedPod(t, "small", cpu("300m")))).toBe(node);

  await t.remove(Pod, filler);
  expect(await untilBound(t, late)).toBe(node);
});

behaviour("extended resources and a node's number of pods are limits too", [], async (t) => {
  await reserveNode(t, { allocatable: { "example.com/dongle": "1", pods: "2" } });
  const dongle = { resources: { limits: { "example.com/dongle": "1" } } };
  await untilBound(t, reservedPod(t, "first", dongle));
  await untilRefused(t, reservedPod(t, "second", dongle), "1 Insufficient example.com/dongle");
  await untilBound(t, reservedPod(t, "plain"));
  await untilRefused(t, reservedPod(t, "third"), "1 Too many pods");
});

behaviour("a pod goes only to a node that has the labels it selects", [327, 328], async (t) => {
  const [, node] = await Promise.all([reserveNode(t), reserveNode(t)]);
  const pod = reservedPod(t, "picky", {}, { nodeSelector: { disk: "fast" } });
  await untilRefused(t, pod, "node(s) didn't match Pod's node affinity/selector");

  await t.patch(Node, node, { metadata: { labels: { disk: "fast" } } });
  expect(await untilBound(t, pod)).toBe(node);
});

behaviour("a host port on every address clashes with the same port on one", [329], async (t) => {
  await reserveNode(t);
  const port = (hostIP, protocol) => ({ ports: [{ containerPort: 80, hostPort: 54321, hostIP, protocol }] });
  await untilBound(t, reservedPod(t, "everywhere", port("0.0.0.0", "TCP")));
  await untilBound(t, reservedPod(t, "udp-one", port("127.0.0.1", "UDP")));
  await untilBound(t, reservedPod(t, "udp-two", port("127.0.0.2", "UDP")));
  await untilRefused(t, reservedPod(t, "tcp", port("127.0.0.1", "TCP")), "1 node(s) didn't have free ports");
});

behaviour("a cordoned node is tainted and takes no pod until it is uncordoned", [], async (t) => {
  const node = await reserveNode(t);
  await t.kubectl("cordon", node);
  await t.until(Node, node, ({ spec }) => spec.taints.some(({ key }) => key === "node.kubernetes.io/unschedulable"));
  const pod = await untilRefused(t, reservedPod(t, "pod"), "node(s) were unschedulable");

  await t.kubectl("uncordon", node);
  expect(await untilBound(t, pod)).toBe(node);
});

behaviour("a gated pod and another scheduler's pod are passed over", [], async (t) => {
  const node = await reserveNode(t);
  await reservedPod(t, "gated", {}, { schedulingGates: [{ name: "example.com/approval" }] });
  await reservedPod(t, "foreign", {}, { schedulerName: "another" });
  await untilBound(t, reservedPod(t, "later"));
  for (const name of ["gated", "foreign"]) expect((await t.get(Pod, name)).spec.nodeName).toBeUndefined();

  await t.patch(Pod, "gated", { spec: { schedulingGates: null } });
  expect(await untilBound(t, "gated")).toBe(node);
});

behaviour("pod affinity draws a pod into a zone, and anti-affinity repels both ways", [], async (t) => {
  const [east, west] = await Promise.all(["east", "west"].map((zone) => reserveNode(t, { labels: { [ZONE]: zone } })));
  const rule = (kind, app) => ({
    [kind]: {
      requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: ZONE, labelSelector: { matchLabels: { app } } }],
    },
  });
  const friend = reservedPod(t, "friend", {}, { affinity: rule("podAffinity", "db") });
  await untilRefused(t, friend, "2 node(s) didn't match pod affinity rules");

  const inWest = { nodeSelector: { [ZONE]: "west" } };
  await reservedPod(t, "db", {}, { ...inWest, labels: { app: "db" }, affinity: rule("podAntiAffinity", "noisy") });
  expect(await untilBound(t, friend)).toBe(west);
  expect(await untilBound(t, reservedPod(t, "foe", {}, { affinity: rule("podAntiAffinity", "db") }))).toBe(east);
  const noisy = reservedPod(t, "noisy", {}, { ...inWest, labels: { app: "noisy" } });
  await untilRefused(t, noisy, "1 node(s) didn't satisfy existing pods anti-affinity rules");
});

behaviour("a spread constraint holds replicas back rather than let one node run ahead", [], async (t) => {
  await Promise.all([reserveNode(t), reserveNode(t, { allocatable: { pods: "1" } })]);
  const spread = {
    maxSkew: 1,
    topologyKey: HOST,
    whenUnsatisfiable: "DoNotSchedule",
    labelSelector: { matchLabels: { app: "web" } },
  };
  const spec = { labels: { app: "web" }, topologySpreadConstraints: [spread] };
  for (const name of ["a", "b", "c"]) await untilBound(t, reservedPod(t, name, {}, spec));
  await untilRefused(t, reservedPod(t, "d", {}, spec), "1 node(s) didn't match pod topology spread constraints");
});

behaviour("replicas spread over nodes unasked, and a preference outweighs an emptier node", [], async (t) => {
  const nodes = await Promise.all([reserveNode(t), reserveNode(t, { labels: { disk: "fast" } })]);
  const template = { metadata: { labels: { app: "web" } }, spec: reservedSpec(t) };
  await t.create(ReplicaSet, workload("web", 4, { template }));
  const pods = await untilPods(t, "web", 4, ({ spec }) => spec.nodeName);
  expect(nodes.map((node) => pods.filter(({ spec }) => spec.nodeName === node).length)).toEqual([2, 2]);

  const preference = { matchExpressions: [{ key: "disk", operator: "Exists" }] };
  const affinity = { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, preference }] } };
  for (const name of ["a", "b"]) expect(await untilBound(t, reservedPod(t, name, {}, { affinity }))).toBe(nodes[1]);
});
