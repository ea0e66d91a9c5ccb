// What `--profile upstream` changes, each time beside what the default does. The pods' decisions, the hold on evictions
// and the order of deletion have their cases with their own tests.
import { afterAll, expect, test, vi } from "vitest";
import { startNodeLifecycle } from "../src/controllers/node-lifecycle/start.ts";
import { strandedPodController } from "../src/controllers/node-lifecycle/pods.ts";
import { operatedKinds } from "../src/controllers/operators.ts";
import { claimProtection } from "../src/controllers/volume-protection/controller.ts";
import { holdOf } from "../src/controllers/volumes/attachments.ts";
import { claimController } from "../src/controllers/volumes/claims.ts";
import { ManualClock } from "../src/model/clock.ts";
import { isConditionTrue } from "../src/model/conditions.ts";
import { DeletionRecord } from "../src/model/deletion.ts";
import { CustomResourceDefinition } from "../src/model/generated/apiextensions-v1.ts";
import { ConfigMap, Node, PersistentVolume, PersistentVolumeClaim, Pod } from "../src/model/generated/core-v1.ts";
import { StorageClass, VolumeAttachment } from "../src/model/generated/storage-v1.ts";
import { OUT_OF_SERVICE, UNREACHABLE } from "../src/model/nodes.ts";
import { referenceTo } from "../src/model/object.ts";
import { uniqueNameOf } from "../src/model/storage.ts";
import { Table } from "../src/model/table.ts";
import { PodMeter } from "../src/node/pods/meter.ts";
import { probe } from "../src/node/pods/probes.ts";
import { Puller } from "../src/node/pods/puller.ts";
import { defaultSettings } from "../src/node/pressure/thresholds.ts";
import { runController } from "../src/reconcile/loop.ts";
import { worldOf } from "../src/reconcile/snapshot.ts";
import { localDriver } from "../src/storage/drivers.ts";
import { startTestApi } from "./support/api.ts";
import { decide, NOW_MS, readyFor, secondsAgo, stored, storedNode, storedPod } from "./support/decisions.ts";

vi.mock("../src/reconcile/loop.ts", () => ({ runController: vi.fn<() => void>() }));

const clock = new ManualClock();
const servers = {
  default: await startTestApi({ clock }),
  upstream: await startTestApi({ clock, profile: "upstream" }),
};
afterAll(() => Promise.all(Object.values(servers).map(({ stop }) => stop())));

const key = { namespace: "default", name: "it" };
const deleted = { deletionTimestamp: secondsAgo(1) };
const usesClaim = { nodeName: "n", volumes: [{ persistentVolumeClaim: { claimName: "data" } }] };
const claimSpec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
const claim = stored(PersistentVolumeClaim, "data", { metadata: deleted, spec: { volumeName: "data" } });
const volume = stored(PersistentVolume, "data", {
  spec: { claimRef: referenceTo(claim), csi: { driver: "disk", volumeHandle: "data" } },
});
const attachment = stored(VolumeAttachment, "on-n", {
  spec: { nodeName: "n", source: { persistentVolumeName: "data" } },
});
const nodeWith = (ready, ...taints) =>
  storedNode("n", {
    spec: { taints: taints.map((taint) => ({ key: taint, effect: "NoExecute" })) },
    status: { conditions: [{ type: "Ready", status: ready }], volumesInUse: [uniqueNameOf(volume)] },
  });
const definitionSpec = {
  group: "example.com",
  scope: "Namespaced",
  names: { kind: "Widget", plural: "widgets" },
  versions: [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } }],
};

