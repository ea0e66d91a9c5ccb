// The controllers and two nodes' storage against a real API server, with a driver that records what it is asked.
import { closeSync, mkdtempSync, openSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { claimProtection, volumeProtection } from "../src/controllers/volume-protection/controller.ts";
import { startVolumeControllers } from "../src/controllers/volumes/index.ts";
import { mount as mountFileSystem, mountTmpfs, unmount } from "../src/linux/mount.ts";
import { findCondition } from "../src/model/conditions.ts";
import { Node, PersistentVolume, PersistentVolumeClaim, Pod, ServiceAccount } from "../src/model/generated/core-v1.ts";
import { VolumeAttachment } from "../src/model/generated/storage-v1.ts";
import { OUT_OF_SERVICE, UNREACHABLE } from "../src/model/nodes.ts";
import { startStorage } from "../src/node/claims/index.ts";
import { claimContent } from "../src/node/claims/plan.ts";
import { runController } from "../src/reconcile/loop.ts";
import { controllerDrivers } from "../src/storage/drivers.ts";
import { startTestApi } from "./support/api.ts";

const namespace = "default";
const DATA = { namespace, name: "data" };
const until = (check) => vi.waitFor(check, { timeout: 120_000, interval: 20 });

/** `failing` holds the calls, such as `unstage a`, that fail for now. */
function recordingDriver(calls, failing, unpublishFences) {
  const note = async (call, result) => {
    if (failing.has(call)) throw new Error("the server is frozen");
    calls.push(call);
    return result;
  };
  return {
    name: "test.underway.dev",
    className: "test",
    capabilities: { accessModes: ["ReadWriteOnce"], needsAttachment: true, unpublishFences, expandsOnNode: true },
    openController: async () => ({
      create: ({ name, capacityBytes }) => note("create", { handle: name, attributes: {}, capacityBytes }),
      delete: () => note("delete"),
      expand: (_, bytes) => note("expand", bytes),
      publish: (_, node) => note(`publish ${node}`, { epoch: String(calls.length) }),
      unpublish: (_, node) => note(`unpublish ${node}`),
    }),
    openNode: async ({ nodeName }) => ({
      stage: ({ path }) => note(`stage ${nodeName}`, path),
      unstage: () => note(`unstage ${nodeName}`),
      expand: () => note(`expand ${nodeName}`, true),
    }),
  };
}

/** The pod `old` has the volume mounted on node a. */
async function setUp({ fences = false } = {}) {
  const { api, client, loopEnvironment, store, stop } = await startTestApi();
  const dir = mkdtempSync(join(tmpdir(), "attachment-"));
  const [calls, failing, agents] = [[], new Set(), {}];
  onTestFinished(async () => {
    for (const { stopped } of Object.values(agents)) stopped.abort();
    await stop();
    rmSync(dir, { recursive: true });
  });
  const driver = recordingDriver(calls, failing, fences);
  startVolumeControllers(loopEnvironment, controllerDrivers({ dir }, [driver]));
  runController(claimProtection, loopEnvironment);
  runController(volumeProtection, loopEnvironment);

  function startAgent(name) {
    agents[name]?.stopped.abort();
    const stopped = new AbortController();
    const own = api.clientFor({ name: `system:node:${name}`, groups: ["system:nodes", "system:authenticated"] });
    const environment = { ...loopEnvironment, client: own, signal: stopped.signal };
    agents[name] = { stopped, ...startStorage({ name, dir: join(dir, name) }, environment, [driver]) };
  }
  const volumes = [{ name: "data", persistentVolumeClaim: { claimName: "data" } }];
  const place = (name, nodeName) =>
    client.create(Pod, {
      metadata: { namespace, name },
      spec: { nodeName, volumes, containers: [{ name, image: "box" }] },
    });
  async function mount(pod) {
    const { stager, ownNode, drivers, stopped } = agents[pod.spec.nodeName];
    const { source } = await until(async () => {
      const claim = await client.get(PersistentVolumeClaim, DATA);
      const volume = {
        state: "present",
        value: await client.get(PersistentVolume, { name: claim.spec.volumeName ?? "none" }),
      };
      const inputs = { claim: () => ({ state: "present", value: { claim, volume } }), ownNode: () => ownNode.all()[0] };
      return claimContent(pod, volumes[0], { ...inputs, driver: drivers.named });
    });
    await stager.acquire(pod.metadata.uid, source, stopped.signal);
  }

  await client.create(ServiceAccount, { metadata: { namespace, name: "default" } });
  for (const name of ["a", "b"]) await client.create(Node, { metadata: { name } }).then(() => startAgent(name));
  const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Mi" } } };
  await client.create(PersistentVolumeClaim, { metadata: DATA, spec });
  const old = await place("old", "a");
  await mount(old);
  expect(calls.splice(0)).toEqual(["create", "publish a", "stage a"]);
  return {
    client,
    store,
    calls,
    failing,
    agents,
    startAgent,
    place,
    mount,
    old,
    forceDelete: (pod) => client.delete(Pod, pod.metadata, { gracePeriodSeconds: 0 }),
    taint: (key) => client.patch(Node, { name: "a" }, { spec: { taints: [{ key, effect: "NoExecute" }] } }),
    untilWaits: (resource, key, type, text) =>
      until(async () =>
        expect(findCondition((await client.get(resource, key)).status.conditions, type)?.message).toContain(text),
      ),
  };
}

test("a volume is shared within a node, moves after the last unmount, grows, and is torn down in order", async () => {
  const { client, calls, agents, place, mount, old, forceDelete, untilWaits } = await setUp();
  const neighbour = await place("neighbour", "a");
  await mount(neighbour);
  agents.a.stager.release(neighbour.metadata.uid);
  await forceDelete(neighbour);
  const next = await place("next", "b");
  await untilWaits(Pod, next.metadata, "VolumeWaiting", "kubectl -n default delete pod old");
  await client.patch(PersistentVolumeClaim, DATA, { spec: { resources: { requests: { storage: "2Mi" } } } });
  await untilWaits(PersistentVolumeClaim, DATA, "FileSystemResizePending", "has 2Mi");
  await client.delete(Pod, old.metadata);
  agents.a.stager.release(old.metadata.uid);
  await mount(next);
  expect(calls.splice(0)).toEqual([
    "stage a",
    "expand",
    "unstage a",
    "unpublish a",
    "publish b",
    "stage b",
    "expand b",
  ]);
  await until(async () =>
    expect((await client.get(PersistentVolumeClaim, DATA)).status).toEqual({
      phase: "Bound",
      accessModes: ["ReadWriteOnce"],
      capacity: { storage: "2Mi" },
      allocatedResources: { storage: "2Mi" },
    }),
  );

  await Promise.all([forceDelete(old), forceDelete(next), client.delete(PersistentVolumeClaim, DATA)]);
  await untilWaits(PersistentVolumeClaim, DATA, "Waiting", "VolumeAttachment");
  agents.b.stager.release(next.metadata.uid);
  await until(async () => expect((await client.list(PersistentVolume)).items).toEqual([]));
  expect(calls).toEqual(["unstage b", "unpublish b", "delete"]);
});

test("an unmount that fails keeps the volume from other nodes, across a restart, until it succeeds", async () => {
  const { calls, failing, agents, startAgent, place, mount, old, forceDelete, untilWaits } = await setUp({
    fences: true,
  });
  failing.add("unstage a");
  agents.a.stager.release(old.metadata.uid);
  await forceDelete(old);
  startAgent("a");
  const next = await place("next", "b");
  await untilWaits(Pod, next.metadata, "VolumeWaiting", "Node a has not confirmed");
  expect([calls, agents.a.stager.staged.all()[0].problem]).toEqual([[], "the server is frozen"]);
  failing.clear();
  await mount(next);
  expect(calls).toEqual(["unstage a", "unpublish a", "publish b", "stage b"]);
});

test("without a fence, a silent node loses its volume only once it is out of service", async () => {
  const { calls, agents, place, mount, old, forceDelete, taint, untilWaits } = await setUp();
  agents.a.stopped.abort();
  await taint(UNREACHABLE);
  await forceDelete(old);
  const next = await place("next", "b");
  await untilWaits(Pod, next.metadata, "VolumeWaiting", "underway node fence a");
  expect(calls).toEqual([]);
  await taint(OUT_OF_SERVICE);
  await mount(next);
  expect(calls).toEqual(["unpublish a", "publish b", "stage b"]);
});

test("a driver that fences takes the volume from an unreachable node, but not from a pod that stays", async () => {
  const { client, store, calls, agents, place, mount, old, taint, untilWaits } = await setUp({ fences: true });
  agents.a.stopped.abort();
  await taint(UNREACHABLE);
  const next = await place("next", "b");
  await untilWaits(Pod, next.metadata, "VolumeWaiting", "pod default/old uses it on node a");
  expect(calls).toEqual([]);
  await client.delete(Pod, old.metadata);
  await mount(next);
  expect(calls).toEqual(["unpublish a", "publish b", "stage b"]);
  const records = await store.deletionRecords({ namespace: "" });
  expect(records.find(({ object }) => object.kind === "VolumeAttachment").cause.reason).toBe("Fenced");
});

test("deleting a Node and its pod releases nothing, until the attachment is deleted too", async () => {
  const { client, calls, agents, place, mount, old, forceDelete, untilWaits } = await setUp({ fences: true });
  agents.a.stopped.abort();
  await Promise.all([client.delete(Node, { name: "a" }), forceDelete(old)]);
  const next = await place("next", "b");
  const [{ metadata }] = (await client.list(VolumeAttachment)).items;
  await untilWaits(Pod, next.metadata, "VolumeWaiting", `kubectl delete volumeattachment ${metadata.name}`);
  expect(calls).toEqual([]);
  await client.delete(VolumeAttachment, metadata);
  await mount(next);
  expect(calls).toEqual(["unpublish a", "publish b", "stage b"]);
});

test("an attachment that is deleted while a pod needs it can still be mounted, and ends after that pod", async () => {
  const { client, calls, agents, startAgent, mount, old, forceDelete } = await setUp();
  const [{ metadata }] = (await client.list(VolumeAttachment)).items;
  await client.delete(VolumeAttachment, metadata);
  startAgent("a");
  await mount(old);
  await forceDelete(old);
  agents.a.stager.release(old.metadata.uid);
  await until(async () => expect((await client.list(VolumeAttachment)).items).toEqual([]));
  expect(calls).toEqual(["stage a", "unstage a", "unpublish a"]);
});

test("a pod's replacement does not join a volume that hangs, so the pod can be cut off from it", async () => {
  const { agents, place, mount, old } = await setUp();
  const { stager, stopped } = agents.a;
  const { path } = stager.staged.all()[0].staging;
  const device = openSync("/dev/fuse", "r+");
  await mountFileSystem("frozen", path, { type: "fuse", data: `fd=${device},rootmode=40000,user_id=0,group_id=0` });
  const replacing = mount(await place("replacement", "a"));
  try {
    expect(await stager.cutOff(old.metadata.uid, stopped.signal)).toHaveLength(1);
  } finally {
    closeSync(device);
    await unmount(path, { lazy: true });
  }
  await replacing;
  expect(stager.staged.all()[0].users).toHaveLength(2);
});

test("pods that cannot be killed are cut off from their volume only if it hangs, and has no other pod", async () => {
  const { calls, agents, place, mount, old } = await setUp();
  const { stager, stopped, volumesInUse } = agents.a;
  const neighbour = await place("neighbour", "a");
  await mount(neighbour);
  const cutOff = (pod) => stager.cutOff(pod.metadata.uid, stopped.signal);
  // A FUSE mount whose device nobody reads answers nothing.
  const { path } = stager.staged.all()[0].staging;
  const device = openSync("/dev/fuse", "r+");
  await mountFileSystem("frozen", path, { type: "fuse", data: `fd=${device},rootmode=40000,user_id=0,group_id=0` });
  try {
    expect(await cutOff(old)).toEqual([]);
    expect(await cutOff(neighbour)).toHaveLength(1);
  } finally {
    closeSync(device);
    await unmount(path, { lazy: true });
  }
  // One that answers is left alone. A tmpfs has nothing to write out, however busy the disk is.
  await mountTmpfs(path);
  const again = await cutOff(neighbour).finally(() => unmount(path));
  expect([again, calls, volumesInUse().length]).toEqual([[], ["stage a", "unstage a"], 1]);
});

test("the API refuses a second attachment, whatever a controller has yet to see", async () => {
  const { client } = await setUp();
  const [{ spec }] = (await client.list(VolumeAttachment)).items;
  const second = client.create(VolumeAttachment, { metadata: { name: "second" }, spec: { ...spec, nodeName: "b" } });
  await expect(second).rejects.toThrow("is for one node at a time, and node a has it");
});
