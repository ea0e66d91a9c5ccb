import { expect, test } from "vitest";
import { decide, NOW_MS, secondsAgo, storedNode, storedPod } from "../../../test/support/decisions.ts";
import { podCollector } from "./controller.ts";

function missedFor(seconds) {
  const conditions = [{ type: "NodeWaiting", status: "True", lastTransitionTime: secondsAgo(seconds) }];
  return storedPod("pod", { spec: { nodeName: "n" }, status: { phase: "Running", conditions } });
}

test("a pod waits forty seconds for its missing node, and is then failed and deleted because of it", () => {
  expect(decide(podCollector, missedFor(39))).toMatchObject({ actions: [], wait: { deadlineMs: NOW_MS + 1000 } });
  expect(decide(podCollector, missedFor(40), [storedNode("n")]).actions).toEqual([]);
  expect(decide(podCollector, missedFor(40)).actions).toMatchObject([
    { step: { nodeName: "n" } },
    { patch: { status: { phase: "Failed", conditions: [{ type: "DisruptionTarget", reason: "DeletionByPodGC" }] } } },
    { options: { gracePeriodSeconds: 0, cause: { reason: "NodeDeleted", causedBy: { kind: "Node", name: "n" } } } },
  ]);
});

test("a pod that is deleted before it has a node is failed, once", () => {
  const metadata = { deletionTimestamp: secondsAgo(0), finalizers: ["example.com/hold"] };
  expect(decide(podCollector, storedPod("pod", { metadata })).of("patch")).toMatchObject([
    { patch: { status: { phase: "Failed" } } },
  ]);
  expect(decide(podCollector, storedPod("pod", { metadata, status: { phase: "Failed" } })).actions).toEqual([]);
});

test("deleting its Node is no fence for a StatefulSet member, except under upstream's profile", () => {
  const pod = missedFor(3600);
  const member = {
    ...pod,
    metadata: { ...pod.metadata, ownerReferences: [{ kind: "StatefulSet", controller: true }] },
  };
  const { actions, wait } = decide(podCollector, member);
  expect(actions).toEqual([]);
  expect(wait.message).toContain("underway node fence n");
  expect(decide(podCollector, member, [], { profile: "upstream" }).deleted).toEqual(["pod"]);
});
