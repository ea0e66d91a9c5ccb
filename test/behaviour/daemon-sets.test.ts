import { expect } from "vitest";
import { ControllerRevision, DaemonSet } from "../../src/model/generated/apps-v1.ts";
import { Node, Pod } from "../../src/model/generated/core-v1.ts";
import { controllerOf } from "../../src/model/object.ts";
import { isPodReady } from "../../src/model/pod.ts";
import { behaviour, podSpec } from "../support/behaviour.ts";
import {
  conditionOf,
  expectCollectionDeletable,
  expectStatusWritable,
  names,
  reportReady,
  reservedSpec,
  reserveNode,
  untilCounts,
  untilPods,
  workload,
} from "../support/workloads.ts";

const labels = { app: "agent" };
const versionOf = (pod) => pod.metadata.annotations.version;
const isBound = (pod) => pod.spec.nodeName;
const setVersion = (t, version) =>
  t.patch(DaemonSet, "agent", { spec: { template: { metadata: { annotations: { version } } } } });

function createSet(t, pod, spec) {
  const template = { metadata: { labels, annotations: { version: "1" } }, spec: pod };
  return t.create(DaemonSet, workload("agent", undefined, { template, ...spec }));
}

const untilStatus = (t, wanted) => untilCounts(t, DaemonSet, "agent", wanted);

/** Waits for bound pods of just these versions, such as `1,1,2`, and returns them in that order. */
async function untilVersions(t, wanted) {
  const pods = await t.untilList(
    Pod,
    {},
    (all) => all.every(isBound) && all.map(versionOf).toSorted().join() === wanted,
  );
  return pods.toSorted((a, b) => versionOf(a) - versionOf(b));
}

/** A set with a ready pod on each of some nodes with no agent. */
async function readySet(t, nodes, spec) {
  await Promise.all(Array.from({ length: nodes }, () => reserveNode(t)));
  await createSet(t, reservedSpec(t), spec);
  for (const pod of await untilPods(t, "agent", nodes, isBound)) await reportReady(t, pod);
  await untilStatus(t, { numberAvailable: nodes });
}

behaviour(
  "a daemon runs on its node, comes back when it is deleted, and goes with its set",
  [102, 106, 108],
  async (t) => {
    const { spec } = await t.untilReady(await t.create(Pod, { metadata: { name: "scout" }, spec: podSpec() }));
    await createSet(t, podSpec({}, { nodeSelector: { "kubernetes.io/hostname": spec.nodeName } }));
    const [pod] = await untilPods(t, "agent", 1, isPodReady);
    expect(pod.spec.nodeName).toBe(spec.nodeName);
    expect(pod.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms).toEqual([
      { matchFields: [{ key: "metadata.name", operator: "In", values: [spec.nodeName] }] },
    ]);
    expect(
      pod.spec.tolerations.map(({ key, effect, tolerationSeconds }) => [key.split("/")[1], effect, tolerationSeconds]),
    ).toEqual([
      ...["not-ready", "unreachable"].map((key) => [key, "NoExecute", undefined]),
      ...["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"].map((key) => [
        key,
        "NoSchedule",
        undefined,
      ]),
    ]);
    await expectStatusWritable(t, DaemonSet, "agent");

    await t.remove(Pod, pod);
    await untilPods(t, "agent", 1, (it) => isPodReady(it) && it.metadata.uid !== pod.metadata.uid);
    const set = await untilStatus(t, {
      desiredNumberScheduled: 1,
      currentNumberScheduled: 1,
      numberReady: 1,
      numberUnavailable: 0,
    });
    expect(conditionOf(set, "Inspected").reason).toBe("Patched");
    await expectCollectionDeletable(t, DaemonSet, "agent");
    await t.untilList(Pod, { labelSelector: "app=agent" }, (pods) => pods.length === 0);
  },
);

