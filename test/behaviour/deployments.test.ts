import { expect } from "vitest";
import { pathOf } from "../../src/client/client.ts";
import { Deployment, ReplicaSet } from "../../src/model/generated/apps-v1.ts";
import { Pod, ServiceAccount } from "../../src/model/generated/core-v1.ts";
import { isPodFinished, isPodReady } from "../../src/model/pod.ts";
import { behaviour } from "../support/behaviour.ts";
import { conditionOf, names, NOWHERE, template, untilPods, workload } from "../support/workloads.ts";

const REVISION = "deployment.kubernetes.io/revision";
const UNDERWAY_ONLY = { underwayOnly: "upstream does not say what an object waits for" };

const version = (value, spec) => template("web", { env: [{ name: "VERSION", value }] }, spec);
const versionOf = ({ spec }) => (spec.template?.spec ?? spec).containers[0].env[0].value;
const setTemplate = (t, next) => t.edit(Deployment, "web", ({ spec }) => (spec.template = next));
const rolling = (maxSurge, maxUnavailable) => ({ rollingUpdate: { maxSurge, maxUnavailable } });

function untilRolledOut(t) {
  return t.until(
    Deployment,
    "web",
    ({ metadata, spec, status }) =>
      status.observedGeneration === metadata.generation &&
      [status.replicas, status.updatedReplicas, status.availableReplicas].every((n = 0) => n === spec.replicas),
  );
}

/** Waits until the ReplicaSets are exactly these, as sizes by version. */
function untilSizes(t, sizes) {
  return t.untilList(
    ReplicaSet,
    {},
    (sets) =>
      sets.length === Object.keys(sizes).length && sets.every((set) => set.spec.replicas === sizes[versionOf(set)]),
  );
}

/** Every state that the pods pass through on their way to being these many ready pods of one version. */
async function podHistory(t, change, value, count) {
  const { items, metadata } = await t.client.list(Pod, { namespace: t.namespace });
  const pods = new Map(items.map((pod) => [pod.metadata.uid, pod]));
  const history = [];
  await change();
  for await (const { type, object } of t.client.watch(Pod, {
    namespace: t.namespace,
    resourceVersion: metadata.resourceVersion,
    signal: t.signal,
  })) {
    if (type === "DELETED" || isPodFinished(object)) pods.delete(object.metadata.uid);
    else pods.set(object.metadata.uid, object);
    const now = [...pods.values()];
    history.push(now);
    if (now.length === count && now.every((pod) => versionOf(pod) === value && isPodReady(pod))) return history;
  }
  throw new Error("the watch ended before the rollout");
}

behaviour(
  "a rolling update stays within its surge and never lacks a ready pod, and can be undone",
  [111],
  async (t) => {
    await t.create(Deployment, workload("web", 2, { template: version("1"), strategy: rolling(1, 0) }));
    await untilRolledOut(t);

    for (const pods of await podHistory(t, () => setTemplate(t, version("2")), "2", 2)) {
      const active = pods.filter(({ metadata }) => !metadata.deletionTimestamp);
      expect(active.length).toBeLessThanOrEqual(3);
      expect(active.filter(isPodReady).length).toBeGreaterThanOrEqual(2);
    }
    expect(await t.kubectl("rollout", "status", "deployment/web")).toContain("successfully rolled out");

    await t.kubectl("rollout", "undo", "deployment/web");
    const undone = await untilRolledOut(t);
    await untilSizes(t, { 1: 2, 2: 0 });
    await t.until(Deployment, "web", ({ metadata }) => metadata.annotations[REVISION] === "3");
    expect(undone.metadata.generation).toBe(3);
    expect((await t.kubectl("rollout", "history", "deployment/web")).match(/^\d+/gm)).toEqual(["2", "3"]);
  },
);

behaviour("under Recreate, old and new pods never exist together", [110], async (t) => {
  await t.create(Deployment, workload("web", 1, { template: version("1"), strategy: { type: "Recreate" } }));
  await untilRolledOut(t);
  for (const pods of await podHistory(t, () => setTemplate(t, version("2")), "2", 1)) {
    expect(new Set(pods.map(versionOf)).size).toBeLessThanOrEqual(1);
  }
});

behaviour(
  "a Deployment adopts a ReplicaSet, rolls over a stuck rollout, and forgets old revisions",
  [112, 114],
  async (t) => {
    await t.create(ReplicaSet, workload("web", 1, { template: version("1") }));
    await untilPods(t, "web", 1, isPodReady);
    const spec = { template: version("2", NOWHERE), strategy: rolling(1, 0), minReadySeconds: 1 };
    await t.create(Deployment, workload("web", 1, spec));
    await untilSizes(t, { 1: 1, 2: 1 });

    await setTemplate(t, version("3"));
    await untilSizes(t, { 1: 0, 2: 0, 3: 1 });
    await untilRolledOut(t);
    await t.patch(Deployment, "web", { spec: { revisionHistoryLimit: 0 } });
    await untilSizes(t, { 3: 1 });
  },
);

