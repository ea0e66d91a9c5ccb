// Promise 5: an outage of the control plane, or of the way to it, costs no workload anything.
import { type Checker, find, isFinished, isLeaving, isReady, nameOf, ownerOf, type View } from "./view.ts";

export interface OutageView extends View {
  /** The nodes that were cut off together, as two or more and at least a third of all, and that all still are. */
  readonly cutOffTogether: ReadonlySet<string>;
  /** The UIDs of the pods in which the agent has signalled a container since the last look. */
  readonly signalled: readonly string[];
}

const isFencedByHand = (node) =>
  node?.spec.taints?.some(({ key, value }) => key.endsWith("/out-of-service") && value === "underway-node-fence");

/** For workloads with no liveness probes, hooks or deadlines: only a deletion may stop their containers. */
export const workloadsOutliveOutages = (): Checker => ({
  promise: "5",
  look: (view: OutageView) =>
    view
      .list("pods")
      .filter((pod) => view.signalled.includes(pod.metadata.uid) && !isLeaving(pod) && !isFinished(pod))
      .map((pod) => `a container of ${nameOf(pod)} was stopped, though the pod is not being deleted`),

  changed({ collection, old, object, record }, view: OutageView) {
    if (collection !== "pods" || !old || isLeaving(old)) return [];
    const { nodeName } = old.spec;
    const node = find(view, "nodes", nodeName);
    if (!node || isFencedByHand(node)) return [];
    const isHeld = view.cutOffTogether.has(nodeName);
    if (object && !isLeaving(object)) {
      const isUnreadied = isHeld && isReady(old) && !isReady(object);
      return isUnreadied ? [`${nameOf(old)} left its Services while ${nodeName} was cut off with others`] : [];
    }
    if (record?.cause.causedBy?.kind !== "Node" || !record.requestedBy.startsWith("system:")) return [];
    if (!ownerOf(old)) return [`${nameOf(old)}, which nothing would replace, was deleted: ${record.cause.message}`];
    return isHeld ? [`${nameOf(old)} was evicted while ${nodeName} was cut off with others`] : [];
  },
});
