import { DaemonSet, type DaemonSetStatus } from "../../model/generated/apps-v1.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { isBeingDeleted } from "../../model/object.ts";
import { isPodReady } from "../../model/pod.ts";
import { together } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { waitForTriggers } from "../image-triggers/controller.ts";
import { historyOf, pruneHistory, REVISION_LABEL, revisionOf } from "../workloads/history.ts";
import { claim } from "../workloads/ownership.ts";
import { combine } from "../workloads/plans.ts";
import { availabilityOf, isTerminating } from "../workloads/pods.ts";
import { waitForAvailability, waitForPods } from "../workloads/waits.ts";
import { sitesOf } from "./sites.ts";
import { nextSteps, type Situation } from "./steps.ts";

const NO_STATUS = { currentNumberScheduled: 0, numberMisscheduled: 0, desiredNumberScheduled: 0, numberReady: 0 };

export const daemonSetController: Controller<DaemonSet> = {
  name: "daemonset-controller",
  resource: DaemonSet,

  decide(set, world) {
    const { owned: pods, transfers } = claim(world, set, Pod, set.spec.selector);
    if (transfers.length > 0) return { actions: [together(transfers)] };
    const imageWait = waitForTriggers(DaemonSet, set, world);
    if (imageWait) return { wait: imageWait };
    const history = historyOf(set, REVISION_LABEL, world);
    if ("actions" in history) return history;
    if ("collisionCount" in history) return { status: { ...NO_STATUS, ...set.status, ...history } };

    const sites = sitesOf(set, pods, world);
    const active = sites.flatMap((site) => site.active);
    const availability = availabilityOf(active, set.spec.minReadySeconds, world.nowMs);
    const hash = revisionOf(history.latest) ?? history.latest.metadata.uid;
    const situation = { set, sites, hash, available: new Set(availability.available), world };
    const status = statusOf(situation);
    if (isBeingDeleted(set)) return { status };

    const ownWait = waitForAvailability(active, availability) ?? waitForPods(pods.filter(isTerminating));
    const { actions = [], wait } = combine(set, [...nextSteps(situation), { wait: ownWait }], world);
    const inUse = new Set(pods.map(revisionOf));
    const pruning = pruneHistory(set, history, (revision) => inUse.has(revisionOf(revision)));
    return { status, actions: [...actions, ...pruning], wait, revisitAtMs: availability.nextAtMs };
  },
};

/** It counts nodes. During a surge one is available by either pod, and up to date once the old one has gone. */
function statusOf({ set, sites, hash, available }: Situation): DaemonSetStatus {
  const wanted = sites.filter(({ isWanted }) => isWanted);
  const served = wanted.map(({ active }) => active).filter((pods) => pods.length > 0);
  const numberAvailable = served.filter((pods) => pods.some((pod) => available.has(pod))).length;
  return {
    ...set.status,
    observedGeneration: set.metadata.generation,
    desiredNumberScheduled: wanted.length,
    currentNumberScheduled: served.length,
    numberMisscheduled: sites.filter(({ isWanted, pods }) => !isWanted && pods.length > 0).length,
    updatedNumberScheduled: served.filter((pods) => pods.every((pod) => revisionOf(pod) === hash)).length,
    numberReady: served.filter((pods) => pods.some(isPodReady)).length,
    numberAvailable,
    numberUnavailable: wanted.length - numberAvailable,
  };
}
