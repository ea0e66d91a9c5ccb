import { timestamp } from "../../model/clock.ts";
import { findCondition, withCondition, withoutCondition } from "../../model/conditions.ts";
import { isCancelled, NO_STATUS, phaseOf, STATUS_REASON, versionOf } from "../../model/deployment-configs.ts";
import type { ReplicationController } from "../../model/generated/core-v1.ts";
import type {
  DeploymentCondition,
  DeploymentConfig,
  DeploymentConfigStatus,
} from "../../model/generated/openshift-apps-v1.ts";
import { sizeOf } from "../deployment/rollout.ts";
import { sumOf } from "../lists.ts";
import { REPLICA_FAILURE } from "../replica-set/replicas.ts";
import { limitsOf } from "./scaling.ts";

type Verdict = Pick<DeploymentCondition, "status" | "reason" | "message">;

const PAUSED: Verdict = { status: "Unknown", reason: "DeploymentConfigPaused", message: "Deployment config is paused" };

/** `isHeld`: a rollout is due, and waits for the config to be resumed. */
export function statusOf(
  config: DeploymentConfig,
  revisions: readonly ReplicationController[],
  isHeld: boolean,
  nowMs: number,
): DeploymentConfigStatus {
  const before = config.status ?? NO_STATUS;
  const latest = revisions.find((revision) => versionOf(revision) === before.latestVersion);
  const availableReplicas = sumOf(revisions, ({ status }) => status?.availableReplicas);
  let { conditions } = before;
  const report = (type: string, verdict: Verdict | undefined): void => {
    const { status, reason, message } = findCondition(conditions, type) ?? {};
    if (!verdict) conditions = withoutCondition(conditions, type);
    else if (status !== verdict.status || reason !== verdict.reason || message !== verdict.message)
      conditions = withCondition(conditions, { ...verdict, type, lastUpdateTime: timestamp(nowMs) }, nowMs);
  };

  const isAvailable = availableReplicas >= Math.max(1, limitsOf(config.spec, config.spec.replicas).minimum);
  report("Available", {
    status: isAvailable ? "True" : "False",
    message: `Deployment config ${isAvailable ? "has" : "does not have"} minimum availability.`,
  });
  report("Progressing", isHeld ? PAUSED : latest && progressOf(latest));
  report(REPLICA_FAILURE, findCondition(latest?.status?.conditions, REPLICA_FAILURE));
  return {
    ...before,
    observedGeneration: config.metadata.generation ?? 0,
    replicas: sumOf(revisions, ({ status }) => status?.replicas),
    updatedReplicas: latest?.status?.replicas ?? 0,
    readyReplicas: sumOf(revisions, ({ status }) => status?.readyReplicas) || undefined,
    availableReplicas,
    unavailableReplicas: Math.max(0, sumOf(revisions, sizeOf) - availableReplicas),
    conditions,
  };
}

/** `oc rollout status` ends on these reasons, and prints the message. To it, any failure is a passed deadline. */
function progressOf(latest: ReplicationController): Verdict {
  const { name, annotations } = latest.metadata;
  const subject = `replication controller "${name}"`;
  const phase = phaseOf(latest);
  if (phase === "Complete")
    return {
      status: "True",
      reason: "NewReplicationControllerAvailable",
      message: `${subject} successfully rolled out`,
    };
  if (phase !== "Failed")
    return { status: "True", reason: "ReplicationControllerUpdated", message: `${subject} is progressing` };
  if (isCancelled(latest))
    return { status: "False", reason: "RolloutCancelled", message: `rollout of ${subject} was cancelled` };
  const message = `${subject} has failed progressing: ${annotations?.[STATUS_REASON] ?? "no reason was given"}`;
  return { status: "False", reason: "ProgressDeadlineExceeded", message };
}
