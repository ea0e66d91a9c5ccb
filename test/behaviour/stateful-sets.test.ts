import { expect } from "vitest";
import { ControllerRevision, StatefulSet } from "../../src/model/generated/apps-v1.ts";
import { PersistentVolumeClaim, Pod } from "../../src/model/generated/core-v1.ts";
import { isPodReady } from "../../src/model/pod.ts";
import { behaviour, podSpec } from "../support/behaviour.ts";
import {
  conditionOf,
  expectCollectionDeletable,
  expectStatusWritable,
  names,
  NOWHERE,
  recordPods,
  reportReady,
  reservedSpec,
  reserveNode,
  template,
  untilCounts,
  untilPods,
  workload,
} from "../support/workloads.ts";

const REVISION = "controller-revision-hash";
const labels = { app: "db" };

const set = (replicas, spec) => workload("db", replicas, { serviceName: "members", ...spec });
const versioned = (version) => ({ metadata: { annotations: { version } } });
const setVersion = (t, version, spec) =>
  t.patch(StatefulSet, "db", { spec: { template: versioned(version), ...spec } });
const scale = (t, replicas) => t.kubectl("scale", "statefulset/db", `--replicas=${replicas}`);
const podsNow = async (t) => (await t.client.list(Pod, { namespace: t.namespace })).items;
const versions = async (t) => (await podsNow(t)).map(({ metadata }) => metadata.annotations.version);

/** Waits until the controller has seen the set's spec as it is, and its status has these values. */
const untilStatus = (t, wanted) => untilCounts(t, StatefulSet, "db", wanted);

/** A set whose pods are ready only when the test says so. */
async function unattendedSet(t, replicas, spec, container) {
  await reserveNode(t);
  const pod = { metadata: { labels, annotations: { version: "1" } }, spec: reservedSpec(t, container) };
  return t.create(StatefulSet, set(replicas, { template: pod, ...spec }));
}

async function makeReady(t, name, version = "1") {
  await t.until(Pod, name, ({ metadata, spec }) => spec.nodeName && metadata.annotations.version === version);
  return reportReady(t, name);
}

behaviour(
  "an ordered set grows upwards and shrinks downwards, and halts while a member is unready",
  [149],
  async (t) => {
    const changes = await recordPods(t);
    await unattendedSet(t, 3);
    await untilStatus(t, { replicas: 1 });
    expect(names(await podsNow(t))).toEqual(["db-0"]);
    for (const name of ["db-0", "db-1", "db-2"]) await makeReady(t, name);
    await untilStatus(t, { availableReplicas: 3 });

    await reportReady(t, "db-0", false);
    await untilStatus(t, { readyReplicas: 2 });
    await scale(t, 1);
    await untilStatus(t, { replicas: 3 });
    expect(await podsNow(t)).toHaveLength(3);
    await reportReady(t, "db-0");
    await untilStatus(t, { replicas: 1 });
    await t.eventually(() => expect(changes).toHaveLength(5));
    expect(changes).toEqual(["ADDED db-0", "ADDED db-1", "ADDED db-2", "DELETED db-2", "DELETED db-1"]);
  },
);

behaviour(
  "a parallel set scales through its subresource although no member is ready",
  [148, 151, 152, 155],
  async (t) => {
    await t.create(StatefulSet, set(1, { podManagementPolicy: "Parallel", template: template("db", {}, NOWHERE) }));
    await scale(t, 3);
    await untilStatus(t, { replicas: 3, readyReplicas: 0 });
    const read = await t.kubectl("get", "statefulset/db", "--subresource=scale", "-o=json");
    expect(JSON.parse(read)).toMatchObject({ spec: { replicas: 3 }, status: { replicas: 3, selector: "app=db" } });
    await expectStatusWritable(t, StatefulSet, "db");

    await t.patch(StatefulSet, "db", { spec: { replicas: 2, ordinals: { start: 2 } } });
    await t.untilList(Pod, {}, (pods) => names(pods).join() === "db-2,db-3");
    await untilStatus(t, { replicas: 2 });
    await expectCollectionDeletable(t, StatefulSet, "db");
  },
);

behaviour("members have their own names, and kubectl rolls them forward and back", [154], async (t) => {
  await t.create(
    StatefulSet,
    set(2, { template: { metadata: { labels, annotations: { version: "1" } }, spec: podSpec() } }),
  );
  const { status: first } = await untilStatus(t, { availableReplicas: 2 });
  expect(await t.exec("db-1", "hostname")).toBe("db-1\n");
  expect(await t.get(Pod, "db-1")).toMatchObject({
    metadata: {
      labels: {
        "statefulset.kubernetes.io/pod-name": "db-1",
        "apps.kubernetes.io/pod-index": "1",
        [REVISION]: first.updateRevision,
      },
    },
    spec: { subdomain: "members" },
  });

  const changes = await recordPods(t);
  await setVersion(t, "2");
  await t.kubectl("rollout", "status", "statefulset/db");
  await untilPods(t, "db", 2, (pod) => isPodReady(pod) && pod.metadata.annotations.version === "2");
  expect(changes).toEqual(["DELETED db-1", "ADDED db-1", "DELETED db-0", "ADDED db-0"]);
  await t.until(StatefulSet, "db", ({ status }) => status.currentRevision !== first.currentRevision);
  expect(await t.kubectl("rollout", "history", "statefulset/db", "--revision=1")).toMatch(/version: 1/);

  await t.kubectl("rollout", "undo", "statefulset/db");
  await untilStatus(t, { currentRevision: first.currentRevision, currentReplicas: 2, readyReplicas: 2 });
  expect(await versions(t)).toEqual(["1", "1"]);
  expect((await t.get(ControllerRevision, first.currentRevision)).revision).toBe(3);
});

