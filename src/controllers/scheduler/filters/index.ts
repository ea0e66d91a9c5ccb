import type { Node, Pod } from "../../../model/generated/core-v1.ts";
import { type Cluster, priorityOf } from "../cluster.ts";
import type { Fit, Misfit, NodeFilter, ResidentFilter } from "./filter.ts";
import { hostPortsFree } from "./host-ports.ts";
import { amongNamedNodes, nodeSelected } from "./node-affinity.ts";
import { awayFromShunnedPods, awayFromShunningPods, nearWantedPods } from "./pod-affinity.ts";
import { resourcesSuffice } from "./resources.ts";
import { notCordoned, taintsTolerated } from "./taints.ts";
import { spreadEvenly } from "./topology-spread.ts";
import { soleUserOfClaims, volumesWithinReach, withinAttachLimits } from "./volumes.ts";

// A node is reported under the first filter that it fails, so the order is upstream's.
const NODE_FILTERS: readonly NodeFilter[] = [amongNamedNodes, notCordoned, taintsTolerated, nodeSelected];
const RESIDENT_FILTERS: readonly ResidentFilter[] = [
  hostPortsFree,
  resourcesSuffice,
  soleUserOfClaims,
  withinAttachLimits,
  volumesWithinReach,
  spreadEvenly,
  nearWantedPods,
  awayFromShunnedPods,
  awayFromShunningPods,
];

/** Says why a pod cannot go on a node as it is, or as it would be with other residents. */
export type Judge = (node: Node, residents?: readonly Pod[]) => Misfit | undefined;

export function judgeFor(pod: Pod, cluster: Cluster): Judge {
  const fits = RESIDENT_FILTERS.flatMap((filter) => filter(pod, cluster) ?? []);
  const fit: Fit = (node, residents) => firstMisfit(fits, (each) => each(node, residents));
  const ahead = cluster
    .nominated()
    .filter((other) => other.metadata.uid !== pod.metadata.uid && priorityOf(other) >= priorityOf(pod));

  return (node, supposed) => {
    const misfit = firstMisfit(NODE_FILTERS, (filter) => filter(pod, node));
    if (misfit) return misfit;
    const residents = supposed ?? cluster.placedOn(node);
    // Room that a preemption has made is kept. Yet its pod may never come, so this one must fit either way.
    const expected = ahead.filter((other) => other.status?.nominatedNodeName === node.metadata.name);
    return (expected.length > 0 ? fit(node, [...residents, ...expected]) : undefined) ?? fit(node, residents);
  };
}

function firstMisfit<F>(filters: readonly F[], apply: (filter: F) => Misfit | undefined): Misfit | undefined {
  for (const filter of filters) {
    const misfit = apply(filter);
    if (misfit) return misfit;
  }
  return undefined;
}

/** `0/3 nodes are available: 1 Insufficient cpu, 2 node(s) were unschedulable.`, from the reasons of each node. */
export function summarize(reasonsByNode: readonly (readonly string[])[]): string {
  const counts = new Map<string, number>();
  for (const reason of reasonsByNode.flat()) counts.set(reason, (counts.get(reason) ?? 0) + 1);
  const parts = [...counts].map(([reason, count]) => `${count} ${reason}`).toSorted();
  return `0/${reasonsByNode.length} nodes are available: ${parts.join(", ")}.`;
}