behaviour("daemons follow the nodes' labels and taints", [105], async (t) => {
  const node = await reserveNode(t);
  await createSet(t, reservedSpec(t, {}, { nodeSelector: { colour: "blue" } }));
  await untilStatus(t, { desiredNumberScheduled: 0 });
  const paint = (colour) => t.patch(Node, node, { metadata: { labels: { colour } } });
  await paint("blue");
  await untilPods(t, "agent", 1, isBound);
  await paint("green");
  await untilPods(t, "agent", 0);
  await t.patch(DaemonSet, "agent", { spec: { template: { spec: { nodeSelector: { colour: "green" } } } } });
  const [pod] = await untilPods(t, "agent", 1, isBound);

  const taint = (effect) => t.edit(Node, node, ({ spec }) => spec.taints.push({ key: "repairs", effect }));
  await taint("NoSchedule");
  await untilStatus(t, { desiredNumberScheduled: 0, numberMisscheduled: 1 });
  expect((await t.get(Pod, pod)).metadata.deletionTimestamp).toBeUndefined();
  await taint("NoExecute");
  await t.untilGone(Pod, pod);
});

behaviour("a failed daemon is replaced, again and again", [103], async (t) => {
  await readySet(t, 1);
  for (let round = 0; round < 2; round++) {
    const [pod] = await untilPods(t, "agent", 1, isBound);
    await t.patch(Pod, pod, { status: { phase: "Failed" } }, { subresource: "status" });
    await t.untilGone(Pod, pod);
  }
  await untilPods(t, "agent", 1, isBound);
});

behaviour(
  "a rolling update takes one node at a time, and undoing it restarts only what it had reached",
  [104, 107],
  async (t) => {
    await readySet(t, 3);
    await setVersion(t, "2");
    const [one, two] = await untilVersions(t, "1,1,2");
    await untilStatus(t, { updatedNumberScheduled: 1, numberUnavailable: 1 });
    await t.kubectl("rollout", "undo", "daemonset/agent");
    const restored = await untilVersions(t, "1,1,1");
    expect(names(restored)).toEqual(expect.arrayContaining(names([one, two])));
    for (const pod of restored) await reportReady(t, pod);

    await setVersion(t, "3");
    for (const wanted of ["1,1,3", "1,3,3", "3,3,3"])
      for (const pod of await untilVersions(t, wanted)) if (!isPodReady(pod)) await reportReady(t, pod);
    await t.kubectl("rollout", "status", "daemonset/agent");
    expect((await t.kubectl("rollout", "history", "daemonset/agent")).match(/^\d+/gm)).toEqual(["2", "3", "4"]);
  },
);

behaviour("with a surge, the old daemon stays until the new one beside it is ready", [], async (t) => {
  await readySet(t, 2, { updateStrategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } } });
  await setVersion(t, "2");
  for (const wanted of ["1,1,2", "1,2,2"]) {
    const pods = await untilVersions(t, wanted);
    expect(pods.filter(isPodReady)).toHaveLength(2);
    await reportReady(
      t,
      pods.find((pod) => !isPodReady(pod)),
    );
  }
  await untilVersions(t, "2,2");
});

behaviour(
  "a set's revisions can be listed, changed, added to and deleted, and the present one comes back",
  [96],
  async (t) => {
    await readySet(t, 1, { updateStrategy: { type: "OnDelete" } });
    const untilRevisions = (condition) => t.untilList(ControllerRevision, { labelSelector: "app=agent" }, condition);
    const [first] = await untilRevisions((all) => all.length === 1);
    const [pod] = await untilVersions(t, "1");
    expect([first.revision, controllerOf(first).name]).toEqual([1, "agent"]);
    expect(first.metadata.labels["controller-revision-hash"]).toBe(pod.metadata.labels["controller-revision-hash"]);
    await t.patch(ControllerRevision, first, { metadata: { labels: { patched: "yes" } } });
    await t.create(ControllerRevision, { metadata: { name: "loose" }, revision: 7, data: { note: "kept" } });
    expect((await t.edit(ControllerRevision, "loose", (it) => it.revision++)).revision).toBe(8);
    await expectCollectionDeletable(t, ControllerRevision, "loose");

    await setVersion(t, "2");
    const second = (await untilRevisions((all) => all.length === 2)).find(({ revision }) => revision === 2);
    await t.remove(ControllerRevision, second);
    await t.until(ControllerRevision, second, ({ metadata }) => metadata.uid !== second.metadata.uid);
    await untilStatus(t, { updatedNumberScheduled: 0, numberAvailable: 1 });
    expect((await t.get(Pod, pod)).metadata.deletionTimestamp).toBeUndefined();
  },
);
