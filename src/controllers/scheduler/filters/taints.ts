import type { Node, Pod, Taint } from "../../../model/generated/core-v1.ts";
import { tolerates } from "../../../model/pod.ts";
import { type NodeFilter, unsuited } from "./filter.ts";

export const CORDON: Taint = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };

export const notCordoned: NodeFilter = (pod, node) =>
  node.spec.unschedulable && !tolerates(pod.spec.tolerations, CORDON)
    ? unsuited("node(s) were unschedulable")
    : undefined;

/** The taints that keep a pod off a node. */
export function barringTaints(pod: Pod, node: Node): Taint[] {
  const taints = node.spec.taints ?? [];
  return taints.filter((taint) => taint.effect !== "PreferNoSchedule" && !tolerates(pod.spec.tolerations, taint));
}

export const taintsTolerated: NodeFilter = (pod, node) =>
  barringTaints(pod, node).length > 0 ? unsuited("node(s) had untolerated taint(s)") : undefined;
