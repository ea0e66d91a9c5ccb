import { expect } from "vitest";
import { Deployment } from "../../src/model/generated/apps-v1.ts";
import { HorizontalPodAutoscaler } from "../../src/model/generated/autoscaling-v2.ts";
import { Node, Pod, ServiceAccount } from "../../src/model/generated/core-v1.ts";
import { RoleBinding } from "../../src/model/generated/rbac-v1.ts";
import { PodMetrics } from "../../src/model/metrics.ts";
import { isPodFinished } from "../../src/model/pod.ts";
import { millisOf, unitsOf } from "../../src/model/quantity.ts";
import { behaviour, BUSYBOX, IDLE, podSpec, refusal } from "../support/behaviour.ts";
import { conditionOf, NOWHERE, template, untilEvent, workload } from "../support/workloads.ts";

const NO_METRICS = { underwayOnly: "the peer has no metrics server" };
const MIB = 2 ** 20;
const sh = (script) => ["sh", "-c", script];
const THEN_IDLE = IDLE[2];

/** It takes all that its limit allows, until the file /tmp/rest exists. */
const SPINNER = {
  command: sh(`trap 'exit 0' TERM; until [ -e /tmp/rest ]; do :; done; ${THEN_IDLE}`),
  resources: { requests: { cpu: "10m" }, limits: { cpu: "50m" } },
};

/** The API gives a node 3 s, which a busy machine can miss. Any other failure stands. */
const patiently = (read) =>
  read().catch((error) => (/no answer in \d+ s/.test(error.message) ? patiently(read) : Promise.reject(error)));

function autoscaler(name, spec) {
  const scaleTargetRef = { apiVersion: "apps/v1", kind: "Deployment", name };
  return { metadata: { name }, spec: { scaleTargetRef, maxReplicas: 2, ...spec } };
}

behaviour(
  "top shows what containers really use, as soon as they run",
  [],
  async (t) => {
    const holder = {
      name: "holder",
      image: BUSYBOX,
      command: sh(`dd if=/dev/zero of=/dev/shm/held bs=1M count=20; touch /tmp/full; ${THEN_IDLE}`),
      readinessProbe: { exec: { command: ["test", "-e", "/tmp/full"] } },
    };
    const containers = [holder, { name: "spinner", image: BUSYBOX, ...SPINNER }];
    await t.create(Pod, { metadata: { name: "busy", labels: { app: "busy" } }, spec: { containers } });
    await t.create(Pod, { metadata: { name: "idle" }, spec: podSpec() });
    const [{ spec }] = await Promise.all([t.untilReady("busy"), t.untilReady("idle")]);

    const kubectl = (...args) => patiently(() => t.kubectl(...args));
    const rows = await kubectl("top", "pod", "--containers", "--no-headers", "-l", "app=busy");
    expect(rows).toMatch(/^busy +holder +\d+m +2\dMi *\nbusy +spinner +\d+m +\dMi *\n$/);
    await t.eventually(async () => {
      const [held, spun] = (await t.get(PodMetrics, "busy")).containers.map(({ usage }) => usage);
      expect(unitsOf(held.memory)).toBeGreaterThan(20 * MIB);
      expect(millisOf(spun.cpu)).toBeGreaterThan(10);
      expect(millisOf(spun.cpu)).toBeLessThan(70);
    });
    expect(await patiently(() => t.run("oc", ["adm", "top", "pod", "-n", t.namespace, "idle"]))).toMatch(
      /\nidle +\d+m +\dMi/,
    );
    expect(await kubectl("top", "node", spec.nodeName)).toMatch(/ \d+m +\d+% +[1-9]\d+Mi +\d+%/);
    // A list leaves out a node that is late, with only a warning.
    await t.eventually(async () =>
      expect(await t.kubectl("get", "podmetrics", "--field-selector", "metadata.name=idle")).toMatch(
        /^NAME +CPU +MEMORY +WINDOW\nidle +\S+ +\d+\w+ +[\d.]+s\n$/,
      ),
    );

    const fromNode = (path) =>
      t.client.request({ method: "GET", path: `/api/v1/nodes/${spec.nodeName}/proxy/${path}` });
    expect(await fromNode("metrics/resource")).toContain(
      `container_cpu_usage_seconds_total{container="spinner",namespace="${t.namespace}",pod="busy"} `,
    );
    const { node, pods } = await fromNode("stats/summary");
    const own = pods.find(({ podRef }) => podRef.namespace === t.namespace && podRef.name === "busy");
    expect(own.memory.workingSetBytes).toBeGreaterThan(20 * MIB);
    expect(own["ephemeral-storage"].usedBytes).toBeLessThan(MIB);
    expect(node.fs.capacityBytes).toBe(
      unitsOf((await t.get(Node, spec.nodeName)).status.capacity["ephemeral-storage"]),
    );
  },
  NO_METRICS,
);

