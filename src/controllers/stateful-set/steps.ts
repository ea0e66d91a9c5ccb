// What a StatefulSet does next. A member never runs twice, because each has one name and none is deleted by force: its
// replacement can be created only when the node has confirmed that it has stopped.
import type { DeletionCause } from "../../model/deletion.ts";
import type { ControllerRevision, StatefulSet } from "../../model/generated/apps-v1.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { isBeingDeleted, referenceTo } from "../../model/object.ts";
import { isPodActive, isPodReady } from "../../model/pod.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { by } from "../lists.ts";
import { describeEnd, waitToReplace } from "../workloads/failures.ts";
import { revisionOf } from "../workloads/history.ts";
import { combine, type Plan } from "../workloads/plans.ts";
import { availabilityOf, createPod, deletePods, MOST_PODS_AT_ONCE } from "../workloads/pods.ts";
import { waitForAvailability, waitForPods } from "../workloads/waits.ts";
import { createMissingClaims, waitForDoomedClaims } from "./claims.ts";
import { pauseAfter } from "./failures.ts";
import { isWanted, memberKey, ordinalOf, ordinalsOf, podFor } from "./members.ts";

export interface Situation {
  readonly set: StatefulSet;
  readonly pods: readonly Pod[];
  /** The revision from before the rollout, which the members below the partition keep. */
  readonly current: ControllerRevision;
  readonly latest: ControllerRevision;
  readonly world: World;
}

/** In order: all wanted members run, all others are gone, and all are up to date. `Parallel` does these side by side. */
export function nextSteps(situation: Situation): Plan {
  const { set, world } = situation;
  const plans: Plan[] = [];
  for (const plan of outstanding(situation)) {
    plans.push(plan);
    if (set.spec.podManagementPolicy !== "Parallel" || plans.length === MOST_PODS_AT_ONCE) break;
  }
  return combine(set, plans, world);
}

function* outstanding(situation: Situation): Generator<Plan> {
  const { set, pods } = situation;
  const { start, end } = ordinalsOf(set);
  const members = new Map(pods.map((pod) => [ordinalOf(pod), pod]));
  for (let ordinal = start; ordinal < end; ordinal++) {
    const pod = members.get(ordinal);
    const plan = pod ? tend(pod, situation) : createMember(ordinal, situation);
    if (plan) yield plan;
  }
  yield* scaleDown(situation);
  const update = rollOn(members, situation);
  if (update) yield update;
}

function partitionOf(set: StatefulSet): number {
  return ordinalsOf(set).start + (set.spec.updateStrategy?.rollingUpdate?.partition ?? 0);
}

function revisionFor(ordinal: number, { set, current, latest }: Situation): ControllerRevision {
  return ordinal < partitionOf(set) ? current : latest;
}

function waitUntilAvailable(pod: Pod, { set, world }: Situation): Wait | undefined {
  if (!isPodActive(pod)) return waitForPods([pod]);
  return waitForAvailability([pod], availabilityOf([pod], set.spec.minReadySeconds, world.nowMs));
}

function dismiss(pod: Pod, set: StatefulSet, { reason, message }: DeletionCause): Plan {
  const cause = { reason, message: `StatefulSet ${set.metadata.name} ${message}`, causedBy: referenceTo(set) };
  return { actions: deletePods([pod], cause) };
}

function createMember(ordinal: number, situation: Situation): Plan {
  const { set, world } = situation;
  const key = memberKey(set, ordinal);
  if (world.get(Pod, key)) {
    const message = `Pod ${key.name} has the name of a member, but does not belong to this StatefulSet`;
    return { wait: { reason: "PodNameTaken", message, on: [awaiting(Pod, key)] } };
  }
  const wait = waitForDoomedClaims(set, ordinal, world);
  if (wait) return { wait };
  const pod = podFor(set, ordinal, revisionFor(ordinal, situation));
  return { actions: [...createMissingClaims(set, ordinal, world), createPod(pod)] };
}

/** Nothing, if the member is available. */
function tend(pod: Pod, situation: Situation): Plan | undefined {
  const { set, world } = situation;
  if (isBeingDeleted(pod)) return { wait: waitForPods([pod]) };
  if (!isPodActive(pod)) {
    const pauseMs = pauseAfter(pod, set, isOutdated(pod, situation));
    const wait = world.profile === "upstream" ? undefined : waitToReplace(pod, pauseMs, world.nowMs);
    const message = `replaces a member that has ended (${describeEnd(pod)})`;
    return wait ? { wait } : dismiss(pod, set, { reason: "PodEnded", message });
  }
  const wait = waitUntilAvailable(pod, situation);
  if (!wait) return undefined;
  const actions = pod.status?.phase === "Pending" ? createMissingClaims(set, ordinalOf(pod), world) : [];
  return { actions, wait: blocksRollout(pod, situation) ? waitForDeletionByHand(pod, wait) : wait };
}

function isOutdated(pod: Pod, situation: Situation): boolean {
  return revisionOf(pod) !== revisionFor(ordinalOf(pod), situation).metadata.name;
}

/** An ordered set touches nothing while a member is unready, even if the template that broke it has been put right. */
function blocksRollout(pod: Pod, situation: Situation): boolean {
  return isOutdated(pod, situation) && !isPodReady(pod) && situation.set.spec.podManagementPolicy !== "Parallel";
}

function waitForDeletionByHand(pod: Pod, { message, on }: Wait): Wait {
  const { namespace, name } = pod.metadata;
  const remedy = `To replace it from the present template, run: kubectl delete pod ${name} -n ${namespace}`;
  const blockage = `The rollout waits for a pod of the old revision ${revisionOf(pod)} to become ready`;
  return { reason: "OldRevisionNotReady", message: `${blockage}. ${message}. ${remedy}`, on };
}

/** From the highest ordinal down. An ordered set gives up an unavailable member only if all below it are available. */
function* scaleDown(situation: Situation): Generator<Plan> {
  const { set, pods } = situation;
  const { start, end } = ordinalsOf(set);
  const message = end === start ? "asks for no replicas" : `asks for the ordinals ${start} to ${end - 1}`;
  const surplus = pods.filter((pod) => !isWanted(pod, set)).toSorted(by((pod) => -ordinalOf(pod)));
  const isOrdered = set.spec.podManagementPolicy !== "Parallel";
  for (const pod of surplus) {
    const isAiling = (each: Pod): boolean => waitUntilAvailable(each, situation) !== undefined;
    const lowest = isOrdered && isAiling(pod) ? surplus.findLast(isAiling) : undefined;
    if (isBeingDeleted(pod)) yield { wait: waitForPods([pod]) };
    else if (lowest && lowest !== pod && isPodActive(lowest)) yield { wait: waitUntilAvailable(lowest, situation) };
    else yield dismiss(pod, set, { reason: "ScaleDown", message });
  }
}

/** One member at a time, from the highest ordinal down to the partition, each once those above it are available. */
function rollOn(members: ReadonlyMap<number, Pod>, situation: Situation): Plan | undefined {
  const { set, latest } = situation;
  if (set.spec.updateStrategy?.type === "OnDelete") return undefined;
  for (let ordinal = ordinalsOf(set).end - 1; ordinal >= partitionOf(set); ordinal--) {
    const pod = members.get(ordinal);
    if (!pod || !isPodActive(pod)) return undefined;
    if (revisionOf(pod) !== latest.metadata.name)
      return dismiss(pod, set, { reason: "Rollout", message: `is rolling out revision ${latest.metadata.name}` });
    if (waitUntilAvailable(pod, situation)) return undefined;
  }
  return undefined;
}
