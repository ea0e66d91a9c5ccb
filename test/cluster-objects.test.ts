// What the cluster says about itself, and its rolling restart, on a real API with no agents.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startClusterControllers } from "../src/controllers/cluster-version/start.ts";
import { Alert } from "../src/model/alerts.ts";
import { findCondition } from "../src/model/conditions.ts";
import { Node, Pod, ServiceAccount } from "../src/model/generated/core-v1.ts";
import { ClusterOperator, ClusterVersion, Infrastructure } from "../src/model/generated/openshift-config-v1.ts";
import { PodDisruptionBudget } from "../src/model/generated/policy-v1.ts";
import { Restart } from "../src/model/restart.ts";
import { CLUSTER_VERSION } from "../src/model/version.ts";
import { startTestApi } from "./support/api.ts";
import { attempt, run } from "./support/commands.ts";
import { eventually } from "./support/host.ts";

let server, client;
const env = () => ({ KUBECONFIG: server.kubeconfig, KUBECACHEDIR: join(server.dir, "cache") });
const oc = (...args) => run(["oc", ...args], { env: env() });
const conditionOf = async (resource, name, type) =>
  findCondition((await client.find(resource, { name }))?.status?.conditions, type);
const progress = () => conditionOf(ClusterVersion, "version", "Progressing");
const setStatus = (resource, key, status) => client.patch(resource, key, { status }, { subresource: "status" });
const annotate = (resource, key, annotations) => client.patch(resource, key, { metadata: { annotations } });
const READY = { type: "Ready", status: "True" };
const NODES = ["a", "b", "c"];

beforeAll(async () => {
  server = await startTestApi();
  client = server.client;
  startClusterControllers(server.loopEnvironment, {});
  await client.create(ServiceAccount, { metadata: { namespace: "default", name: "default" } });
  for (const name of NODES) await client.create(Node, { metadata: { name }, status: { conditions: [READY] } });
});
afterAll(() => server.stop());

test("oc finds the version, healthy operators and true configuration", async () => {
  await eventually(() => conditionOf(ClusterVersion, "version", "Failing")).toMatchObject({ status: "False" });
  await eventually(async () => (await oc("get", "co")).match(/4\.20\.0 +True +False +False/g)).toHaveLength(11);
  expect(await oc("version")).toContain("Server Version: 4.20.0");
  await eventually(async () => (await client.get(Infrastructure, { name: "cluster" })).status).toMatchObject({
    apiServerURL: server.http.server,
    controlPlaneTopology: "SingleReplica",
    infrastructureTopology: "HighlyAvailable",
  });
  const { items } = JSON.parse(await oc("get", "ingress.config,network,apiserver,proxy", "-o", "json"));
  expect(items).toMatchObject([
    { spec: { domain: "apps.localhost" } },
    { status: { serviceNetwork: ["172.30.0.0/16"] } },
    { kind: "APIServer" },
    { kind: "Proxy" },
  ]);
  const edit = ["oc", "patch", "proxy/cluster", "--type=merge", "-p", '{"spec":{"httpProxy":"http://proxy.test"}}'];
  expect((await attempt(edit, { env: env() })).stderr).toContain("spec.httpProxy: has no effect");
});

test("oc adm inspect follows an operator's related objects", async () => {
  const dump = join(server.dir, "dump");
  await oc("adm", "inspect", "co/ingress", `--dest-dir=${dump}`);
  const paths = ["namespaces/openshift-ingress", "cluster-scoped-resources/config.openshift.io/ingresses/cluster.yaml"];
  expect(paths.filter((path) => !existsSync(join(dump, path)))).toEqual([]);
});

