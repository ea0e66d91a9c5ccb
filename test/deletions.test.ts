// Promise 3 by every path: all the controllers against a real API server, on a clock that only the test moves.
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { CONTROLLERS } from "../src/api/auth/identities.ts";
import { controllerClients } from "../src/cluster/controller-clients.ts";
import { startControllers } from "../src/controllers/index.ts";
import { ManualClock, timestamp } from "../src/model/clock.ts";
import { findCondition } from "../src/model/conditions.ts";
import { ClusterDeletionRecord, DeletionRecord } from "../src/model/deletion.ts";
import { CustomResourceDefinition } from "../src/model/generated/apiextensions-v1.ts";
import { Deployment } from "../src/model/generated/apps-v1.ts";
import { Job } from "../src/model/generated/batch-v1.ts";
import { ConfigMap, Namespace, Node, Pod, Secret, ServiceAccount } from "../src/model/generated/core-v1.ts";
import { DeploymentConfig } from "../src/model/generated/openshift-apps-v1.ts";
import { Role, RoleBinding } from "../src/model/generated/rbac-v1.ts";
import { PriorityClass } from "../src/model/generated/scheduling-v1.ts";
import { controlledBy } from "../src/model/object.ts";
import { startTestApi } from "./support/api.ts";
import { until } from "./support/until.ts";

const FINALIZER = "example.com/clean-up";
const containers = [{ name: "main", image: "one" }];
const labels = { app: "web" };
const template = { metadata: { labels }, spec: { containers } };

async function startCluster(profile) {
  const clock = new ManualClock();
  const { api, client, authority, loopEnvironment, stop } = await startTestApi({ clock, profile });
  startControllers(
    { ...loopEnvironment, ...controllerClients(api.handle, loopEnvironment.signal) },
    { caCert: authority.cert, caKey: authority.key, serviceCidr: "172.30.0.0/16" },
  );
  const as = (name) => api.clientFor({ name, groups: ["system:masters", "system:authenticated"] }, "kubectl/v1.34.3");
  let namespaces = 0;

  /** A namespace of its own, in which every object is called `it`. */
  async function scene() {
    const namespace = `scene-${++namespaces}`;
    const it = { namespace, name: "it" };
    await client.create(Namespace, { metadata: { name: namespace } });
    await until(() => client.get(ServiceAccount, { namespace, name: "default" }));
    const create = (resource, { metadata, ...rest } = {}) =>
      client.create(resource, { metadata: { ...it, ...metadata }, ...rest });
    return {
      namespace,
      it,
      create,
      pod: (spec, metadata) => create(Pod, { metadata, spec: { containers, ...spec } }),
      firstPod: () =>
        until(async () => {
          const { items } = await client.list(Pod, { namespace });
          expect(items).not.toEqual([]);
          return items[0];
        }),
      /** With room for one pod, of this scene only. */
      async node() {
        const conditions = [{ type: "Ready", status: "True" }];
        const status = { capacity: { pods: "1" }, allocatable: { pods: "1" }, conditions };
        const spec = { taints: [{ key: namespace, effect: "NoSchedule" }] };
        return (await client.create(Node, { metadata: { name: namespace }, spec, status })).metadata.name;
      },
      async customKind() {
        const resource = {
          group: `${namespace}.example.com`,
          version: "v1",
          kind: "Widget",
          plural: "widgets",
          namespaced: true,
        };
        const schema = { openAPIV3Schema: { type: "object" } };
        const versions = [{ name: "v1", served: true, storage: true, schema }];
        const spec = {
          group: resource.group,
          scope: "Namespaced",
          names: { kind: "Widget", plural: "widgets" },
          versions,
        };
        await client.create(CustomResourceDefinition, { metadata: { name: `widgets.${resource.group}` }, spec });
        // The controllers know the new kind once they have collected one of them.
        const ownerReferences = [{ apiVersion: "v1", kind: "Secret", name: "gone", uid: "gone" }];
        const stray = { namespace: "default", name: "stray", ownerReferences };
        await until(() => client.create(resource, { metadata: stray }));
        await until(async () => expect(await client.find(resource, stray)).toBeUndefined());
        return resource;
      },
    };
  }
  return { clock, client, as, scene, stop };
}

