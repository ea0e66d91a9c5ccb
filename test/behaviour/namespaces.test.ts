import { expect } from "vitest";
import { ConfigMap, Event, Namespace, Pod, Service, ServiceAccount } from "../../src/model/generated/core-v1.ts";
import { behaviour, podSpec } from "../support/behaviour.ts";
import { conditionOf, NOWHERE } from "../support/workloads.ts";

behaviour("a deleted namespace takes its pods and Services with it", [67, 68], async (t) => {
  const namespace = await t.createNamespace();
  await t.untilReady(await t.create(Pod, { metadata: { namespace, name: "web" }, spec: podSpec() }));
  await t.create(Service, {
    metadata: { namespace, name: "web" },
    spec: { selector: { app: "web" }, ports: [{ port: 80 }] },
  });

  await t.remove(Namespace, namespace);
  await t.untilGone(Namespace, namespace);
  await t.createNamespace({ name: namespace });
  for (const kind of [Pod, Service, Event]) expect((await t.client.list(kind, { namespace })).items).toEqual([]);
});

behaviour("nothing else in a namespace is deleted while a pod remains", [70], async (t) => {
  const namespace = await t.createNamespace();
  const metadata = { namespace, name: "held" };
  const pod = await t.create(Pod, {
    metadata: { ...metadata, finalizers: ["example.com/hold"] },
    spec: podSpec({}, NOWHERE),
  });
  await t.create(ConfigMap, { metadata });

  await t.remove(Namespace, namespace);
  const held = await t.until(Namespace, namespace, (it) => conditionOf(it, "NamespaceDeletionContentFailure"));
  expect(held.status.phase).toBe("Terminating");
  expect(conditionOf(held, "NamespaceDeletionContentFailure").status).toBe("False");
  expect((await t.get(Pod, pod)).metadata.deletionTimestamp).toBeDefined();
  expect((await t.get(ConfigMap, metadata)).metadata.deletionTimestamp).toBeUndefined();

  await t.patch(Pod, pod, { metadata: { finalizers: null } });
  await t.untilGone(Namespace, namespace);
});

behaviour(
  "a terminating namespace names the object and the finalizer that hold it",
  [],
  async (t) => {
    const namespace = await t.createNamespace();
    const object = await t.create(ConfigMap, {
      metadata: { namespace, name: "held", finalizers: ["example.com/hold"] },
    });
    await t.remove(Namespace, namespace);
    const held = await t.until(
      Namespace,
      namespace,
      (it) => conditionOf(it, "Waiting")?.message === "ConfigMap held is held by the finalizer example.com/hold",
    );
    expect(
      ["NamespaceContentRemaining", "NamespaceFinalizersRemaining"].map((type) => conditionOf(held, type).message),
    ).toEqual([
      "Some resources are remaining: configmaps. has 1 resource instances",
      "Some content in the namespace has finalizers remaining: example.com/hold in 1 resource instances",
    ]);

    await t.patch(ConfigMap, object, { metadata: { finalizers: null } });
    await t.untilGone(Namespace, namespace);
  },
  { underwayOnly: "upstream does not say what an object waits for" },
);

behaviour("a namespace is updated and patched, and so is its status", [65, 66, 69], async (t) => {
  await t.edit(Namespace, t.namespace, ({ metadata }) => (metadata.labels.updated = "yes"));
  await t.patch(Namespace, t.namespace, { metadata: { labels: { patched: "yes" } } }, { type: "strategic" });
  const status = { subresource: "status" };
  await t.patch(Namespace, t.namespace, { status: { conditions: [{ type: "Patched", status: "True" }] } }, status);
  await t.edit(Namespace, t.namespace, (it) => it.status.conditions.push({ type: "Updated", status: "True" }), status);
  expect(await t.get(Namespace, t.namespace)).toMatchObject({
    metadata: { labels: { updated: "yes", patched: "yes" } },
    status: { phase: "Active", conditions: [{ type: "Patched" }, { type: "Updated" }] },
  });
});

behaviour("another party's finalizer keeps an emptied namespace until that party removes it", [64], async (t) => {
  const namespace = await t.createNamespace();
  const finalize = (change) => t.edit(Namespace, namespace, change, { subresource: "finalize" });
  const held = await finalize(({ spec }) => spec.finalizers.push("example.com/hold"));
  expect(held.spec.finalizers).toEqual(["kubernetes", "example.com/hold"]);

  await t.remove(Namespace, namespace);
  await t.until(Namespace, namespace, ({ spec }) => spec.finalizers.join() === "example.com/hold");
  await finalize(({ spec }) => (spec.finalizers = []));
  await t.untilGone(Namespace, namespace);
});

behaviour("a namespace's default account and root certificate come back when deleted or changed", [], async (t) => {
  const account = await t.get(ServiceAccount, "default");
  await t.remove(ServiceAccount, account);
  await t.until(ServiceAccount, account, ({ metadata }) => metadata.uid !== account.metadata.uid);

  const { data } = await t.get(ConfigMap, "kube-root-ca.crt");
  expect(data["ca.crt"]).toContain("BEGIN CERTIFICATE");
  await t.patch(ConfigMap, "kube-root-ca.crt", { data: { "ca.crt": "" } });
  await t.until(ConfigMap, "kube-root-ca.crt", (it) => it.data["ca.crt"] === data["ca.crt"]);
  await t.remove(ConfigMap, "kube-root-ca.crt");
  expect((await t.until(ConfigMap, "kube-root-ca.crt")).data).toEqual(data);
});
