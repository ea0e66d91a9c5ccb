// The kinds of networking, storage, flow control and device allocation: their operations, defaults and refusals.
import { expect } from "vitest";
import { MutatingWebhookConfiguration } from "../../src/model/generated/admissionregistration-v1.ts";
import { APIService } from "../../src/model/generated/apiregistration-v1.ts";
import { Pod, Service } from "../../src/model/generated/core-v1.ts";
import { FlowSchema, PriorityLevelConfiguration } from "../../src/model/generated/flowcontrol-v1.ts";
import {
  Ingress,
  IngressClass,
  IPAddress,
  NetworkPolicy,
  ServiceCIDR,
} from "../../src/model/generated/networking-v1.ts";
import {
  DeviceClass,
  ResourceClaim,
  ResourceClaimTemplate,
  ResourceSlice,
} from "../../src/model/generated/resource-v1.ts";
import {
  CSIDriver,
  CSINode,
  CSIStorageCapacity,
  StorageClass,
  VolumeAttachment,
  VolumeAttributesClass,
} from "../../src/model/generated/storage-v1.ts";
import { behaviour, refusal } from "../support/behaviour.ts";
import { causesOf } from "../support/custom-resources.ts";
import { unscheduled } from "../support/drafts.ts";
import { operationsOf } from "../support/operations.ts";

const annotations = ["1", "2"].map((step) => ({ metadata: { annotations: { step } } }));
const specs = (...changes) => changes.map((spec) => ({ spec }));
const balancer = (ip) => ({ loadBalancer: { ingress: [{ ip }] } });
const noted = (message) => ({ conditions: [{ type: "Noted", status: "True", message }] });
const backend = { service: { name: "web", port: { number: 80 } } };
const routing = (path, host = "*.example.com") => ({
  spec: { rules: [{ host, http: { paths: [{ path, pathType: "Prefix", backend }] } }] },
});
const attachment = { spec: { attacher: "example.com", nodeName: "none", source: { persistentVolumeName: "none" } } };
const level = {
  spec: { type: "Limited", limited: { nominalConcurrencyShares: 1, limitResponse: { type: "Reject" } } },
};
const devices = { requests: [{ name: "gpu", exactly: { deviceClassName: "gpus" } }] };
const slice = { driver: "example.com", nodeName: "none", pool: { name: "p", generation: 0, resourceSliceCount: 1 } };
const SELECTOR = `cel.bind(gpu, device.attributes["example.com"], gpu.version.isGreaterThan(semver("1.0.0"))) &&
  device.capacity["example.com"].memory.compareTo(quantity("1Gi")) >= 0`;
const subnet = `192.0.2.${10 + Math.floor(Math.random() * 15)}`;

