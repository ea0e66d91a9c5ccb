// Promise 1 for every kind: all the controllers against a real API server. The clock stands still once a blocker is
// cleared, so whatever moves then was woken by the change.
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { controllerClients } from "../src/cluster/controller-clients.ts";
import { startControllers } from "../src/controllers/index.ts";
import { DETACH_FINALIZER } from "../src/controllers/volumes/attachments.ts";
import { ManualClock, timestamp } from "../src/model/clock.ts";
import {
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
  ValidatingWebhookConfiguration,
} from "../src/model/generated/admissionregistration-v1.ts";
import { CustomResourceDefinition } from "../src/model/generated/apiextensions-v1.ts";
import { DaemonSet, Deployment, ReplicaSet, StatefulSet } from "../src/model/generated/apps-v1.ts";
import { HorizontalPodAutoscaler } from "../src/model/generated/autoscaling-v2.ts";
import { CronJob, Job } from "../src/model/generated/batch-v1.ts";
import { CertificateSigningRequest } from "../src/model/generated/certificates-v1.ts";
import {
  ConfigMap,
  Endpoints,
  Event,
  Namespace,
  Node,
  PersistentVolume,
  PersistentVolumeClaim,
  Pod,
  ReplicationController,
  ResourceQuota,
  Service,
  ServiceAccount,
} from "../src/model/generated/core-v1.ts";
import { Ingress, IngressClass } from "../src/model/generated/networking-v1.ts";
import { DeploymentConfig } from "../src/model/generated/openshift-apps-v1.ts";
import { Build, BuildConfig } from "../src/model/generated/openshift-build-v1.ts";
import { ClusterVersion } from "../src/model/generated/openshift-config-v1.ts";
import { ImageStream } from "../src/model/generated/openshift-image-v1.ts";
import { Route } from "../src/model/generated/openshift-route-v1.ts";
import { TemplateInstance } from "../src/model/generated/openshift-template-v1.ts";
import { PodDisruptionBudget } from "../src/model/generated/policy-v1.ts";
import { ClusterRole } from "../src/model/generated/rbac-v1.ts";
import { VolumeAttachment, VolumeAttributesClass } from "../src/model/generated/storage-v1.ts";
import { Restart } from "../src/model/restart.ts";
import { Waits } from "../src/model/waits.ts";
import { createRequest, generateKey } from "../src/model/x509.ts";
import { startTestApi } from "./support/api.ts";
import { run } from "./support/cluster.ts";
import { until } from "./support/until.ts";

const clock = new ManualClock();
const { api, client, authority, dir, kubeconfig, loopEnvironment, stop } = await startTestApi({ clock });
afterAll(stop);
startControllers(
  { ...loopEnvironment, ...controllerClients(api.handle, loopEnvironment.signal) },
  { caCert: authority.cert, caKey: authority.key, serviceCidr: "172.30.0.0/16" },
);

const inTime = (check) =>
  until(() => {
    clock.advance(500);
    return check();
  });

const labels = { app: "it" };
const selector = { matchLabels: labels };
const containers = [{ name: "main", image: "one" }];
const templateOf = (spec = {}) => ({ metadata: { labels }, spec: { containers, ...spec } });
const gate = { schedulingGates: [{ name: "example.com/gate" }] };
const held = { finalizers: ["example.com/hold"] };
const storage = {
  storageClassName: "none",
  accessModes: ["ReadWriteOnce"],
  resources: { requests: { storage: "1Gi" } },
};
/** A claim for the scene's own volume. */
const claimOf = ({ namespace }) => ({ spec: { ...storage, storageClassName: namespace, volumeName: namespace } });
const volumeOf = ({ namespace }) => ({
  spec: {
    storageClassName: namespace,
    accessModes: ["ReadWriteOnce"],
    capacity: { storage: "1Gi" },
    hostPath: { path: "/none" },
  },
});
const Widget = { group: "example.com", version: "v1", kind: "Widget", plural: "widgets", namespaced: true };
const ports = [{ port: 80 }];
const buildSpec = {
  source: { dockerfile: "FROM scratch" },
  strategy: { type: "Docker", dockerStrategy: {} },
  output: { to: { kind: "ImageStreamTag", name: "it:latest" } },
};