test("nodes that are silent together raise one alert, which degrades an operator until they are back", async () => {
  const held = [
    { type: "Ready", status: "Unknown" },
    { type: "Waiting", status: "True", reason: "NodesSilentTogether" },
  ];
  for (const name of ["a", "b"]) await setStatus(Node, { name }, { conditions: held });
  await eventually(async () => (await client.list(Alert)).items).toMatchObject([
    { rule: "NodesSilentTogether", message: expect.stringContaining("(a, b)") },
  ]);
  await eventually(() => conditionOf(ClusterOperator, "network", "Degraded")).toMatchObject({
    reason: "NodesSilentTogether::NodesNotReady",
  });
  await eventually(() => conditionOf(ClusterOperator, "monitoring", "AlertsFiring")).toMatchObject({ status: "True" });
  expect(await oc("get", "alerts")).toMatch(/nodes-silent-together +critical/);

  for (const name of ["a", "b"]) await setStatus(Node, { name }, { conditions: [READY] });
  await eventually(async () => (await client.list(Alert)).items).toEqual([]);
  await eventually(() => conditionOf(ClusterVersion, "version", "Failing")).toMatchObject({ status: "False" });
});

test("a restart pauses for a budget and for a pod with no place, goes on when each clears, and can be cancelled", async () => {
  const key = (name) => ({ namespace: "default", name });
  const owner = { apiVersion: "apps/v1", kind: "ReplicaSet", name: "web", uid: "web", controller: true };
  const createPod = (name, nodeName, ownerReferences) =>
    client.create(Pod, {
      metadata: { ...key(name), labels: { app: name }, ownerReferences },
      spec: { nodeName, terminationGracePeriodSeconds: 0, containers: [{ name: "main", image: "none" }] },
    });
  const node = (name) => client.get(Node, { name });
  const playAgent = async (name) => {
    await eventually(async () => (await node(name)).metadata.annotations?.[Restart.due]).toBeDefined();
    await annotate(Node, { name }, { [Restart.done]: (await node(name)).metadata.annotations[Restart.due] });
  };
  await createPod("web", "a", [owner]);
  await createPod("ownerless", "a");
  await setStatus(Pod, key("web"), { phase: "Running", conditions: [READY] });
  const spec = { minAvailable: 1, selector: { matchLabels: { app: "web" } } };
  await client.create(PodDisruptionBudget, { metadata: key("web"), spec });
  await setStatus(PodDisruptionBudget, key("web"), { observedGeneration: 1, currentHealthy: 1, desiredHealthy: 1 });
  await client.patch(Node, { name: "b" }, { spec: { unschedulable: true } });

  await expect(annotate(ClusterVersion, CLUSTER_VERSION, { [Restart.requested]: "now" })).rejects.toThrow("a time");
  await annotate(ClusterVersion, CLUSTER_VERSION, { [Restart.requested]: new Date().toISOString() });
  await eventually(progress).toMatchObject({
    reason: "DisruptionBudget",
    message: expect.stringContaining("default/web"),
  });
  expect((await node("a")).spec.unschedulable).toBe(true);

  await createPod("replacement", undefined, [owner]);
  await createPod("unrelated");
  const unschedulable = { type: "PodScheduled", status: "False", reason: "Unschedulable", message: "no room" };
  await setStatus(Pod, key("replacement"), { conditions: [unschedulable] });
  await setStatus(PodDisruptionBudget, key("web"), { disruptionsAllowed: 1 });
  await playAgent("a");
  await eventually(async () => (await progress()).message).toBe(
    "1 of 3 nodes restarted, paused: Pod default/replacement cannot be placed: no room",
  );
  expect(await client.find(Pod, key("web"))).toBeUndefined();
  expect((await client.get(Pod, key("ownerless"))).metadata.deletionTimestamp).toBeUndefined();

  await client.delete(Pod, key("replacement"));
  await playAgent("b");
  await eventually(async () => (await progress()).message).toBe("2 of 3 nodes restarted, restarting c");
  await annotate(ClusterVersion, CLUSTER_VERSION, { [Restart.requested]: null });
  await eventually(progress).toMatchObject({ status: "False" });
  expect((await client.list(Node)).items.map((each) => each.spec.unschedulable)).toEqual([undefined, true, undefined]);
  expect((await client.get(ClusterVersion, CLUSTER_VERSION)).status.history.at(0)).toMatchObject({
    state: "Partial",
    completionTime: expect.any(String),
  });
});
