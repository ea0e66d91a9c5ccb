import { timestamp } from "../../model/clock.ts";
import { findCondition } from "../../model/conditions.ts";
import { Node, Pod } from "../../model/generated/core-v1.ts";
import { isStatefulMember, NODE_WAITING } from "../../model/nodes.ts";
import { apiVersionOf, isBeingDeleted } from "../../model/object.ts";
import { isPodFinished } from "../../model/pod.ts";
import { patch, remove, step } from "../../reconcile/actions.ts";
import type { Controller, Decision } from "../../reconcile/controller.ts";
import { awaiting } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { disrupt } from "../disruption.ts";
import { howToRelease } from "../node-lifecycle/loss.ts";

/** Time for a node that was deleted by mistake to register again. */
const REPRIEVE_MS = 40_000;
const AT_ONCE = { gracePeriodSeconds: 0 };

/** Asks the API itself, and fails unless the node is really gone. */
export interface ConfirmGone {
  readonly nodeName: string;
}

/** Ends the pods that no node will ever end. */
export const podCollector: Controller<Pod, ConfirmGone> = {
  name: "pod-garbage-collector",
  resource: Pod,
  waitCondition: NODE_WAITING,
  selects: (pod) => !!pod.spec.nodeName || isBeingDeleted(pod),

  decide(pod, world) {
    const { nodeName } = pod.spec;
    if (nodeName) return world.get(Node, { name: nodeName }) ? {} : withoutNode(pod, nodeName, world);
    if (isPodFinished(pod)) return {};
    // Whoever holds it by a finalizer, as a Job does, is waiting to see it finished.
    const failed = { metadata: { uid: pod.metadata.uid }, status: { phase: "Failed" } };
    const cause = { reason: "NeverScheduled", message: "It was deleted before it had a node" };
    return { actions: [patch(Pod, pod, failed, { subresource: "status" }), remove(Pod, pod, cause, AT_ONCE)] };
  },

  async perform({ nodeName: name }, { client }) {
    if (await client.find(Node, { name })) throw new Error(`node ${name} exists, but has not been seen yet`);
  },
};

/** The published wait is the record of when the node was first missed, so a restart does not begin the time again. */
function withoutNode(pod: Pod, nodeName: string, world: World): Decision<Pod, ConfirmGone> {
  if (isPodFinished(pod) && pod.metadata.deletionGracePeriodSeconds === 0) return {};
  if (world.profile === "default" && isStatefulMember(pod) && !isPodFinished(pod)) {
    const danger = `Node ${nodeName} does not exist, but its machine may still run this StatefulSet member`;
    const message = `${danger}. ${howToRelease(nodeName)}`;
    return { wait: { reason: "NodeNotFenced", message, on: [awaiting(Node, { name: nodeName })] } };
  }
  const missedAt = findCondition(pod.status?.conditions, NODE_WAITING)?.lastTransitionTime ?? timestamp(world.nowMs);
  const deadlineMs = Date.parse(missedAt) + REPRIEVE_MS;
  if (world.nowMs < deadlineMs) {
    const message = `Node ${nodeName} does not exist. Unless it appears, the pod is deleted at ${timestamp(deadlineMs)}`;
    return { wait: { reason: "NodeMissing", message, on: [awaiting(Node, { name: nodeName })], deadlineMs } };
  }
  const cause = {
    reason: "NodeDeleted",
    message: `Its node, ${nodeName}, has not existed since ${missedAt}`,
    causedBy: { apiVersion: apiVersionOf(Node), kind: Node.kind, name: nodeName },
  };
  const phase = isPodFinished(pod) ? undefined : "Failed";
  const deletion = disrupt(pod, { reason: "DeletionByPodGC", cause, phase, options: AT_ONCE }, world.nowMs);
  return { actions: [step({ nodeName }), ...deletion] };
}
