import { Namespace, Node, Pod } from "../../model/generated/core-v1.ts";
import type { LabelSelector } from "../../model/generated/meta-v1.ts";
import { controllerOf } from "../../model/object.ts";
import { isPodActive, isPodFinished } from "../../model/pod.ts";
import { matchesSelector } from "../../model/selectors.ts";
import { byControllerUid, type Index } from "../../model/table.ts";
import type { World } from "../../reconcile/world.ts";
import { selectedBy } from "../selection.ts";
import type { Reader } from "../volumes/matching.ts";

/** What filters and scores may ask. A pod is placed from when it is bound until it has finished or is gone. */
export interface Cluster {
  readonly nodes: readonly Node[];
  /** For claims, volumes and their classes. */
  readonly storage: Reader;
  /** The node on which a pod is placed. */
  nodeOf(pod: Pod): Node | undefined;
  /** The same array for as long as its content is the same, so that sums can be memoized on it. */
  placedOn(node: Node): readonly Pod[];
  /** Without a namespace, in all. */
  placedMatching(namespace: string | undefined, selector: LabelSelector | undefined): readonly Pod[];
  /** The placed pods whose own affinity or anti-affinity may bear on a newcomer. */
  placedWithAffinity(): readonly Pod[];
  /** The running replicas of the workload to which a pod belongs. */
  siblingsOf(pod: Pod): readonly Pod[];
  /** The unbound pods for which a preemption is making room. */
  nominated(): readonly Pod[];
  namespacesMatching(selector: LabelSelector): readonly string[];
}

const isPlaced = (pod: Pod): boolean => !!pod.spec.nodeName && !isPodFinished(pod);

const byNode: Index<Pod> = (pod) => (isPlaced(pod) ? [pod.spec.nodeName ?? ""] : []);

const byRole: Index<Pod> = (pod) => {
  const { nodeName, affinity } = pod.spec;
  if (!nodeName) return pod.status?.nominatedNodeName && isPodActive(pod) ? ["nominated"] : [];
  return isPlaced(pod) && (affinity?.podAffinity || affinity?.podAntiAffinity) ? ["with affinity"] : [];
};

/** Reads the world only as far as it is asked, so a pod that fits nowhere wakes only for what could change that. */
export function clusterOf(world: World): Cluster {
  const nodes = world.list(Node);
  let nodesByName: Map<string | undefined, Node> | undefined;
  return {
    nodes,
    storage: world,
    nodeOf: (pod) => (nodesByName ??= new Map(nodes.map((node) => [node.metadata.name, node]))).get(pod.spec.nodeName),
    placedOn: (node) => world.lookup(Pod, byNode, node.metadata.name),
    placedMatching: (namespace, selector) => selectedBy(world, Pod, namespace, selector, isPlaced),
    placedWithAffinity: () => world.lookup(Pod, byRole, "with affinity"),
    siblingsOf(pod) {
      const owner = controllerOf(pod);
      return owner ? world.lookup(Pod, byControllerUid, owner.uid, (it) => isPlaced(it) && isPodActive(it)) : [];
    },
    nominated: () => world.lookup(Pod, byRole, "nominated"),
    namespacesMatching: (selector) =>
      world
        .list(Namespace, undefined, ({ metadata }) => matchesSelector(selector, metadata.labels))
        .map(({ metadata }) => metadata.name),
  };
}

export function priorityOf(pod: Pod): number {
  return pod.spec.priority ?? 0;
}
