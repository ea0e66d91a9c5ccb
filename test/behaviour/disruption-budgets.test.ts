import { expect } from "vitest";
import { CustomResourceDefinition } from "../../src/model/generated/apiextensions-v1.ts";
import { Deployment } from "../../src/model/generated/apps-v1.ts";
import { Node, Pod } from "../../src/model/generated/core-v1.ts";
import { PodDisruptionBudget } from "../../src/model/generated/policy-v1.ts";
import { controlledBy } from "../../src/model/object.ts";
import { behaviour, refusal } from "../support/behaviour.ts";
import {
  conditionOf,
  NOWHERE,
  reportReady,
  reservedSpec,
  reserveNode,
  template,
  untilPods,
  workload,
} from "../support/workloads.ts";

const labels = { app: "web" };
const budget = (spec) => ({ metadata: { name: "web" }, spec: { selector: { matchLabels: labels }, ...spec } });
const untilStatus = async (t, wanted) => {
  const holds = ({ status }) => Object.entries(wanted).every(([name, value]) => status[name] === value);
  return t.until(PodDisruptionBudget, "web", holds);
};
const evict = (t, { metadata: { namespace, name } }) =>
  t.client.post(Pod, { namespace, name }, "eviction", {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { namespace, name },
  });

async function readyDeployment(t, replicas) {
  await t.create(Deployment, workload("web", replicas, { template: { metadata: { labels }, spec: reservedSpec(t) } }));
  const pods = await untilPods(t, "web", replicas, ({ spec }) => spec.nodeName);
  return Promise.all(pods.map((pod) => reportReady(t, pod)));
}

behaviour(
  "a budget follows its pods and its own changes, and refuses what it cannot afford",
  [118, 119, 120],
  async (t) => {
    await t.create(PodDisruptionBudget, budget({ minAvailable: 3 }));
    const empty = await untilStatus(t, { observedGeneration: 1, expectedPods: 0, desiredHealthy: 3 });
    expect(conditionOf(empty, "DisruptionAllowed")).toMatchObject({ status: "False", reason: "InsufficientPods" });

    await reserveNode(t);
    const [pod] = await readyDeployment(t, 3);
    await untilStatus(t, { expectedPods: 3, currentHealthy: 3, disruptionsAllowed: 0 });
    expect((await refusal(evict(t, pod))).code).toBe(429);

    await t.patch(PodDisruptionBudget, "web", { spec: { minAvailable: "34%" } });
    const relaxed = await untilStatus(t, { observedGeneration: 2, desiredHealthy: 2, disruptionsAllowed: 1 });
    expect(conditionOf(relaxed, "DisruptionAllowed")).toMatchObject({ status: "True", reason: "SufficientPods" });
    await evict(t, pod);
    await untilStatus(t, { expectedPods: 3, currentHealthy: 2, disruptionsAllowed: 0, disruptedPods: undefined });

    await t.remove(PodDisruptionBudget, "web");
    await t.untilGone(PodDisruptionBudget, "web");
  },
);

behaviour(
  "a pod that a budget's status lists as disrupted is not healthy, until it is struck off",
  [121],
  async (t) => {
    await reserveNode(t);
    const [pod] = await readyDeployment(t, 2);
    await t.create(PodDisruptionBudget, budget({ maxUnavailable: 1 }));
    await untilStatus(t, { currentHealthy: 2, disruptionsAllowed: 1 });

    const disruptedPods = { [pod.metadata.name]: pod.metadata.creationTimestamp };
    await t.edit(PodDisruptionBudget, "web", (it) => (it.status.disruptedPods = disruptedPods), {
      subresource: "status",
    });
    expect((await untilStatus(t, { currentHealthy: 1, disruptionsAllowed: 0 })).status.disruptedPods).toEqual(
      disruptedPods,
    );
    await t.patch(PodDisruptionBudget, "web", { status: { disruptedPods: null } }, { subresource: "status" });
    await untilStatus(t, { currentHealthy: 2, disruptionsAllowed: 1 });
  },
);

behaviour("an unready pod is evicted from an unmet budget only under AlwaysAllow", [], async (t) => {
  await reserveNode(t);
  const [pod] = await readyDeployment(t, 2);
  await reportReady(t, pod, false);
  await t.create(PodDisruptionBudget, budget({ minAvailable: 2 }));
  await untilStatus(t, { currentHealthy: 1, desiredHealthy: 2 });
  expect((await refusal(evict(t, pod))).code).toBe(429);
  await t.patch(PodDisruptionBudget, "web", { spec: { unhealthyPodEvictionPolicy: "AlwaysAllow" } });
  await t.eventually(() => evict(t, pod));
  await t.untilGone(Pod, pod);
});

behaviour("a budget reads the scale of a custom workload", [], async (t) => {
  const group = `${t.namespace}.example.com`;
  const scale = { specReplicasPath: ".spec.size", statusReplicasPath: ".status.size" };
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: "v1", served: true, storage: true, schema, subresources: { scale } }];
  const spec = { group, scope: "Namespaced", names: { kind: "Flock", plural: "flocks" }, versions };
  await t.create(CustomResourceDefinition, { metadata: { name: `flocks.${group}` }, spec });
  const Flock = { group, version: "v1", kind: "Flock", plural: "flocks", namespaced: true };
  const flock = await t.eventually(() => t.create(Flock, { metadata: { name: "web" }, spec: { size: 5 } }));
  const metadata = { name: "one", labels, ownerReferences: [{ ...controlledBy(flock), blockOwnerDeletion: false }] };
  await t.create(Pod, { metadata, spec: template("web", {}, NOWHERE).spec });
  await t.create(PodDisruptionBudget, budget({ maxUnavailable: "30%" }));
  // Upstream learns of a new kind within 30 s, and then needs a change to look at the budget again.
  await t.eventually(async () => {
    const { status } = await t.patch(PodDisruptionBudget, "web", {
      metadata: { annotations: { at: String(Date.now()) } },
    });
    expect(status).toMatchObject({ expectedPods: 5, desiredHealthy: 3 });
  });
});

behaviour("kubectl drain moves a Deployment's pods one at a time, as its budget allows", [], async (t) => {
  const drained = await reserveNode(t);
  const old = await readyDeployment(t, 2);
  const other = await reserveNode(t);
  await t.create(PodDisruptionBudget, budget({ maxUnavailable: 1 }));
  await untilStatus(t, { disruptionsAllowed: 1 });

  // Other tests' DaemonSets may have pods here.
  const draining = t.kubectl("drain", drained, "--ignore-daemonsets");
  const isMoved = ({ spec }) => spec.nodeName === other;
  const halfway = await t.untilList(Pod, {}, (pods) => pods.some(isMoved));
  await untilStatus(t, { currentHealthy: 1, disruptionsAllowed: 0 });
  const stayer = halfway.find((pod) => !isMoved(pod) && !pod.metadata.deletionTimestamp);
  expect((await refusal(evict(t, stayer))).code).toBe(429);

  await reportReady(t, halfway.find(isMoved));
  const output = await draining;
  for (const { metadata } of old) expect(output).toContain(`pod/${metadata.name} evicted`);
  await untilPods(t, "web", 2, isMoved);
  expect((await t.get(Node, drained)).spec.unschedulable).toBe(true);
});
