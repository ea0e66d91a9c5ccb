import { Namespace, Node, Pod } from "../../model/generated/core-v1.ts";
import type { LabelSelector } from "../../model/generated/meta-v1.ts";
import { memoized } from "../../model/memo.ts";
import { controllerOf } from "../../model/object.ts";
import { isPodActive, isPodFinished } from "../../model/pod.ts";
import { matchesSelector } from "../../model/selectors.ts";
import { byControllerUid, type Index } from "../../model/table.ts";
import type { World } from "../../reconcile/world.ts";
import { groupBy } from "../lists.ts";
import { selectedBy } from "../selection.ts";
import type { Reader } from "../volumes/matching.ts";

/** What filters and scores may ask. A pod is placed from when it is bound until it has finished or is gone. */
export interface Cluster {
  readonly nodes: readonly Node[];
  /** For claims, volumes and their classes. */
  readonly storage: Reader;
  node(name: string | undefined): Node | undefined;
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

const hasAffinity = ({ spec: { affinity } }: Pod): boolean => !!(affinity?.podAffinity ?? affinity?.podAntiAffinity);

const byRole: Index<Pod> = (pod) => {
  if (!pod.spec.nodeName) return pod.status?.nominatedNodeName && isPodActive(pod) ? ["nominated"] : [];
  return isPlaced(pod) && hasAffinity(pod) ? ["with affinity"] : [];
};

const byName = memoized(
  (nodes: readonly Node[]) => new Map<string | undefined, Node>(nodes.map((node) => [node.metadata.name, node])),
);

const isAmong = (pods: readonly Pod[], pod: Pod): boolean => pods.some((it) => it.metadata.uid === pod.metadata.uid);

/** The residents of a node with one more. Many decisions foresee the same binding, and get the same array. */
const joining = memoized((pod: Pod) =>
  memoized((placed: readonly Pod[]) => (isAmong(placed, pod) ? placed : [...placed, pod])),
);

/**
 * Reads the world only as far as it is asked, so a pod that fits nowhere wakes only for what could change that. The
 * `foreseen` pods are being bound, and count as placed.
 */
export function clusterOf(world: World, foreseen: readonly Pod[] = []): Cluster {
  const nodes = world.list(Node);
  const node = (name: string | undefined): Node | undefined => byName(nodes).get(name);
  const residents = new Map<string, readonly Pod[]>();
  const foreseenOn = groupBy(foreseen, ({ spec }) => spec.nodeName);
  const orForeseen = (placed: readonly Pod[], belongs: (pod: Pod) => boolean): readonly Pod[] => {
    const coming = foreseen.filter((pod) => belongs(pod) && !isAmong(placed, pod));
    return coming.length > 0 ? [...placed, ...coming] : placed;
  };
  return {
    nodes,
    storage: world,
    node,
    nodeOf: (pod) => node(pod.spec.nodeName),
    placedOn({ metadata: { name } }) {
      let placed = residents.get(name);
      if (placed) return placed;
      placed = world.lookup(Pod, byNode, name);
      for (const pod of foreseenOn.get(name) ?? []) placed = joining(pod)(placed);
      residents.set(name, placed);
      return placed;
    },
    placedMatching: (namespace, selector) =>
      orForeseen(
        selectedBy(world, Pod, namespace, selector, isPlaced),
        ({ metadata }) =>
          (namespace ?? metadata.namespace) === metadata.namespace && matchesSelector(selector, metadata.labels),
      ),
    placedWithAffinity: () => orForeseen(world.lookup(Pod, byRole, "with affinity"), hasAffinity),
    siblingsOf(pod) {
      const uid = controllerOf(pod)?.uid;
      if (!uid) return [];
      const running = world.lookup(Pod, byControllerUid, uid, (it) => isPlaced(it) && isPodActive(it));
      return orForeseen(running, (it) => controllerOf(it)?.uid === uid);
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
