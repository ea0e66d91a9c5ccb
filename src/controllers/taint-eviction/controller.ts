import { timestamp } from "../../model/clock.ts";
import { findCondition } from "../../model/conditions.ts";
import { Node, Pod, type Taint } from "../../model/generated/core-v1.ts";
import { fenceOf, OUT_OF_SERVICE, UNREACHABLE } from "../../model/nodes.ts";
import { isBeingDeleted, keyOf, referenceTo } from "../../model/object.ts";
import { tolerates } from "../../model/pod.ts";
import type { Index } from "../../model/table.ts";
import { event } from "../../reconcile/actions.ts";
import type { Controller, Decision } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import { disrupt } from "../disruption.ts";
import { by, createdAtMs } from "../lists.ts";
import type { Silences } from "../node-lifecycle/hearing.ts";
import { describeFence, taintApplies } from "../node-lifecycle/loss.ts";

const evicts = (taint: Taint): boolean => taint.effect === "NoExecute";

/** Only these nodes matter, so the changes of any other wake none of its pods. */
const evictingByName: Index<Node> = (node) => (node.spec.taints?.some(evicts) ? [node.metadata.name] : []);

/** Deletes the pods that do not tolerate a NoExecute taint of their node, or no longer do. */
export function taintEvictionController(silences: Silences): Controller<Pod> {
  return {
    name: "taint-eviction-controller",
    resource: Pod,
    waitCondition: "EvictionWaiting",
    selects: (pod) => !!pod.spec.nodeName && !isBeingDeleted(pod),

    decide(pod, world) {
      const [node] = world.lookup(Node, evictingByName, pod.spec.nodeName ?? "");
      const applying = node?.spec.taints?.filter((it) => evicts(it) && taintApplies(it, pod, node, silences, world));
      const [taint] = applying?.toSorted(by((it) => toleratedUntilMs(pod, it))) ?? [];
      return node && taint ? evictInTime(pod, node, taint, world) : {};
    },
  };
}

function evictInTime(pod: Pod, node: Node, taint: Taint, world: World): Decision<Pod> {
  const untilMs = toleratedUntilMs(pod, taint);
  if (untilMs === Infinity) return {};

  const label = taint.value ? `${taint.key}=${taint.value}` : taint.key;
  const tainted = `Node ${node.metadata.name} has the taint ${label}:NoExecute`;
  if (world.nowMs < untilMs) {
    const message = `${tainted}. Unless that is removed, the pod is deleted at ${timestamp(untilMs)}`;
    return { wait: { reason: "TolerationExpiring", message, on: [], deadlineMs: untilMs } };
  }
  const limit = untilMs === 0 ? "does not tolerate" : `tolerated only until ${timestamp(untilMs)}`;
  const fence = [UNREACHABLE, OUT_OF_SERVICE].includes(taint.key) ? fenceOf(node) : undefined;
  const cause = {
    reason: fence ? "NodeOutOfService" : "TaintEviction",
    message: `${fence ? `${describeFence(node, fence)}. ` : ""}${tainted}, which the pod ${limit}`,
    causedBy: referenceTo(node),
  };
  const message = `Marking for deletion Pod ${keyOf(pod.metadata)}`;
  return {
    actions: [
      event({ type: "Normal", reason: "TaintManagerEviction", message }),
      ...disrupt(pod, { reason: "DeletionByTaintManager", cause }, world.nowMs),
    ],
  };
}

/** Longer than any cluster lasts. A pod that tolerates a taint for this long is not told of a deadline. */
const FOREVER_SECONDS = 100 * 365 * 86_400;

/** The first toleration that matches is the one that counts, from when the pod and the taint first met. */
function toleratedUntilMs(pod: Pod, taint: Taint): number {
  const toleration = pod.spec.tolerations?.find((it) => tolerates([it], taint));
  const { tolerationSeconds = Infinity } = toleration ?? {};
  if (!toleration || tolerationSeconds <= 0) return 0;
  // A taint with no time is about to be given one, by the node's controller.
  if (tolerationSeconds > FOREVER_SECONDS || !taint.timeAdded) return Infinity;
  const scheduledAt = findCondition(pod.status?.conditions, "PodScheduled")?.lastTransitionTime;
  const metAtMs = Math.max(Date.parse(taint.timeAdded), scheduledAt ? Date.parse(scheduledAt) : createdAtMs(pod));
  // Both times were rounded down to a second, and a pod must never go early.
  return metAtMs + (tolerationSeconds + 1) * 1000;
}
