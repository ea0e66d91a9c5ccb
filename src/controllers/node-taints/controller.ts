import { timestamp } from "../../model/clock.ts";
import { findCondition } from "../../model/conditions.ts";
import { Node, type Taint } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import { NOT_READY, taintsPatch, UNREACHABLE } from "../../model/nodes.ts";
import { patch } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { CORDON } from "../scheduler/filters/taints.ts";

const hasCondition = (type: string, status: string) => (node: Node) =>
  findCondition(node.status?.conditions, type)?.status === status;

/** The NoSchedule taints that mirror a node's state, and when each applies. */
const MIRRORED = new Map<string, (node: Node) => boolean>([
  [NOT_READY, hasCondition("Ready", "False")],
  [UNREACHABLE, hasCondition("Ready", "Unknown")],
  ["node.kubernetes.io/memory-pressure", hasCondition("MemoryPressure", "True")],
  ["node.kubernetes.io/disk-pressure", hasCondition("DiskPressure", "True")],
  ["node.kubernetes.io/pid-pressure", hasCondition("PIDPressure", "True")],
  ["node.kubernetes.io/network-unavailable", hasCondition("NetworkUnavailable", "True")],
  [CORDON.key, (node) => !!node.spec.unschedulable],
]);

/** Turns a node's conditions into taints, so that a pod's tolerations decide whether they keep it away. */
export const nodeTaintController: Controller<Node> = {
  name: "node-controller",
  resource: Node,
  waitCondition: "TaintsWaiting",

  decide(node, world) {
    const { taints: present = [] } = node.spec;
    const timeAdded = timestamp(world.nowMs);
    const mirrors = ({ key, effect }: Taint): boolean => effect === "NoSchedule" && MIRRORED.has(key);
    const due = [...MIRRORED].filter(([, applies]) => applies(node)).map(([key]) => key);

    const kept = present
      .filter((taint) => !mirrors(taint) || due.includes(taint.key))
      // tolerationSeconds count from this time. Being stored, it outlives a restart of the server.
      .map((taint) => (taint.effect === "NoExecute" && !taint.timeAdded ? { ...taint, timeAdded } : taint));
    const added = due
      .filter((key) => !kept.some((taint) => mirrors(taint) && taint.key === key))
      .map((key): Taint => ({ key, effect: "NoSchedule", timeAdded }));

    const taints = [...kept, ...added];
    return equal(taints, present) ? {} : { actions: [patch(Node, node, taintsPatch(node, taints))] };
  },
};
