import { Deployment, ReplicaSet } from "../../model/generated/apps-v1.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import { isBeingDeleted, referenceTo } from "../../model/object.ts";
import { isPodFinished } from "../../model/pod.ts";
import { create, event, patch, remove, together } from "../../reconcile/actions.ts";
import type { Action, Controller, Decision, Notice } from "../../reconcile/controller.ts";
import { awaiting, type Wait, WAITING } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { waitForTriggers } from "../image-triggers/controller.ts";
import { by } from "../lists.ts";
import { claim } from "../workloads/ownership.ts";
import { causeIn, waitForPods } from "../workloads/waits.ts";
import { currentAnnotations, DESIRED_REPLICAS, draftSet, MAX_REPLICAS, REVISION, revisionOf } from "./revisions.ts";
import { availableIn, isEmpty, isRecreate, podsIn, type Rollout, rolloutOf, sizeOf, type Sizes } from "./rollout.ts";
import { scaledSizes, shrunkSizes, surgeSize, wasScaled } from "./sizes.ts";
import { isComplete, progressDeadlineMs, statusOf } from "./status.ts";

/** The next thing to do, or to wait for. A step that has nothing to do returns undefined, and the next is asked. */
type Move = Decision<Deployment> | undefined;

/** Moves a Deployment's pods from one template to the next, by resizing a ReplicaSet for each. */
export const deploymentController: Controller<Deployment> = {
  name: "deployment-controller",
  resource: Deployment,

  decide(deployment, world) {
    const { owned, transfers } = claim(world, deployment, ReplicaSet, deployment.spec.selector);
    if (transfers.length > 0) return { actions: [together(transfers)] };

    const rollout = rolloutOf(deployment, owned);
    const status = statusOf(rollout, world);
    if (isBeingDeleted(deployment)) return { status };
    const imageWait = waitForTriggers(Deployment, deployment, world);
    if (imageWait) return { status, wait: imageWait };

    const move = recordRevision(rollout) ?? advance(rollout, world) ?? forgetOldRevisions(rollout);
    const revisitAtMs = progressDeadlineMs(rollout, status);
    return { status, revisitAtMs, wait: world.failure ? undefined : waitOf(rollout), ...move };
  },
};

function advance(rollout: Rollout, world: World): Move {
  const { deployment, current } = rollout;
  if (deployment.spec.paused) return resize(rollout, scaledSizes(rollout));
  if (isRecreate(deployment)) return stopOldPods(rollout, world) ?? sizeCurrent(rollout, rollout.replicas, world);
  if (wasScaled(rollout)) return resize(rollout, scaledSizes(rollout));
  return sizeCurrent(rollout, surgeSize(rollout), world) ?? (current && resize(rollout, shrunkSizes(rollout, current)));
}

/** Brings the current set up to date with all but the template and the size, then tells the Deployment its revision. */
function recordRevision({ deployment, current, old }: Rollout): Move {
  if (!current) return undefined;
  const annotations = currentAnnotations(deployment, current, old);
  const { minReadySeconds = 0 } = deployment.spec;
  if (!equal(annotations, current.metadata.annotations) || minReadySeconds !== (current.spec.minReadySeconds ?? 0)) {
    return { actions: [patch(ReplicaSet, current, { metadata: { annotations }, spec: { minReadySeconds } })] };
  }
  const revision = annotations[REVISION];
  if (deployment.metadata.annotations?.[REVISION] === revision) return undefined;
  // Through the status, because a change of annotations would otherwise count as a new generation.
  const change = { metadata: { annotations: { [REVISION]: revision } } };
  return { actions: [patch(Deployment, deployment, change, { subresource: "status" })], status: undefined };
}

/** Under Recreate, no new pod starts until every old one has stopped. */
function stopOldPods(rollout: Rollout, world: World): Move {
  const { old } = rollout;
  const scaleDown = resize(rollout, new Map(old.map((set) => [set, 0])));
  if (scaleDown) return scaleDown;
  const wait = waitForPods(old.flatMap((set) => world.controlled(Pod, set).filter((pod) => !isPodFinished(pod))));
  if (wait) return { wait: { ...wait, message: `Its old pods must stop before new ones start. ${wait.message}` } };
  const busy = old.find((set) => !isEmpty(set));
  return busy && { wait: waitForSet(busy) };
}

