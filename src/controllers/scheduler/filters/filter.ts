import type { Node, Pod } from "../../../model/generated/core-v1.ts";
import type { Cluster } from "../cluster.ts";

/** Why a pod cannot go on a node. */
export interface Misfit {
  /** In upstream's words, which tools parse. */
  readonly reasons: readonly string[];
  /** Whether removing pods from the node could change this. */
  readonly crowded: boolean;
}

/** Judges a node by what it is, whatever runs there. */
export type NodeFilter = (pod: Pod, node: Node) => Misfit | undefined;

/** Judges a node with these pods on it. They need not be its real ones: preemption asks "what if". */
export type Fit = (node: Node, residents: readonly Pod[]) => Misfit | undefined;

/** Does once the work that all nodes share. Returns nothing if it has no bearing on the pod. */
export type ResidentFilter = (pod: Pod, cluster: Cluster) => Fit | undefined;

export function unsuited(reason: string): Misfit {
  return { reasons: [reason], crowded: false };
}

export function crowded(reason: string): Misfit {
  return { reasons: [reason], crowded: true };
}
