// What the server adds to each kind, and how it shows them.
import { expect } from "vitest";
import { pathOf } from "../../src/client/client.ts";
import {
  ControllerRevision,
  DaemonSet,
  Deployment,
  ReplicaSet,
  StatefulSet,
} from "../../src/model/generated/apps-v1.ts";
import { HorizontalPodAutoscaler } from "../../src/model/generated/autoscaling-v2.ts";
import { CronJob, Job } from "../../src/model/generated/batch-v1.ts";
import {
  ConfigMap,
  Endpoints,
  Event,
  PersistentVolumeClaim,
  Pod,
  PodTemplate,
  ReplicationController,
  Secret,
  Service,
} from "../../src/model/generated/core-v1.ts";
import { ResourceClaim } from "../../src/model/generated/resource-v1.ts";
import { EndpointSlice } from "../../src/model/generated/discovery-v1.ts";
import { PodDisruptionBudget } from "../../src/model/generated/policy-v1.ts";
import { behaviour } from "../support/behaviour.ts";
import {
  claimSpec,
  cronJobSpec,
  daemonSetSpec,
  labels,
  scaledToZero,
  scaleTargetRef,
  suspendedJobSpec,
  template,
  unscheduled,
} from "../support/drafts.ts";

/** One object's row, as cells by their column's name. The names of wide columns end with `+`. */
async function rowOf(t, resource, { metadata }) {
  const headers = { accept: "application/json;as=Table;v=v1;g=meta.k8s.io" };
  const { columnDefinitions, rows } = await t.client.request({
    method: "GET",
    path: pathOf(resource, metadata),
    headers,
  });
  return Object.fromEntries(
    columnDefinitions.map(({ name, priority }, index) => [name + (priority ? "+" : ""), rows[0].cells[index]]),
  );
}

const Age = expect.stringMatching(/^\d+[sm]/);
const containers = { "Containers+": "main", "Images+": "localhost/idle:1" };
const selected = { ...containers, "Selector+": "app=idle" };
const replicas = { Desired: 0, Current: 0, Ready: 0, Age, ...selected };

