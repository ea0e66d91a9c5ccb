import type { Pod, PodAffinityTerm } from "../../model/generated/core-v1.ts";
import { matchesSelector } from "../../model/selectors.ts";
import type { Cluster } from "./cluster.ts";

/** A term of one pod's affinity or anti-affinity, with its namespaces worked out. */
export interface Term {
  readonly topologyKey: string;
  matches(pod: Pod): boolean;
  /** The placed pods that it matches. */
  placed(): readonly Pod[];
}

export function termOf(holder: Pod, term: PodAffinityTerm, cluster: Cluster): Term {
  const { labelSelector, topologyKey } = term;
  const namespaces = namespacesOf(holder, term, cluster);
  return {
    topologyKey,
    matches: ({ metadata }) =>
      (namespaces?.has(metadata.namespace) ?? true) && matchesSelector(labelSelector, metadata.labels),
    placed: () => [...(namespaces ?? [undefined])].flatMap((name) => cluster.placedMatching(name, labelSelector)),
  };
}

/** Undefined stands for all of them. */
function namespacesOf(
  holder: Pod,
  { namespaces = [], namespaceSelector }: PodAffinityTerm,
  cluster: Cluster,
): ReadonlySet<string | undefined> | undefined {
  if (!namespaceSelector) return new Set(namespaces.length > 0 ? namespaces : [holder.metadata.namespace]);
  const { matchLabels = {}, matchExpressions = [] } = namespaceSelector;
  if (Object.keys(matchLabels).length + matchExpressions.length === 0) return undefined;
  return new Set([...namespaces, ...cluster.namespacesMatching(namespaceSelector)]);
}

export function requiredTerms(holder: Pod, which: "podAffinity" | "podAntiAffinity", cluster: Cluster): Term[] {
  const terms = holder.spec.affinity?.[which]?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  return terms.map((term) => termOf(holder, term, cluster));
}

/** Anti-affinity has a negative weight. */
export function preferredTerms(holder: Pod, cluster: Cluster): { term: Term; weight: number }[] {
  const weighed = (which: "podAffinity" | "podAntiAffinity", sign: number): { term: Term; weight: number }[] =>
    (holder.spec.affinity?.[which]?.preferredDuringSchedulingIgnoredDuringExecution ?? []).map(
      ({ podAffinityTerm, weight }) => ({ term: termOf(holder, podAffinityTerm, cluster), weight: sign * weight }),
    );
  return [...weighed("podAffinity", 1), ...weighed("podAntiAffinity", -1)];
}