const CASES = [
  {
    resource: Ingress,
    rows: [204],
    draft: routing("/a"),
    changes: [routing("/b"), routing("/c")],
    statuses: [balancer("192.0.2.1"), balancer("192.0.2.2")],
  },
  { resource: IngressClass, rows: [205], draft: { spec: { controller: "example.com/none" } }, changes: annotations },
  { resource: NetworkPolicy, draft: { spec: {} }, changes: specs({ ingress: [{}] }, { policyTypes: ["Egress"] }) },
  {
    resource: IPAddress,
    rows: [214],
    names: [1, 2, 3].map((digit) => subnet + digit),
    draft: { spec: { parentRef: { resource: "things", name: "t" } } },
    changes: annotations,
  },
  {
    resource: StorageClass,
    rows: [417],
    draft: { provisioner: "example.com/none" },
    changes: [{ mountOptions: ["ro"] }, { allowVolumeExpansion: true }],
  },
  {
    resource: VolumeAttributesClass,
    draft: { driverName: "example.com", parameters: { iops: "1" } },
    changes: annotations,
  },
  {
    resource: CSIDriver,
    rows: [335],
    draft: { spec: { volumeLifecycleModes: ["Ephemeral"] } },
    changes: specs({ podInfoOnMount: true }, { fsGroupPolicy: "File" }),
  },
  {
    resource: CSINode,
    rows: [337],
    draft: { spec: {} },
    changes: [annotations[0], { spec: { drivers: [{ name: "example.com", nodeID: "n" }] } }],
  },
  {
    resource: CSIStorageCapacity,
    rows: [338],
    draft: { storageClassName: "none" },
    changes: [{ capacity: "1Gi" }, { capacity: "2Gi" }],
  },
  {
    resource: VolumeAttachment,
    rows: [423, 424],
    draft: attachment,
    changes: annotations,
    statuses: [{ attached: true }, { attached: false }],
  },
  {
    resource: PriorityLevelConfiguration,
    rows: [2],
    draft: level,
    changes: specs({ limited: { lendablePercent: 5 } }, { limited: { nominalConcurrencyShares: 2 } }),
    statuses: [noted("patched"), noted("updated")],
  },
  {
    resource: FlowSchema,
    rows: [1],
    draft: { spec: { priorityLevelConfiguration: { name: "catch-all" } } },
    changes: specs({ matchingPrecedence: 9998 }, { matchingPrecedence: 9999 }),
  },
  {
    resource: DeviceClass,
    draft: { spec: {} },
    changes: specs(
      { selectors: [{ cel: { expression: "true" } }] },
      { selectors: [{ cel: { expression: SELECTOR } }] },
    ),
  },
  {
    resource: ResourceClaim,
    draft: { spec: { devices } },
    changes: annotations,
    statuses: [{ allocation: {} }, { reservedFor: [{ resource: "things", name: "t", uid: "u" }] }],
  },
  { resource: ResourceClaimTemplate, draft: { spec: { spec: { devices } } }, changes: annotations },
  {
    resource: ResourceSlice,
    draft: { spec: slice },
    changes: specs({ pool: { generation: 1 } }, { devices: [{ name: "d" }] }),
  },
];

for (const operations of CASES) operationsOf({ rows: [], ...operations });

const webhook = {
  name: "a.example.com",
  clientConfig: { service: { namespace: "n", name: "s" } },
  sideEffects: "None",
  admissionReviewVersions: ["v1"],
};
const tryOut = (t, resource, draft) =>
  t.client.create(
    resource,
    { metadata: { name: "x", ...(resource.namespaced && { namespace: t.namespace }) }, ...draft },
    { dryRun: "All" },
  );

behaviour("the infrastructure kinds get their defaults", [], async (t) => {
  const queued = (queuing) => ({ spec: { type: "Limited", limited: { limitResponse: { type: "Queue", queuing } } } });
  const cases = [
    [
      NetworkPolicy,
      { spec: { egress: [{ ports: [{ port: 1 }] }] } },
      { spec: { policyTypes: ["Ingress", "Egress"], egress: [{ ports: [{ protocol: "TCP" }] }] } },
    ],
    [StorageClass, { provisioner: "p" }, { reclaimPolicy: "Delete", volumeBindingMode: "Immediate" }],
    [CSIDriver, {}, { spec: { attachRequired: true, podInfoOnMount: false, volumeLifecycleModes: ["Persistent"] } }],
    [PriorityLevelConfiguration, queued({}), queued({ queues: 64, handSize: 8, queueLengthLimit: 50 })],
    [
      ResourceClaim,
      { spec: { devices } },
      { spec: { devices: { requests: [{ exactly: { allocationMode: "ExactCount", count: 1 } }] } } },
    ],
    [
      MutatingWebhookConfiguration,
      { webhooks: [webhook] },
      {
        webhooks: [
          {
            clientConfig: { service: { port: 443 } },
            failurePolicy: "Fail",
            reinvocationPolicy: "Never",
            timeoutSeconds: 10,
          },
        ],
      },
    ],
  ];
  for (const [resource, draft, defaults] of cases) expect(await tryOut(t, resource, draft)).toMatchObject(defaults);
});

const peers = (...from) => ({ spec: { ingress: [{ from }] } });
const hooked = (changes) => ({ webhooks: [{ ...webhook, ...changes }] });

