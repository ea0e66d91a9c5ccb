import { expect } from "vitest";
import { ControllerRevision } from "../../src/model/generated/apps-v1.ts";
import { HorizontalPodAutoscaler as AutoscalerV1 } from "../../src/model/generated/autoscaling-v1.ts";
import { HorizontalPodAutoscaler as AutoscalerV2 } from "../../src/model/generated/autoscaling-v2.ts";
import { CronJob } from "../../src/model/generated/batch-v1.ts";
import { Lease } from "../../src/model/generated/coordination-v1.ts";
import {
  ConfigMap,
  Endpoints,
  Event,
  Node,
  PersistentVolume,
  PersistentVolumeClaim,
  PodTemplate,
  Secret,
  Service,
} from "../../src/model/generated/core-v1.ts";
import { EndpointSlice } from "../../src/model/generated/discovery-v1.ts";
import { Event as NewEvent } from "../../src/model/generated/events-v1.ts";
import { PodDisruptionBudget } from "../../src/model/generated/policy-v1.ts";
import { behaviour } from "../support/behaviour.ts";
import { claimSpec, cronJobSpec, scaleTargetRef, template } from "../support/drafts.ts";
import { operationsOf } from "../support/operations.ts";

const AT = "2026-01-02T03:04:05Z";
const MICRO_AT = "2026-01-02T03:04:05.000006Z";

const newEvent = (namespace) => ({
  regarding: { kind: "Pod", name: "p", namespace },
  eventTime: MICRO_AT,
  reportingController: "example.com/test",
  reportingInstance: "one",
  action: "Test",
  reason: "Tested",
  type: "Normal",
  note: "a note",
});
const series = (count) => ({ series: { count, lastObservedTime: MICRO_AT } });
const subsets = (ip) => ({ subsets: [{ addresses: [{ ip }], ports: [{ port: 80, protocol: "TCP" }] }] });
const condition = (message) => ({ type: "Tested", status: "True", reason: "Test", message, lastTransitionTime: AT });

const CASES = [
  {
    resource: ConfigMap,
    rows: [237],
    draft: { data: { a: "0" } },
    changes: [{ data: { a: "1" } }, { data: { a: "2" } }],
  },
  {
    resource: Secret,
    rows: [307],
    draft: { data: { a: "MA==" } },
    changes: [{ data: { a: "MQ==" } }, { data: { a: "Mg==" } }],
  },
  {
    resource: Event,
    rows: [186, 187],
    draft: (namespace) => ({ involvedObject: { kind: "Pod", name: "p", namespace }, message: "first", count: 1 }),
    changes: [{ message: "second" }, series(100)],
  },
  { resource: NewEvent, rows: [184, 185], draft: newEvent, changes: [series(2), series(100)] },
  {
    resource: Lease,
    rows: [269],
    draft: { spec: { holderIdentity: "a", leaseDurationSeconds: 30, acquireTime: MICRO_AT } },
    changes: [{ spec: { renewTime: MICRO_AT } }, { spec: { holderIdentity: "b", leaseTransitions: 1 } }],
  },
  {
    resource: PodTemplate,
    rows: [273, 274, 275],
    draft: { template: template() },
    changes: [{ template: { spec: { hostname: "one" } } }, { template: { spec: { hostname: "two" } } }],
  },
  {
    resource: Service,
    rows: [223, 224, 225],
    draft: { spec: { type: "LoadBalancer", loadBalancerClass: "example.com/other", ports: [{ port: 80 }] } },
    changes: [{ spec: { sessionAffinity: "ClientIP" } }, { spec: { publishNotReadyAddresses: true } }],
    statuses: [{ loadBalancer: { ingress: [{ ip: "203.0.113.1" }] } }, { conditions: [condition("updated")] }],
  },
  {
    resource: Endpoints,
    rows: [232],
    draft: subsets("192.0.2.1"),
    changes: [subsets("192.0.2.2"), subsets("192.0.2.3")],
  },
  {
    resource: EndpointSlice,
    rows: [201],
    draft: { addressType: "IPv4", endpoints: [{ addresses: ["192.0.2.1"] }] },
    changes: [{ ports: [{ port: 80 }] }, { endpoints: [{ addresses: ["192.0.2.2"] }] }],
  },
  {
    resource: CronJob,
    rows: [101],
    draft: { spec: cronJobSpec },
    changes: [{ spec: { schedule: "@yearly" } }, { spec: { timeZone: "Europe/Paris" } }],
    statuses: [{ lastScheduleTime: AT }, { lastSuccessfulTime: AT }],
  },
  {
    resource: PodDisruptionBudget,
    rows: [117],
    draft: { spec: { minAvailable: 1 } },
    changes: [{ spec: { minAvailable: "2%" } }, { spec: { minAvailable: 3 } }],
  },
  {
    resource: ControllerRevision,
    rows: [],
    draft: { revision: 1, data: { a: 1 } },
    changes: [{ revision: 2 }, { revision: 3 }],
  },
  {
    resource: PersistentVolumeClaim,
    rows: [378, 379],
    draft: { spec: claimSpec },
    changes: [{ metadata: { annotations: { step: "1" } } }, { metadata: { annotations: { step: "2" } } }],
    statuses: [{ conditions: [condition("patched")] }, { conditions: [condition("updated")] }],
  },
  {
    resource: PersistentVolume,
    rows: [378, 379],
    draft: {
      spec: {
        accessModes: ["ReadWriteOnce"],
        capacity: { storage: "1Gi" },
        storageClassName: "unclaimed",
        csi: { driver: "example.com", volumeHandle: "h" },
      },
    },
    changes: [{ spec: { mountOptions: ["ro"] } }, { spec: { capacity: { storage: "2Gi" } } }],
    statuses: [{ reason: "Patched" }, { message: "updated" }],
  },
  {
    resource: Node,
    rows: [272],
    exclusive: true,
    draft: { spec: { unschedulable: true } },
    changes: [{ spec: { providerID: "test://one" } }, { metadata: { annotations: { step: "2" } } }],
  },
];

