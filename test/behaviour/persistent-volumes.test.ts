import { expect } from "vitest";
import { findCondition } from "../../src/model/conditions.ts";
import { StatefulSet } from "../../src/model/generated/apps-v1.ts";
import { Node, PersistentVolume, PersistentVolumeClaim, Pod } from "../../src/model/generated/core-v1.ts";
import { CSINode, StorageClass } from "../../src/model/generated/storage-v1.ts";
import { isPodReady } from "../../src/model/pod.ts";
import { behaviour, podSpec, refusal } from "../support/behaviour.ts";

const underwayOnly = "the peer has no provisioner";
const inPhase = (phase) => (object) => object.status.phase === phase;
const waitsFor = (reason) => (object) => findCondition(object.status.conditions, "Waiting")?.reason === reason;
const unscheduled = (text) => (pod) => findCondition(pod.status.conditions, "PodScheduled")?.message?.includes(text);

function claimSpec(storageClassName, storage = "1Mi", more = {}) {
  return { storageClassName, accessModes: ["ReadWriteOnce"], resources: { requests: { storage } }, ...more };
}
const claim = (name, ...spec) => ({ metadata: { name }, spec: claimSpec(...spec) });

/** A volume in the class that is named like the test's namespace. */
function volume(namespace, name, storage, more = {}) {
  const hostPath = more.local ? undefined : { path: `/tmp/${namespace}-${name}`, type: "DirectoryOrCreate" };
  const spec = {
    storageClassName: namespace,
    accessModes: ["ReadWriteOnce"],
    capacity: { storage },
    hostPath,
    ...more,
  };
  return { metadata: { name: `${namespace}-${name}` }, spec };
}

function pod(name, claimName, script, { mount, source, ...spec } = {}) {
  const container = {
    volumeMounts: [{ name: "data", mountPath: "/data", ...mount }],
    ...(script && { command: ["sh", "-ec", script] }),
  };
  const volumes = [{ name: "data", persistentVolumeClaim: { claimName, ...source } }];
  return { metadata: { name }, spec: podSpec(container, { volumes, ...spec }) };
}

behaviour(
  "a claim takes the smallest volume that suits it, and a reserved one goes to its claim alone",
  [],
  async (t) => {
    const { namespace, create, until, remove, patch } = t;
    const volumes = await Promise.all(
      [
        volume(namespace, "tiny", "1Mi"),
        volume(namespace, "reserved", "2Mi", { claimRef: { namespace, name: "expected" } }),
        volume(namespace, "shared", "2Mi", { accessModes: ["ReadOnlyMany"] }),
        volume(namespace, "fitting", "3Mi"),
        volume(namespace, "large", "9Mi"),
      ].map(async (draft) => until(PersistentVolume, await create(PersistentVolume, draft), inPhase("Available"))),
    );
    const bound = async (draft) =>
      until(PersistentVolumeClaim, await create(PersistentVolumeClaim, draft), inPhase("Bound"));
    expect(await bound(claim("any", namespace, "2Mi"))).toMatchObject({
      spec: { volumeName: `${namespace}-fitting` },
      status: { capacity: { storage: "3Mi" }, accessModes: ["ReadWriteOnce"] },
    });
    expect((await bound(claim("expected", namespace))).spec.volumeName).toBe(`${namespace}-reserved`);
    const named = await bound(claim("named", namespace, "1Mi", { volumeName: `${namespace}-large` }));
    expect((await until(PersistentVolume, volumes[4], inPhase("Bound"))).spec.claimRef.uid).toBe(named.metadata.uid);

    const growth = { spec: { resources: { requests: { storage: "5Mi" } } } };
    expect((await refusal(patch(PersistentVolumeClaim, "any", growth))).message).toContain("must support resize");

    await remove(PersistentVolumeClaim, "any");
    await until(PersistentVolume, volumes[3], inPhase("Released"));
    await patch(PersistentVolume, volumes[3], { spec: { claimRef: null } });
    await until(PersistentVolume, volumes[3], inPhase("Available"));

    await remove(PersistentVolume, volumes[4]);
    await patch(PersistentVolume, volumes[4], { metadata: { finalizers: null } });
    await until(PersistentVolumeClaim, "named", inPhase("Lost"));
  },
);