const REFUSED = [
  [Ingress, {}, "spec Invalid"],
  [Ingress, routing("/a/../b", "10.0.0.1"), "spec.rules[0].host Invalid", "spec.rules[0].http.paths[0].path Invalid"],
  [IngressClass, { spec: { controller: "plain" } }, "spec.controller Invalid"],
  [
    NetworkPolicy,
    peers({}, { ipBlock: { cidr: "10.0.0.0/16", except: ["10.1.0.0/24"] } }),
    "spec.ingress[0].from[0] Required",
    "spec.ingress[0].from[1].ipBlock.except[0] Invalid",
  ],
  [IPAddress, {}, "metadata.name Invalid", "spec.parentRef Required"],
  [ServiceCIDR, { spec: { cidrs: ["192.0.2.0/28", "192.0.2.16/28"] } }, "spec.cidrs Invalid"],
  [StorageClass, { reclaimPolicy: "Recycle" }, "provisioner Required", "reclaimPolicy NotSupported"],
  [
    CSIDriver,
    { spec: { tokenRequests: [{ audience: "a", expirationSeconds: 1 }] } },
    "spec.tokenRequests[0].expirationSeconds Invalid",
  ],
  [VolumeAttachment, { spec: { ...attachment.spec, source: {} } }, "spec.source Required"],
  [
    FlowSchema,
    { spec: { matchingPrecedence: 1 } },
    "spec.matchingPrecedence Invalid",
    "spec.priorityLevelConfiguration.name Required",
  ],
  [PriorityLevelConfiguration, { spec: { type: "Limited" } }, "spec.limited Required"],
  [DeviceClass, { spec: { selectors: [{ cel: { expression: "1 +" } }] } }, "spec.selectors[0].cel.expression Invalid"],
  [ResourceSlice, { spec: { ...slice, allNodes: true } }, "spec Invalid"],
  [
    ResourceClaim,
    { spec: { devices: { requests: [{ name: "a", exactly: { deviceClassName: "c", adminAccess: true } }] } } },
    "spec.devices.requests[0].adminAccess Forbidden",
  ],
  [
    APIService,
    { spec: { group: "g", version: "v1", versionPriority: 1 } },
    "metadata.name Invalid",
    "spec.groupPriorityMinimum Invalid",
  ],
  [
    MutatingWebhookConfiguration,
    hooked({ name: "a.b", sideEffects: "Some" }),
    "webhooks[0].name Invalid",
    "webhooks[0].sideEffects NotSupported",
  ],
  [
    MutatingWebhookConfiguration,
    hooked({ clientConfig: { url: "http://a/" }, timeoutSeconds: 31 }),
    "webhooks[0].clientConfig.url Invalid",
    "webhooks[0].timeoutSeconds Invalid",
  ],
];

behaviour("invalid objects of the infrastructure kinds are refused, with the fields at fault", [], async (t) => {
  for (const [resource, draft, ...causes] of REFUSED)
    expect(causesOf(await refusal(tryOut(t, resource, draft))), resource.kind).toEqual(causes);
});

behaviour("what a volume or a claim was made from cannot change", [], async (t) => {
  const cases = [
    [StorageClass, { provisioner: "p" }, { parameters: { a: "b" } }, "parameters Forbidden"],
    [VolumeAttachment, attachment, { spec: { nodeName: "other" } }, "spec Invalid"],
    [ResourceClaim, { spec: { devices } }, { spec: { devices: null } }, "spec Invalid"],
  ];
  for (const [resource, draft, change, cause] of cases) {
    await t.create(resource, { metadata: { name: t.namespace }, ...draft });
    expect(causesOf(await refusal(t.patch(resource, t.namespace, change)))).toEqual([cause]);
  }
});

