// Making room for a pod by removing pods of lower priority.
import type { Node, Pod } from "../../model/generated/core-v1.ts";
import type { PodDisruptionBudget } from "../../model/generated/policy-v1.ts";
import { getOwn } from "../../model/json.ts";
import { matchesSelector } from "../../model/selectors.ts";
import { by, first, sumOf } from "../lists.ts";
import { type Cluster, priorityOf } from "./cluster.ts";
import type { Judge } from "./filters/index.ts";

export interface Preemption {
  readonly node: Node;
  /** The most important first. */
  readonly victims: readonly Pod[];
  /** How many of them a disruption budget protects. Budgets are honoured where possible, but cannot veto. */
  readonly violations: number;
}

/** A way to make room on a node, or the reasons why there is none. */
export type Prospect = Preemption | { readonly reasons: readonly string[] };

export type Budgets = (namespace: string | undefined) => readonly PodDisruptionBudget[];

const startedAtMs = (pod: Pod): number => Date.parse(pod.status?.startTime ?? "") || Infinity;

const mostImportantFirst = by<Pod>(
  (pod) => -priorityOf(pod),
  startedAtMs,
  (pod) => pod.metadata.name,
);

/** Removes every pod that may be removed, then spares them one by one for as long as the newcomer still fits. */
export function prospectOn(node: Node, pod: Pod, cluster: Cluster, judge: Judge, budgets: Budgets): Prospect {
  if (!judge(node)?.crowded) return { reasons: ["Preemption is not helpful for scheduling"] };
  const isLesser = (other: Pod): boolean => priorityOf(other) < priorityOf(pod);
  const lesser = cluster.placedOn(node).filter(isLesser).toSorted(mostImportantFirst);
  if (lesser.length === 0) return { reasons: ["No preemption victims found for incoming pod"] };

  let staying = cluster.placedOn(node).filter((other) => !isLesser(other));
  const misfit = judge(node, staying);
  if (misfit) return misfit;

  const guarded = guardedByBudgets(lesser, budgets);
  for (const candidate of [...guarded, ...lesser.filter((other) => !guarded.has(other))]) {
    const withCandidate = [...staying, candidate];
    if (!judge(node, withCandidate)) staying = withCandidate;
  }
  const victims = lesser.filter((other) => !staying.includes(other));
  return { node, victims, violations: victims.filter((victim) => guarded.has(victim)).length };
}

/** The pods that a budget could not spare, if those before them in the list went too. */
function guardedByBudgets(pods: readonly Pod[], budgets: Budgets): Set<Pod> {
  const allowance = new Map<PodDisruptionBudget, number>();
  const guarded = new Set<Pod>();
  for (const pod of pods) {
    const { namespace, name, labels } = pod.metadata;
    for (const budget of budgets(namespace)) {
      if (!matchesSelector(budget.spec.selector, labels) || getOwn(budget.status?.disruptedPods, name)) continue;
      const left = (allowance.get(budget) ?? budget.status?.disruptionsAllowed ?? 0) - 1;
      allowance.set(budget, left);
      if (left < 0) guarded.add(pod);
    }
  }
  return guarded;
}

/** Lifts every priority above zero, so that one more victim always costs more. */
const PRIORITY_OFFSET = 2 ** 31;

export function leastHarmful(preemptions: readonly Preemption[]): Preemption | undefined {
  return first(
    preemptions,
    by(
      ({ violations }) => violations,
      ({ victims }) => Math.max(...victims.map(priorityOf)),
      ({ victims }) => sumOf(victims, (victim) => priorityOf(victim) + PRIORITY_OFFSET),
      ({ victims }) => -Math.min(...victims.map(startedAtMs)),
      ({ node }) => node.metadata.name,
    ),
  );
}
