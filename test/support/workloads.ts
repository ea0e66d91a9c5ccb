// What the behaviour tests of the scheduler and the controllers share.
import { expect } from "vitest";
import { pathOf } from "../../src/client/client.ts";
import { timestamp } from "../../src/model/clock.ts";
import { findCondition } from "../../src/model/conditions.ts";
import { Event, Node, Pod } from "../../src/model/generated/core-v1.ts";
import { randomSuffix } from "../../src/model/names.ts";
import { isPodActive } from "../../src/model/pod.ts";
import { podSpec } from "./behaviour.ts";

const RESERVED = "test.underway.dev/reserved-for";

/** Added to a pod's spec, keeps it pending. For tests about the pod as an object, which need no container. */
export const NOWHERE = { nodeSelector: { "test.underway.dev/no-such-label": "true" } };

export const conditionOf = (object, type) => findCondition(object.status?.conditions, type);

export const names = (objects) => objects.map(({ metadata }) => metadata.name).toSorted();

/** A pod template with the label `app`. */
export function template(app, container, spec) {
  return { metadata: { labels: { app } }, spec: podSpec(container, spec) };
}

/** A Deployment or a ReplicaSet whose pods have the label `app` with its name. */
export function workload(name, replicas, spec = {}) {
  const selector = { matchLabels: { app: name } };
  return { metadata: { name, labels: { app: name } }, spec: { replicas, selector, template: template(name), ...spec } };
}

/** Waits for exactly this many pods with the label `app`, apart from those that are ending, and returns them. */
export async function untilPods(t, app, count, condition = () => true) {
  const holds = (pods) => pods.filter(isPodActive).length === count && pods.filter(isPodActive).every(condition);
  return (await t.untilList(Pod, { labelSelector: `app=${app}` }, holds)).filter(isPodActive);
}

export async function untilEvent(t, { metadata: { uid } }, reason, selection = {}) {
  const matches = (event) => event.involvedObject.uid === uid && event.reason === reason;
  return (await t.untilList(Event, selection, (events) => events.some(matches))).find(matches);
}

/** A Node with no agent, which only the pods of `reservedPod` land on. Its name sorts after those of real nodes. */
export async function reserveNode(t, { labels, allocatable, taints = [] } = {}) {
  const name = `unattended-${randomSuffix(8)}`;
  const amounts = { cpu: "1", memory: "1Gi", pods: "20", ...allocatable };
  await t.create(Node, {
    metadata: { name, labels: { "kubernetes.io/hostname": name, [RESERVED]: t.namespace, ...labels } },
    spec: { taints: [{ key: RESERVED, value: t.namespace, effect: "NoSchedule" }, ...taints] },
    status: { capacity: amounts, allocatable: amounts },
  });
  await t.until(Node, name, ({ spec }) => !spec.taints.some(({ key }) => key === "node.kubernetes.io/not-ready"));
  return name;
}

/** A pod's spec for the test's reserved nodes. With no grace period, its deletion needs no agent either. */
export function reservedSpec(t, container, { nodeSelector, tolerations = [], ...spec } = {}) {
  return podSpec(container, {
    nodeSelector: { [RESERVED]: t.namespace, ...nodeSelector },
    tolerations: [
      { key: RESERVED, value: t.namespace },
      { key: "node.kubernetes.io/unreachable", operator: "Exists" },
      ...tolerations,
    ],
    terminationGracePeriodSeconds: 0,
    ...spec,
  });
}

/** Creates a pod for the test's reserved nodes. */
export function reservedPod(t, name, container, { labels, finalizers, ...spec } = {}) {
  return t.create(Pod, { metadata: { name, labels, finalizers }, spec: reservedSpec(t, container, spec) });
}

/** Resolves to the node that a pod is given. */
export async function untilBound(t, pod) {
  return (await t.until(Pod, await pod, ({ spec }) => spec.nodeName)).spec.nodeName;
}

/** Writes the status that an agent would, for a pod on a reserved node. */
export function reportReady(t, pod, isReady = true) {
  const ready = { type: "Ready", status: isReady ? "True" : "False", lastTransitionTime: timestamp(Date.now()) };
  return t.patch(Pod, pod, { status: { phase: "Running", conditions: [ready] } }, { subresource: "status" });
}

/** Writes a condition of the test's own into an object's status, by update and by patch, and reads that subresource. */
export async function expectStatusWritable(t, resource, name) {
  const options = { subresource: "status" };
  const condition = { type: "Inspected", status: "True", reason: "Updated" };
  const updated = await t.edit(resource, name, ({ status }) => (status.conditions ??= []).push(condition), options);
  const patched = await t.patch(
    resource,
    name,
    { status: { conditions: [{ ...condition, reason: "Patched" }] } },
    options,
  );
  expect([updated, patched].map((it) => conditionOf(it, "Inspected").reason)).toEqual(["Updated", "Patched"]);
  const path = pathOf(resource, { namespace: t.namespace, name }, "status");
  expect((await t.client.request({ method: "GET", path })).metadata.uid).toBe(patched.metadata.uid);
}

/** Finds an object by a label across all namespaces, and deletes it as part of a collection. */
export async function expectCollectionDeletable(t, resource, name) {
  const labelSelector = `suite=${t.namespace}`;
  await t.patch(resource, name, { metadata: { labels: { suite: t.namespace } } });
  expect(names((await t.client.list(resource, { labelSelector })).items)).toEqual([name]);
  const query = { labelSelector, propagationPolicy: "Background" };
  await t.client.request({ method: "DELETE", path: pathOf(resource, { namespace: t.namespace }), query });
  await t.untilGone(resource, name);
}

/** Records the pods that come and go in the namespace, as `ADDED name` or `DELETED name`. */
export async function recordPods(t) {
  const { namespace, signal } = t;
  const { resourceVersion } = (await t.client.list(Pod, { namespace })).metadata;
  const changes = [];
  const follow = async () => {
    for await (const { type, object } of t.client.watch(Pod, { namespace, resourceVersion, signal }))
      if (type === "ADDED" || type === "DELETED") changes.push(`${type} ${object.metadata.name}`);
  };
  follow().catch((error) => signal.aborted || changes.push(String(error)));
  return changes;
}

/** Waits for a workload's status to be of its current spec and to have these counts. One that is absent is zero. */
export function untilCounts(t, resource, name, wanted) {
  const has = (status) => Object.entries(wanted).every(([field, value]) => (status[field] ?? 0) === value);
  return t.until(
    resource,
    name,
    ({ metadata, status }) => status.observedGeneration === metadata.generation && has(status),
  );
}