behaviour(
  "whoever may view a namespace may read its pods' metrics",
  [],
  async (t) => {
    await t.create(ServiceAccount, { metadata: { name: "viewer" } });
    const viewer = t.clientWith({ token: (await t.kubectl("create", "token", "viewer")).trim() });
    expect((await refusal(viewer.list(PodMetrics, { namespace: t.namespace }))).code).toBe(403);
    await t.create(RoleBinding, {
      metadata: { name: "viewer" },
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "view" },
      subjects: [{ kind: "ServiceAccount", name: "viewer" }],
    });
    expect((await viewer.list(PodMetrics, { namespace: t.namespace })).items).toEqual([]);
    expect((await refusal(viewer.list(PodMetrics))).code).toBe(403);
  },
  NO_METRICS,
);

behaviour(
  "an autoscaler adds a replica to a busy Deployment, and removes it when the work ends",
  [],
  async (t) => {
    await t.create(Deployment, workload("web", 1, { template: template("web", SPINNER) }));
    const metrics = [
      { type: "Resource", resource: { name: "cpu", target: { type: "Utilization", averageUtilization: 150 } } },
    ];
    const behavior = { scaleDown: { stabilizationWindowSeconds: 0 } };
    const scaler = await t.create(HorizontalPodAutoscaler, autoscaler("web", { metrics, behavior }));
    await t.until(Deployment, "web", ({ status }) => status?.readyReplicas === 2);
    expect((await untilEvent(t, scaler, "SuccessfulRescale")).message).toBe(
      "New size: 2; reason: cpu resource utilization (percentage of request) above target",
    );
    await t.until(HorizontalPodAutoscaler, "web", ({ status }) => status?.lastScaleTime);
    // A later round may have had no answer from the node, or a figure from while the pods were starved.
    await t.eventually(async () =>
      expect(await t.kubectl("get", "hpa", "web")).toMatch(/Deployment\/web +cpu: \d{3}%\/150% +1 +2/),
    );

    const { items } = await t.client.list(Pod, { namespace: t.namespace });
    await Promise.all(items.map((pod) => t.exec(pod, "touch", "/tmp/rest")));
    await t.until(Deployment, "web", ({ spec }) => spec.replicas === 1);
  },
  NO_METRICS,
);

behaviour(
  "an autoscaler says that its target is missing, and keeps one that appears within its bounds",
  [],
  async (t) => {
    await t.create(HorizontalPodAutoscaler, autoscaler("late", { minReplicas: 2, maxReplicas: 3 }));
    const stuck = await t.until(HorizontalPodAutoscaler, "late", (found) => conditionOf(found, "AbleToScale"));
    expect(conditionOf(stuck, "AbleToScale")).toMatchObject({ status: "False", reason: "FailedGetScale" });
    await t.create(Deployment, workload("late", 5, { template: template("late", {}, NOWHERE) }));
    await t.until(Deployment, "late", ({ spec }) => spec.replicas === 3);
    expect((await untilEvent(t, stuck, "SuccessfulRescale")).message).toBe(
      "New size: 3; reason: Current number of replicas above Spec.MaxReplicas",
    );
  },
);

behaviour("a pod is evicted for exceeding its own limits on the disk, and one within them is not", [], async (t) => {
  const writer = (path) => ({
    // Upstream can count an evicted pod as Succeeded if its containers exit with 0.
    command: sh(`dd if=/dev/zero of=${path} bs=1M count=3; trap 'exit 1' TERM; sleep 3600 & wait`),
    volumeMounts: [{ name: "scratch", mountPath: "/scratch" }],
  });
  const create = (name, container, emptyDir = {}, others = []) => {
    const spec = podSpec(container, { volumes: [{ name: "scratch", emptyDir }] });
    return t.create(Pod, { metadata: { name }, spec: { ...spec, containers: [...spec.containers, ...others] } });
  };
  const limit = (amount) => ({ resources: { limits: { "ephemeral-storage": amount } } });
  await t.untilReady(await create("modest", { ...writer("/scratch/file"), ...limit("8Mi") }, { sizeLimit: "4Mi" }));
  await create("volume", writer("/scratch/file"), { sizeLimit: "2Mi" });
  await create("total", { ...writer("/scratch/file"), ...limit("2Mi") });
  await create("layer", { ...writer("/file"), ...limit("2Mi") }, {}, [
    { name: "roomy", image: BUSYBOX, command: IDLE, ...limit("20Mi") },
  ]);
  const messages = {
    volume: 'Usage of EmptyDir volume "scratch" exceeds the limit "2Mi". ',
    total: "Pod ephemeral local storage usage exceeds the total limit of containers 2Mi. ",
    layer: 'Container main exceeded its local ephemeral storage limit "2Mi". ',
  };
  for (const [name, message] of Object.entries(messages)) {
    const ended = await t.until(Pod, name, isPodFinished);
    expect(ended.status).toMatchObject({ phase: "Failed", reason: "Evicted", message });
    expect(conditionOf(ended, "DisruptionTarget")).toBeUndefined();
  }
  expect((await t.get(Pod, "modest")).status.phase).toBe("Running");
});