/** A namespace of its own, in which every object is called `it`. Objects outside namespaces have the namespace's name. */
let scenes = 0;
async function scene() {
  const namespace = `scene-${++scenes}`;
  await client.create(Namespace, { metadata: { name: namespace, labels: { scene: namespace } } });
  await until(() => client.get(ServiceAccount, { namespace, name: "default" }));
  const keyOf = (resource) => (resource.namespaced ? { namespace, name: "it" } : { name: namespace });
  const create = (resource, { metadata, ...rest } = {}) =>
    client.create(resource, { metadata: { ...keyOf(resource), ...metadata }, ...rest });
  const patch = (resource, change, options) => client.patch(resource, keyOf(resource), change, options);
  const pods = async () => (await client.list(Pod, { namespace })).items;
  return {
    namespace,
    create,
    patch,
    remove: (resource) => client.delete(resource, keyOf(resource)),
    release: (resource) => patch(resource, { metadata: { finalizers: null } }),
    quota: (amount) => create(ResourceQuota, { spec: { hard: { [amount]: "0" } } }),
    hasPods: async () => expect(await pods()).not.toEqual([]),
    has: async (resource) => expect((await client.list(resource, { namespace })).items).not.toEqual([]),
    lacks: async (resource) => expect(await client.find(resource, keyOf(resource))).toBeUndefined(),
    /** Plays the nodes' part. */
    async startPods() {
      const conditions = [{ type: "Ready", status: "True", lastTransitionTime: timestamp(clock.nowMs()) }];
      const change = { status: { phase: "Running", conditions } };
      for (const { metadata } of await pods())
        await client.patch(Pod, metadata, change, { type: "strategic", subresource: "status" });
    },
    node: (ready = "True") =>
      create(Node, {
        metadata: { labels: { scene: namespace } },
        spec: { taints: [{ key: "scene", effect: "NoSchedule" }] },
        status: { conditions: [{ type: "Ready", status: ready }] },
      }),
  };
}

/** By kind, its spec for pods of a given spec. */
const WORKLOADS = new Map([
  [ReplicaSet, (pod) => ({ selector, template: templateOf(pod) })],
  [Deployment, (pod) => ({ selector, template: templateOf(pod) })],
  [StatefulSet, (pod) => ({ selector, template: templateOf(pod) })],
  [ReplicationController, (pod) => ({ template: templateOf(pod) })],
  [
    DeploymentConfig,
    (pod) => {
      const strategy = { type: "Recreate", recreateParams: { timeoutSeconds: 1e6 }, activeDeadlineSeconds: 1e6 };
      return { replicas: 1, selector: labels, strategy, template: templateOf(pod) };
    },
  ],
  [Job, (pod) => ({ template: templateOf({ ...pod, restartPolicy: "Never" }) })],
  [CronJob, (pod) => ({ schedule: "@every 5s", jobTemplate: { spec: WORKLOADS.get(Job)(pod) } })],
]);

/** A CronJob is stopped once it has a run. */
async function createWorkload(it, resource, pod) {
  await it.create(resource, { spec: WORKLOADS.get(resource)(pod) });
  if (resource !== CronJob) return;
  await inTime(() => it.has(Job));
  await it.patch(CronJob, { spec: { schedule: "@every 10000h" } });
}

/** With a webhook behind the Service `it`. */
async function guardPods(it) {
  const webhook = {
    name: "guard.example.com",
    clientConfig: { service: { namespace: it.namespace, name: "it" } },
    namespaceSelector: { matchLabels: { scene: it.namespace } },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["pods"], operations: ["CREATE"] }],
    sideEffects: "None",
    admissionReviewVersions: ["v1"],
  };
  await it.create(ValidatingWebhookConfiguration, { webhooks: [webhook] });
}