const { clock, client, as, scene, stop } = await startCluster("default");
afterAll(stop);
const alice = as("alice");

const untilGone = (resource, key) => until(async () => expect(await client.find(resource, key)).toBeUndefined());

/** Lets time pass, in small steps, until the check holds. */
const inTime = (check) =>
  until(() => {
    clock.advance(250);
    return check();
  });

const recordOf = (namespace, kind, wait = until) =>
  wait(async () => {
    const { items } = await client.list(DeletionRecord, { namespace, fieldSelector: `object.kind=${kind}` });
    expect(items).toHaveLength(1);
    return items[0];
  });

const by = (requestedBy, reason, kind, message = "") => ({
  requestedBy,
  cause: { reason, message: expect.stringContaining(message), ...(kind && { causedBy: { kind } }) },
});

const WORKLOADS = new Map([
  [Deployment, { selector: { matchLabels: labels } }],
  [DeploymentConfig, { selector: labels }],
]);

async function deployAndChange({ create, firstPod, it }, resource, spec) {
  await create(resource, {
    spec: { ...WORKLOADS.get(resource), replicas: 1, template, strategy: { type: "Recreate" } },
  });
  const { metadata } = await firstPod();
  const conditions = [{ type: "Ready", status: "True", lastTransitionTime: timestamp(clock.nowMs()) }];
  await client.patch(
    Pod,
    metadata,
    { status: { phase: "Running", conditions } },
    { type: "strategic", subresource: "status" },
  );
  await until(async () => expect((await client.get(resource, it)).status.availableReplicas).toBe(1));
  await alice.patch(resource, it, { spec });
}

const anotherImage = { template: { spec: { containers: [{ name: "main", image: "two" }] } } };
const evict = (it) => alice.post(Pod, it, "eviction", { apiVersion: "policy/v1", kind: "Eviction", metadata: it });

