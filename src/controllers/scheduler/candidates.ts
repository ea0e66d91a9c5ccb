// The nodes among which a pod is placed. In a large cluster a sample of those that fit gives a good place, and its cost
// does not grow with the cluster. A pod is only ever found to fit nowhere after every node was tried.
import type { Node, Pod } from "../../model/generated/core-v1.ts";
import { requiredNodeTerms } from "../../model/placement.ts";
import type { Cluster } from "./cluster.ts";
import type { Judge } from "./filters/index.ts";

/** Upstream's least. */
const SAMPLE = 100;
/** A prime above any number of nodes, so steps of it reach each node once, and pass over runs of nodes of one zone. */
const STRIDE = 1_000_003;

/** The node that the pod was nominated for, if it fits there. Or else some that fit, if any does. */
export function candidatesFor(pod: Pod, cluster: Cluster, judge: Judge): Node[] {
  const nominated = cluster.node(pod.status?.nominatedNodeName);
  if (nominated && !judge(nominated)) return [nominated];

  const nodes = namedNodes(pod, cluster) ?? cluster.nodes;
  const enough = sampleSize(pod, nodes.length);
  const start = hashOf(pod.metadata.uid);
  const fitting: Node[] = [];
  for (let step = 0; step < nodes.length && fitting.length < enough; step++) {
    const node = nodes[(start + step * STRIDE) % nodes.length];
    if (node && !judge(node)) fitting.push(node);
  }
  return fitting;
}

/** Those to which the pod is confined by name, as a DaemonSet's is. */
function namedNodes(pod: Pod, cluster: Cluster): Node[] | undefined {
  const byTerm = requiredNodeTerms(pod)?.map(
    ({ matchFields }) => matchFields?.find(({ operator }) => operator === "In")?.values,
  );
  if (!byTerm?.every((names) => names !== undefined)) return undefined;
  return [...new Set(byTerm.flat())].flatMap((name) => cluster.node(name) ?? []);
}

/** What a pod prefers may be rare, so such a pod gets upstream's share: half of few nodes, and 5% of very many. */
function sampleSize({ spec }: Pod, nodes: number): number {
  const hasPreferences = spec.affinity || spec.topologySpreadConstraints?.length;
  return hasPreferences ? Math.max(SAMPLE, (nodes * Math.max(5, 50 - nodes / 125)) / 100) : SAMPLE;
}

function hashOf(text: string): number {
  let hash = 0;
  for (let n = 0; n < text.length; n++) hash = (Math.imul(hash, 31) + text.charCodeAt(n)) >>> 0;
  return hash;
}
