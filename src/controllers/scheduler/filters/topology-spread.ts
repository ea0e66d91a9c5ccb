import type { Node, Pod, TopologySpreadConstraint } from "../../../model/generated/core-v1.ts";
import { getOwn } from "../../../model/json.ts";
import { isBeingDeleted } from "../../../model/object.ts";
import { matchesSelector } from "../../../model/selectors.ts";
import type { Cluster } from "../cluster.ts";
import { Census, domainOf } from "../topology.ts";
import { crowded, type ResidentFilter, unsuited } from "./filter.ts";
import { nodeSelected } from "./node-affinity.ts";
import { taintsTolerated } from "./taints.ts";

/** One constraint of a pod, and how the pods that it counts are spread now. */
export interface Spread extends TopologySpreadConstraint {
  /** The nodes whose domains and pods count. */
  readonly nodes: readonly Node[];
  readonly census: Census;
  counts(pod: Pod): boolean;
}

export function spreadsOf(pod: Pod, cluster: Cluster, when: TopologySpreadConstraint["whenUnsatisfiable"]): Spread[] {
  const constraints = pod.spec.topologySpreadConstraints?.filter((it) => it.whenUnsatisfiable === when) ?? [];
  const { namespace, labels } = pod.metadata;
  return constraints.map((constraint) => {
    const { topologyKey, labelSelector, matchLabelKeys = [], nodeAffinityPolicy, nodeTaintsPolicy } = constraint;
    const nodes = cluster.nodes.filter(
      (node) =>
        constraints.every((it) => domainOf(node, it.topologyKey) !== undefined) &&
        (nodeAffinityPolicy === "Ignore" || !nodeSelected(pod, node)) &&
        (nodeTaintsPolicy !== "Honor" || !taintsTolerated(pod, node)),
    );
    const counts = (other: Pod): boolean =>
      other.metadata.namespace === namespace &&
      !isBeingDeleted(other) &&
      matchesSelector(labelSelector, other.metadata.labels) &&
      matchLabelKeys.every((key) => [undefined, getOwn(other.metadata.labels, key)].includes(getOwn(labels, key)));
    const eligible = new Set<Node | undefined>(nodes);
    const counted = cluster
      .placedMatching(namespace, labelSelector)
      .filter((other) => counts(other) && eligible.has(cluster.nodeOf(other)));
    const census = new Census(cluster, topologyKey, counted);
    return { ...constraint, nodes, census, counts };
  });
}

const MISMATCH = "node(s) didn't match pod topology spread constraints";

export const spreadEvenly: ResidentFilter = (pod, cluster) => {
  const spreads = spreadsOf(pod, cluster, "DoNotSchedule").map((spread) => ({ ...spread, fewest: fewestIn(spread) }));
  if (spreads.length === 0) return undefined;
  return (node, residents) => {
    for (const { topologyKey, maxSkew, census, counts, fewest } of spreads) {
      if (domainOf(node, topologyKey) === undefined) return unsuited(`${MISMATCH} (missing required label)`);
      const withPod = census.besides(node) + residents.filter(counts).length + Number(counts(pod));
      if (withPod - fewest > maxSkew) return crowded(MISMATCH);
    }
    return undefined;
  };
};

/** The count of the emptiest domain. A domain that `minDomains` asks for, and that does not exist yet, is empty. */
function fewestIn({ nodes, census, topologyKey, minDomains = 1 }: Spread): number {
  const counts = new Map(nodes.map((node) => [domainOf(node, topologyKey), census.around(node)]));
  return counts.size < minDomains ? 0 : Math.min(...counts.values());
}
