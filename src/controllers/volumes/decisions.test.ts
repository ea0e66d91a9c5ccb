import { describe, expect, test } from "vitest";
import { decide, stored, storedNode, storedPod } from "../../../test/support/decisions.ts";
import { Deployment, ReplicaSet } from "../../model/generated/apps-v1.ts";
import {
  Namespace,
  Node,
  PersistentVolume,
  PersistentVolumeClaim,
  ReplicationController,
} from "../../model/generated/core-v1.ts";
import { DeploymentConfig } from "../../model/generated/openshift-apps-v1.ts";
import { CSINode, StorageClass, VolumeAttachment } from "../../model/generated/storage-v1.ts";
import { controlledBy, referenceTo } from "../../model/object.ts";
import { BIND_COMPLETED, DEFAULT_CLASS, erasurePatch, SELECTED_NODE, uniqueNameOf } from "../../model/storage.ts";
import { Table } from "../../model/table.ts";
import { localDriver } from "../../storage/drivers.ts";
import { scheduler } from "../scheduler/controller.ts";
import { claimController } from "./claims.ts";
import { classController } from "./classes.ts";
import { mountRecorder } from "./mounts.ts";
import { podAttachController } from "./pods.ts";
import { erasureCollector, volumeController } from "./reclaim.ts";

const disk = {
  name: "disk.underway.dev",
  className: "disk",
  capabilities: { accessModes: ["ReadWriteOnce"], needsAttachment: true, boundToNode: false },
};
const shared = { name: "shared.underway.dev", capabilities: { accessModes: ["ReadWriteOnce", "ReadWriteMany"] } };
const all = [localDriver, disk, shared];
const storage = { drivers: { all, named: (name) => all.find((driver) => driver.name === name) }, calls: new Table() };

const RWO = ["ReadWriteOnce"];
const claimOf = (name, spec, metadata) =>
  stored(PersistentVolumeClaim, name, {
    metadata,
    spec: { accessModes: RWO, resources: { requests: { storage: "1Gi" } }, ...spec },
  });
const volumeOf = (name, spec, status) =>
  stored(PersistentVolume, name, { spec: { accessModes: RWO, capacity: { storage: "1Gi" }, ...spec }, status });
const classOf = (name, provisioner, rest) => stored(StorageClass, name, { provisioner, ...rest });
const podWith = (name, claims, spec, metadata) =>
  storedPod(name, {
    metadata,
    spec: { volumes: claims.map((claimName) => ({ persistentVolumeClaim: { claimName } })), ...spec },
  });
function boundPair(name, { name: driver }, spec) {
  const claim = claimOf(name, { volumeName: name }, { annotations: { [BIND_COMPLETED]: "yes" } });
  return [claim, volumeOf(name, { claimRef: referenceTo(claim), csi: { driver, volumeHandle: name }, ...spec })];
}

describe("claims", () => {
  const claims = claimController(storage);

  test("one with no class gets the default that appears later, and one that asks for none does not", () => {
    const standard = classOf("standard", disk.name, { metadata: { annotations: { [DEFAULT_CLASS]: "true" } } });
    expect(decide(claims, claimOf("data")).wait.message).toContain("no StorageClass is the default");
    expect(decide(claims, claimOf("data"), [standard]).actions).toMatchObject([
      { patch: { spec: { storageClassName: "standard" } } },
    ]);
    expect(decide(claims, claimOf("data", { storageClassName: "" }), [standard]).actions).toEqual([]);
  });

  test.each([
    [{ accessModes: ["ReadWriteMany"] }, "has no ReadWriteMany volumes"],
    [{ volumeMode: "Block" }, "raw block"],
    [{ dataSourceRef: { kind: "PersistentVolumeClaim", name: "other" } }, "data source"],
  ])("no volume is made for %j", (spec, cause) => {
    const { actions, wait } = decide(claims, claimOf("data", { storageClassName: "disk", ...spec }), [
      classOf("disk", disk.name),
    ]);
    expect([actions, wait.message]).toEqual([[], expect.stringContaining(cause)]);
  });

  test("a new claim does not inherit the volume of an earlier one of its name", () => {
    const released = volumeOf("old", { claimRef: { namespace: "ns", name: "data", uid: "earlier" } });
    expect(decide(claims, claimOf("data", { storageClassName: "" }), [released]).actions).toEqual([]);
    expect(decide(claims, claimOf("data", { volumeName: "old" }), [released]).wait.message).toContain(
      "an earlier claim",
    );
  });
});

