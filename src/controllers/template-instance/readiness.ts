// When an object that a template marks with `wait-for-ready` is ready, and when it never will be.
import { findCondition, isConditionTrue } from "../../model/conditions.ts";
import { Deployment, StatefulSet } from "../../model/generated/apps-v1.ts";
import { Job } from "../../model/generated/batch-v1.ts";
import { DeploymentConfig } from "../../model/generated/openshift-apps-v1.ts";
import { Build, BuildConfig } from "../../model/generated/openshift-build-v1.ts";
import { Route } from "../../model/generated/openshift-route-v1.ts";
import { isKind, type KubeObject } from "../../model/object.ts";
import type { World } from "../../reconcile/world.ts";

export type Readiness = "ready" | "waiting" | "failed";

const WAIT_FOR_READY = "template.alpha.openshift.io/wait-for-ready";

export function readinessOf(object: KubeObject, world: World): Readiness {
  if (object.metadata.annotations?.[WAIT_FOR_READY]?.toLowerCase() !== "true") return "ready";
  if (isKind(object, Deployment)) return ofRollout(object, "NewReplicaSetAvailable");
  if (isKind(object, DeploymentConfig)) return ofRollout(object, "NewReplicationControllerAvailable");
  if (isKind(object, Build)) return ofBuild(object);
  if (isKind(object, BuildConfig)) {
    const { namespace, name } = object.metadata;
    return ofBuild(world.get(Build, { namespace, name: `${name}-${object.status?.lastVersion}` }));
  }
  if (isKind(object, Job)) {
    const conditions = object.status?.conditions;
    return verdict(isConditionTrue(conditions, "Complete"), isConditionTrue(conditions, "Failed"));
  }
  if (isKind(object, StatefulSet))
    return verdict(isObserved(object) && (object.status?.readyReplicas ?? 0) === object.spec.replicas);
  return verdict(!isKind(object, Route) || !!object.spec.host);
}

function verdict(isReady: boolean, hasFailed: boolean = false): Readiness {
  return isReady ? "ready" : hasFailed ? "failed" : "waiting";
}

function isObserved({ metadata, status }: Deployment | DeploymentConfig | StatefulSet): boolean {
  return status?.observedGeneration === metadata.generation;
}

function ofRollout(workload: Deployment | DeploymentConfig, reasonWhenDone: string): Readiness {
  if (!isObserved(workload)) return "waiting";
  const conditions = workload.status?.conditions;
  const progress = findCondition(conditions, "Progressing");
  const isDone = progress?.reason === reasonWhenDone && isConditionTrue(conditions, "Available");
  return verdict(isDone, progress?.reason === "ProgressDeadlineExceeded");
}

function ofBuild(build: Build | undefined): Readiness {
  const phase = build?.status?.phase ?? "New";
  return verdict(phase === "Complete", ["Failed", "Error", "Cancelled"].includes(phase));
}
