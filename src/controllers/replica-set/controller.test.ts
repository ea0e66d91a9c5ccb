import { expect, test } from "vitest";
import { decide, NOW_MS, readyFor, secondsAgo, stored, storedPod } from "../../../test/support/decisions.ts";
import { ReplicaSet } from "../../model/generated/apps-v1.ts";
import { controlledBy } from "../../model/object.ts";
import { replicaSetController as controller } from "./controller.ts";

const labels = { app: "web" };

function setOf(replicas, { spec, ...rest } = {}) {
  const template = { metadata: { labels }, spec: { containers: [] } };
  return stored(ReplicaSet, "web", {
    spec: { replicas, selector: { matchLabels: labels }, template, ...spec },
    ...rest,
  });
}

function replica(name, status, { nodeName = "n", ...metadata } = {}) {
  const ownerReferences = [controlledBy(setOf(1))];
  return storedPod(name, { metadata: { labels, ownerReferences, ...metadata }, spec: { nodeName }, status });
}

const failed = (ageSeconds, name = `failed-${ageSeconds}`) =>
  replica(name, { phase: "Failed", reason: "OutOfcpu" }, { creationTimestamp: secondsAgo(ageSeconds) });

test("a scale-down takes the pods that matter least, and says why", () => {
  const pods = [
    replica("veteran", readyFor(3000), { nodeName: "a" }),
    replica("recent", readyFor(5), { nodeName: "b" }),
    replica("cheap", readyFor(3000), { annotations: { "controller.kubernetes.io/pod-deletion-cost": "-1" } }),
    replica("unready", { phase: "Running" }),
    replica("pending", { phase: "Pending" }),
    replica("unscheduled", { phase: "Pending" }, { nodeName: "" }),
  ];
  const decision = decide(controller, setOf(1), pods);
  expect(decision.deleted).toEqual(["unscheduled", "pending", "unready", "cheap", "recent"]);
  expect(decision.of("delete")[0].options.cause).toMatchObject({
    message: "ReplicaSet web had 6 replicas and asks for 1",
    causedBy: { kind: "ReplicaSet", name: "web" },
  });
});

test("a set that is being deleted neither creates nor adopts", () => {
  const leaving = setOf(2, { metadata: { deletionTimestamp: secondsAgo(0) } });
  expect(decide(controller, leaving, [storedPod("orphan", { metadata: { labels } })]).actions).toEqual([]);
});

test("a pod is available after minReadySeconds, and the set looks again then", () => {
  const decision = decide(controller, setOf(2, { spec: { minReadySeconds: 10 } }), [
    replica("a", readyFor(10)),
    replica("b", readyFor(4)),
  ]);
  expect(decision.status).toMatchObject({ readyReplicas: 2, availableReplicas: 1 });
  expect(decision.wait).toMatchObject({ reason: "MinReadySeconds", deadlineMs: NOW_MS + 6000 });
});

test("its wait is that of a pod which says what is wrong", () => {
  const waiting = { reason: "CrashLoopBackOff", message: "back-off 10s" };
  const pods = [
    replica("a", { phase: "Pending" }),
    replica("b", { containerStatuses: [{ name: "main", state: { waiting } }] }),
  ];
  expect(decide(controller, setOf(2), pods).wait).toMatchObject({
    reason: "CrashLoopBackOff",
    message: "Pod b (and 1 more): container main: back-off 10s",
  });
});

test.each([
  ["exceeded quota: few, requested: pods=1", "ResourceQuota", "few"],
  ["failed quota: few: must specify cpu", "ResourceQuota", "few"],
  ['error looking up service account ns/late: serviceaccount "late" not found', "ServiceAccount", "late"],
  ["no PriorityClass with name high was found", "PriorityClass", "high"],
  ['violates PodSecurity "restricted:latest"', "Namespace", "ns"],
])("a refusal of %j waits on the %s, in words that do not change with each try", (refusal, kind, name) => {
  const [action] = decide(controller, setOf(1)).of("create");
  const refused = (set, pod) =>
    decide(controller, set, [], { failure: { action, message: `pods "${pod}" is forbidden: ${refusal}` } });
  const { status, wait } = refused(setOf(1), "web-aaaaa");
  expect(wait.on).toMatchObject([{ resource: { kind }, name }]);
  expect(refused(setOf(1, { status }), "web-bbbbb")).toMatchObject({ status, wait });
});

test("replacements that keep failing come ever later, and at most ten failed pods are kept", () => {
  const three = [failed(3), failed(2), failed(0)];
  expect(decide(controller, setOf(1), three)).toMatchObject({
    actions: [],
    wait: { message: "Pod failed-0 failed (OutOfcpu). The next try is at 2026-01-01T00:00:04Z" },
  });
  expect(decide(controller, setOf(1), three, { nowMs: NOW_MS + 4000 }).of("create")).toHaveLength(1);
  expect(decide(controller, setOf(1), three, { profile: "upstream" }).of("create")).toHaveLength(1);

  const twelve = decide(
    controller,
    setOf(1),
    Array.from({ length: 12 }, (_, age) => failed(age)),
  );
  expect(twelve).toMatchObject({ deleted: ["failed-11", "failed-10"], wait: { deadlineMs: NOW_MS + 300_000 } });
});

test("many pods failing together are one try, and a replacement that works ends the back-off", () => {
  const together = Array.from({ length: 8 }, (_, index) => failed(1, `failed-${index}`));
  expect(decide(controller, setOf(8), together).of("create")).toHaveLength(8);

  const recovered = [
    failed(4),
    failed(3),
    failed(2),
    replica("good", readyFor(0), { creationTimestamp: secondsAgo(1) }),
  ];
  expect(decide(controller, setOf(2), recovered).of("create")).toHaveLength(1);
});