/** A kind, a draft, part of what is stored, and the whole row after Name. */
const CASES = [
  [ConfigMap, { data: { a: "" }, binaryData: { b: "" } }, {}, { Data: 2, Age }],
  [
    Secret,
    { data: { a: "MA==", b: "MA==" }, stringData: { a: "é" } },
    { type: "Opaque", data: { a: "w6k=", b: "MA==" } },
    { Type: "Opaque", Data: 2, Age },
  ],
  [
    Service,
    { spec: { clusterIP: "None", sessionAffinity: "ClientIP", ports: [{ port: 80 }] } },
    {
      spec: {
        clusterIPs: ["None"],
        ipFamilies: ["IPv4", "IPv6"],
        ports: [{ targetPort: 80 }],
        sessionAffinityConfig: { clientIP: { timeoutSeconds: 10_800 } },
      },
    },
    {
      Type: "ClusterIP",
      "Cluster-IP": "None",
      "External-IP": "<none>",
      "Port(s)": "80/TCP",
      Age,
      "Selector+": "<none>",
    },
  ],
  [
    Endpoints,
    { subsets: [{ addresses: [1, 2, 3, 4].map((host) => ({ ip: `192.0.2.${host}` })), ports: [{ port: 1 }] }] },
    { subsets: [{ ports: [{ protocol: "TCP" }] }] },
    { Endpoints: "192.0.2.1:1,192.0.2.2:1,192.0.2.3:1 + 1 more...", Age },
  ],
  [
    EndpointSlice,
    { addressType: "IPv4", ports: [{ port: 1 }] },
    { ports: [{ name: "", protocol: "TCP" }] },
    { AddressType: "IPv4", Ports: "1", Endpoints: "<unset>", Age },
  ],
  [
    PodTemplate,
    { template: template() },
    { template: { spec: { dnsPolicy: "ClusterFirst" } } },
    { Containers: "main", Images: "localhost/idle:1", "Pod Labels": "app=idle" },
  ],
  [
    Deployment,
    { spec: scaledToZero },
    {
      spec: {
        progressDeadlineSeconds: 600,
        revisionHistoryLimit: 10,
        strategy: { rollingUpdate: { maxSurge: "25%", maxUnavailable: "25%" } },
      },
    },
    { Ready: "0/0", "Up-to-date": 0, Available: 0, Age, ...selected },
  ],
  [ReplicaSet, { spec: scaledToZero }, { metadata: { generation: 1 }, status: { replicas: 0 } }, replicas],
  [
    ReplicationController,
    { spec: { replicas: 0, template: template() } },
    { metadata: { labels }, spec: { selector: labels } },
    replicas,
  ],
  [
    StatefulSet,
    { spec: { ...scaledToZero, volumeClaimTemplates: [{ metadata: { name: "data" }, spec: claimSpec }] } },
    {
      spec: {
        podManagementPolicy: "OrderedReady",
        updateStrategy: { rollingUpdate: { partition: 0 } },
        volumeClaimTemplates: [
          { kind: "PersistentVolumeClaim", spec: { volumeMode: "Filesystem" }, status: { phase: "Pending" } },
        ],
      },
    },
    { Ready: "0/0", Age, ...containers },
  ],
  [
    DaemonSet,
    { spec: daemonSetSpec },
    {
      metadata: { annotations: { "deprecated.daemonset.template.generation": "1" } },
      spec: { updateStrategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } },
    },
    { Desired: 0, Current: 0, Ready: 0, "Up-to-date": 0, Available: 0, "Node Selector": "none=x", Age, ...selected },
  ],
  [ControllerRevision, { revision: 4, data: {} }, {}, { Controller: "<none>", Revision: 4, Age }],
  [
    Job,
    { spec: suspendedJobSpec },
    {
      metadata: { labels: { ...labels, "job-name": "x" } },
      spec: { completions: 1, parallelism: 1, backoffLimit: 6, podReplacementPolicy: "TerminatingOrFailed" },
    },
    {
      Status: expect.stringMatching(/Running|Suspended/),
      Completions: "0/1",
      Duration: "",
      Age,
      ...containers,
      "Selector+": expect.stringMatching(/^batch.kubernetes.io\/controller-uid=/),
    },
  ],
  [
    CronJob,
    { spec: cronJobSpec },
    { spec: { concurrencyPolicy: "Allow", successfulJobsHistoryLimit: 3, failedJobsHistoryLimit: 1 } },
    {
      Schedule: "0 0 1 1 *",
      Timezone: "<none>",
      Suspend: "True",
      Active: 0,
      "Last Schedule": "<none>",
      Age,
      ...containers,
      "Selector+": "<none>",
    },
  ],
  [
    PodDisruptionBudget,
    { spec: { maxUnavailable: "5%" } },
    {},
    { "Min Available": "N/A", "Max Unavailable": "5%", "Allowed Disruptions": 0, Age },
  ],
  [
    HorizontalPodAutoscaler,
    { spec: { scaleTargetRef, maxReplicas: 2 } },
    { spec: { minReplicas: 1 } },
    { Reference: "Deployment/absent", Targets: "cpu: <unknown>/80%", MinPods: "1", MaxPods: 2, Replicas: 0, Age },
  ],
  [
    PersistentVolumeClaim,
    { spec: claimSpec },
    { status: { phase: "Pending" } },
    {
      Status: "Pending",
      Volume: "",
      Capacity: "",
      "Access Modes": "",
      StorageClass: "unprovided",
      VolumeAttributesClass: "<unset>",
      Age,
      "VolumeMode+": "Filesystem",
    },
  ],
  [
    Pod,
    { spec: { ...unscheduled, schedulingGates: [{ name: "gate" }] } },
    { metadata: { generation: 1 }, status: { phase: "Pending", qosClass: "BestEffort" } },
    {
      Ready: "0/1",
      Status: "SchedulingGated",
      Restarts: "0",
      Age,
      "IP+": "<none>",
      "Node+": "<none>",
      "Nominated Node+": "<none>",
      "Readiness Gates+": "<none>",
    },
  ],
];

for (const [resource, draft, stored, row] of CASES) {
  behaviour(`a new ${resource.kind} has upstream's defaults and columns`, [], async (t) => {
    const created = await t.create(resource, { metadata: { name: "x" }, ...draft });
    expect(created).toMatchObject(stored);
    expect(Object.entries(await rowOf(t, resource, created))).toEqual(Object.entries({ Name: "x", ...row }));
  });
}

behaviour("an Event's row starts with its time and ends with its name", [], async (t) => {
  const involvedObject = { kind: "Pod", name: "p", namespace: t.namespace };
  const event = await t.create(Event, {
    metadata: { name: "e" },
    involvedObject,
    message: " hi ",
    source: { component: "c", host: "h" },
  });
  expect(Object.values(await rowOf(t, Event, event))).toEqual([
    "<unknown>",
    "",
    "",
    "pod/p",
    "",
    "c, h",
    "hi",
    "<unknown>",
    1,
    "e",
  ]);
});

