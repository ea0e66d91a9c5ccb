import { afterAll, expect, test } from "vitest";
import { startTestApi } from "../../test/support/api.ts";
import { Lease } from "../model/generated/coordination-v1.ts";
import { ConfigMap, Event, Node, Pod, Secret, ServiceAccount } from "../model/generated/core-v1.ts";
import { Template } from "../model/generated/openshift-template-v1.ts";
import { controlledBy } from "../model/object.ts";

const { client, store, overHttp, issue, stop } = await startTestApi();
afterAll(stop);

const namespace = "default";
const recordsOf = (name) => store.deletionRecords({ namespace, name });
await client.create(ServiceAccount, { metadata: { namespace, name: "default" } });

test("a deletion records who asked, with what, and the last state", async () => {
  const { metadata } = await client.create(ConfigMap, { metadata: { namespace, name: "plain" }, data: { a: "1" } });
  await overHttp({ userAgent: "kubectl/v1.34.3 (linux/amd64)" }).delete(ConfigMap, metadata);
  expect(await recordsOf("plain")).toMatchObject([
    {
      object: { kind: "ConfigMap", namespace, name: "plain", uid: metadata.uid },
      resource: "configmaps",
      requestedBy: "admin",
      removedBy: "admin",
      cause: { reason: "Requested", message: "Deleted through the API with kubectl/v1.34.3." },
      lastState: { data: { a: "1" } },
    },
  ]);
});

test("a pod's record keeps who asked and why when its node finishes the deletion", async () => {
  const spec = { nodeName: "n1", containers: [{ name: "c", image: "i" }] };
  const { metadata } = await client.create(Pod, { metadata: { namespace, name: "graceful" }, spec });
  const cause = {
    reason: "ScaleDown",
    message: "from 2 to 1 · ü",
    causedBy: { apiVersion: "apps/v1", kind: "ReplicaSet", name: "web" },
  };

  await overHttp().delete(Pod, metadata, { cause });
  const [pending] = await recordsOf("graceful");
  expect(pending).toMatchObject({ requestedBy: "admin", cause });
  expect(pending.removedAt).toBeUndefined();

  await overHttp(issue("system:node:n1", "system:nodes")).delete(Pod, metadata, { gracePeriodSeconds: 0 });
  expect(await recordsOf("graceful")).toMatchObject([{ requestedBy: "admin", cause, removedBy: "system:node:n1" }]);
});

test("the update that takes away the last finalizer completes the record", async () => {
  const { metadata } = await client.create(ConfigMap, {
    metadata: { namespace, name: "held", finalizers: ["example.com/hold"] },
  });
  await client.delete(ConfigMap, metadata);
  await overHttp(issue("operator", "system:masters")).patch(ConfigMap, metadata, { metadata: { finalizers: null } });
  expect(await client.find(ConfigMap, metadata)).toBeUndefined();
  expect(await recordsOf("held")).toMatchObject([
    { requestedBy: "admin", removedBy: "operator", cause: { reason: "Requested" } },
  ]);
});

test("a record holds no Secret data, literal environment value, key or last-applied copy", async () => {
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "hunter2" };
  const metadata = { namespace, name: "private", annotations };
  await client.create(Secret, { metadata, stringData: { user: "hunter2" } });
  await client.create(Pod, {
    metadata,
    spec: { containers: [{ name: "c", image: "i", env: [{ name: "DB", value: "hunter2" }] }] },
  });
  await client.create(ConfigMap, {
    metadata,
    data: { pem: "-----BEGIN EC PRIVATE KEY-----\nhunter2", apiToken: "hunter2" },
  });
  for (const resource of [Secret, Pod, ConfigMap]) await client.delete(resource, metadata);

  const records = await recordsOf("private");
  expect(records.map(({ object }) => object.kind)).toEqual(["ConfigMap", "Pod", "Secret"]);
  expect(JSON.stringify(records)).not.toMatch(/hunter2|aHVudGVyMg/);
  expect(records[1].lastState.spec.containers[0].env).toEqual([{ name: "DB", value: "(omitted)" }]);
});

test("Events, Leases and dry runs leave no record", async () => {
  const metadata = { namespace, name: "unrecorded" };
  await client.create(Lease, { metadata, spec: {} });
  await client.create(Event, { metadata, involvedObject: { namespace } });
  await client.create(ConfigMap, { metadata });
  await Promise.all([
    client.delete(Lease, metadata),
    client.delete(Event, metadata),
    client.delete(ConfigMap, metadata, { dryRun: ["All"] }),
  ]);
  expect(await recordsOf("unrecorded")).toEqual([]);
  expect(await client.find(ConfigMap, metadata)).toBeDefined();
});

test("a record holds no template's values or Secrets, and no encoded DeploymentConfig", async () => {
  const annotations = { "openshift.io/encoded-deployment-config": "hunter2" };
  const { metadata } = await client.create(Template, {
    metadata: { namespace, name: "shop", annotations },
    parameters: [{ name: "PIN", value: "hunter2" }],
    objects: [{ kind: "Secret", stringData: { pin: "hunter2" } }],
  });
  await client.delete(Template, metadata);
  const [{ lastState }] = await recordsOf("shop");
  expect(lastState.objects).toEqual([{ kind: "Secret", stringData: { pin: "(omitted)" } }]);
  expect(JSON.stringify(lastState)).not.toContain("hunter2");
});

test("an Event that is deleted in the foreground waits for no collector", async () => {
  const { metadata } = await client.create(Event, {
    metadata: { namespace, name: "e" },
    involvedObject: { namespace },
  });
  await client.delete(Event, metadata, { propagationPolicy: "Foreground" });
  expect(await client.find(Event, metadata)).toBeUndefined();
});

test("a write is warned of each owner reference that it adds and that will not hold", async () => {
  const warnings = [];
  const writer = overHttp({ onWarning: (warning) => warnings.push(warning) });
  const owner = controlledBy(await client.create(Secret, { metadata: { namespace, name: "owner" } }));
  const warned = async (resource, place, reference) => {
    const metadata = { namespace: place, generateName: "owned-", ownerReferences: [reference] };
    const created = await writer.create(resource, { metadata });
    await writer.patch(resource, created.metadata, { metadata: { labels: { touched: "yes" } } });
    return warnings.splice(0);
  };
  const saying = (pattern) => [expect.stringMatching(pattern)];

  expect(await warned(ConfigMap, namespace, owner)).toEqual([]);
  expect(await warned(ConfigMap, "kube-public", owner)).toEqual(saying(/no other namespace counts.*will delete/));
  expect(await warned(Node, undefined, owner)).toEqual(saying(/cannot own an object that is not.*never delete/));
  expect(await warned(ConfigMap, namespace, { ...owner, kind: "Pod" })).toEqual(saying(/a Secret.*will delete/));
  expect(await warned(ConfigMap, namespace, { ...owner, kind: "secret" })).toEqual(saying(/a Secret.*never delete/));
  expect(await warned(ConfigMap, namespace, { ...owner, apiVersion: "example.com/v1", uid: "far" })).toEqual([]);
});
