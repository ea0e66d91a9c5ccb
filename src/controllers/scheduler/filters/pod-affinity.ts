import type { Node, Pod } from "../../../model/generated/core-v1.ts";
import { groupBy } from "../../lists.ts";
import { requiredTerms, type Term } from "../affinity-terms.ts";
import { Census, domainOf } from "../topology.ts";
import { crowded, type ResidentFilter, unsuited } from "./filter.ts";

/** The pod must go near a pod that matches all of its terms. */
export const nearWantedPods: ResidentFilter = (pod, cluster) => {
  const terms = requiredTerms(pod, "podAffinity", cluster);
  if (!terms[0]) return undefined;
  const isWanted = (other: Pod): boolean => terms.every((term) => term.matches(other));
  const wanted = terms[0].placed().filter(isWanted);
  const keys = terms.map(({ topologyKey }) => ({ topologyKey, census: new Census(cluster, topologyKey, wanted) }));

  return (node, residents) => {
    const hasCompany = residents.some(isWanted) || keys.every(({ census }) => census.besides(node) > 0);
    // Of pods that want only each other, one must be allowed to go first.
    const goesFirst = isWanted(pod) && keys.every(({ census }) => census.total === census.on(node));
    const isInDomains = keys.every(({ topologyKey }) => domainOf(node, topologyKey) !== undefined);
    return isInDomains && (hasCompany || goesFirst) ? undefined : unsuited("node(s) didn't match pod affinity rules");
  };
};

/** The pod must stay away from every pod that matches any of its terms. */
export const awayFromShunnedPods: ResidentFilter = (pod, cluster) => {
  const terms = requiredTerms(pod, "podAntiAffinity", cluster);
  if (terms.length === 0) return undefined;
  const shunned = terms.map((term) => ({ term, census: new Census(cluster, term.topologyKey, term.placed()) }));

  return (node, residents) =>
    shunned.some(
      ({ term, census }) => appliesTo(node, term) && (census.besides(node) > 0 || residents.some(term.matches)),
    )
      ? crowded("node(s) didn't match pod anti-affinity rules")
      : undefined;
};

/** Anti-affinity holds both ways: the pod must also stay away from the pods that shun it. */
export const awayFromShunningPods: ResidentFilter = (pod, cluster) => {
  const objections = (other: Pod): Term[] =>
    requiredTerms(other, "podAntiAffinity", cluster).filter((term) => term.matches(pod));
  const raised = cluster
    .placedWithAffinity()
    .flatMap((objector) => objections(objector).map(({ topologyKey }) => ({ objector, topologyKey })));
  if (raised.length === 0 && cluster.nominated().length === 0) return undefined;
  const censuses = [...groupBy(raised, ({ topologyKey }) => topologyKey)].map(([topologyKey, group]) => {
    const objectors = group.map(({ objector }) => objector);
    return new Census(cluster, topologyKey, objectors);
  });

  return (node, residents) =>
    censuses.some((census) => census.besides(node) > 0) ||
    residents.some((other) => objections(other).some((term) => appliesTo(node, term)))
      ? crowded("node(s) didn't satisfy existing pods anti-affinity rules")
      : undefined;
};

function appliesTo(node: Node, term: Term): boolean {
  return domainOf(node, term.topologyKey) !== undefined;
}
