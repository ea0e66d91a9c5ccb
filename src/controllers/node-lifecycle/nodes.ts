import { timestamp } from "../../model/clock.ts";
import { findCondition, withCondition } from "../../model/conditions.ts";
import { Node, type NodeCondition, type Taint } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import {
  fenceOf,
  hasHeededFence,
  isOwnFence,
  NOT_READY,
  readyConditionOf,
  taintsPatch,
  UNREACHABLE,
} from "../../model/nodes.ts";
import { event, patch } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";
import type { Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { GRACE_MS, type Silence, type Silences } from "./hearing.ts";
import { describeFence, howToRelease, isLost } from "./loss.ts";

const REPORTED = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"];

/** Shows a node's silence in its conditions and NoExecute taints, and lifts Underway's fence when it has returned. */
export function nodeLifecycleController(silences: Silences): Controller<Node> {
  return {
    name: "node-controller",
    resource: Node,
    waitCondition: "Waiting",

    decide(node, world) {
      const silence = world.read(silences, node.metadata.name);
      const wait = waitOf(node, silence, world);
      if (silence && readinessOf(node) !== "Unknown") {
        const message = `Node ${node.metadata.name} status is now: NodeNotReady`;
        const status = { ...node.status, conditions: unknownConditions(node, world.nowMs) };
        return { actions: [event({ type: "Normal", reason: "NodeNotReady", message })], status, wait };
      }
      const taints = taintsOf(node, silences, world);
      return equal(taints, node.spec.taints ?? [])
        ? { wait }
        : { actions: [patch(Node, node, taintsPatch(node, taints))], wait };
    },
  };
}

function readinessOf(node: Node): string | undefined {
  return readyConditionOf(node)?.status;
}

function unknownConditions({ status }: Node, nowMs: number): NodeCondition[] {
  return REPORTED.reduce((conditions, type) => {
    const last = findCondition(conditions, type);
    const words = last
      ? { reason: "NodeStatusUnknown", message: "Kubelet stopped posting node status." }
      : { reason: "NodeStatusNeverUpdated", message: "Kubelet never posted node status." };
    return withCondition(conditions, { ...last, type, status: "Unknown", ...words }, nowMs);
  }, status?.conditions ?? []);
}

function taintsOf(node: Node, silences: Silences, world: World): Taint[] {
  const isBack = !world.read(silences, node.metadata.name) && readinessOf(node) === "True" && hasHeededFence(node);
  const due = isLost(node, silences, world) ? UNREACHABLE : readinessOf(node) === "False" ? NOT_READY : undefined;
  const mirrors = ({ key, effect }: Taint): boolean => effect === "NoExecute" && [UNREACHABLE, NOT_READY].includes(key);
  const kept = (node.spec.taints ?? []).filter((taint) =>
    mirrors(taint) ? taint.key === due : !(isBack && isOwnFence(taint)),
  );
  if (!due || kept.some(mirrors)) return kept;
  return [...kept, { key: due, effect: "NoExecute", timeAdded: timestamp(world.nowMs) }];
}

function waitOf(node: Node, silence: Silence | undefined, world: World): Wait | undefined {
  const { name } = node.metadata;
  const fence = fenceOf(node);
  const wait = (reason: string, message: string): Wait => ({ reason, message, on: [] });
  if (fence) {
    const end = isOwnFence(fence)
      ? "The taint is lifted when the node is back and has stopped the pods that it no longer owns"
      : `When it is repaired, run: kubectl taint node ${name} ${fence.key}-`;
    return wait("NodeOutOfService", `${describeFence(node, fence)}. ${end}`);
  }
  if (silence?.sharedCause) {
    const held = "so the fault may lie with the network or the server. Evictions and fencing are held";
    return wait("NodesSilentTogether", `${silence.sharedCause}, ${held}. ${howToRelease(name)}`);
  }
  if (silence) {
    return wait(
      "NodeSilent",
      `Node ${name} has not been heard since ${timestamp(silence.sinceMs)}. ${howToRelease(name)}`,
    );
  }
  if (readinessOf(node) !== "Unknown") return undefined;
  const seconds = GRACE_MS[world.profile] / 1000;
  return wait("NodeStatusAwaited", `Nothing is evicted until this server has itself heard nothing for ${seconds} s`);
}