behaviour("the cluster's ServiceCIDR can be read and annotated, but not moved", [215], async (t) => {
  const { spec } = await t.get(Service, { namespace: "default", name: "kubernetes" });
  const range = await t.client.get(ServiceCIDR, { name: "kubernetes" }, { subresource: "status" });
  expect(range.spec.cidrs[0].split("/")[0]).toBe(spec.clusterIP.replace(/1$/, "0"));
  expect(range.status.conditions).toMatchObject([{ type: "Ready", status: "True" }]);
  const annotate = (value) => t.patch(ServiceCIDR, range, { metadata: { annotations: { [t.namespace]: value } } });
  t.cleanUp(() => annotate(null));
  const updated = t.until(ServiceCIDR, range, ({ metadata }) => metadata.annotations?.[t.namespace] === "updated");
  await annotate("patched");
  await t.edit(ServiceCIDR, range, ({ metadata }) => (metadata.annotations[t.namespace] = "updated"));
  await updated;
  expect(causesOf(await refusal(t.patch(ServiceCIDR, range, { spec: { cidrs: ["192.0.2.0/24"] } })))).toEqual([
    "spec.cidrs[0] Invalid",
  ]);
});

behaviour("a Service has an IPAddress while it lasts, and cannot have someone else's", [], async (t) => {
  const draft = (clusterIP) => ({ metadata: { name: "s" }, spec: { clusterIP, ports: [{ port: 80 }] } });
  const name = (await t.create(Service, draft())).spec.clusterIP;
  expect((await t.until(IPAddress, name)).spec.parentRef).toEqual({
    resource: "services",
    namespace: t.namespace,
    name: "s",
  });
  await t.remove(Service, "s");
  await t.untilGone(IPAddress, name);
  await t.create(IPAddress, { metadata: { name }, spec: { parentRef: { resource: "things", name: "t" } } });
  await expect(t.create(Service, draft(name))).rejects.toThrow("already allocated");
});

behaviour("a FlowSchema says whether its priority level exists, and takes other conditions", [1], async (t) => {
  const name = t.namespace;
  const dangling =
    (wanted) =>
    ({ status }) =>
      status?.conditions?.some((it) => it.type === "Dangling" && it.status === wanted);
  await t.create(FlowSchema, { metadata: { name }, spec: { priorityLevelConfiguration: { name } } });
  await t.until(FlowSchema, name, dangling("True"));
  await t.create(PriorityLevelConfiguration, { metadata: { name }, ...level });
  await t.until(FlowSchema, name, dangling("False"));
  const { status } = await t.patch(
    FlowSchema,
    name,
    { status: noted("patched") },
    { subresource: "status", type: "strategic" },
  );
  expect(status.conditions.map(({ type }) => type).toSorted()).toEqual(["Dangling", "Noted"]);
});

behaviour("a pod keeps an inline CSI volume", [336], async (t) => {
  const volumes = [{ name: "v", csi: { driver: "example.com", volumeAttributes: { a: "b" } } }];
  await t.create(Pod, { metadata: { name: "p" }, spec: { ...unscheduled, volumes } });
  await t.patch(Pod, "p", annotations[0]);
  expect((await t.client.list(Pod, { namespace: t.namespace })).items).toMatchObject([
    { ...annotations[0], spec: { volumes } },
  ]);
  await t.remove(Pod, "p");
  await t.untilGone(Pod, "p");
});

behaviour("kubectl shows an Ingress, and ResourceSlices by their driver", [], async (t) => {
  await t.create(Ingress, {
    metadata: { name: "i" },
    spec: { ...routing("/").spec, ingressClassName: "c", tls: [{}] },
  });
  expect(await t.kubectl("get", "ing", "--no-headers")).toMatch(/^i +c +\*\.example\.com +80, 443 /);
  await t.create(ResourceSlice, { metadata: { name: t.namespace }, spec: { ...slice, driver: t.namespace } });
  const shown = await t.kubectl(
    "get",
    "resourceslices",
    "--no-headers",
    "--field-selector",
    `spec.driver=${t.namespace}`,
  );
  expect(shown.trim().split(/\s+/).slice(0, -1)).toEqual([t.namespace, "none", t.namespace, "p"]);
});
