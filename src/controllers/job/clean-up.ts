import { Job } from "../../model/generated/batch-v1.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { apiVersionOf, controllerOf, isBeingDeleted } from "../../model/object.ts";
import { remove } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { isManagedHere } from "./controller.ts";
import { finalConditionOf } from "./outcome.ts";
import { isTracked, untrack } from "./pods.ts";

/** Takes the tracking finalizer off each pod that no Job will count. It goes by state, so it cannot miss a deletion. */
export const jobFinalizerSweeper: Controller<Pod> = {
  name: "job-finalizer-sweeper",
  resource: Pod,
  waitCondition: "JobTrackingWaiting",
  selects: isTracked,

  decide(pod, world) {
    const owner = controllerOf(pod);
    if (owner && (owner.kind !== Job.kind || owner.apiVersion !== apiVersionOf(Job))) return {};
    const job = owner && world.get(Job, { namespace: pod.metadata.namespace, name: owner.name });
    const isAwaited = job && job.metadata.uid === owner.uid && needsItsPods(job);
    return isAwaited ? {} : { actions: [untrack(pod)] };
  },
};

/** Another manager's finalizers are its own to remove. */
function needsItsPods(job: Job): boolean {
  return !isManagedHere(job) || (!finalConditionOf(job) && !isBeingDeleted(job));
}

export const finishedJobCollector: Controller<Job> = {
  name: "ttl-after-finished-controller",
  resource: Job,
  waitCondition: "ExpiryWaiting",
  selects: (job) => job.spec.ttlSecondsAfterFinished !== undefined && !isBeingDeleted(job),

  decide(job, { nowMs }) {
    const finishedAt = finalConditionOf(job)?.lastTransitionTime;
    if (!finishedAt) return {};
    const { ttlSecondsAfterFinished: seconds = 0 } = job.spec;
    const expiresAtMs = Date.parse(finishedAt) + seconds * 1000;
    if (nowMs < expiresAtMs) return { revisitAtMs: expiresAtMs };
    const message = `It finished at ${finishedAt}, and its ttlSecondsAfterFinished is ${seconds}`;
    // The version guards against a time to live that has just been extended.
    const preconditions = { resourceVersion: job.metadata.resourceVersion };
    return {
      actions: [
        remove(Job, job, { reason: "TTLExpired", message }, { propagationPolicy: "Foreground", preconditions }),
      ],
    };
  },
};
