import { expect, test } from "vitest";
import { decide, NOW_MS, readyFor, secondsAgo, storedNode, storedPod } from "../../../test/support/decisions.ts";
import { ManualClock } from "../../model/clock.ts";
import { Fence, FENCE_HEEDED, heedingOf, OUT_OF_SERVICE, UNREACHABLE } from "../../model/nodes.ts";
import { Table } from "../../model/table.ts";
import { taintEvictionController } from "../taint-eviction/controller.ts";
import { fencingController } from "./fencing.ts";
import { nodeLifecycleController } from "./nodes.ts";
import { strandedPodController } from "./pods.ts";

function silencesWith(silence) {
  const table = new Table();
  table.set("n", silence && { sinceMs: NOW_MS - 60_000, ...silence });
  return table;
}
const [HEARD, LOST, HELD] = [undefined, {}, { sharedCause: "Nodes m, n fell silent" }].map(silencesWith);

const unreachable = { key: UNREACHABLE, effect: "NoExecute", timeAdded: secondsAgo(31) };
const fence = (value) => ({ key: OUT_OF_SERVICE, value, effect: "NoExecute", timeAdded: secondsAgo(31) });
const nodeThatIs = (ready, taints = [], ...conditions) =>
  storedNode("n", { spec: { taints }, status: { conditions: [{ type: "Ready", status: ready }, ...conditions] } });

function podOf(kind, { tolerationSeconds = 30, ...metadata } = {}) {
  return storedPod("pod", {
    metadata: { ownerReferences: kind && [{ kind, controller: true }], ...metadata },
    spec: { nodeName: "n", tolerations: [{ key: UNREACHABLE, operator: "Exists", tolerationSeconds }] },
    status: readyFor(100),
  });
}

const taintsAfter = (silences, node) =>
  decide(nodeLifecycleController(silences), node).of("patch")[0]?.patch.spec.taints;

test("a silent node becomes Unknown, and is then tainted", () => {
  const { status, wait } = decide(nodeLifecycleController(LOST), nodeThatIs("True"));
  expect(status.conditions[0]).toMatchObject({ type: "Ready", status: "Unknown", reason: "NodeStatusUnknown" });
  expect(wait.message).toContain("underway node fence n");
  expect(taintsAfter(LOST, nodeThatIs("Unknown"))).toEqual([{ ...unreachable, timeAdded: secondsAgo(0) }]);
  expect(taintsAfter(HEARD, nodeThatIs("False"))).toMatchObject([{ key: "node.kubernetes.io/not-ready" }]);
});

test.each([
  ["a hold", HELD, "Nodes m, n fell silent"],
  ["a restart of the server", HEARD, "until this server has itself heard nothing"],
])("%s takes the taint away, evicts nothing and leaves pods Ready", (_, silences, message) => {
  const node = nodeThatIs("Unknown", [unreachable]);
  expect(taintsAfter(silences, node)).toBeNull();
  expect(decide(nodeLifecycleController(silences), node).wait.message).toContain(message);
  expect(decide(taintEvictionController(silences), podOf("ReplicaSet"), [node]).actions).toEqual([]);
  expect(decide(strandedPodController(silences), podOf("ReplicaSet"), [node]).actions).toEqual([]);
});

test.each([
  ["a replica", podOf("ReplicaSet"), LOST, [], true],
  ["a replica that tolerates more", podOf("ReplicaSet", { tolerationSeconds: 300 }), LOST, [], false],
  [
    "that replica, when found down",
    podOf("ReplicaSet", { tolerationSeconds: 300 }),
    LOST,
    [Fence.processesGone],
    false,
  ],
  ["a member", podOf("StatefulSet"), LOST, [], false],
  ["a member, when found down", podOf("StatefulSet"), LOST, [Fence.processesGone], true],
  ["a held member, when fenced", podOf("StatefulSet"), HELD, [Fence.asserted], true],
  ["an ownerless pod", podOf(), LOST, [], false],
  ["an ownerless pod, when found down", podOf(), LOST, [Fence.commandSucceeded], false],
  ["an ownerless pod, when a person says so", podOf(), LOST, ["nodeshutdown"], true],
])("eviction from a silent node of %s", (_, pod, silences, fences, isEvicted) => {
  const node = nodeThatIs("Unknown", [unreachable, ...fences.map(fence)]);
  expect(decide(taintEvictionController(silences), pod, [node]).deleted).toEqual(isEvicted ? ["pod"] : []);
});

test("upstream's profile evicts an ownerless pod too", () => {
  const nodes = [nodeThatIs("Unknown", [unreachable])];
  expect(decide(taintEvictionController(LOST), podOf(), nodes, { profile: "upstream" }).deleted).toEqual(["pod"]);
});

test("a terminating pod is deleted by force only on a fence, and not once a node that was found down is heard", () => {
  const pod = podOf("StatefulSet", { deletionTimestamp: secondsAgo(1) });
  const about = (silences, ...taints) => decide(strandedPodController(silences), pod, [nodeThatIs("Unknown", taints)]);
  expect(about(LOST)).toMatchObject({ deleted: [], wait: { reason: "NodeNotFenced" } });
  expect(about(HEARD, fence(Fence.processesGone)).deleted).toEqual([]);
  expect(about(LOST, fence(Fence.processesGone)).of("delete")[0].options).toMatchObject({
    gracePeriodSeconds: 0,
    cause: { message: "Node n is known to be down: all of its processes are gone", causedBy: { name: "n" } },
  });
});

test("only Underway's own fence is lifted, and only when the node has heeded that very one", () => {
  const after = (taint, heeded) =>
    taintsAfter(HEARD, nodeThatIs("True", [taint], { type: FENCE_HEEDED, message: heedingOf(heeded) }));
  const [ours, theirs] = [fence(Fence.asserted), fence("nodeshutdown")];
  expect(after(ours, ours)).toBeNull();
  expect(after(ours, { ...ours, timeAdded: secondsAgo(900) })).toBeUndefined();
  expect(after(theirs, theirs)).toBeUndefined();
});

test("the fence command runs only for a pod that waits on it, never in a hold, and is tried again if it fails", async () => {
  const clock = new ManualClock(NOW_MS);
  const calls = [];
  const runCommand = async (name) => {
    if (calls.push(name) === 1) throw new Error("no answer from the power switch");
  };
  const node = nodeThatIs("Unknown");
  expect(decide(fencingController(HELD, { runCommand }, clock), node, [podOf("StatefulSet")]).actions).toEqual([]);
  const controller = fencingController(LOST, { runCommand }, clock);
  async function round(pod) {
    const now = () => decide(controller, node, [pod], { nowMs: clock.nowMs() });
    await controller.perform(now().of("step")[0].step, { subject: node });
    const decision = now();
    clock.advance(10_000);
    return decision;
  }
  await round(podOf("ReplicaSet"));
  expect(calls).toEqual([]);
  const failed = await round(podOf("StatefulSet"));
  expect(failed).toMatchObject({ actions: [], wait: { message: expect.stringContaining("power switch") } });
  const fenced = await round(podOf("StatefulSet"));
  expect(fenced.of("patch")[0].patch.spec.taints).toMatchObject([{ value: Fence.commandSucceeded }]);
  expect(calls).toEqual(["n", "n"]);
});