behaviour("a static volume keeps data between pods, and neither it nor its claim goes while in use", [], async (t) => {
  const { namespace, create, until, untilReady, untilGone, remove, get, exec, runToEnd } = t;
  const early = await create(Pod, pod("writer", "data", undefined, { mount: { subPath: "part" } }));
  const { status } = await until(Pod, early, unscheduled("not found"));
  expect(status.conditions[0].message).toMatch(
    /^0\/\d+ nodes are available: persistentvolumeclaim "data" not found\. /,
  );
  await create(PersistentVolumeClaim, claim("data", namespace));
  const disk = await create(PersistentVolume, volume(namespace, "disk", "1Mi"));
  const { spec } = await untilReady(early);
  await exec(early, "sh", "-c", "echo kept > /data/file");
  const script = "cat /data/part/file; touch /data/other 2>/dev/null || echo refused";
  const reader = pod("reader", "data", script, { source: { readOnly: true }, nodeName: spec.nodeName });
  expect(await runToEnd(reader)).toEqual({ main: "kept\nrefused\n" });
  await remove(Pod, "reader");

  await remove(PersistentVolume, disk);
  await remove(PersistentVolumeClaim, "data");
  await until(Pod, await create(Pod, pod("late", "data")), unscheduled('"data" is being deleted'));
  expect((await get(PersistentVolume, disk)).status.phase).toBe("Bound");
  await exec(early, "rm", "/data/file");
  await remove(Pod, early);
  await untilGone(PersistentVolumeClaim, "data");
  await untilGone(PersistentVolume, disk);
});

behaviour(
  "a class that waits for a pod has volume and node chosen together, one pod to a sole claim",
  [],
  async (t) => {
    const { namespace, client, create, until, untilReady, get, remove } = t;
    const node = (await client.list(Node)).items.find(({ spec }) => !spec.taints);
    const on = (hostname) => ({
      accessModes: ["ReadWriteOncePod"],
      nodeAffinity: {
        required: {
          nodeSelectorTerms: [
            { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: [hostname] }] },
          ],
        },
      },
    });
    const provisioner = "kubernetes.io/no-provisioner";
    await create(StorageClass, {
      metadata: { name: namespace },
      provisioner,
      volumeBindingMode: "WaitForFirstConsumer",
    });
    const far = await create(PersistentVolume, volume(namespace, "far", "1Mi", on("elsewhere")));
    const sole = { accessModes: ["ReadWriteOncePod"] };
    await create(PersistentVolumeClaim, claim("data", namespace, "1Mi", sole));
    await until(
      Pod,
      await create(Pod, pod("first", "data")),
      unscheduled("didn't find available persistent volumes to bind"),
    );
    expect((await get(PersistentVolumeClaim, "data")).status.phase).toBe("Pending");
    await create(
      PersistentVolume,
      volume(namespace, "near", "2Mi", on(node.metadata.labels["kubernetes.io/hostname"])),
    );
    await untilReady("first");
    expect((await get(PersistentVolumeClaim, "data")).spec.volumeName).toBe(`${namespace}-near`);

    const taken =
      "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod";
    await until(Pod, await create(Pod, pod("second", "data")), unscheduled(taken));
    await remove(Pod, "first");
    await untilReady("second");

    await create(PersistentVolumeClaim, claim("far", namespace, "1Mi", { ...sole, volumeName: far.metadata.name }));
    await until(
      Pod,
      await create(Pod, pod("third", "far")),
      unscheduled("didn't match PersistentVolume's node affinity"),
    );
  },
);

behaviour(
  "the default class makes a volume for the first pod, gives it to the pod's group, grows it and deletes it",
  [],
  async (t) => {
    const { create, until, untilGone, remove, patch, get, runToEnd } = t;
    await create(PersistentVolumeClaim, claim("data", undefined));
    await until(PersistentVolumeClaim, "data", waitsFor("WaitForFirstConsumer"));
    await runToEnd(pod("root", "data", "umask 077; mkdir /data/dir; echo secret > /data/dir/file"));
    const as = (fsGroup, fsGroupChangePolicy) => ({
      securityContext: { runAsUser: 1000, fsGroup, fsGroupChangePolicy },
    });
    const list = "stat -c '%g %a' /data /data/dir /data/dir/file";
    expect(await runToEnd(pod("user", "data", `${list}; touch /data/own; chmod 600 /data/own`, as(2000)))).toEqual({
      main: "2000 2777\n2000 2770\n2000 660\n",
    });
    const mode = "stat -c %a /data/own";
    expect(await runToEnd(pod("trusting", "data", mode, as(2000, "OnRootMismatch")))).toEqual({ main: "600\n" });
    expect(await runToEnd(pod("thorough", "data", mode, as(2000)))).toEqual({ main: "660\n" });

    await patch(PersistentVolumeClaim, "data", { spec: { resources: { requests: { storage: "5Mi" } } } });
    const { spec } = await until(PersistentVolumeClaim, "data", ({ status }) => status.capacity.storage === "5Mi");
    expect((await get(PersistentVolume, spec.volumeName)).spec).toMatchObject({
      capacity: { storage: "5Mi" },
      csi: { driver: "local.underway.dev" },
    });
    const { nodeName } = (await get(Pod, "root")).spec;
    expect((await get(CSINode, nodeName)).spec.drivers.map(({ name }) => name)).toContain("local.underway.dev");
    await Promise.all(["root", "user", "trusting", "thorough"].map((name) => remove(Pod, name)));
    await remove(PersistentVolumeClaim, "data");
    await untilGone(PersistentVolume, spec.volumeName);
  },
  { underwayOnly },
);

