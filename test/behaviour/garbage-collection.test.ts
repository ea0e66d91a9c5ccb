import { expect } from "vitest";
import { CustomResourceDefinition } from "../../src/model/generated/apiextensions-v1.ts";
import { Deployment, ReplicaSet } from "../../src/model/generated/apps-v1.ts";
import { ConfigMap, Pod, ReplicationController } from "../../src/model/generated/core-v1.ts";
import { controlledBy } from "../../src/model/object.ts";
import { behaviour } from "../support/behaviour.ts";
import { conditionOf, names, NOWHERE, template, untilEvent, untilPods, workload } from "../support/workloads.ts";

const pending = (name, replicas, spec) => workload(name, replicas, { template: template(name, {}, NOWHERE), ...spec });
const replicated = (name, replicas) => pending(name, replicas, { selector: { app: name } });
const ownedBy = (...owners) => ({
  ownerReferences: owners.map((owner) => ({ ...controlledBy(owner), controller: undefined })),
});
const all = async (t, resource) => (await t.client.list(resource, { namespace: t.namespace })).items;

behaviour("deleting an owner takes its dependents, and theirs", [57, 58], async (t) => {
  await t.create(Deployment, pending("web", 2));
  await t.create(ReplicationController, replicated("old", 2));
  await t.untilList(Pod, {}, (pods) => pods.length === 4);

  await t.remove(Deployment, "web");
  await t.remove(ReplicationController, "old", { propagationPolicy: "Background" });
  await t.untilList(ReplicaSet, {}, (sets) => sets.length === 0);
  await t.untilList(Pod, {}, (pods) => pods.length === 0);
});

behaviour("orphaned dependents stay, with no reference to their owner", [62, 63], async (t) => {
  await t.create(Deployment, pending("web", 1));
  await t.create(ReplicationController, replicated("old", 5));
  await untilPods(t, "web", 1);
  const pods = await untilPods(t, "old", 5);

  await t.remove(Deployment, "web", { propagationPolicy: "Orphan" });
  await t.remove(ReplicationController, "old", { propagationPolicy: "Orphan" });
  await t.untilGone(Deployment, "web");
  await t.untilGone(ReplicationController, "old");
  expect((await all(t, ReplicaSet)).map(({ metadata }) => metadata.ownerReferences)).toEqual([undefined]);
  expect(names(await untilPods(t, "old", 5, ({ metadata }) => !metadata.ownerReferences))).toEqual(names(pods));
});

behaviour(
  "an owner deleted in the foreground outlives its dependents, but for those with another owner",
  [59, 61],
  async (t) => {
    const owner = await t.create(ReplicationController, replicated("old", 4));
    const other = await t.create(ConfigMap, { metadata: { name: "other" } });
    const [shared, slow] = await untilPods(t, "old", 4);
    await t.patch(Pod, shared, { metadata: ownedBy(other) }, { type: "strategic" });
    await t.patch(Pod, slow, { metadata: { finalizers: ["example.com/hold"] } });

    await t.remove(ReplicationController, owner, { propagationPolicy: "Foreground" });
    await t.until(Pod, slow, ({ metadata }) => metadata.deletionTimestamp);
    await t.untilList(Pod, {}, (pods) => pods.length === 2);
    expect((await t.get(ReplicationController, owner)).metadata.finalizers).toEqual(["foregroundDeletion"]);

    await t.patch(Pod, slow, { metadata: { finalizers: null } });
    await t.untilGone(ReplicationController, owner);
    expect(await all(t, Pod)).toMatchObject([
      { metadata: { name: shared.metadata.name, ownerReferences: [{ name: "other" }] } },
    ]);
  },
);

behaviour("a cycle of owners does not block a foreground deletion", [60], async (t) => {
  const draft = (name) => ({ metadata: { name }, spec: template(name, {}, NOWHERE).spec });
  const pods = await Promise.all(["a", "b", "c"].map((name) => t.create(Pod, draft(name))));
  for (const [index, pod] of pods.entries()) await t.patch(Pod, pod, { metadata: ownedBy(pods.at(index - 1)) });
  await t.remove(Pod, "a", { propagationPolicy: "Foreground" });
  await t.untilList(Pod, {}, (left) => left.length === 0);
});

behaviour("an owner in another namespace, or a later one of the same name, counts as absent", [], async (t) => {
  const namespace = await t.createNamespace();
  const distant = await t.create(ConfigMap, { metadata: { namespace, name: "owner" } });
  const namesake = await t.create(ConfigMap, { metadata: { name: "owner" } });
  await t.create(ConfigMap, { metadata: { name: "kept", ...ownedBy(namesake) } });
  const dependent = await t.create(ConfigMap, { metadata: { name: "dependent", ...ownedBy(distant) } });

  await t.untilGone(ConfigMap, dependent);
  expect((await untilEvent(t, dependent, "OwnerRefInvalidNamespace")).type).toBe("Warning");
  expect(names(await all(t, ConfigMap)).filter((name) => !name.endsWith("-ca.crt"))).toEqual(["kept", "owner"]);
});

behaviour("a custom kind owns and is owned like any other", [], async (t) => {
  const Widget = {
    group: `${t.namespace}.example.com`,
    version: "v1",
    kind: "Widget",
    plural: "widgets",
    namespaced: true,
  };
  const versions = [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } }];
  const definition = await t.create(CustomResourceDefinition, {
    metadata: { name: `widgets.${Widget.group}` },
    spec: { group: Widget.group, scope: "Namespaced", names: { kind: "Widget", plural: "widgets" }, versions },
  });
  await t.until(CustomResourceDefinition, definition, (it) => conditionOf(it, "Established")?.status === "True");

  const top = await t.create(ConfigMap, { metadata: { name: "top" } });
  const widget = await t.eventually(() => t.create(Widget, { metadata: { name: "middle", ...ownedBy(top) } }));
  await t.create(ConfigMap, { metadata: { name: "bottom", ...ownedBy(widget) } });
  await t.remove(ConfigMap, top);
  await t.untilGone(ConfigMap, "bottom");
  expect(await all(t, Widget)).toEqual([]);
});
