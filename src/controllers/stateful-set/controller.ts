import { StatefulSet, type StatefulSetStatus } from "../../model/generated/apps-v1.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { isBeingDeleted } from "../../model/object.ts";
import { isPodActive } from "../../model/pod.ts";
import { hasLabels } from "../../model/selectors.ts";
import { patch, together } from "../../reconcile/actions.ts";
import type { Action, Controller } from "../../reconcile/controller.ts";
import { waitForTriggers } from "../image-triggers/controller.ts";
import { historyOf, pruneHistory, revisionOf } from "../workloads/history.ts";
import { claim } from "../workloads/ownership.ts";
import { type Availability, availabilityOf } from "../workloads/pods.ts";
import { applyRetention } from "./claims.ts";
import { conditionsAfterFailures } from "./failures.ts";
import { hasMemberName, identityLabels, ordinalOf } from "./members.ts";
import { nextSteps, type Situation } from "./steps.ts";

const HASH_LABEL = "controller.kubernetes.io/hash";

export const statefulSetController: Controller<StatefulSet> = {
  name: "statefulset-controller",
  resource: StatefulSet,

  decide(set, world) {
    const { owned: pods, transfers } = claim(world, set, Pod, set.spec.selector, (pod) => hasMemberName(pod, set));
    if (transfers.length > 0) return { actions: [together(transfers)] };
    const imageWait = waitForTriggers(StatefulSet, set, world);
    if (imageWait) return { wait: imageWait };
    const history = historyOf(set, HASH_LABEL, world);
    if ("actions" in history) return history;
    if ("collisionCount" in history) return { status: { replicas: 0, ...set.status, ...history } };

    const { revisions, latest } = history;
    const current = revisions.find(({ metadata }) => metadata.name === set.status?.currentRevision) ?? latest;
    const situation = { set, pods, current, latest, world };
    const availability = availabilityOf(pods.filter(isPodActive), set.spec.minReadySeconds, world.nowMs);
    const status = statusOf(situation, availability);
    if (isBeingDeleted(set)) return { status };

    // A claim that is to go with its pod must say so before the pod is deleted.
    const upkeep = pods.flatMap((pod) => [...restoreIdentity(set, pod), ...applyRetention(set, pod, world)]);
    const { actions = [], wait } = nextSteps(situation);
    const inUse = new Set([current.metadata.name, ...pods.map(revisionOf)]);
    const pruning = pruneHistory(set, history, ({ metadata }) => inUse.has(metadata.name));
    return { status, actions: [together(upkeep), ...actions, ...pruning], wait, revisitAtMs: availability.nextAtMs };
  },
};

/** Services select single members by these labels, so an adopted or edited pod gets them back. */
function restoreIdentity(set: StatefulSet, pod: Pod): Action[] {
  const labels = identityLabels(set, ordinalOf(pod));
  if (hasLabels(labels, pod.metadata.labels)) return [];
  return [patch(Pod, pod, { metadata: { uid: pod.metadata.uid, labels } })];
}

function statusOf(
  { set, pods, current, latest, world }: Situation,
  { ready, available }: Availability,
): StatefulSetStatus {
  const { replicas = 1, updateStrategy } = set.spec;
  const countOf = (name: string): number =>
    pods.filter((pod) => !isBeingDeleted(pod) && revisionOf(pod) === name).length;
  const updatedReplicas = countOf(latest.metadata.name);
  const isRolledOut = updateStrategy?.type !== "OnDelete" && Math.min(updatedReplicas, ready.length) >= replicas;
  const currentRevision = (isRolledOut ? latest : current).metadata.name;
  return {
    observedGeneration: set.metadata.generation,
    replicas: pods.length,
    readyReplicas: ready.length,
    availableReplicas: available.length,
    currentReplicas: countOf(currentRevision),
    updatedReplicas,
    currentRevision,
    updateRevision: latest.metadata.name,
    collisionCount: set.status?.collisionCount ?? 0,
    conditions: conditionsAfterFailures(set, pods, world),
  };
}
