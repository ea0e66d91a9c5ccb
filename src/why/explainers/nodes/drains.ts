// A cordoned node whose pods a disruption budget will not let go.
import { drawsOn } from "../../../model/disruption-budgets.ts";
import { type Node, Pod } from "../../../model/generated/core-v1.ts";
import { PodDisruptionBudget } from "../../../model/generated/policy-v1.ts";
import { controllerOf, isBeingDeleted, keyOf, referenceTo } from "../../../model/object.ts";
import { isPodActive, isPodReady } from "../../../model/pod.ts";
import { matchesSelector } from "../../../model/selectors.ts";
import { shell } from "../../../model/shell.ts";
import { citeField } from "../../evidence.ts";
import type { Fix, Inquiry, Trouble } from "../../trouble.ts";
import { count, settling, someOf, target, topOwnerOf, WILL_NOT_HELP } from "../../wording.ts";
import { byNode } from "../pods/sandbox.ts";

/** The Eviction API's rule. */
function forbids(budget: PodDisruptionBudget, pod: Pod): boolean {
  const { disruptionsAllowed = 0 } = budget.status ?? {};
  return disruptionsAllowed <= 0 && pod.status?.phase !== "Pending" && drawsOn(pod, budget);
}

export function explainDrain(node: Node, inquiry: Inquiry): Trouble | undefined {
  if (!node.spec.unschedulable) return undefined;
  const { snapshot } = inquiry;
  const pods = snapshot
    .lookup(Pod, byNode, node.metadata.name)
    .filter((pod) => !isBeingDeleted(pod) && controllerOf(pod)?.kind !== "DaemonSet");
  const held = snapshot.list(PodDisruptionBudget).flatMap((budget) => {
    const kept = pods.filter((pod) => covers(budget, pod) && forbids(budget, pod));
    return kept.length > 0 ? [{ budget, kept }] : [];
  });
  if (held.length === 0) return undefined;
  return {
    about: referenceTo(node),
    reason: "DrainHeld",
    says: `is cordoned, and cannot be drained of ${someOf(held.flatMap(({ kept }) => kept.map(({ metadata }) => keyOf(metadata))))}`,
    evidence: [citeField(node, "spec.unschedulable", true)],
    because: held.map(({ budget, kept }) => explainBudget(budget, kept, inquiry)),
  };
}

function covers({ metadata, spec }: PodDisruptionBudget, pod: Pod): boolean {
  return metadata.namespace === pod.metadata.namespace && matchesSelector(spec?.selector, pod.metadata.labels);
}

function explainBudget(budget: PodDisruptionBudget, kept: readonly Pod[], { snapshot, troubleOf }: Inquiry): Trouble {
  const about = referenceTo(budget);
  const { currentHealthy = 0, desiredHealthy = 0, expectedPods = 0 } = budget.status ?? {};
  const link = {
    about,
    reason: "BudgetAllowsNone",
    says: `allows no eviction: it wants ${count(desiredHealthy, "healthy pod")}, and has ${currentHealthy} of ${expectedPods}`,
    evidence: [citeField(budget, "status.disruptionsAllowed", 0)],
  };
  const patch = JSON.stringify({ spec: { unhealthyPodEvictionPolicy: "AlwaysAllow" } });
  const letGo: Fix = {
    summary: "Let the budget release pods that are not Ready anyway",
    command: shell`kubectl patch ${target(about)} -p ${patch}`,
    risk: "low",
    caution: "a pod that is about to recover may be evicted",
  };
  const because = snapshot
    .list(Pod, about.namespace)
    .filter((pod) => covers(budget, pod) && isPodActive(pod) && !isPodReady(pod))
    .map((pod) => troubleOf(pod) ?? settling(pod, "Starting", "is not Ready yet"));
  if (because.length > 0) return { ...link, because, fixes: kept.every(isPodReady) ? [] : [letGo] };
  const owner = kept[0] && topOwnerOf(kept[0], snapshot);
  const scale: Fix = {
    summary: "Add a replica, so that one can be spared",
    command: shell`kubectl scale ${target(owner ?? about)} --replicas=${desiredHealthy + 1}`,
    risk: "low",
    caution: "the program must bear running beside another",
  };
  const loosen: Fix = {
    summary: "Loosen the budget",
    command: shell`kubectl edit ${target(about)}`,
    risk: "high",
    caution: "the service may be down during the drain",
  };
  return { ...link, waiting: WILL_NOT_HELP, fixes: owner?.kind === "Pod" ? [loosen] : [scale, loosen] };
}