CASES.forEach(operationsOf);

behaviour("the two Event groups show the same objects, and select by their own field names", [185], async (t) => {
  await t.create(NewEvent, { metadata: { name: "e" }, ...newEvent(t.namespace) });
  expect(await t.get(Event, "e")).toMatchObject({
    involvedObject: { name: "p" },
    message: "a note",
    reportingComponent: "example.com/test",
  });
  const count = async (resource, fieldSelector) =>
    (await t.client.list(resource, { namespace: t.namespace, fieldSelector })).items.length;
  expect(await count(Event, "source=example.com/test,involvedObject.name=p")).toBe(1);
  expect(await count(NewEvent, "reportingController=example.com/test,regarding.kind=Pod")).toBe(1);
  expect(await count(NewEvent, "regarding.kind=Node")).toBe(0);
});

behaviour("an autoscaler loses nothing when a v1 client reads it and writes it back", [], async (t) => {
  const average = { type: "AverageValue", averageValue: "1Ki" };
  const metric = { name: "queue", selector: { matchLabels: { a: "b" } } };
  const metrics = [
    { type: "Resource", resource: { name: "memory", target: average } },
    { type: "Pods", pods: { metric, target: average } },
    { type: "Object", object: { metric, describedObject: scaleTargetRef, target: { type: "Value", value: "5" } } },
    { type: "External", external: { metric, target: average } },
    { type: "Resource", resource: { name: "cpu", target: { type: "Utilization", averageUtilization: 60 } } },
  ];
  const behavior = { scaleDown: { stabilizationWindowSeconds: 7 } };
  const { spec } = await t.create(AutoscalerV2, {
    metadata: { name: "h" },
    spec: { scaleTargetRef, maxReplicas: 3, metrics, behavior },
  });

  const viewed = await t.edit(AutoscalerV1, "h", (autoscaler) => (autoscaler.spec.maxReplicas = 4));
  expect(viewed.spec.targetCPUUtilizationPercentage).toBe(60);
  expect(JSON.parse(viewed.metadata.annotations["autoscaling.alpha.kubernetes.io/metrics"])).toEqual([
    { type: "Resource", resource: { name: "memory", targetAverageValue: "1Ki" } },
    { type: "Pods", pods: { metricName: "queue", selector: metric.selector, targetAverageValue: "1Ki" } },
    {
      type: "Object",
      object: { metricName: "queue", selector: metric.selector, target: scaleTargetRef, targetValue: "5" },
    },
    { type: "External", external: { metricName: "queue", metricSelector: metric.selector, targetAverageValue: "1Ki" } },
  ]);
  const stored = await t.get(AutoscalerV2, "h");
  expect(stored.metadata.annotations).toBeUndefined();
  expect(stored.spec).toMatchObject({ ...spec, maxReplicas: 4 });
});