behaviour(
  "a partition keeps the members below it on the old revision, even when they are replaced",
  [153],
  async (t) => {
    const partition = (ordinal) => ({
      updateStrategy: { type: "RollingUpdate", rollingUpdate: { partition: ordinal } },
    });
    await unattendedSet(t, 3, partition(3));
    for (const name of ["db-0", "db-1", "db-2"]) await makeReady(t, name);
    await setVersion(t, "2");
    await untilStatus(t, { currentReplicas: 3, updatedReplicas: 0, readyReplicas: 3 });

    await t.patch(StatefulSet, "db", { spec: partition(2) });
    await makeReady(t, "db-2", "2");
    await t.remove(Pod, "db-0");
    await makeReady(t, "db-0", "1");
    await untilStatus(t, { currentReplicas: 2, updatedReplicas: 1, readyReplicas: 3 });
    expect(await versions(t)).toEqual(["1", "1", "2"]);

    await t.patch(StatefulSet, "db", { spec: partition(0) });
    for (const name of ["db-1", "db-0"]) await makeReady(t, name, "2");
    await t.until(StatefulSet, "db", ({ status }) => status.currentRevision === status.updateRevision);
  },
);

behaviour("with OnDelete a member is updated only by deleting it", [], async (t) => {
  await unattendedSet(t, 2, { updateStrategy: { type: "OnDelete" } });
  for (const name of ["db-0", "db-1"]) await makeReady(t, name);
  await setVersion(t, "2");
  await untilStatus(t, { readyReplicas: 2, updatedReplicas: 0 });
  await t.remove(Pod, "db-0");
  await makeReady(t, "db-0", "2");
  await untilStatus(t, { readyReplicas: 2, updatedReplicas: 1 });
  expect(await versions(t)).toEqual(["2", "1"]);
});

behaviour("a member that its node rejects is made again until it can run", [150], async (t) => {
  const ports = [{ containerPort: 80, hostPort: 21017 }];
  const { spec } = await t.untilReady(await t.create(Pod, { metadata: { name: "rival" }, spec: podSpec({ ports }) }));
  await t.create(StatefulSet, set(1, { template: template("db", { ports }, { nodeName: spec.nodeName }) }));
  const { metadata } = await t.until(Pod, "db-0");
  await t.until(Pod, "db-0", (pod) => pod.metadata.uid !== metadata.uid);
  await t.remove(Pod, "rival");
  await t.untilReady("db-0");
});

behaviour("each member has its own claims, which stay or go as the retention policy says", [], async (t) => {
  const spec = { accessModes: ["ReadWriteOnce"], storageClassName: "", resources: { requests: { storage: "1Mi" } } };
  const volumeClaimTemplates = [{ metadata: { name: "data" }, spec }];
  await t.create(
    StatefulSet,
    set(3, { podManagementPolicy: "Parallel", template: template("db", {}, NOWHERE), volumeClaimTemplates }),
  );
  const untilClaims = (...wanted) =>
    t.untilList(PersistentVolumeClaim, { labelSelector: "app=db" }, (claims) => names(claims).join() === wanted.join());
  await untilClaims("data-db-0", "data-db-1", "data-db-2");
  expect((await t.until(Pod, "db-1")).spec.volumes[0]).toEqual({
    name: "data",
    persistentVolumeClaim: { claimName: "data-db-1" },
  });

  await scale(t, 2);
  await untilStatus(t, { replicas: 2 });
  await t.patch(StatefulSet, "db", {
    spec: { persistentVolumeClaimRetentionPolicy: { whenScaled: "Delete", whenDeleted: "Delete" } },
  });
  await t.until(PersistentVolumeClaim, "data-db-1", ({ metadata }) => metadata.ownerReferences);
  await scale(t, 1);
  await untilClaims("data-db-0", "data-db-2");
  await t.remove(StatefulSet, "db");
  await untilClaims("data-db-2");
});

behaviour(
  "a set says which old pod blocks its rollout, and goes on when that is deleted",
  [],
  async (t) => {
    await unattendedSet(t, 1);
    await t.until(Pod, "db-0");
    await setVersion(t, "2");
    const stuck = await t.until(
      StatefulSet,
      "db",
      (it) => conditionOf(it, "Waiting")?.reason === "OldRevisionNotReady",
    );
    await t.kubectl(...conditionOf(stuck, "Waiting").message.split("run: kubectl ")[1].split(" "));
    await makeReady(t, "db-0", "2");
    expect(conditionOf(await untilStatus(t, { readyReplicas: 1 }), "Waiting")).toBeUndefined();
  },
  { underwayOnly: "upstream does not explain the wait" },
);