/** What is looked at, what the default and `upstream` give, and how to look. */
const DIFFERENCES = [
  [
    "the seconds for which a pod tolerates a failed node",
    [30, 300],
    async (profile) => {
      const spec = { containers: [{ name: "main", image: "one" }] };
      const pod = await servers[profile].client.create(Pod, { metadata: key, spec });
      return pod.spec.tolerations.find((it) => it.key === UNREACHABLE).tolerationSeconds;
    },
  ],
  [
    "the taints of a new Node that is Ready",
    [0, 1],
    async (profile) => {
      const status = { conditions: [{ type: "Ready", status: "True" }] };
      return (await servers[profile].client.create(Node, { metadata: { name: "n" }, status })).spec.taints?.length ?? 0;
    },
  ],
  [
    "whether the write that stores a definition establishes it",
    [true, false],
    async (profile) => {
      const definition = { metadata: { name: "widgets.example.com" }, spec: definitionSpec };
      const { status } = await servers[profile].client.create(CustomResourceDefinition, definition);
      return isConditionTrue(status.conditions, "Established");
    },
  ],
  [
    "the cause on record for a deletion",
    ["Requested", "Requested"],
    async (profile) => {
      const { client } = servers[profile];
      await client.delete(ConfigMap, (await client.create(ConfigMap, { metadata: key })).metadata);
      return (await client.list(DeletionRecord, { namespace: key.namespace })).items[0].cause.reason;
    },
  ],
  [
    "whether the server fences silent nodes",
    [true, false],
    (profile) => {
      runController.mockClear();
      startNodeLifecycle(servers[profile].loopEnvironment, { command: "true" });
      return runController.mock.calls.some(([{ waitCondition }]) => waitCondition === "FenceWaiting");
    },
  ],
  [
    "the kinds whose operators a deletion waits for",
    [1, 0],
    (profile) => {
      const definition = stored(CustomResourceDefinition, "widgets.example.com");
      const widgets = { group: "example.com", plural: "widgets", verbs: ["list", "watch", "delete"] };
      return operatedKinds({ profile, list: () => [definition], kinds: () => [widgets], problemWith() {} }).length;
    },
  ],
  [
    "whether a pod stays Ready while its node is held",
    [true, false],
    (profile) => {
      const silences = new Table();
      silences.set("n", { sinceMs: 0, sharedCause: "Nodes m, n fell silent" });
      const pod = storedPod("pod", { spec: { nodeName: "n" }, status: readyFor(100) });
      return decide(strandedPodController(silences), pod, [nodeWith("Unknown")], { profile }).of("patch").length === 0;
    },
  ],
  [
    "the pods deleted by force on a node that is out of service, but heard",
    [["pod"], []],
    (profile) => {
      const pod = storedPod("pod", { metadata: deleted, spec: { nodeName: "n" } });
      return decide(strandedPodController(new Table()), pod, [nodeWith("True", OUT_OF_SERVICE)], { profile }).deleted;
    },
  ],
  [
    "the hold of an unreachable node on a volume whose detaching is a fence",
    ["free", "held"],
    (profile) => {
      const world = worldOf([nodeWith("Unknown", UNREACHABLE)], NOW_MS, { profile });
      return holdOf({ attachment, volume, driver: { capabilities: { unpublishFences: true } } }, world).state;
    },
  ],
  [
    "the wait of a deleted claim whose volume is still attached",
    ["InUse", undefined],
    (profile) => decide(claimProtection, claim, [volume, attachment], { profile }).wait?.reason,
  ],
  [
    "the wait of a late-binding claim whose pod names its node",
    ["Provisioning", "WaitForPodScheduled"],
    (profile) => {
      const controller = claimController({ drivers: { named: () => localDriver }, calls: new Table() });
      const pending = stored(PersistentVolumeClaim, "data", { spec: { ...claimSpec, storageClassName: "late" } });
      const late = stored(StorageClass, "late", { volumeBindingMode: "WaitForFirstConsumer" });
      const others = [late, storedNode("n"), storedPod("pod", { spec: usesClaim })];
      return decide(controller, pending, others, { profile }).wait.reason;
    },
  ],
  [
    "the seconds for which a node's pressure outlasts its cause",
    [30, 300],
    (profile) => defaultSettings(profile).transitionMs / 1000,
  ],
  [
    "whether a readiness probe that has failed is tried again within its period",
    [true, false],
    async (profile) => {
      const own = new ManualClock();
      const ended = new AbortController();
      let tries = 0;
      const probing = probe(
        {
          container: { name: "main", readinessProbe: { periodSeconds: 10 } },
          startedAtMs: own.nowMs(),
          clock: own,
          profile,
          signal: ended.signal,
          check: () => Promise.reject(new Error(`try ${++tries} failed`)),
          isStopping: () => false,
          report() {},
          warn() {},
        },
        true,
      );
      for (let second = 0; second < 9; second++)
        await new Promise((resolve) => setImmediate(resolve, own.advance(1000)));
      ended.abort();
      await probing;
      return tries > 1;
    },
  ],
  [
    "what a restart with imagePullPolicy Always comes to while the registry is down",
    ["the node's copy", "the registry is down"],
    (profile) => {
      const runs = new Table();
      runs.set("run", { podUid: "uid-pod", imageId: "digest" });
      const pull = () => Promise.reject(new Error("the registry is down"));
      const images = { find: () => ({ repoDigest: "digest" }), pull, subscribe: () => () => {} };
      const { signal } = new AbortController();
      return new Promise((resolve) => {
        const start = ({ work }) =>
          work(signal).then(
            () => resolve("the node's copy"),
            ({ message }) => resolve(message),
          );
        const parts = {
          images,
          runtime: { runs },
          tasks: { start },
          meter: new PodMeter(new Table(), new Table(), clock),
        };
        const puller = new Puller({ ...parts, profile, clock, signal, tell() {} });
        const container = { name: "main", image: "example.com/app", imagePullPolicy: "Always" };
        puller.get({ type: "image", pod: storedPod("pod"), container, restartCount: 1, pullSecrets: [] });
      });
    },
  ],
];

test.for(DIFFERENCES)("%s: %j", async ([, expected, look]) => {
  expect([await look("default"), await look("upstream")]).toEqual(expected);
});
