// The workloads behind a Service: finding them, reading their scale and setting it.
import { SERVICE_NAME } from "../../model/endpoint-slices.ts";
import { Deployment, ReplicaSet } from "../../model/generated/apps-v1.ts";
import { Pod, ReplicationController, type Service } from "../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { DeploymentConfig } from "../../model/generated/openshift-apps-v1.ts";
import type { IdledTarget } from "../../model/idling.ts";
import { controllerOf, isBeingDeleted, type KubeObject, parseApiVersion, type Resource } from "../../model/object.ts";
import { isPodFinished, isPodReady } from "../../model/pod.ts";
import { patch } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import { scaleOf } from "../disruption-budget/scale.ts";
import type { Served } from "../kinds.ts";
import { selectedBy } from "../selection.ts";

const BUILT_IN: readonly Resource[] = [Deployment, ReplicaSet, DeploymentConfig, ReplicationController];

export interface Workload extends Served {
  readonly replicas: number;
}

function workloadAt(resource: Resource, namespace: string | undefined, name: string, world: World): Workload[] {
  const object = world.get(resource, { namespace, name });
  return object ? [{ resource, object, replicas: scaleOf({ resource, object }, world) }] : [];
}

/** Undefined if it does not exist, or has no scale. */
export function findTarget({ metadata }: Service, target: IdledTarget, world: World): Workload | undefined {
  const { kind, group = "", name } = target;
  // Old clients name the groups that these kinds had then.
  const isLegacy = group === "" || group === "extensions";
  const resource =
    BUILT_IN.find((each) => each.kind === kind && (isLegacy || each.group === group)) ??
    world.kinds().find((each) => each.kind === kind && each.group === group && each.subresources.includes("scale"));
  return resource && workloadAt(resource, metadata.namespace, name, world)[0];
}

/** A pod's controller and that one's, as far as they are of the kinds that idle by themselves. */
export function ownersOf(object: KubeObject, world: World, most = 2): Workload[] {
  const owner = most > 0 ? controllerOf(object) : undefined;
  const group = owner && parseApiVersion(owner.apiVersion).group;
  const resource = BUILT_IN.find((each) => each.kind === owner?.kind && each.group === group);
  if (!owner || !resource) return [];
  return workloadAt(resource, object.metadata.namespace, owner.name, world)
    .filter((found) => found.object.metadata.uid === owner.uid)
    .flatMap((found) => [found, ...ownersOf(found.object, world, most - 1)]);
}

export function podsOf({ metadata, spec: { selector = {} } }: Service, world: World): readonly Pod[] {
  if (Object.keys(selector).length === 0) return [];
  return selectedBy(world, Pod, metadata.namespace, { matchLabels: selector }, (pod) => !isPodFinished(pod));
}

/** Ready, and not about to be deleted by a controller that has yet to see its latest scale. */
export function isStaying(pod: Pod, world: World): boolean {
  const isSettled = ({ object, replicas }: Workload): boolean => {
    const { metadata, status } = object as KubeObject & { status?: { observedGeneration?: number } };
    return replicas > 0 && (status?.observedGeneration ?? 0) >= (metadata.generation ?? 0);
  };
  return isPodReady(pod) && !isBeingDeleted(pod) && ownersOf(pod, world).every(isSettled);
}

/** By its EndpointSlices, which are what nodes go by. */
export function hasStayingEndpoint({ metadata: { namespace, name } }: Service, world: World): boolean {
  return selectedBy(world, EndpointSlice, namespace, { matchLabels: { [SERVICE_NAME]: name } })
    .flatMap(({ endpoints }) => endpoints ?? [])
    .some(({ conditions, targetRef }) => {
      if (conditions?.ready === false) return false;
      if (targetRef?.kind !== Pod.kind) return true;
      const pod = world.get(Pod, { namespace, name: targetRef.name ?? "" });
      return pod !== undefined && isStaying(pod, world);
    });
}

/** Unless forced, it is decided again if the workload has changed meanwhile. */
export function scale({ resource, object }: Workload, replicas: number, { isForced = false } = {}): Action {
  const metadata = isForced ? {} : { resourceVersion: object.metadata.resourceVersion };
  return patch(resource, object, { metadata, spec: { replicas } }, { subresource: "scale" });
}