behaviour(
  "a claim says which class it lacks, binds at once in an immediate one, and Retain keeps its data",
  [],
  async (t) => {
    const { namespace, create, until, untilGone, remove, patch, runToEnd } = t;
    await create(PersistentVolumeClaim, claim("data", namespace));
    await until(PersistentVolumeClaim, "data", waitsFor("StorageClassMissing"));
    await create(StorageClass, {
      metadata: { name: namespace },
      provisioner: "local.underway.dev",
      reclaimPolicy: "Retain",
    });
    const {
      spec: { volumeName },
      status,
    } = await until(PersistentVolumeClaim, "data", inPhase("Bound"));
    expect(status.conditions).toBeUndefined();
    await runToEnd(pod("writer", "data", "echo kept > /data/file"));
    await Promise.all([remove(Pod, "writer"), remove(PersistentVolumeClaim, "data")]);
    await until(PersistentVolume, volumeName, inPhase("Released"));

    await create(PersistentVolumeClaim, claim("heir", namespace, "1Mi", { volumeName }));
    await patch(PersistentVolume, volumeName, { spec: { claimRef: null } });
    expect(await runToEnd(pod("reader", "heir", "cat /data/file"))).toEqual({ main: "kept\n" });
    await patch(PersistentVolume, volumeName, { spec: { persistentVolumeReclaimPolicy: "Delete" } });
    await Promise.all([
      remove(PersistentVolume, volumeName),
      remove(Pod, "reader"),
      remove(PersistentVolumeClaim, "heir"),
    ]);
    await untilGone(PersistentVolume, volumeName);
  },
  { underwayOnly },
);

behaviour(
  "a StatefulSet's member finds its data again, while its ephemeral volume goes with the pod",
  [],
  async (t) => {
    const { create, until, untilReady, untilGone, remove, get, exec } = t;
    const labels = { app: "store" };
    const volumeMounts = ["data", "scratch"].map((name) => ({ name, mountPath: `/${name}` }));
    const volumes = [{ name: "scratch", ephemeral: { volumeClaimTemplate: { spec: claimSpec("local") } } }];
    const template = { metadata: { labels }, spec: podSpec({ volumeMounts }, { volumes }) };
    const spec = { selector: { matchLabels: labels }, template, volumeClaimTemplates: [claim("data", "local")] };
    await create(StatefulSet, { metadata: { name: "store" }, spec });
    const first = await untilReady("store-0");
    await exec(first, "touch", "/data/kept", "/scratch/lost");
    const scratch = await get(PersistentVolumeClaim, "store-0-scratch");
    await remove(Pod, first);
    await untilGone(PersistentVolume, scratch.spec.volumeName);
    await until(Pod, first, (next) => next.metadata.uid !== first.metadata.uid && isPodReady(next));
    expect(await exec(first, "find", "/data", "/scratch", "-type", "f")).toBe("/data/kept\n");
  },
  { underwayOnly },
);

behaviour("a static local volume waits for its directory, and is given to the pod's group", [], async (t) => {
  const { namespace, create, until, get, runToEnd } = t;
  const path = `/tmp/${namespace}-local`;
  const matchExpressions = [{ key: "kubernetes.io/os", operator: "Exists" }];
  const nodeAffinity = { required: { nodeSelectorTerms: [{ matchExpressions }] } };
  await create(PersistentVolume, volume(namespace, "local", "1Mi", { local: { path }, nodeAffinity }));
  await create(PersistentVolumeClaim, claim("data", namespace));
  const securityContext = { runAsUser: 1000, fsGroup: 2000 };
  const user = runToEnd(
    pod("user", "data", "touch /data/file; stat -c %g /data/file; rm /data/file", { securityContext }),
  );
  await until(Pod, "user", ({ spec }) => spec.nodeName);
  const { nodeName } = (await get(Pod, "user")).spec;
  const volumes = [{ name: "data", hostPath: { path, type: "DirectoryOrCreate" } }];
  await runToEnd(pod("maker", undefined, "true", { volumes, nodeName }));
  expect(await user).toEqual({ main: "2000\n" });
});
