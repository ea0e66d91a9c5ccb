// Keeping a number of identical pods: all that a ReplicaSet and a ReplicationController have in common.
import { findCondition, withCondition, withoutCondition } from "../../model/conditions.ts";
import type { DeletionCause } from "../../model/deletion.ts";
import type { ReplicaSet, ReplicaSetCondition } from "../../model/generated/apps-v1.ts";
import { Pod, type ReplicationController } from "../../model/generated/core-v1.ts";
import type { LabelSelector } from "../../model/generated/meta-v1.ts";
import { isBeingDeleted, referenceTo } from "../../model/object.ts";
import { isPodActive } from "../../model/pod.ts";
import { hasLabels } from "../../model/selectors.ts";
import { together } from "../../reconcile/actions.ts";
import type { Decision } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import { backOffAfterFailures } from "../workloads/failures.ts";
import { claim } from "../workloads/ownership.ts";
import type { Plan } from "../workloads/plans.ts";
import { availabilityOf, createPod, deletePods, MOST_PODS_AT_ONCE, podFromTemplate } from "../workloads/pods.ts";
import { gistOf, waitAfterRefusal } from "../workloads/refusal.ts";
import { mostExpendableFirst } from "../workloads/scale-down.ts";
import { waitForAvailability } from "../workloads/waits.ts";

export type Replicated = ReplicaSet | ReplicationController;

export const REPLICA_FAILURE = "ReplicaFailure";

/** `whySurplus` may know a deeper cause of a scale-down than that fewer replicas are wanted. */
export function keepReplicas(
  owner: Replicated,
  selector: LabelSelector | undefined,
  world: World,
  whySurplus?: () => DeletionCause | undefined,
): Decision<Replicated> {
  const { owned, transfers } = claim(world, owner, Pod, selector);
  if (transfers.length > 0) return { actions: [together(transfers)] };

  const { replicas = 1, minReadySeconds, template } = owner.spec;
  const active = owned.filter(isPodActive);
  const availability = availabilityOf(active, minReadySeconds, world.nowMs);
  const status = {
    observedGeneration: owner.metadata.generation,
    replicas: active.length,
    fullyLabeledReplicas:
      active.filter((pod) => hasLabels(template?.metadata?.labels, pod.metadata.labels)).length || undefined,
    readyReplicas: availability.ready.length || undefined,
    availableReplicas: availability.available.length || undefined,
    conditions: conditionsOf(owner, world),
  };
  if (isBeingDeleted(owner)) return { status };

  const settled = { status, revisitAtMs: availability.nextAtMs };
  if (active.length < replicas) return { ...settled, ...scaleUp(owner, owned, replicas - active.length, world) };
  if (active.length === replicas) return { ...settled, wait: waitForAvailability(active, availability) };

  const surplus = mostExpendableFirst(active, world.nowMs).slice(
    0,
    Math.min(active.length - replicas, MOST_PODS_AT_ONCE),
  );
  const message = `${owner.kind} ${owner.metadata.name} had ${active.length} replicas and asks for ${replicas}`;
  const cause = whySurplus?.() ?? { reason: "ScaleDown", message, causedBy: referenceTo(owner) };
  return { ...settled, actions: deletePods(surplus, cause) };
}

function scaleUp(owner: Replicated, pods: readonly Pod[], missing: number, world: World): Plan {
  const { wait, pruning } = backOffAfterFailures(owner, pods, world);
  if (wait) return { wait, actions: pruning };
  const creation = createPod(podFromTemplate(owner, owner.spec.template));
  const creations = together(Array.from({ length: Math.min(missing, MOST_PODS_AT_ONCE) }, () => creation));
  return { actions: [...pruning, creations], wait: waitAfterRefusal(owner, world) };
}

/** A status is written only after its decision's actions have succeeded, so one without a failure clears the last. */
function conditionsOf(owner: Replicated, { failure, nowMs }: World): ReplicaSetCondition[] | undefined {
  const conditions = owner.status?.conditions;
  if (!failure) return withoutCondition(conditions, REPLICA_FAILURE);
  const reported = findCondition(conditions, REPLICA_FAILURE)?.message;
  if (reported !== undefined && gistOf(reported) === gistOf(failure.message)) return conditions;
  const reason = failure.action.type === "create" ? "FailedCreate" : "FailedDelete";
  return withCondition(conditions, { type: REPLICA_FAILURE, status: "True", reason, message: failure.message }, nowMs);
}
