import { isConditionTrue, withCondition } from "../../model/conditions.ts";
import { Node, Pod, type Taint } from "../../model/generated/core-v1.ts";
import { fenceOf, isFoundDown, isStatefulMember, NODE_LOSS_WAITING, readyConditionOf } from "../../model/nodes.ts";
import { isBeingDeleted, referenceTo } from "../../model/object.ts";
import { isPodFinished } from "../../model/pod.ts";
import type { Index } from "../../model/table.ts";
import { event, patch } from "../../reconcile/actions.ts";
import type { Action, Controller } from "../../reconcile/controller.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { disrupt } from "../disruption.ts";
import type { Silences } from "./hearing.ts";
import { describeFence, howToRelease, isLost, isReplaceable } from "./loss.ts";

/** Only these nodes matter, so the changes of any other wake none of its pods. */
const troubledByName: Index<Node> = (node) =>
  fenceOf(node) || readyConditionOf(node)?.status === "Unknown" ? [node.metadata.name] : [];

/** Speaks for the pods of a node that cannot: they are not Ready, and once it is known to be down they have stopped. */
export function strandedPodController(silences: Silences): Controller<Pod> {
  return {
    name: "node-controller",
    resource: Pod,
    waitCondition: NODE_LOSS_WAITING,
    selects: (pod) => !!pod.spec.nodeName,

    decide(pod, world) {
      const [node] = world.lookup(Node, troubledByName, pod.spec.nodeName ?? "");
      if (!node || (isPodFinished(pod) && pod.metadata.deletionGracePeriodSeconds === 0)) return {};
      const silence = world.read(silences, node.metadata.name);
      const fence = fenceOf(node);
      // A person's word is taken at once. What Underway found out holds only until the node is heard again.
      const isDown = fence && (silence || (world.profile === "default" && !isFoundDown(fence)));
      if (isDown && isBeingDeleted(pod)) return { actions: forceDeletion(pod, node, fence, world) };
      if (!silence) return {};
      const isUnready = isLost(node, silences, world) || world.profile === "upstream";
      const actions = isUnready && isConditionTrue(pod.status?.conditions, "Ready") ? markUnready(pod, world) : [];
      return { actions, wait: waitOf(pod, node, isLost(node, silences, world), world) };
    },
  };
}

function forceDeletion(pod: Pod, node: Node, fence: Taint, world: World): Action[] {
  const cause = { reason: "NodeOutOfService", message: describeFence(node, fence), causedBy: referenceTo(node) };
  const phase = isPodFinished(pod) ? undefined : "Failed";
  return disrupt(pod, { reason: "DeletionByPodGC", cause, phase, options: { gracePeriodSeconds: 0 } }, world.nowMs);
}

function markUnready(pod: Pod, world: World): Action[] {
  const words = { reason: "NodeNotReady", message: "Node is not ready" };
  const conditions = withCondition([], { type: "Ready", status: "False", ...words }, world.nowMs);
  const change = { metadata: { uid: pod.metadata.uid }, status: { conditions } };
  return [patch(Pod, pod, change, { type: "strategic", subresource: "status" }), event({ type: "Warning", ...words })];
}

/** A pod that is held waits for nothing: it is taken to be running, and its node says why. */
function waitOf(pod: Pod, node: Node, isNodeLost: boolean, world: World): Wait | undefined {
  const { name } = node.metadata;
  const wait = (reason: string, message: string): Wait => ({ reason, message, on: [awaiting(Node, { name })] });
  if (!isBeingDeleted(pod) && (!isNodeLost || isPodFinished(pod))) return undefined;
  if (isStatefulMember(pod) && !fenceOf(node)) {
    const rule = "A StatefulSet member never runs twice, so it is replaced only once the node is known to be down";
    return wait(
      "NodeNotFenced",
      `Node ${name} is silent, and the pod may still run there. ${rule}. ${howToRelease(name)}`,
    );
  }
  if (isBeingDeleted(pod)) {
    return wait(
      "NodeNotFenced",
      `Node ${name} is silent, and cannot confirm that the pod has stopped. ${howToRelease(name)}`,
    );
  }
  const isKept = world.profile === "default" && !isReplaceable(pod);
  return wait(
    "NodeSilent",
    `Node ${name} is silent${isKept ? ". Nothing would replace the pod, so it is kept for the node's return" : ""}`,
  );
}
