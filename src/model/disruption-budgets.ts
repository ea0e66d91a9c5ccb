import type { Pod } from "./generated/core-v1.ts";
import type { PodDisruptionBudget } from "./generated/policy-v1.ts";
import { isPodActive, isPodReady } from "./pod.ts";
import { matchesSelector } from "./selectors.ts";

/** Those of its namespace's budgets that have a say in the pod's eviction. */
export function budgetsOver(pod: Pod, budgets: readonly PodDisruptionBudget[]): PodDisruptionBudget[] {
  if (!isPodActive(pod) || pod.status?.phase === "Pending") return [];
  return budgets.filter(({ spec }) => matchesSelector(spec.selector, pod.metadata.labels));
}

/** Whether evicting the pod uses up one of the disruptions that its budget allows. */
export function drawsOn(pod: Pod, { spec, status }: PodDisruptionBudget): boolean {
  if (isPodReady(pod)) return true;
  const { currentHealthy = 0, desiredHealthy = 0 } = status ?? {};
  const isMet = desiredHealthy > 0 && currentHealthy >= desiredHealthy;
  return !isMet && spec.unhealthyPodEvictionPolicy !== "AlwaysAllow";
}
