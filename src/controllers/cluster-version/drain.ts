import { budgetsOver, drawsOn } from "../../model/disruption-budgets.ts";
import { type Node, Pod } from "../../model/generated/core-v1.ts";
import { PodDisruptionBudget } from "../../model/generated/policy-v1.ts";
import { controllerOf, isBeingDeleted, keyOf, referenceTo } from "../../model/object.ts";
import { isPodFinished } from "../../model/pod.ts";
import type { Index } from "../../model/table.ts";
import { post, together } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { someNames } from "../kinds.ts";
import { by } from "../lists.ts";

const byNode: Index<Pod> = ({ spec }) => (spec.nodeName ? [spec.nodeName] : []);

/** Containers outlive their agent, so a pod that would be lost, or would only come back to the same node, can stay. */
function isMovable(pod: Pod): boolean {
  const owner = controllerOf(pod)?.kind;
  return !!owner && !["DaemonSet", "Node"].includes(owner) && (pod.spec.restartPolicy ?? "Always") === "Always";
}

export function podsToMove(node: Node, world: World): Pod[] {
  return world
    .lookup(Pod, byNode, node.metadata.name, (pod) => isMovable(pod) && (isBeingDeleted(pod) || !isPodFinished(pod)))
    .toSorted(by(({ metadata }) => keyOf(metadata)));
}

/** The evictions that budgets allow now, or else what they wait for. Undefined once the node is drained. */
export function drain(node: Node, world: World): { actions?: Action[]; wait?: Wait } | undefined {
  const pods = podsToMove(node, world);
  if (pods.length === 0) return undefined;
  const drawn = new Map<PodDisruptionBudget, number>();
  const evictions: Action[] = [];
  let refusal: Wait | undefined;
  for (const pod of pods.filter((each) => !isBeingDeleted(each))) {
    const budgets = budgetsOver(pod, world.list(PodDisruptionBudget, pod.metadata.namespace));
    const refused = refusalOf(pod, budgets, drawn);
    if (!refused) evictions.push(evict(pod, node));
    refusal ??= refused;
  }
  if (evictions.length > 0) return { actions: [together(evictions)] };
  const message = `Waiting for pods to leave node ${node.metadata.name}: ${someNames(pods)}`;
  return { wait: refusal ?? { reason: "PodsTerminating", message, on: [] } };
}

/** Counts the pod in `drawn` if it may go. The API has the last word; asking first gives a wait that wakes on change. */
function refusalOf(
  pod: Pod,
  budgets: readonly PodDisruptionBudget[],
  drawn: Map<PodDisruptionBudget, number>,
): Wait | undefined {
  const [budget, another] = budgets;
  if (!budget) return undefined;
  const refusal = (why: string): Wait => ({
    reason: "DisruptionBudget",
    message: `Pod ${keyOf(pod.metadata)} cannot be evicted from node ${pod.spec.nodeName}: ${why}`,
    on: budgets.map(({ metadata }) => awaiting(PodDisruptionBudget, metadata)),
  });
  if (another) return refusal(`it has more than one disruption budget (${someNames(budgets)})`);
  if (!drawsOn(pod, budget)) return undefined;
  const { metadata, status } = budget;
  if (!status || status.observedGeneration !== metadata.generation)
    return refusal(`the disruption budget ${metadata.name} has not been counted yet`);
  const count = drawn.get(budget) ?? 0;
  if (count >= status.disruptionsAllowed) {
    const { desiredHealthy, currentHealthy } = status;
    return refusal(
      `the disruption budget ${metadata.name} needs ${desiredHealthy} healthy pods and has ${currentHealthy}`,
    );
  }
  drawn.set(budget, count + 1);
  return undefined;
}

function evict(pod: Pod, node: Node): Action {
  const { namespace, name, uid } = pod.metadata;
  const body = {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { namespace, name },
    deleteOptions: { preconditions: { uid } },
  };
  const message = `Evicted to drain node ${node.metadata.name} for a rolling restart.`;
  return post(Pod, pod, "eviction", body, { reason: "RollingRestart", message, causedBy: referenceTo(node) });
}