/** Each has the wait's `reason` and words, what to `block` it with, how to `clear` that, and what has then `moved`. */
const CASES = [
  ...[...WORKLOADS.keys()].flatMap((resource) => [
    {
      resource,
      reason: "ServiceAccountMissing",
      says: 'serviceaccount "it" not found',
      block: (it) => createWorkload(it, resource, { serviceAccountName: "it", ...gate }),
      clear: (it) => it.create(ServiceAccount),
      moved: (it) => it.hasPods(),
    },
    {
      resource,
      reason: "SchedulingGated",
      says: "example.com/gate",
      block: (it) => createWorkload(it, resource, gate),
      clear: (it) => it.startPods(),
    },
  ]),
  {
    resource: DaemonSet,
    reason: "QuotaExceeded",
    says: "exceeded quota: it",
    async block(it) {
      await it.quota("pods");
      await it.node();
      const template = templateOf({ nodeSelector: { scene: it.namespace }, tolerations: [{ operator: "Exists" }] });
      await it.create(DaemonSet, { spec: { selector, template } });
    },
    clear: (it) => it.remove(ResourceQuota),
    moved: (it) => it.hasPods(),
    tidy: (it) => it.remove(Node),
  },
  {
    resource: Deployment,
    reason: "WebhookUnavailable",
    says: 'service/it in "scene-',
    async block(it) {
      await guardPods(it);
      await createWorkload(it, Deployment, gate);
    },
    clear: (it) => it.remove(ValidatingWebhookConfiguration),
    moved: (it) => it.hasPods(),
  },
  {
    resource: StatefulSet,
    reason: "QuotaExceeded",
    says: "Could not create a PersistentVolumeClaim",
    async block(it) {
      await it.quota("persistentvolumeclaims");
      const volumeClaimTemplates = [{ metadata: { name: "data" }, spec: storage }];
      await it.create(StatefulSet, { spec: { selector, template: templateOf(gate), volumeClaimTemplates } });
    },
    clear: (it) => it.remove(ResourceQuota),
    moved: (it) => it.hasPods(),
  },
  {
    resource: ReplicaSet,
    reason: "QuotaExceeded",
    says: "Pod it-",
    async block(it) {
      await it.quota("persistentvolumeclaims");
      const volumes = [{ name: "data", ephemeral: { volumeClaimTemplate: { spec: storage } } }];
      await createWorkload(it, ReplicaSet, { volumes });
    },
    clear: (it) => it.remove(ResourceQuota),
    moved: (it) => it.has(PersistentVolumeClaim),
  },
  {
    resource: StatefulSet,
    reason: "NodeNotFenced",
    says: "does not exist, but its machine may still run",
    block: (it) => createWorkload(it, StatefulSet, { nodeName: it.namespace }),
    clear: (it) => it.node(),
    tidy: (it) => it.remove(Node),
  },
  {
    resource: Pod,
    reason: "SchedulingGated",
    says: "example.com/gate",
    block: (it) => it.create(Pod, { spec: { containers, ...gate } }),
    clear: (it) => it.patch(Pod, { spec: { schedulingGates: null } }),
  },
  {
    resource: Pod,
    reason: "OtherScheduler",
    says: "the scheduler absent, which has not answered",
    block: (it) => it.create(Pod, { spec: { containers, schedulerName: "absent" } }),
    clear: ({ namespace }) => {
      const metadata = { namespace, name: "it" };
      return client.post(Pod, metadata, "binding", { metadata, target: { kind: "Node", name: "any" } });
    },
  },
  ...[
    [ConfigMap, {}],
    [Service, { spec: { ports } }],
  ].map(([resource, rest]) => ({
    resource,
    reason: "HeldByFinalizer",
    says: "example.com/hold",
    block: (it) => it.create(resource, { metadata: held, ...rest }).then(() => it.remove(resource)),
    clear: (it) => it.release(resource),
    moved: (it) => it.lacks(resource),
  })),
  {
    resource: Namespace,
    reason: "FinalizerPending",
    says: "ConfigMap it is held by the finalizer example.com/hold",
    block: (it) => it.create(ConfigMap, { metadata: held }).then(() => it.remove(Namespace)),
    clear: (it) => it.release(ConfigMap),
    moved: (it) => it.lacks(Namespace),
  },
  {
    resource: CustomResourceDefinition,
    name: "widgets.example.com",
    reason: "FinalizerPending",
    says: "example.com/hold",
    async block(it) {
      const versions = [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } }];
      const spec = {
        group: "example.com",
        scope: "Namespaced",
        names: { kind: "Widget", plural: "widgets" },
        versions,
      };
      const { metadata } = await it.create(CustomResourceDefinition, { metadata: { name: this.name }, spec });
      await it.create(Widget, { metadata: held });
      await client.delete(CustomResourceDefinition, metadata);
    },
    clear: (it) => it.release(Widget),
  },
  {
    resource: Node,
    reason: "NodeSilent",
    says: "underway node fence",
    block: (it) => it.node(),
    clear: (it) => {
      const conditions = [{ type: "Ready", status: "True", lastHeartbeatTime: timestamp(clock.nowMs()) }];
      return it.patch(Node, { status: { conditions } }, { type: "strategic", subresource: "status" });
    },
    tidy: (it) => it.remove(Node),
  },
  {
    resource: ClusterVersion,
    name: "version",
    reason: "NodeNotReady",
    says: "Nodes are not Ready: scene-",
    async block(it) {
      await it.node("False");
      const annotations = { [Restart.requested]: new Date(clock.nowMs()).toISOString() };
      await client.patch(ClusterVersion, { name: "version" }, { metadata: { annotations } });
    },
    clear: (it) => it.remove(Node),
  },
  {
    resource: PersistentVolumeClaim,
    reason: "VolumeMissing",
    says: "PersistentVolume scene-",
    block: (it) => it.create(PersistentVolumeClaim, claimOf(it)),
    clear: (it) => it.create(PersistentVolume, volumeOf(it)),
  },
  {
    resource: PersistentVolume,
    reason: "InUse",
    says: "PersistentVolumeClaim scene-",
    async block(it) {
      await it.create(PersistentVolumeClaim, claimOf(it));
      const { metadata } = await it.create(PersistentVolume, volumeOf(it));
      await until(async () => expect((await client.get(PersistentVolume, metadata)).status.phase).toBe("Bound"));
      await it.remove(PersistentVolume);
    },
    clear: (it) => it.remove(PersistentVolumeClaim),
    moved: (it) => it.lacks(PersistentVolume),
  },
  {
    resource: VolumeAttributesClass,
    reason: "InUse",
    says: "PersistentVolumeClaim scene-",
    async block(it) {
      const spec = { ...storage, volumeAttributesClassName: it.namespace };
      await it.create(PersistentVolumeClaim, { spec });
      await inTime(async () => expect(await waitsOf(it, PersistentVolumeClaim)).not.toEqual([]));
      await it.create(VolumeAttributesClass, { driverName: "example.com", parameters: { speed: "high" } });
      await it.remove(VolumeAttributesClass);
    },
    clear: (it) => it.remove(PersistentVolumeClaim),
    moved: (it) => it.lacks(VolumeAttributesClass),
  },
  {
    resource: VolumeAttachment,
    reason: "VolumeMissing",
    says: "PersistentVolume absent does not exist",
    block: (it) =>
      it.create(VolumeAttachment, {
        metadata: { finalizers: [DETACH_FINALIZER] },
        spec: { attacher: "example.com", nodeName: "any", source: { persistentVolumeName: "absent" } },
      }),
    clear: (it) => it.remove(VolumeAttachment),
    moved: (it) => it.lacks(VolumeAttachment),
  },
  {
    resource: Service,
    reason: "QuotaExceeded",
    says: "Could not create an EndpointSlice",
    async block(it) {
      await it.quota("count/endpointslices.discovery.k8s.io");
      await it.create(Service, { spec: { selector: labels, ports } });
    },
    clear: (it) => it.remove(ResourceQuota),
  },
  {
    resource: Endpoints,
    reason: "QuotaExceeded",
    says: "Could not create an EndpointSlice",
    async block(it) {
      await it.quota("count/endpointslices.discovery.k8s.io");
      await it.create(Service, { spec: { ports } });
      await it.create(Endpoints, { subsets: [{ addresses: [{ ip: "192.0.2.1" }], ports }] });
    },
    clear: (it) => it.remove(ResourceQuota),
  },
  {
    resource: Route,
    reason: "ServiceMissing",
    says: "Service it does not exist",
    block: (it) => it.create(Route, { spec: { to: { kind: "Service", name: "it" } } }),
    clear: (it) => it.create(Service, { spec: { ports } }),
  },
  {
    resource: Ingress,
    reason: "IngressClassMissing",
    says: "IngressClass scene-",
    block: (it) =>
      it.create(Ingress, {
        spec: { ingressClassName: it.namespace, defaultBackend: { service: { name: "it", port: { number: 80 } } } },
      }),
    clear: (it) => it.create(IngressClass, { spec: { controller: "example.com/other" } }),
  },
  {
    resource: PodDisruptionBudget,
    reason: "SchedulingGated",
    says: "It needs 1 healthy pods and has 0. Pod it",
    async block(it) {
      await it.create(Pod, templateOf(gate));
      await it.create(PodDisruptionBudget, { spec: { selector, minAvailable: 1 } });
    },
    clear: (it) => it.startPods(),
  },
  {
    resource: HorizontalPodAutoscaler,
    reason: "FailedGetScale",
    says: "Deployment it is not being scaled",
    block: (it) =>
      it.create(HorizontalPodAutoscaler, {
        spec: { scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name: "it" }, maxReplicas: 2 },
      }),
    clear: (it) => createWorkload(it, Deployment, gate),
    // It measures no more than once a second.
    isPaced: true,
  },
  {
    resource: CertificateSigningRequest,
    reason: "ApprovalPending",
    says: "kubectl certificate approve scene-",
    block(it) {
      const request = btoa(createRequest({ commonName: "ann" }, generateKey()));
      const spec = { request, signerName: "kubernetes.io/kube-apiserver-client", usages: ["client auth"] };
      return it.create(CertificateSigningRequest, { spec });
    },
    async clear(it) {
      expect((await client.get(CertificateSigningRequest, { name: it.namespace })).status ?? {}).toEqual({});
      const status = { conditions: [{ type: "Approved", status: "True" }] };
      await it.patch(CertificateSigningRequest, { status }, { subresource: "approval" });
    },
  },
  {
    resource: ClusterRole,
    reason: "PolicyRefused",
    says: "ValidatingAdmissionPolicy 'scene-",
    async block(it) {
      const rule = { apiGroups: [ClusterRole.group], apiVersions: ["v1"], resources: ["clusterroles"] };
      const resourceRules = [{ ...rule, operations: ["UPDATE"], resourceNames: [it.namespace] }];
      const spec = { matchConstraints: { resourceRules }, validations: [{ expression: "false" }] };
      await it.create(ValidatingAdmissionPolicy, { spec });
      const binding = { policyName: it.namespace, validationActions: ["Deny"] };
      await it.create(ValidatingAdmissionPolicyBinding, { spec: binding });
      const clusterRoleSelectors = [{ matchLabels: { "rbac.authorization.k8s.io/aggregate-to-view": "true" } }];
      await it.create(ClusterRole, { aggregationRule: { clusterRoleSelectors } });
    },
    clear: (it) => it.remove(ValidatingAdmissionPolicyBinding),
  },
  {
    resource: ImageStream,
    reason: "ImportFailed",
    says: "Tag latest: ",
    block: (it) =>
      it.create(ImageStream, {
        spec: { tags: [{ name: "latest", from: { kind: "DockerImage", name: "127.0.0.1:1/none:1" } }] },
      }),
    clear: (it) => it.patch(ImageStream, { spec: { tags: null } }),
  },
  ...[Build, BuildConfig].map((resource) => ({
    resource,
    reason: "InvalidOutputReference",
    says: resource === Build ? "it" : "Build it-1: ",
    block: (it) =>
      it.create(resource, {
        spec: { ...buildSpec, ...(resource !== Build && { triggers: [{ type: "ConfigChange" }] }) },
      }),
    clear: (it) => it.create(ImageStream),
    moved: (it) => it.hasPods(),
  })),
  {
    resource: TemplateInstance,
    reason: "ObjectNotReady",
    says: "example.com/gate",
    block(it) {
      const metadata = { name: "it", annotations: { "template.alpha.openshift.io/wait-for-ready": "true" } };
      const objects = [
        { apiVersion: "apps/v1", kind: "StatefulSet", metadata, spec: WORKLOADS.get(StatefulSet)(gate) },
      ];
      return it.create(TemplateInstance, { spec: { template: { metadata: { name: "it" }, objects } } });
    },
    clear: (it) => it.startPods(),
  },
];

