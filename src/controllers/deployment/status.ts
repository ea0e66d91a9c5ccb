import { timestamp } from "../../model/clock.ts";
import { findCondition, withCondition, withoutCondition } from "../../model/conditions.ts";
import type { DeploymentCondition, DeploymentStatus } from "../../model/generated/apps-v1.ts";
import type { World } from "../../reconcile/world.ts";
import { sumOf } from "../lists.ts";
import { REPLICA_FAILURE } from "../replica-set/replicas.ts";
import { type Rollout, sizeOf } from "./rollout.ts";

type Verdict = Pick<DeploymentCondition, "status" | "reason" | "message">;
type Counts = Record<"replicas" | "updatedReplicas" | "readyReplicas" | "availableReplicas", number>;

const PROGRESSING = "Progressing";
/** The progress deadline that stands for none. */
const NEVER_SECONDS = 2 ** 31 - 1;
/** The reasons of Progressing under which the deadline runs. */
const UNDER_WAY = ["ReplicaSetUpdated", "DeploymentResumed"];

export function statusOf(rollout: Rollout, world: World): DeploymentStatus {
  const { deployment, all } = rollout;
  const counts = countsOf(rollout);
  let conditions = deployment.status?.conditions;
  const report = (type: string, verdict: Verdict | undefined, isNews: boolean = false): void => {
    const reported = findCondition(conditions, type);
    if (!verdict || (!isNews && reported?.reason === verdict.reason && reported?.message === verdict.message)) return;
    conditions = withCondition(conditions, { ...verdict, type, lastUpdateTime: timestamp(world.nowMs) }, world.nowMs);
  };

  report("Available", availability(rollout, counts));
  const advanced = hasAdvanced(deployment.status, counts);
  report(PROGRESSING, progress(rollout, counts, advanced, world), advanced);
  if (deployment.spec.progressDeadlineSeconds === NEVER_SECONDS) conditions = withoutCondition(conditions, PROGRESSING);
  const failure = all.flatMap((set) => findCondition(set.status?.conditions, REPLICA_FAILURE) ?? []).at(-1);
  if (failure) report(REPLICA_FAILURE, failure);
  else conditions = withoutCondition(conditions, REPLICA_FAILURE);

  return {
    observedGeneration: deployment.metadata.generation,
    replicas: counts.replicas || undefined,
    updatedReplicas: counts.updatedReplicas || undefined,
    readyReplicas: counts.readyReplicas || undefined,
    availableReplicas: counts.availableReplicas || undefined,
    unavailableReplicas: Math.max(0, sumOf(all, sizeOf) - counts.availableReplicas) || undefined,
    collisionCount: deployment.status?.collisionCount,
    conditions,
  };
}

function countsOf({ current, all }: Rollout): Counts {
  return {
    replicas: sumOf(all, (set) => set.status?.replicas),
    updatedReplicas: current?.status?.replicas ?? 0,
    readyReplicas: sumOf(all, (set) => set.status?.readyReplicas),
    availableReplicas: sumOf(all, (set) => set.status?.availableReplicas),
  };
}

export function isComplete(rollout: Rollout): boolean {
  const { replicas, updatedReplicas, availableReplicas } = countsOf(rollout);
  return !!rollout.current && [replicas, updatedReplicas, availableReplicas].every((it) => it === rollout.replicas);
}

function availability({ replicas, maxUnavailable }: Rollout, { availableReplicas }: Counts): Verdict {
  return availableReplicas >= replicas - maxUnavailable
    ? { status: "True", reason: "MinimumReplicasAvailable", message: "Deployment has minimum availability." }
    : {
        status: "False",
        reason: "MinimumReplicasUnavailable",
        message: "Deployment does not have minimum availability.",
      };
}

function hasAdvanced(before: DeploymentStatus | undefined, now: Counts): boolean {
  const { replicas = 0, updatedReplicas = 0, readyReplicas = 0, availableReplicas = 0 } = before ?? {};
  return (
    now.updatedReplicas > updatedReplicas ||
    now.replicas - now.updatedReplicas < replicas - updatedReplicas ||
    now.readyReplicas > readyReplicas ||
    now.availableReplicas > availableReplicas
  );
}

/** What Progressing should say now. Undefined: what it said before. */
function progress(rollout: Rollout, counts: Counts, advanced: boolean, world: World): Verdict | undefined {
  const { deployment, current } = rollout;
  const reported = findCondition(deployment.status?.conditions, PROGRESSING);
  if (deployment.spec.paused) {
    if (reported?.reason === "ProgressDeadlineExceeded") return undefined;
    return { status: "Unknown", reason: "DeploymentPaused", message: "Deployment is paused" };
  }
  if (reported?.reason === "DeploymentPaused") {
    return { status: "Unknown", reason: "DeploymentResumed", message: "Deployment is resumed" };
  }
  if (world.failure?.action.type === "create") {
    const message = `Failed to create new replica set: ${world.failure.message}`;
    return { status: "False", reason: "ReplicaSetCreateError", message };
  }

  const subject = current ? `ReplicaSet "${current.metadata.name}"` : `Deployment "${deployment.metadata.name}"`;
  if (isComplete(rollout)) {
    return { status: "True", reason: "NewReplicaSetAvailable", message: `${subject} has successfully progressed.` };
  }
  const isSameRollout = reported?.reason === "DeploymentResumed" || reported?.message?.startsWith(subject);
  // Once a rollout is complete, scaling it or losing a pod does not begin it again.
  if (isSameRollout && reported?.reason === "NewReplicaSetAvailable") return undefined;
  if (!isSameRollout || advanced) {
    return { status: "True", reason: "ReplicaSetUpdated", message: `${subject} is progressing.` };
  }
  if (world.nowMs < (progressDeadlineMs(rollout, deployment.status) ?? Infinity)) return undefined;
  return { status: "False", reason: "ProgressDeadlineExceeded", message: `${subject} has timed out progressing.` };
}

/** When a rollout that makes no more progress counts as failed. */
export function progressDeadlineMs({ deployment }: Rollout, status: DeploymentStatus | undefined): number | undefined {
  const { reason = "", lastUpdateTime } = findCondition(status?.conditions, PROGRESSING) ?? {};
  const { progressDeadlineSeconds = NEVER_SECONDS } = deployment.spec;
  if (!UNDER_WAY.includes(reason) || !lastUpdateTime || progressDeadlineSeconds === NEVER_SECONDS) return undefined;
  // The time of the last progress was rounded down to a second.
  return Date.parse(lastUpdateTime) + (progressDeadlineSeconds + 1) * 1000;
}
