import type { ClusterRole, PolicyRule } from "./generated/rbac-v1.ts";
import { equal } from "./json.ts";
import type { Draft } from "./object.ts";
import { matchesSelector } from "./selectors.ts";

/** The rules that a ClusterRole collects from the others that it selects: by selector, then by name, without repeats. */
export function aggregatedRules(role: Draft<ClusterRole>, roles: readonly Draft<ClusterRole>[]): PolicyRule[] {
  const others = roles
    .filter(({ metadata }) => metadata.name !== role.metadata.name)
    .toSorted((a, b) => ((a.metadata.name ?? "") < (b.metadata.name ?? "") ? -1 : 1));
  return (role.aggregationRule?.clusterRoleSelectors ?? [])
    .flatMap((selector) => others.filter(({ metadata }) => matchesSelector(selector, metadata.labels)))
    .flatMap(({ rules }) => rules ?? [])
    .filter((rule, index, rules) => rules.findIndex((earlier) => equal(earlier, rule)) === index);
}