function sizeCurrent(rollout: Rollout, size: number, world: World): Move {
  const { deployment, current, old } = rollout;
  if (current) return resize(rollout, new Map([[current, size]]));

  const draft = draftSet(deployment, size, { ...currentAnnotations(deployment, undefined, old), ...sizedFor(rollout) });
  if (world.get(ReplicaSet, draft.metadata)) {
    // The name is taken by a set with another template or another owner. The count leads to a new name.
    return { status: { ...deployment.status, collisionCount: (deployment.status?.collisionCount ?? 0) + 1 } };
  }
  return { actions: [create(ReplicaSet, draft, size > 0 ? () => scaled(draft.metadata.name, 0, size) : undefined)] };
}

function sizedFor({ replicas, maxSurge }: Rollout): Record<string, string> {
  return { [DESIRED_REPLICAS]: `${replicas}`, [MAX_REPLICAS]: `${replicas + maxSurge}` };
}

function resize(rollout: Rollout, sizes: Sizes): Move {
  const annotations = sizedFor(rollout);
  const actions = [...sizes].flatMap(([set, replicas]): Action[] => {
    const change = patch(ReplicaSet, set, { metadata: { uid: set.metadata.uid, annotations }, spec: { replicas } });
    if (replicas !== sizeOf(set)) return [change, event(scaled(set.metadata.name, sizeOf(set), replicas))];
    const isNoted = equal({ ...set.metadata.annotations, ...annotations }, set.metadata.annotations);
    return isNoted || replicas === 0 ? [] : [change];
  });
  return actions.length > 0 ? { actions } : undefined;
}

function scaled(name: string, from: number, to: number): Notice {
  const message = `Scaled ${to > from ? "up" : "down"} replica set ${name} from ${from} to ${to}`;
  return { type: "Normal", reason: "ScalingReplicaSet", message };
}

function forgetOldRevisions(rollout: Rollout): Move {
  const { deployment, old } = rollout;
  const { paused, revisionHistoryLimit = Infinity } = deployment.spec;
  if (!paused && !isComplete(rollout)) return undefined;
  const history = old.filter((set) => !isBeingDeleted(set)).toSorted(by((set) => -revisionOf(set)));
  const actions = history
    .slice(revisionHistoryLimit)
    .filter(isEmpty)
    .map((set) => {
      const message = `Revision ${revisionOf(set)} is beyond the ${revisionHistoryLimit} that Deployment ${deployment.metadata.name} keeps`;
      return remove(ReplicaSet, set, { reason: "RevisionHistoryLimit", message, causedBy: referenceTo(deployment) });
    });
  return actions.length > 0 ? { actions } : undefined;
}

function waitOf(rollout: Rollout): Wait | undefined {
  const { deployment, current, old, all } = rollout;
  if (isComplete(rollout)) return undefined;
  if (deployment.spec.paused && (!current || old.some((set) => sizeOf(set) > 0))) {
    const message = `The rollout is paused. Resume it with: kubectl rollout resume deployment/${deployment.metadata.name}`;
    return { reason: "Paused", message, on: [] };
  }
  const behind =
    all.findLast((set) => availableIn(set) !== podsIn(set)) ?? all.findLast((set) => podsIn(set) > sizeOf(set));
  return behind && waitForSet(behind);
}

function waitForSet(set: ReplicaSet): Wait {
  const { reason, message } = causeIn(set.status?.conditions, WAITING, "True") ?? {
    reason: "ReplicaSetNotReady",
    message: `${set.status?.availableReplicas ?? 0} pods are available, and it asks for ${sizeOf(set)}`,
  };
  return { reason, message: `ReplicaSet ${set.metadata.name}: ${message}`, on: [awaiting(ReplicaSet, set.metadata)] };
}
