import { expect } from "vitest";
import { ReplicaSet } from "../../src/model/generated/apps-v1.ts";
import { Pod } from "../../src/model/generated/core-v1.ts";
import { PriorityClass } from "../../src/model/generated/scheduling-v1.ts";
import { behaviour } from "../support/behaviour.ts";
import {
  conditionOf,
  names,
  reservedPod,
  reservedSpec,
  reserveNode,
  untilBound,
  untilEvent,
  untilPods,
  workload,
} from "../support/workloads.ts";

const slots = (count) => ({ resources: { limits: { "example.com/slot": `${count}` } } });
const nodeWithSlots = (t, count) => reserveNode(t, { allocatable: { "example.com/slot": `${count}` } });

async function priority(t, value, more) {
  const { metadata } = await t.create(PriorityClass, { metadata: { name: `${t.namespace}-${value}` }, value, ...more });
  return { priorityClassName: metadata.name };
}

behaviour("a pod that finds no room displaces only the least important one", [332], async (t) => {
  const node = await nodeWithSlots(t, 2);
  const low = await reservedPod(t, "low", slots(1), await priority(t, 1));
  await untilBound(t, low);
  await untilBound(t, reservedPod(t, "medium", slots(1), await priority(t, 5)));

  const polite = await reservedPod(t, "polite", slots(1), await priority(t, 8, { preemptionPolicy: "Never" }));
  await t.until(Pod, polite, (pod) => conditionOf(pod, "PodScheduled")?.message.includes("preemptionPolicy=Never"));

  const high = await reservedPod(t, "high", slots(1), await priority(t, 9));
  expect(await untilBound(t, high)).toBe(node);
  expect((await untilEvent(t, low, "Preempted")).message).toBe(`Preempted by pod ${high.metadata.uid} on node ${node}`);
  expect(names((await t.client.list(Pod, { namespace: t.namespace })).items)).toEqual(["high", "medium", "polite"]);
});

behaviour("a critical pod displaces an ordinary one", [333], async (t) => {
  const node = await nodeWithSlots(t, 1);
  await untilBound(t, reservedPod(t, "ordinary", slots(1)));
  const critical = await t.create(Pod, {
    metadata: { namespace: "kube-system", name: t.namespace },
    spec: reservedSpec(t, slots(1), { priorityClassName: "system-cluster-critical" }),
  });
  t.cleanUp(() => t.remove(Pod, critical));
  expect(await untilBound(t, critical)).toBe(node);
  await t.untilGone(Pod, "ordinary");
});

behaviour("a preempted pod is told why, and its place is kept for the pod that displaced it", [334], async (t) => {
  const node = await nodeWithSlots(t, 1);
  await untilBound(t, reservedPod(t, "victim", slots(1), { finalizers: ["example.com/hold"] }));
  const release = () => t.patch(Pod, "victim", { metadata: { finalizers: null } });
  t.cleanUp(() => release().catch(() => {}));

  await reservedPod(t, "high", slots(1), await priority(t, 9));
  const victim = await t.until(Pod, "victim", ({ metadata }) => metadata.deletionTimestamp);
  expect(conditionOf(victim, "DisruptionTarget")).toMatchObject({ status: "True", reason: "PreemptionByScheduler" });
  await t.until(Pod, "high", ({ status }) => status.nominatedNodeName === node);

  await reservedPod(t, "opportunist", slots(1));
  await release();
  expect(await untilBound(t, "high")).toBe(node);
});

behaviour("the pods of displaced ReplicaSets are replaced once, and the replacements wait", [330], async (t) => {
  await nodeWithSlots(t, 10);
  for (const [app, size, value] of [
    ["small", 2, 1],
    ["medium", 3, 2],
    ["large", 4, 3],
  ]) {
    const template = { metadata: { labels: { app } }, spec: reservedSpec(t, slots(size), await priority(t, value)) };
    await t.create(ReplicaSet, workload(app, 1, { template }));
    await untilPods(t, app, 1, ({ spec }) => spec.nodeName);
  }
  const before = await t.client.list(Pod, { namespace: t.namespace });

  await untilBound(t, reservedPod(t, "urgent", slots(5), await priority(t, 4)));
  for (const app of ["small", "medium"])
    await untilPods(t, app, 1, (pod) => conditionOf(pod, "PodScheduled")?.status === "False");

  const last = await reservedPod(t, "last");
  const created = [];
  for await (const { type, object } of t.client.watch(Pod, {
    namespace: t.namespace,
    resourceVersion: before.metadata.resourceVersion,
  })) {
    if (object.metadata.uid === last.metadata.uid) break;
    if (type === "ADDED") created.push(object.metadata.labels?.app ?? object.metadata.name);
  }
  expect(created.toSorted()).toEqual(["medium", "small", "urgent"]);
});