behaviour("a pod's containers get their defaults, and lose the fields of features that are off", [], async (t) => {
  const images = ["app", "app:latest", "host:5000/app", "host:5000/app:1", `app@sha256:${"0".repeat(64)}`];
  const { spec, status } = await t.create(Pod, {
    metadata: { name: "p" },
    spec: {
      ...unscheduled,
      hostnameOverride: "gated",
      volumes: [{ name: "bare" }],
      containers: images.map((image, index) => ({
        name: `c${index}`,
        image,
        resources: { limits: { cpu: "0.0001", memory: "1Mi" } },
        readinessProbe: { httpGet: { port: 80 } },
        lifecycle: { stopSignal: "SIGINT" },
      })),
    },
  });
  expect(spec.containers.map(({ imagePullPolicy }) => imagePullPolicy)).toEqual([
    "Always",
    "Always",
    "Always",
    "IfNotPresent",
    "IfNotPresent",
  ]);
  expect(spec.containers[0]).toMatchObject({
    resources: { requests: { cpu: "1m", memory: "1Mi" } },
    readinessProbe: { httpGet: { path: "/", scheme: "HTTP" }, periodSeconds: 10, failureThreshold: 3 },
  });
  expect([spec.hostnameOverride, spec.containers[0].lifecycle]).toEqual([undefined, undefined]);
  expect(spec.volumes).toEqual([{ name: "bare", emptyDir: {} }]);
  expect(status.qosClass).toBe("Guaranteed");
});

behaviour("a pod's row sums up its containers", [], async (t) => {
  const initContainers = [
    { name: "side", image: "i", restartPolicy: "Always" },
    { name: "init", image: "i" },
  ];
  const pod = await t.create(Pod, { metadata: { name: "p" }, spec: { ...unscheduled, initContainers } });
  const of = (name, state, more) => ({ name, state, image: "i", imageID: "", ready: false, restartCount: 0, ...more });
  const side = of("side", { running: {} }, { ready: true, started: true, restartCount: 1 });
  const done = of("init", { terminated: { exitCode: 0 } }, { restartCount: 5 });
  const stories = [
    [[side, of("init", { running: {} }, { restartCount: 2 })], [], ["1/2", "Init:1/2", "3"]],
    [[side, of("init", { terminated: { exitCode: 3 } })], [], ["1/2", "Init:ExitCode:3", "1"]],
    [[side, done], [of("main", { waiting: { reason: "CrashLoopBackOff" } })], ["1/2", "CrashLoopBackOff", "1"]],
    [[side, done], [of("main", { running: {} }, { ready: true })], ["2/2", "Pending", "1"]],
  ];
  for (const [initContainerStatuses, containerStatuses, cells] of stories) {
    await t.patch(Pod, pod, { status: { initContainerStatuses, containerStatuses } }, { subresource: "status" });
    expect(Object.values(await rowOf(t, Pod, pod)).slice(1, 4)).toEqual(cells);
  }
});

behaviour(
  "creating an object that no controller acts on is answered with a warning",
  [],
  async (t) => {
    const warnings = [];
    const client = t.clientWith({ onWarning: (message) => warnings.push(message) });
    await client.create(ResourceClaim, { metadata: { name: "c", namespace: t.namespace }, spec: {} });
    expect(warnings).toEqual([expect.stringContaining("no controller for a ResourceClaim")]);
  },
  { underwayOnly: "upstream has the controller" },
);

async function warningsFor(t, spec) {
  const warnings = [];
  const client = t.clientWith({ onWarning: (message) => warnings.push(message) });
  await client.create(Deployment, {
    metadata: { name: "d", namespace: t.namespace },
    spec: { ...scaledToZero, template: template(spec) },
  });
  await client.patch(Deployment, { name: "d", namespace: t.namespace }, { spec: { paused: true } });
  return [...new Set(warnings.map((warning) => warning.split(": ")[0].replace("spec.template.spec.", "")))].toSorted();
}

behaviour("a likely mistake in a template is answered with a warning", [], async (t) => {
  const container = {
    name: "c",
    image: "i",
    env: [{ name: "A" }, { name: "A" }],
    resources: { limits: { memory: "100m" } },
  };
  expect(await warningsFor(t, { containers: [container], nodeSelector: { "beta.kubernetes.io/os": "linux" } })).toEqual(
    ["containers[0].env[1]", "containers[0].resources.limits[memory]", "nodeSelector[beta.kubernetes.io/os]"],
  );
});

behaviour(
  "a field that no node acts on is answered with a warning",
  [],
  async (t) => {
    const spec = {
      hostUsers: false,
      containers: [{ name: "c", image: "i", resources: { limits: { "ephemeral-storage": "1Gi" } } }],
      securityContext: { seLinuxOptions: { level: "s0" } },
      volumes: [{ name: "v", nfs: { server: "s", path: "/" } }],
    };
    expect(await warningsFor(t, spec)).toEqual(["securityContext.seLinuxOptions", "volumes[0].nfs"]);
  },
  { underwayOnly: "upstream acts on these fields" },
);