const PATHS = {
  "a user": {
    record: by("alice", "Requested", undefined, "kubectl/v1.34.3"),
    async act({ pod, it }) {
      await pod();
      await alice.delete(Pod, it);
    },
  },
  "a whole collection": {
    record: by("alice", "Requested", undefined, "all that matched app=web"),
    async act({ pod, namespace }) {
      await pod({}, { labels });
      await alice.deleteAll(Pod, { namespace, labelSelector: "app=web" });
    },
  },
  "an eviction": {
    record: by("alice", "Evicted"),
    async act({ pod, node, it }) {
      await pod({ nodeName: await node() });
      await evict(it);
    },
  },
  "a drain": {
    record: by("alice", "Evicted", "Node", "cordoned"),
    async act({ pod, node, it }) {
      const name = await node();
      await pod({ nodeName: name });
      await alice.patch(Node, { name }, { spec: { unschedulable: true } });
      await evict(it);
    },
  },
  preemption: {
    record: by(CONTROLLERS, "Preempted", "Pod"),
    async act({ pod, node, namespace }) {
      await pod({ nodeName: await node() });
      await client.create(PriorityClass, { metadata: { name: "urgent" }, value: 1000 });
      await pod(
        { priorityClassName: "urgent", tolerations: [{ key: namespace, operator: "Exists" }] },
        { name: "urgent" },
      );
    },
  },
  "node pressure, and a later clearing away": {
    record: {
      ...by("alice", "Requested"),
      endedBy: { reason: "Evicted", message: "The node was low on resource: memory.", causedBy: { kind: "Node" } },
    },
    async act({ pod, node, it }) {
      await pod({ nodeName: await node() });
      const status = { phase: "Failed", reason: "Evicted", message: "The node was low on resource: memory." };
      await client.patch(Pod, it, { status }, { subresource: "status" });
      await alice.delete(Pod, it);
    },
  },
  ...Object.fromEntries(
    [...WORKLOADS.keys()].flatMap((resource) => [
      [
        `a ${resource.kind}'s scale-down`,
        {
          record: by(CONTROLLERS, "ScaleDown", resource.kind),
          act: (it) => deployAndChange(it, resource, { replicas: 0 }),
        },
      ],
      [
        `a ${resource.kind}'s rollout`,
        { record: by(CONTROLLERS, "Rollout", resource.kind), act: (it) => deployAndChange(it, resource, anotherImage) },
      ],
    ]),
  ),
  "a history limit": {
    kind: "ReplicaSet",
    record: by(CONTROLLERS, "RevisionHistoryLimit", "Deployment"),
    act: (it) => deployAndChange(it, Deployment, { ...anotherImage, replicas: 0, revisionHistoryLimit: 0 }),
  },
  "garbage collection": {
    record: by(CONTROLLERS, "OwnerDeleted", "Secret"),
    leadsTo: "alice",
    async act({ create, pod, it }) {
      await pod({}, { ownerReferences: [controlledBy(await create(Secret))] });
      await alice.delete(Secret, it);
    },
  },
  "an owner in another namespace": {
    record: by(CONTROLLERS, "OwnerInOtherNamespace", "Secret"),
    act: async ({ create, pod }) =>
      pod({}, { ownerReferences: [controlledBy(await create(Secret, { metadata: { namespace: "default" } }))] }),
  },
  "an owner of the wrong kind": {
    record: by(CONTROLLERS, "OwnerDeleted", "ConfigMap"),
    act: async ({ create, pod }) =>
      pod({}, { ownerReferences: [{ ...controlledBy(await create(Secret)), kind: "ConfigMap" }] }),
  },
  "its namespace": {
    record: by(CONTROLLERS, "NamespaceDeleted", "Namespace"),
    leadsTo: "alice",
    async act({ pod, namespace }) {
      await pod();
      await alice.delete(Namespace, { name: namespace });
      await untilGone(Namespace, { name: namespace });
    },
  },
  "its definition": {
    kind: "Widget",
    record: by(CONTROLLERS, "DefinitionDeleted", "CustomResourceDefinition"),
    leadsTo: "alice",
    async act({ create, customKind }) {
      const Widget = await customKind();
      await create(Widget);
      await alice.delete(CustomResourceDefinition, { name: `widgets.${Widget.group}` });
    },
  },
  "a finalizer's removal": {
    kind: "Secret",
    record: { ...by("alice", "Requested"), removedBy: "bob", removedFinalizers: [FINALIZER] },
    async act({ create, it }) {
      await create(Secret, { metadata: { finalizers: [FINALIZER] } });
      await alice.delete(Secret, it);
      await as("bob").patch(Secret, it, { metadata: { finalizers: null } });
    },
  },
  "a time to live": {
    kind: "Job",
    record: by(CONTROLLERS, "TTLExpired"),
    async act({ create, firstPod }) {
      await create(Job, {
        spec: { ttlSecondsAfterFinished: 0, template: { spec: { containers, restartPolicy: "Never" } } },
      });
      await client.patch(
        Pod,
        (await firstPod()).metadata,
        { status: { phase: "Succeeded" } },
        { subresource: "status" },
      );
    },
  },
  "a node's taint": {
    record: by(CONTROLLERS, "TaintEviction", "Node", "does not tolerate"),
    async act({ pod, node }) {
      const name = await node();
      await pod({ nodeName: name });
      await alice.patch(Node, { name }, { spec: { taints: [{ key: "example.com/repair", effect: "NoExecute" }] } });
    },
  },
  "a lost node": {
    record: by(CONTROLLERS, "NodeOutOfService", "Node"),
    async act({ pod, node }) {
      const name = await node();
      await pod({ nodeName: name });
      const taints = [{ key: "node.kubernetes.io/out-of-service", effect: "NoExecute" }];
      await alice.patch(Node, { name }, { spec: { taints } });
    },
    wait: inTime,
  },
  "a deleted Node": {
    record: by(CONTROLLERS, "NodeDeleted", "Node"),
    leadsTo: "alice",
    async act({ pod, node }) {
      const name = await node();
      await pod({ nodeName: name });
      await alice.delete(Node, { name });
    },
    wait: inTime,
  },
};