describe("reclaiming", () => {
  const volumes = volumeController(storage);
  const released = (driver, spec) => ({
    ...boundPair("data", driver, { persistentVolumeReclaimPolicy: "Delete", ...spec })[1],
    status: { phase: "Released" },
  });

  test("a volume is released only after the API itself has confirmed that its claim is gone", () => {
    expect(decide(volumes, boundPair("data", disk)[1]).actions).toMatchObject([
      { step: { uid: "uid-data" } },
      { object: { status: { phase: "Released" } } },
    ]);
  });

  test("a shared volume is not deleted while a node that is in service has it mounted", () => {
    const volume = released(shared, { accessModes: ["ReadWriteMany"] });
    const status = { volumesInUse: [uniqueNameOf(volume)] };
    expect(decide(volumes, volume, [storedNode("a", { status })])).toMatchObject({
      actions: [],
      wait: { on: [{ name: "a" }] },
    });
    const spec = { taints: [{ key: "node.kubernetes.io/out-of-service" }] };
    expect(decide(volumes, volume, [storedNode("a", { status, spec })]).of("step")).toHaveLength(1);
  });

  test("nor after that Node has been deleted, until it comes back without the mount", () => {
    const volume = released(shared, { accessModes: ["ReadWriteMany"] });
    const status = { volumesInUse: [uniqueNameOf(volume)] };
    const [{ patch }] = decide(mountRecorder, volume, [storedNode("a", { status })]).actions;
    const noted = { ...volume, metadata: { ...volume.metadata, ...patch.metadata } };
    expect(decide(mountRecorder, noted).actions).toEqual([]);
    expect(decide(volumes, noted)).toMatchObject({
      actions: [],
      wait: { on: [{ name: "a" }], message: expect.stringContaining("annotate pv data underway.dev/mounted-on-") },
    });
    expect(decide(volumes, noted, [], { profile: "upstream" }).of("step")).toHaveLength(1);
    expect(decide(volumes, noted, [storedNode("a")]).of("step")).toHaveLength(1);
    expect(decide(mountRecorder, noted, [storedNode("a")]).actions).toMatchObject([
      { patch: { metadata: { annotations: { "underway.dev/mounted-on": null } } } },
    ]);
  });

  test("a local volume waits for its node, whose order is withdrawn if the volume is to be kept after all", () => {
    const csi = { driver: localDriver.name, volumeHandle: "data", volumeAttributes: { node: "a" } };
    const volume = released(localDriver, { csi });
    expect(decide(volumes, volume).wait.message).toContain("there is no such node");
    const [{ patch }] = decide(volumes, volume, [storedNode("a")]).actions;
    const asked = stored(Node, "a", patch);
    expect(decide(volumes, volume, [asked])).toMatchObject({ actions: [], wait: { reason: "NodeDeleting" } });
    expect(decide(erasureCollector, asked, [volume]).actions).toEqual([]);
    const kept = released(localDriver, { csi, persistentVolumeReclaimPolicy: "Retain" });
    expect(decide(erasureCollector, asked, [kept]).actions).toMatchObject([{ patch: erasurePatch("uid-data") }]);
  });
});

describe("attaching", () => {
  const attach = podAttachController(storage);
  const onA = stored(VolumeAttachment, "on-a", { spec: { nodeName: "a", source: { persistentVolumeName: "data" } } });

  test("a DeploymentConfig's rollout is named as a deadlock, also over a ReadWriteOncePod claim", () => {
    const jenkins = stored(DeploymentConfig, "jenkins", { spec: { strategy: { type: "Rolling" } } });
    const metadata = { ownerReferences: [controlledBy(jenkins)] };
    const sets = ["old", "new"].map((name) => stored(ReplicationController, name, { metadata }));
    const podOf = (set, nodeName) =>
      podWith(set.metadata.name, ["data"], { nodeName }, { ownerReferences: [controlledBy(set)] });
    const others = [jenkins, ...sets, podOf(sets[0], "a"), onA, storedNode("a")];
    const [claim, volume] = boundPair("data", disk);
    const cycle = expect.stringMatching(/DeploymentConfig jenkins .* each waits for the other.*"Recreate"/);
    expect(decide(attach, podOf(sets[1], "b"), [...others, claim, volume]).wait.message).toEqual(cycle);
    const sole = { ...claim, spec: { ...claim.spec, accessModes: ["ReadWriteOncePod"] } };
    expect(decide(scheduler, podOf(sets[1]), [...others, sole, volume]).wait.message).toEqual(cycle);
  });

  test("two pods that each have a volume which the other needs are named as a deadlock", () => {
    const onB = stored(VolumeAttachment, "on-b", {
      spec: { nodeName: "b", source: { persistentVolumeName: "logs" } },
      status: { attached: true },
    });
    const [one, two] = ["a", "b"].map((nodeName) => podWith(nodeName, ["data", "logs"], { nodeName }));
    const world = [one, onA, onB, ...boundPair("data", disk), ...boundPair("logs", disk)];
    expect(decide(attach, two, world).wait).toMatchObject({
      reason: "VolumeDeadlock",
      message: expect.stringMatching(/Volume data .* needs volume logs.* delete pod a$/),
    });
  });

  test("a rolling update whose new pod needs the old pod's volume is named as a deadlock", () => {
    const web = stored(Deployment, "web", { spec: { strategy: { type: "RollingUpdate" } } });
    const sets = ["old", "new"].map((name) =>
      stored(ReplicaSet, name, { metadata: { ownerReferences: [controlledBy(web)] } }),
    );
    const [old, next] = sets.map((set, position) =>
      podWith(set.metadata.name, ["data"], { nodeName: "ab"[position] }, { ownerReferences: [controlledBy(set)] }),
    );
    const { wait, actions } = decide(attach, next, [web, ...sets, old, onA, ...boundPair("data", disk)]);
    expect(wait).toMatchObject({
      reason: "RolloutDeadlock",
      message: expect.stringMatching(/ns\/old .* web .*"Recreate"/),
    });
    expect(actions).toMatchObject([{ notice: { message: expect.stringContaining("Multi-Attach error") } }]);
  });

  test.each([
    [shared, "ReadWriteOnce", true],
    [shared, "ReadWriteMany", false],
    [disk, "ReadWriteMany", true],
  ])("a volume stays on one node unless both it and its driver can be shared (%#)", (driver, mode, waits) => {
    const others = [
      onA,
      podWith("old", ["data"], { nodeName: "a" }),
      ...boundPair("data", driver, { accessModes: [mode] }),
    ];
    const { wait, of } = decide(attach, podWith("new", ["data"], { nodeName: "b" }), others);
    expect([wait?.reason, of("create")]).toEqual([waits ? "VolumeInUseElsewhere" : undefined, []]);
  });
});

