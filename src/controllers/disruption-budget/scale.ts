// How many pods there would be if all were well: the sum of the scales of the workloads to which they belong.
import { CustomResourceDefinition } from "../../model/generated/apiextensions-v1.ts";
import { Deployment, ReplicaSet, StatefulSet } from "../../model/generated/apps-v1.ts";
import { type Pod, ReplicationController } from "../../model/generated/core-v1.ts";
import type { OwnerReference } from "../../model/generated/meta-v1.ts";
import { DeploymentConfig } from "../../model/generated/openshift-apps-v1.ts";
import { getOwn, isJsonObject } from "../../model/json.ts";
import { controllerOf, isKind, parseApiVersion, qualifiedName, type Resource } from "../../model/object.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import type { Served } from "../kinds.ts";
import { groupBy, oldestFirst, sumOf } from "../lists.ts";

const BUILT_IN: readonly Resource[] = [Deployment, ReplicaSet, StatefulSet, ReplicationController, DeploymentConfig];

/** Pods with no controller add nothing. If some workload's scale cannot be read, the result is a wait for that. */
export function expectedScale(pods: readonly Pod[], world: World): number | Wait {
  const workloads = new Map<string, Served>();
  for (const [pod] of groupBy(pods.toSorted(oldestFirst), (each) => controllerOf(each)?.uid).values()) {
    const owner = pod && controllerOf(pod);
    if (!owner) continue;
    const workload = workloadBehind(owner, pod, world);
    if ("reason" in workload) return workload;
    workloads.set(workload.object.metadata.uid, workload);
  }
  return sumOf([...workloads.values()], (workload) => scaleOf(workload, world));
}

/** During a rollout a Deployment's ReplicaSets add up to more or less than it asks for, so it speaks for them. */
function workloadBehind(owner: OwnerReference, pod: Pod, world: World): Served | Wait {
  const about = `Pod ${pod.metadata.name} belongs to ${owner.kind} ${owner.name}`;
  const { group } = parseApiVersion(owner.apiVersion);
  const isOwners = (resource: Resource): boolean => resource.kind === owner.kind && resource.group === group;
  const resource =
    BUILT_IN.find(isOwners) ?? world.kinds().find((kind) => isOwners(kind) && kind.subresources.includes("scale"));
  if (!resource)
    return {
      reason: "OwnerHasNoScale",
      message: `${about}, which has no scale. Give minAvailable as a number`,
      on: [],
    };
  const problem = world.problemWith(resource);
  if (problem) return { reason: "OwnerUnreadable", message: `${about}, which cannot be read: ${problem}`, on: [] };

  const key = { namespace: pod.metadata.namespace, name: owner.name };
  const object = world.get(resource, key);
  if (object?.metadata.uid !== owner.uid)
    return { reason: "OwnerMissing", message: `${about}, which does not exist`, on: [awaiting(resource, key)] };
  const above = isKind(object, ReplicaSet) || isKind(object, ReplicationController) ? controllerOf(object) : undefined;
  const isRolledOut = above?.kind === Deployment.kind || above?.kind === DeploymentConfig.kind;
  return isRolledOut ? workloadBehind(above, pod, world) : { resource, object };
}

export function scaleOf({ resource, object }: Served, world: World): number {
  const definition = BUILT_IN.includes(resource)
    ? undefined
    : world.get(CustomResourceDefinition, { name: qualifiedName(resource) });
  const version = definition?.spec.versions.find(({ name }) => name === resource.version);
  const path = version?.subresources?.scale?.specReplicasPath ?? ".spec.replicas";
  const replicas = path
    .split(".")
    .slice(1)
    .reduce<unknown>((value, key) => (isJsonObject(value) ? getOwn(value, key) : undefined), object);
  return typeof replicas === "number" ? replicas : 0;
}
