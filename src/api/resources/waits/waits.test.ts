import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { startTestApi } from "../../../../test/support/api.ts";
import { attempt } from "../../../../test/support/cluster.ts";
import { until } from "../../../../test/support/until.ts";
import { Informer } from "../../../client/informer.ts";
import { Informers } from "../../../client/informers.ts";
import { namespaceController } from "../../../controllers/namespace/controller.ts";
import { waitReportCollector } from "../../../controllers/wait-reports/controller.ts";
import { ManualClock } from "../../../model/clock.ts";
import { ConfigMap, Namespace, Node, Secret, Service } from "../../../model/generated/core-v1.ts";
import { RoleBinding } from "../../../model/generated/rbac-v1.ts";
import { WaitReport, Waits } from "../../../model/waits.ts";
import { runController } from "../../../reconcile/loop.ts";

const clock = new ManualClock();
const { api, client, store, overHttp, dir, kubeconfig, loopEnvironment, stop } = await startTestApi({ clock });
afterAll(stop);

/** Controllers for which an object waits as long as it has the label `blocked`. Returns a function that stops them. */
function startControllers() {
  const stopped = new AbortController();
  const signal = AbortSignal.any([stopped.signal, loopEnvironment.signal]);
  const environment = { ...loopEnvironment, signal, informers: new Informers({ client, clock, signal }) };
  for (const resource of [Service, Node, ConfigMap, Secret]) {
    const selects = ({ metadata }) => !!metadata.labels?.blocked;
    const decide = ({ metadata }) => ({ wait: { reason: metadata.labels.blocked, message: "It is blocked.", on: [] } });
    runController({ name: "test", resource, waitCondition: "TestWaiting", selects, decide }, environment);
  }
  runController(waitReportCollector, environment);
  runController(namespaceController, environment);
  return () => stopped.abort();
}
let stopControllers = startControllers();

async function block(resource, namespace, name, metadata = {}) {
  if (namespace && !(await client.find(Namespace, { name: namespace })))
    await client.create(Namespace, { metadata: { name: namespace } });
  const spec = resource === Service && { spec: { ports: [{ port: 80 }] } };
  const labels = { blocked: "Blocked" };
  return (await client.create(resource, { metadata: { namespace, name, labels, ...metadata }, ...spec })).metadata;
}
const relabel = (resource, key, blocked) => client.patch(resource, key, { metadata: { labels: { blocked } } });
const namesIn = ({ items }) => items.map(({ metadata }) => metadata.name);
const untilListed = (namespace, ...names) =>
  until(async () => {
    clock.advance(500);
    expect(namesIn(await client.list(Waits, { namespace }))).toEqual(names);
  });

await block(Service, "shop", "web");
await block(Secret, "shop", "key");
await block(ConfigMap, "shop", "settings");
await block(Node, undefined, "node-1");
await untilListed("shop", "configmap.settings:test", "secret.key:test", "service.web:test");
await untilListed("default", "node.node-1:test");

test("kubectl lists the waits of kinds with conditions and without, and gets one by name", async () => {
  const env = { KUBECONFIG: kubeconfig, KUBECACHEDIR: join(dir, "cache") };
  const { stdout } = await attempt(["kubectl", "get", "waits", "-A", "--field-selector=object.kind!=Secret"], { env });
  const lines = stdout.trim().split("\n");
  const age = expect.stringMatching(/^\d/);
  expect(lines.map((line) => line.split(/ {2,}/))).toEqual([
    ["NAMESPACE", "NAME", "REASON", "AGE", "MESSAGE"],
    ["default", "node.node-1:test", "Blocked", age, "It is blocked."],
    ["shop", "configmap.settings:test", "Blocked", age, "It is blocked."],
    ["shop", "service.web:test", "Blocked", age, "It is blocked."],
  ]);
  expect(await overHttp().get(Waits, { namespace: "shop", name: "secret.key:test" })).toMatchObject({
    metadata: { labels: { blocked: "Blocked" } },
    object: { kind: "Secret", namespace: "shop", name: "key" },
    resource: "secrets",
    condition: "TestWaiting",
  });
});