behaviour("scaling in mid-rollout keeps each ReplicaSet's share", [113], async (t) => {
  await t.create(Deployment, workload("web", 2, { template: version("1"), strategy: rolling(1, 1) }));
  await untilRolledOut(t);
  await setTemplate(t, version("2", NOWHERE));
  await untilSizes(t, { 1: 1, 2: 2 });

  // Paused, because an unpaused rollout goes on from the new sizes at once.
  await t.patch(Deployment, "web", { spec: { replicas: 8, paused: true } });
  await untilSizes(t, { 1: 3, 2: 6 });
  await t.patch(Deployment, "web", { spec: { replicas: 2 } });
  await untilSizes(t, { 1: 1, 2: 2 });
});

behaviour("a paused Deployment holds a new template back, and a stuck one passes its deadline", [], async (t) => {
  await t.create(Deployment, workload("web", 0, { template: version("1", NOWHERE), progressDeadlineSeconds: 1 }));
  await untilSizes(t, { 1: 0 });
  await t.kubectl("rollout", "pause", "deployment/web");
  await setTemplate(t, version("2", NOWHERE));
  await t.patch(Deployment, "web", { spec: { replicas: 1 } });
  await t.until(Deployment, "web", (it) => conditionOf(it, "Progressing")?.reason === "DeploymentPaused");
  await untilSizes(t, { 1: 1 });

  await t.kubectl("rollout", "resume", "deployment/web");
  await untilSizes(t, { 1: 1, 2: 1 });
  const stuck = await t.until(Deployment, "web", (it) => conditionOf(it, "Progressing").status === "False");
  expect(conditionOf(stuck, "Progressing").reason).toBe("ProgressDeadlineExceeded");
  expect(conditionOf(stuck, "Available")).toMatchObject({ status: "False", reason: "MinimumReplicasUnavailable" });
});

behaviour(
  "a Deployment is scaled, patched, given conditions, listed and deleted with others",
  [109, 115, 116],
  async (t) => {
    const { metadata } = await t.create(Deployment, workload("web", 1, { template: version("1", NOWHERE) }));
    const path = pathOf(Deployment, metadata, "scale");
    const scale = await t.client.request({ method: "GET", path });
    expect(scale).toMatchObject({ spec: { replicas: 1 }, status: { selector: "app=web" } });
    const body = { ...scale, metadata: { namespace: t.namespace, name: "web" }, spec: { replicas: 2 } };
    await t.client.request({ method: "PUT", path, body });
    await untilPods(t, "web", 2);

    const status = { subresource: "status" };
    await t.edit(Deployment, "web", (it) => (it.status.conditions = [{ type: "Updated", status: "True" }]), status);
    await t.patch(
      Deployment,
      "web",
      { status: { conditions: [{ type: "Patched", status: "True" }] } },
      { ...status, type: "strategic" },
    );
    await t.patch(Deployment, "web", { spec: { replicas: 3 } }, { subresource: "scale" });
    const scaled = await t.until(Deployment, "web", (it) => it.status.updatedReplicas === 3);
    expect(scaled.status.conditions.map(({ type }) => type)).toEqual(
      expect.arrayContaining(["Updated", "Patched", "Available"]),
    );

    const labelSelector = `tier=${t.namespace}`;
    await t.patch(Deployment, "web", { metadata: { labels: { tier: t.namespace } } });
    expect(names((await t.client.list(Deployment, { labelSelector })).items)).toEqual(["web"]);
    await t.client.deleteAll(Deployment, { namespace: t.namespace, labelSelector });
    await t.untilGone(Deployment, "web");
  },
);

behaviour(
  "a Deployment says what its ReplicaSet and then its pod wait for, until they no longer do",
  [],
  async (t) => {
    await t.create(
      Deployment,
      workload("web", 1, { template: version("1", { ...NOWHERE, serviceAccountName: "late" }) }),
    );
    const waitingFor = async (reason) =>
      conditionOf(await t.until(Deployment, "web", (it) => conditionOf(it, "Waiting")?.reason === reason), "Waiting");
    expect((await waitingFor("ServiceAccountMissing")).message).toMatch(/^ReplicaSet web-\w+: .*"late" not found/);

    await t.create(ServiceAccount, { metadata: { name: "late" } });
    expect((await waitingFor("Unschedulable")).message).toMatch(/^ReplicaSet web-\w+: Pod web-[-\w]+: 0\/\d+ nodes/);

    await t.patch(Deployment, "web", { spec: { replicas: 0 } });
    await t.until(Deployment, "web", (it) => !conditionOf(it, "Waiting"));
  },
  UNDERWAY_ONLY,
);