async function waitsOf({ namespace }, resource, name = resource.namespaced ? "it" : namespace) {
  const fieldSelector = `object.kind=${resource.kind},object.name=${name}`;
  return (await client.list(Waits, { namespace: resource.namespaced ? namespace : undefined, fieldSelector })).items;
}

test.for(CASES)("$resource.kind says $reason, and moves when that clears", async (each) => {
  const { resource, name, reason, says } = each;
  const it = await scene();
  const named = async () => (await waitsOf(it, resource, name)).filter((wait) => wait.reason === reason);
  await each.block(it);
  const [{ object }] = await inTime(async () => {
    const waits = await named();
    expect(waits).toMatchObject([{ message: expect.stringContaining(says) }]);
    return waits;
  });
  await inTime(async () => {
    const { items } = await client.list(Event, { fieldSelector: `involvedObject.uid=${object.uid}` });
    expect(items.some(({ message }) => message.includes(says))).toBe(resource !== Namespace);
  });

  await each.clear(it);
  await (each.isPaced ? inTime : until)(async () => {
    await each.moved?.(it);
    expect(await named()).toEqual([]);
  });
  await each.tidy?.(it);
});

test("kubectl describe prints the wait of a kind whose conditions it leaves out, and the Event is renewed before it expires", async () => {
  const it = await scene();
  await createWorkload(it, StatefulSet, gate);
  const events = async () => {
    const fieldSelector = "involvedObject.kind=StatefulSet,reason=Waiting";
    return (await client.list(Event, { namespace: it.namespace, fieldSelector })).items;
  };
  const untilSaid = (sinceMs) =>
    inTime(async () => {
      const fresh = (await events()).filter(({ lastTimestamp }) => Date.parse(lastTimestamp) >= sinceMs);
      expect(fresh).toContainEqual(expect.objectContaining({ message: expect.stringContaining("example.com/gate") }));
    });
  await untilSaid(0);
  const laterMs = clock.nowMs() + 29 * 60_000;
  clock.advance(31 * 60_000);
  await untilSaid(laterMs);
  const env = { KUBECONFIG: kubeconfig, KUBECACHEDIR: join(dir, "cache") };
  expect(await run(["kubectl", "describe", "statefulset/it", "-n", it.namespace], { env })).toMatch(
    /Normal +Waiting .* SchedulingGated: Pod it-0: .*example.com\/gate/,
  );
});
