// A DaemonSet mounts a missing /etc/hostname, and the hosts lose their names. No label follows; and when labels are made
// to collide anyway, the cluster says so wherever it hurts.
import { expect, test } from "vitest";
import { run } from "../support/cluster.ts";
import { testCluster, webDeployment } from "../support/host.ts";
import { conditionOf, inTime } from "../support/node-loss.ts";
import { INCIDENT_TIMEOUT_MS, sized } from "./size.ts";

const FAKE_NODES = sized(3, 39);
const REAL_NODES = ["node-1", "node-2"];
const HOSTNAME = "kubernetes.io/hostname";

function logging() {
  const volumeMounts = [{ name: "hostname", mountPath: "/host-name", readOnly: true }];
  const { selector, template } = webDeployment("logging", 0, "", { volumeMounts }).spec;
  template.spec.volumes = [{ name: "hostname", hostPath: { path: "/etc/hostname" } }];
  template.spec.nodeSelector = { [HOSTNAME]: "node-1" };
  return { apiVersion: "apps/v1", kind: "DaemonSet", metadata: { name: "logging" }, spec: { selector, template } };
}

function routers() {
  const deployment = webDeployment("router", 2, "never served");
  const { selector, template } = deployment.spec;
  const term = { topologyKey: HOSTNAME, labelSelector: selector };
  template.spec.affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  template.spec.nodeSelector = { "underway.dev/fake": "true" };
  return deployment;
}

test("nodes keep their names, and a collision of labels is named", { timeout: INCIDENT_TIMEOUT_MS }, async () => {
  const cluster = await testCluster().start("--nodes", `${REAL_NODES.length}`, "--fake-nodes", `${FAKE_NODES}`);
  const pods = async (app) => (await cluster.get("pods", "-l", `app=${app}`)).items;
  const phases = async (app) => (await pods(app)).map(({ status }) => status.phase);
  const waits = async (app) => (await pods(app)).flatMap((pod) => conditionOf(pod, "Waiting")?.message ?? []);
  const pids = async () => Object.fromEntries((await cluster.status()).components.map(({ name, pid }) => [name, pid]));
  const onNode = async (script) =>
    run(["nsenter", `--target=${(await pids())["node-1"]}`, "--mount", "--uts", "sh", "-ec", script]);
  const nodes = async () => (await cluster.get("nodes")).items;

  // The node's /etc is its own overlay.
  await onNode("test -e /etc/.underway-node; rm /etc/hostname; echo localhost >/proc/sys/kernel/hostname");
  const web = webDeployment("web", 2, "hello");
  const nodeSelectorTerms = [{ matchExpressions: [{ key: "underway.dev/fake", operator: "DoesNotExist" }] }];
  web.spec.template.spec.affinity = {
    nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
  };
  const spec = { minAvailable: 1, selector: web.spec.selector };
  await cluster.apply(logging(), web, {
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata: web.metadata,
    spec,
  });
  await inTime(() => waits("logging")).toEqual([expect.stringContaining("/etc/hostname does not exist")]);
  await onNode("test ! -e /etc/hostname; echo localhost >/etc/hostname");
  await inTime(() => phases("logging")).toEqual(["Running"]);
  await inTime(() => phases("web")).toEqual(["Running", "Running"]);

  await cluster.kubectl("label", "nodes", "-l", "underway.dev/fake=true", "--overwrite", `${HOSTNAME}=localhost`);
  const collidedAtMs = Date.now();
  const collision = expect.stringMatching(`${FAKE_NODES} nodes .* share the label ${HOSTNAME}=localhost`);
  await inTime(async () => (await cluster.status()).alerts).toMatchObject([
    { rule: "HostnameLabelCollision", message: collision },
  ]);
  const alertedAfterMs = Date.now() - collidedAtMs;
  await cluster.apply(routers());
  await inTime(() => waits("router")).toEqual([collision]);
  await inTime(() => cluster.oc("get", "co", "kube-scheduler")).toMatch(
    /4\.20\.0 +True +False +True .* share the label/,
  );

  const before = { pids: await pids(), nodes: await nodes(), logging: await pods("logging") };
  await cluster.underway("restart", "--no-wait");
  await inTime(async () => conditionOf(await cluster.get("clusterversion", "version"), "Progressing")).toMatchObject({
    status: "True",
    reason: "HostnameLabelCollision",
    message: collision,
  });
  expect((await nodes()).filter((node) => node.spec.unschedulable)).toEqual([]);

  // A node whose label is taken away gives itself the right one.
  const following = cluster.tryUnderway("restart");
  await cluster.kubectl("label", "nodes", "-l", "underway.dev/fake=true", `${HOSTNAME}-`);
  const mendedAtMs = Date.now();
  expect(await following).toMatchObject({ code: 0, stdout: expect.stringContaining("Every node has restarted") });
  const restartedAfterMs = Date.now() - mendedAtMs;

  const after = await pids();
  for (const name of ["server", ...REAL_NODES]) expect(after[name]).not.toBe(before.pids[name]);
  expect(
    (await nodes()).map(({ metadata, spec }) => [metadata.uid, metadata.labels[HOSTNAME], spec.unschedulable]),
  ).toEqual(before.nodes.map(({ metadata }) => [metadata.uid, metadata.name, undefined]));
  for (const app of ["router", "web"]) await inTime(() => phases(app)).toEqual(["Running", "Running"]);
  expect(await pods("logging")).toMatchObject([
    { metadata: { uid: before.logging[0].metadata.uid }, status: { containerStatuses: [{ restartCount: 0 }] } },
  ]);
  expect(await cluster.kubectl("get", "deletionrecords")).toMatch(/web-.* RollingRestart +node\/node-/);
  await inTime(async () => (await cluster.status()).alerts).toEqual([]);
  expect(await cluster.oc("adm", "node-logs", "node-1", "-u", "kubelet", "--grep", "rolling", "--since=-1d")).toMatch(
    /^\w+ \d+ [\d:.]+ node-1 kubelet: info stopping for a rolling restart$/m,
  );
  await inTime(() => cluster.oc("adm", "top", "node", "node-1")).toMatch(/node-1 +\d+m/);
  console.log(
    `Incident 4: the alert about ${FAKE_NODES} colliding labels came after ${alertedAfterMs / 1000} s, and ` +
      `${FAKE_NODES + REAL_NODES.length} nodes had restarted ${restartedAfterMs / 1000} s after the repair.`,
  );
});