test.each(Object.entries(PATHS))("a deletion through %s is recorded", async (_, { kind = "Pod", ...path }) => {
  const props = await scene();
  await path.act(props);
  const record = await recordOf(props.namespace, kind, path.wait);
  expect(record).toMatchObject(path.record);
  if (!path.leadsTo) return;
  const { causedBy } = record.cause;
  const fieldSelector = `object.kind=${causedBy.kind},object.name=${causedBy.name}`;
  const { namespace } = causedBy;
  const { items } = await client.list(namespace ? DeletionRecord : ClusterDeletionRecord, { namespace, fieldSelector });
  expect(items).toMatchObject([{ requestedBy: path.leadsTo }]);
});

describe("an operator that is deleted with what it must finalize", () => {
  const finalizers = [FINALIZER];
  const untilMarked = (resource, key, reader = client) =>
    until(async () => expect((await reader.get(resource, key)).metadata.deletionTimestamp).toBeDefined());
  const finalize = (resource, key) => client.patch(resource, key, { metadata: { finalizers: null } });

  async function deleteNamespaceOfOperator(cluster) {
    const { create, pod, customKind, namespace, it } = await cluster.scene();
    const Widget = await customKind();
    await create(Widget, { metadata: { finalizers } });
    await pod();
    await create(ConfigMap);
    await cluster.client.delete(Namespace, { name: namespace });
    await untilMarked(Widget, it, cluster.client);
    return { Widget, namespace, it };
  }

  test("keeps its pod in a deleted namespace until it has finished, and the namespace says so", async () => {
    const { Widget, namespace, it } = await deleteNamespaceOfOperator({ scene, client });
    await inTime(async () => {
      const { status } = await client.get(Namespace, { name: namespace });
      expect(findCondition(status.conditions, "Waiting")).toMatchObject({
        reason: "OperatorFinalizing",
        message: expect.stringContaining(`it is held by the finalizer ${FINALIZER}`),
      });
    });
    for (const resource of [Pod, ConfigMap]) expect(await client.find(resource, it)).toBeDefined();
    await finalize(Widget, it);
    await untilGone(Namespace, { name: namespace });
  });

  test("loses its pod after 30 s, and never its finalizer", async () => {
    const { Widget, namespace, it } = await deleteNamespaceOfOperator({ scene, client });
    clock.advance(30_000);
    expect((await recordOf(namespace, "Pod")).cause.message).toContain("it was not finalized within 30 s");
    await untilGone(ConfigMap, it);
    expect((await client.get(Widget, it)).metadata.finalizers).toEqual(finalizers);
  });

  test("loses its pod first under the upstream profile", async () => {
    const upstream = await startCluster("upstream");
    onTestFinished(upstream.stop);
    const { it } = await deleteNamespaceOfOperator(upstream);
    expect(await upstream.client.find(Pod, it)).toBeUndefined();
  });

  test.each([
    ["it has finished", finalize],
    ["30 s have passed", () => clock.advance(30_000)],
  ])("is collected, with its rights, only once %s", async (_, end) => {
    const { create, pod, customKind, namespace, it } = await scene();
    const Widget = await customKind();
    const metadata = { ownerReferences: [controlledBy(await create(Secret))] };
    const roleRef = { apiGroup: Role.group, kind: "Role", name: "it" };
    await create(ServiceAccount, { metadata });
    await create(Role, { metadata, rules: [{ apiGroups: [Widget.group], resources: ["*"], verbs: ["update"] }] });
    await create(RoleBinding, { metadata, roleRef, subjects: [{ kind: "ServiceAccount", ...it }] });
    await pod({ serviceAccountName: "it" }, metadata);
    await pod({}, { ...metadata, name: "bystander" });
    await create(Widget, { metadata: { ...metadata, finalizers } });

    await alice.delete(Secret, it);
    await untilMarked(Widget, it);
    await untilGone(Pod, { namespace, name: "bystander" });
    await inTime(async () => {
      const { status } = await client.get(Pod, it);
      expect(findCondition(status.conditions, "DeletionWaiting")?.reason).toBe("OperatorFinalizing");
    });
    const parts = [Pod, ServiceAccount, Role, RoleBinding];
    for (const resource of parts) expect(await client.find(resource, it)).toBeDefined();
    await end(Widget, it);
    for (const resource of parts) await untilGone(resource, it);
  });
});
