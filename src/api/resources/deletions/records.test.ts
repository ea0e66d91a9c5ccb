import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { startTestApi } from "../../../../test/support/api.ts";
import { attempt } from "../../../../test/support/cluster.ts";
import { until } from "../../../../test/support/until.ts";
import { namespaceController } from "../../../controllers/namespace/controller.ts";
import { ManualClock } from "../../../model/clock.ts";
import { ClusterDeletionRecord, DeletionRecord } from "../../../model/deletion.ts";
import { ConfigMap, Namespace, Secret } from "../../../model/generated/core-v1.ts";
import { Role, RoleBinding } from "../../../model/generated/rbac-v1.ts";
import { runController } from "../../../reconcile/loop.ts";
import { RECORD_BOUNDS } from "../../../store/deletions.ts";

const clock = new ManualClock();
const { api, client, overHttp, dir, kubeconfig, loopEnvironment, stop } = await startTestApi({ clock });
afterAll(stop);
runController(namespaceController, loopEnvironment);

const as = (name, extra) => api.clientFor({ name, groups: ["system:authenticated"], extra });
const namesIn = ({ items }) => items.map(({ object }) => object.name);

async function createAndDelete(resource, namespace, name, labels) {
  const { metadata } = await client.create(resource, { metadata: { namespace, name, labels } });
  await client.delete(resource, metadata);
  clock.advance(1000);
  return metadata;
}

function bind(namespace, name, role, kind = "ClusterRole") {
  const roleRef = { apiGroup: Role.group, kind, name: role };
  const metadata = { namespace, name: name.replaceAll(":", "-") };
  return client.create(RoleBinding, { metadata, roleRef, subjects: [{ kind: "User", name }] });
}

for (const name of ["a", "a-b"]) await client.create(Namespace, { metadata: { name } });
const one = await createAndDelete(ConfigMap, "a", "one", { app: "web" });
await createAndDelete(ConfigMap, "a-b", "three");
await createAndDelete(Secret, "a", "two");
const oneKey = { namespace: "a", name: `one.${one.uid.slice(0, 8)}` };

test("kubectl prints the records, oldest first", async () => {
  const env = { KUBECONFIG: kubeconfig, KUBECACHEDIR: join(dir, "cache") };
  const { stdout } = await attempt(["kubectl", "get", "deletionrecords", "-n", "a", "--chunk-size=1"], { env });
  const lines = stdout.trim().split("\n");
  expect(lines.map((line) => line.split(/ {2,}/))).toEqual([
    ["NAME", "KIND", "REASON", "CAUSED BY", "REQUESTED BY", "STATE", "AGE"],
    [oneKey.name, "ConfigMap", "Requested", "<none>", "admin", "Gone", "3s"],
    [expect.stringMatching(/^two\./), "Secret", "Requested", "<none>", "admin", "Gone", "1s"],
  ]);
});

test.each([
  [{}, ["one", "two", "three"]],
  [{ fieldSelector: "object.kind=ConfigMap" }, ["one", "three"]],
  [{ fieldSelector: "object.name=two" }, ["two"]],
  [{ fieldSelector: `object.uid=${one.uid}` }, ["one"]],
  [{ labelSelector: "app=web" }, ["one"]],
])("pages across namespaces select by %j", async (selection, expected) => {
  const remote = overHttp();
  const pages = [await remote.list(DeletionRecord, { ...selection, limit: 1 })];
  while (pages.at(-1).metadata.continue)
    pages.push(await remote.list(DeletionRecord, { ...selection, limit: 1, continue: pages.at(-1).metadata.continue }));
  expect(pages.map(namesIn)).toEqual(expected.map((name) => [name]));
});

test("not even the administrator can write a record", async () => {
  const record = await client.get(DeletionRecord, oneKey);
  const writes = await Promise.allSettled([
    client.create(DeletionRecord, record),
    client.update(DeletionRecord, record),
    client.patch(DeletionRecord, oneKey, { requestedBy: "mallory" }),
    client.delete(DeletionRecord, oneKey),
    client.deleteAll(DeletionRecord, { namespace: "a" }),
  ]);
  expect(writes.map(({ reason }) => reason?.status.code)).toEqual(Array(5).fill(405));
});

test("a user sees the records of what they may read, and no others", async () => {
  await bind("a", "viewer", "view");
  expect(namesIn(await as("viewer").list(DeletionRecord))).toEqual(["one"]);
  expect(await as("viewer").find(DeletionRecord, oneKey)).toBeDefined();
  expect(await as("stranger").find(DeletionRecord, oneKey)).toBeUndefined();
  const anonymous = api.clientFor({ name: "system:anonymous", groups: ["system:unauthenticated"] });
  await expect(anonymous.list(DeletionRecord)).rejects.toThrow("forbidden");
});

test("a deleted namespace's records stay with its last members, and not with whoever takes its name", async () => {
  const namespace = "shop";
  const robot = "system:serviceaccount:shop:default";
  await client.create(Namespace, { metadata: { name: namespace } });
  const rules = [{ apiGroups: [""], resources: ["secrets"], verbs: ["get"] }];
  await client.create(Role, { metadata: { namespace, name: "keys" }, rules });
  await bind(namespace, "keeper", "keys", "Role");
  for (const name of ["member", "dismissed", robot]) await bind(namespace, name, "view");
  await client.delete(RoleBinding, { namespace, name: "dismissed" });
  await createAndDelete(ConfigMap, namespace, "plans");
  await createAndDelete(Secret, namespace, "key");
  await client.delete(Namespace, { name: namespace });
  await until(async () => expect(await client.find(Namespace, { name: namespace })).toBeUndefined());
  await client.create(Namespace, { metadata: { name: namespace } });
  await bind(namespace, "successor", "admin");

  const seenBy = async (user) => [
    ...namesIn(await user.list(DeletionRecord, { namespace })),
    ...namesIn(await user.list(ClusterDeletionRecord)),
  ];
  expect(await seenBy(as("member"))).toEqual(["plans", "shop"]);
  expect(await seenBy(as("keeper"))).toEqual(["key"]);
  expect(await seenBy(as("member", { "scopes.authorization.openshift.io": ["user:info"] }))).toEqual([]);
  for (const name of ["dismissed", "successor", robot]) expect(await seenBy(as(name))).toEqual([]);
  expect(await seenBy(client)).toEqual(expect.arrayContaining(["plans", "key", "shop"]));
});

test("a record is no longer served once it is too old", async () => {
  clock.advance(RECORD_BOUNDS.ageMs + 1);
  expect(namesIn(await client.list(DeletionRecord))).toEqual([]);
});
