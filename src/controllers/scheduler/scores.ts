// Which of the nodes that fit is best. Each score rates them from 0 to 1, and the weights are upstream's.
import type { Node, Pod } from "../../model/generated/core-v1.ts";
import { matchesNodeTerm } from "../../model/placement.ts";
import { tolerates } from "../../model/pod.ts";
import { by, first, sumOf } from "../lists.ts";
import { preferredTerms, requiredTerms } from "./affinity-terms.ts";
import type { Cluster } from "./cluster.ts";
import { allocatableOf, type Amounts, requestsOf, requestsOfAll, weightOfAll } from "./demand.ts";
import { spreadsOf } from "./filters/topology-spread.ts";
import { Census, domainOf } from "./topology.ts";

/** Undefined if it would rate all alike. */
type Score = (pod: Pod, nodes: readonly Node[], cluster: Cluster) => number[] | undefined;

/** The shares of a node's CPU and of its memory that would be taken. */
function shares(node: Node, taken: Amounts, added: Amounts): [cpu: number, memory: number] {
  const offered = allocatableOf(node);
  const share = (name: string): number =>
    Math.min(1, ((taken.get(name) ?? 0) + (added.get(name) ?? 0)) / (offered.get(name) || 1));
  return [share("cpu"), share("memory")];
}

const leastAllocated: Score = (pod, nodes, cluster) => {
  const added = weightOfAll([pod]);
  return nodes.map((node) => {
    const [cpu, memory] = shares(node, weightOfAll(cluster.placedOn(node)), added);
    return 1 - (cpu + memory) / 2;
  });
};

const balanced: Score = (pod, nodes, cluster) => {
  const added = requestsOf(pod);
  if (added.size === 0) return undefined;
  return nodes.map((node) => {
    const [cpu, memory] = shares(node, requestsOfAll(cluster.placedOn(node)), added);
    return 1 - Math.abs(cpu - memory) / 2;
  });
};

const preferredNodes: Score = (pod, nodes) => {
  const terms = pod.spec.affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution;
  if (!terms) return undefined;
  return ofHighest(nodes.map((node) => sumOf(terms, (it) => (matchesNodeTerm(it.preference, node) ? it.weight : 0))));
};

const fewestTaints: Score = (pod, nodes) => {
  if (!nodes.some(({ spec }) => spec.taints)) return undefined;
  // The taints that forbid are all tolerated by now, so these are the ones that discourage.
  const untolerated = nodes.map(({ spec }) => spec.taints?.filter((it) => !tolerates(pod.spec.tolerations, it)) ?? []);
  return ofHighest(untolerated.map((taints) => taints.length)).map((share) => 1 - share);
};

/** What the pod would like to be near, and what would like to be near the pod. */
const preferredCompany: Score = (pod, nodes, cluster) => {
  const pulls = new Map<string, Map<string | undefined, number>>();
  const pullTowards = (other: Pod, topologyKey: string, weight: number): void => {
    const domain = domainOf(cluster.nodeOf(other), topologyKey);
    if (domain === undefined) return;
    const domains = pulls.get(topologyKey) ?? new Map<string | undefined, number>();
    pulls.set(topologyKey, domains.set(domain, (domains.get(domain) ?? 0) + weight));
  };
  for (const { term, weight } of preferredTerms(pod, cluster)) {
    for (const other of term.placed()) pullTowards(other, term.topologyKey, weight);
  }
  for (const other of cluster.placedWithAffinity()) {
    const required = requiredTerms(other, "podAffinity", cluster).map((term) => ({ term, weight: 1 }));
    for (const { term, weight } of [...required, ...preferredTerms(other, cluster)]) {
      if (term.matches(pod)) pullTowards(other, term.topologyKey, weight);
    }
  }
  if (pulls.size === 0) return undefined;
  const totals = nodes.map((node) => sumOf([...pulls], ([key, domains]) => domains.get(domainOf(node, key))));
  const lowest = Math.min(...totals);
  return ofHighest(totals.map((total) => total - lowest));
};

/** How the replicas of a workload are spread when their pods do not say. */
const DEFAULT_SPREAD = [
  { topologyKey: "kubernetes.io/hostname", maxSkew: 3 },
  { topologyKey: "topology.kubernetes.io/zone", maxSkew: 5 },
];

const spreadOut: Score = (pod, nodes, cluster) => {
  const isDeclared = !!pod.spec.topologySpreadConstraints?.length;
  const siblings = isDeclared ? [] : cluster.siblingsOf(pod);
  const spreads = isDeclared
    ? spreadsOf(pod, cluster, "ScheduleAnyway")
    : DEFAULT_SPREAD.map((spread) => ({ ...spread, census: new Census(cluster, spread.topologyKey, siblings) }));
  /** NaN for a node that is in no domain of a spread which the pod declares. */
  const crowding = nodes.map(() => 0);
  for (const { topologyKey, maxSkew, census } of spreads) {
    const domains = nodes.map((node) => domainOf(node, topologyKey));
    // Among many small domains each pod makes more of a difference than among a few large ones.
    const perPod = Math.log(new Set(domains).size + 2);
    const outside = isDeclared ? NaN : 0;
    domains.forEach((domain, index) => {
      const added = domain === undefined ? outside : census.within(domain) * perPod + maxSkew - 1;
      crowding[index] = (crowding[index] ?? 0) + added;
    });
  }
  const rated = crowding.filter((own) => !Number.isNaN(own));
  const [least, most] = [Math.min(...rated), Math.max(...rated)];
  return crowding.map((own) => (Number.isNaN(own) ? 0 : 1 - (own - least) / (most || 1)));
};

function ofHighest(values: readonly number[]): number[] {
  const highest = Math.max(...values);
  return values.map((value) => value / (highest || 1));
}

const SCORES: readonly (readonly [Score, weight: number])[] = [
  [fewestTaints, 3],
  [preferredNodes, 2],
  [preferredCompany, 2],
  [spreadOut, 2],
  [leastAllocated, 1],
  [balanced, 1],
];

export function bestNode(pod: Pod, nodes: readonly Node[], cluster: Cluster): Node | undefined {
  if (nodes.length < 2) return nodes[0];
  const totals = SCORES.reduce(
    (sums, [score, weight]) => score(pod, nodes, cluster)?.map((it, index) => it * weight + (sums[index] ?? 0)) ?? sums,
    nodes.map(() => 0),
  );
  const highest = Math.max(...totals);
  return first(
    nodes.filter((_, index) => totals[index] === highest),
    by(({ metadata }) => metadata.name),
  );
}