test("a viewer sees the waits of what they may read, and no report", async () => {
  const roleRef = { apiGroup: RoleBinding.group, kind: "ClusterRole", name: "view" };
  const subjects = [{ kind: "User", name: "viewer" }];
  for (const namespace of ["shop", "default"])
    await client.create(RoleBinding, { metadata: { namespace, name: "viewer" }, roleRef, subjects });
  const as = (name) => api.clientFor({ name, groups: ["system:authenticated"] });
  const readable = ["configmap.settings:test", "service.web:test"];
  expect(namesIn(await as("viewer").list(Waits))).toEqual(readable);
  const watched = [];
  const initial = { sendInitialEvents: true, resourceVersionMatch: "NotOlderThan", allowWatchBookmarks: true };
  for await (const { type, object } of as("viewer").watch(Waits, initial)) {
    if (type === "BOOKMARK") break;
    watched.push(object.metadata.name);
  }
  expect(watched.toSorted()).toEqual(readable);
  expect(await as("viewer").find(Waits, { namespace: "shop", name: "secret.key:test" })).toBeUndefined();
  expect(namesIn(await as("stranger").list(Waits))).toEqual([]);
  await expect(as("viewer").list(WaitReport)).rejects.toThrow("cannot list");
  await expect(client.delete(Waits, { namespace: "shop", name: readable[0] })).rejects.toThrow("does not allow");
});

test.for([Service, ConfigMap])("a watch sees the wait of a $kind begin, change and end", async (resource) => {
  const namespace = `watch-${resource.plural}`;
  const name = `${resource.kind.toLowerCase()}.a:test`;
  const { resourceVersion } = (await client.list(Waits, { namespace })).metadata;
  const informer = new Informer(Waits, { ...loopEnvironment, client: overHttp() }, { namespace });
  const untilReasons = (...reasons) =>
    until(() => expect(informer.table.all().map((it) => it.reason)).toEqual(reasons));
  await informer.loaded();
  const key = await block(resource, namespace, "a");
  await untilListed(namespace, name);
  await untilReasons("Blocked");
  await relabel(resource, key, "Other");
  await untilReasons("Other");
  await relabel(resource, key, null);
  await untilReasons();

  const replayed = [];
  for await (const { type, object } of client.watch(Waits, { namespace, resourceVersion })) {
    replayed.push(`${type} ${object.reason}`);
    if (type === "DELETED") break;
  }
  expect([replayed[0], ...new Set(replayed.slice(-2))]).toEqual(["ADDED Blocked", "MODIFIED Other", "DELETED Other"]);
});

test("after a restart a wait keeps its age, and those that ended meanwhile are gone", async () => {
  await block(ConfigMap, "restart", "a");
  const ended = await block(ConfigMap, "restart", "b");
  const deleted = await block(ConfigMap, "restart", "c");
  await untilListed("restart", "configmap.a:test", "configmap.b:test", "configmap.c:test");
  const [before] = (await client.list(Waits, { namespace: "restart" })).items;
  stopControllers();
  await relabel(ConfigMap, ended, null);
  await client.delete(ConfigMap, deleted);
  stopControllers = startControllers();
  await untilListed("restart", "configmap.a:test");
  expect((await client.list(Waits, { namespace: "restart" })).items).toEqual([before]);
});

test("waits are shown in a namespace that is being deleted, do not hold it up, and leave no record", async () => {
  const namespace = "leaving";
  const key = await block(ConfigMap, namespace, "a", { labels: {}, finalizers: ["example.com/hold"] });
  await client.delete(Namespace, { name: namespace });
  await relabel(ConfigMap, key, "Blocked");
  await untilListed(namespace, "configmap.a:test", "namespace.leaving");
  await client.patch(ConfigMap, key, { metadata: { finalizers: null } });
  await until(async () => expect(await client.find(Namespace, { name: namespace })).toBeUndefined());
  await untilListed(namespace);
  const records = await store.deletionRecords({ namespace: "" });
  expect(records.map(({ object }) => object.kind)).toEqual(["Namespace"]);
});

test("a report must name its object", async () => {
  const report = { metadata: { name: "bad" }, resource: "secrets", condition: "Waiting", reason: "Blocked" };
  await expect(client.create(WaitReport, report)).rejects.toThrow("object.uid: Required value");
});