describe("scheduling", () => {
  const nodes = ["a", "b"].map((name) => storedNode(name));
  const late = (provisioner) => classOf("late", provisioner, { volumeBindingMode: "WaitForFirstConsumer" });
  const lateClaim = (name, metadata) => claimOf(name, { storageClassName: "late" }, metadata);
  const on = (node, name) =>
    volumeOf(name, {
      storageClassName: "late",
      nodeAffinity: {
        required: { nodeSelectorTerms: [{ matchFields: [{ key: "metadata.name", operator: "In", values: [node] }] }] },
      },
    });

  test("two claims get two volumes on one node, or none", () => {
    const pod = podWith("db", ["data", "log"]);
    const world = [
      ...nodes,
      late("kubernetes.io/no-provisioner"),
      lateClaim("data"),
      lateClaim("log"),
      on("a", "a1"),
      on("b", "b1"),
    ];
    expect(decide(scheduler, pod, world).wait.message).toContain("2 node(s) didn't find available persistent volumes");
    const { of } = decide(scheduler, pod, [...world, on("b", "b2")]);
    expect([...of("update").map(({ object }) => object.metadata.name), of("post")[0].body.target.name]).toEqual([
      "b1",
      "b2",
      "b",
    ]);
  });

  test("a pod follows its claim's selected node, and waits there for another party's provisioner", () => {
    const claim = lateClaim("data", { annotations: { [SELECTED_NODE]: "b" } });
    const schedule = (provisioner) => decide(scheduler, podWith("db", ["data"]), [...nodes, claim, late(provisioner)]);
    expect(schedule(localDriver.name).of("post")[0].body.target.name).toBe("b");
    expect(schedule("example.com/disk")).toMatchObject({
      actions: [],
      status: { nominatedNodeName: "b" },
      wait: { reason: "VolumeBinding" },
    });
  });

  test("a node at its attach limit takes only pods whose volumes it has", () => {
    const limit = stored(CSINode, "a", { spec: { drivers: [{ name: disk.name, allocatable: { count: 1 } }] } });
    const world = [
      nodes[0],
      limit,
      podWith("first", ["one"], { nodeName: "a" }),
      ...boundPair("one", disk),
      ...boundPair("two", disk),
    ];
    expect(decide(scheduler, podWith("next", ["two"]), world).wait.message).toContain(
      "1 node(s) exceed max volume count",
    );
    expect(decide(scheduler, podWith("next", ["one"]), world).of("post")).toHaveLength(1);
  });
});

describe("the default class", () => {
  const run = (others) => decide(classController(all), stored(Namespace, "kube-system"), others);
  const seeded = run([storedNode("a")])
    .of("create")
    .filter(({ resource }) => resource === StorageClass)
    .map(({ draft }) => stored(StorageClass, draft.metadata.name, draft));
  const marks = (others) =>
    run(others)
      .of("patch")
      .map(({ object, patch }) => `${object.metadata.name} ${patch.metadata.annotations[DEFAULT_CLASS]}`);
  const marked = ({ metadata, ...rest }, mark) => ({
    ...rest,
    metadata: { ...metadata, annotations: { ...metadata.annotations, [DEFAULT_CLASS]: mark } },
  });
  const two = [storedNode("a"), storedNode("b")];

  test("follows the number of real nodes", () => {
    expect(
      marks([...seeded, storedNode("a"), storedNode("fake", { labels: { "underway.dev/fake": "true" } })]),
    ).toEqual([]);
    expect(marks([...seeded, ...two])).toEqual(["local false", "disk true"]);
  });

  test("gives way to an administrator's choice, even of none", () => {
    expect(marks([...seeded, marked(classOf("own", "example.com/disk"), "true")])).toEqual(["local false"]);
    expect(marks([seeded[0], marked(seeded[1], "true")])).toEqual(["local false"]);
    expect(marks([marked(seeded[0], "false"), seeded[1], ...two])).toEqual([]);
  });
});
