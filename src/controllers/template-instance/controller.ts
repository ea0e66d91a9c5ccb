import type { ServedResource } from "../../client/discovery.ts";
import { findCondition, isConditionTrue, withCondition } from "../../model/conditions.ts";
import type { ObjectReference } from "../../model/generated/core-v1.ts";
import { TemplateInstance } from "../../model/generated/openshift-template-v1.ts";
import { isBeingDeleted, referenceTo } from "../../model/object.ts";
import { INSTANCE_FINALIZER } from "../../model/templates/instances.ts";
import { patch, remove, step } from "../../reconcile/actions.ts";
import type { Controller, Decision } from "../../reconcile/controller.ts";
import { conditionIn } from "../../reconcile/publish.ts";
import { awaiting, WAITING } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { nameOf, type Served } from "../kinds.ts";
import { createdAtMs } from "../lists.ts";
import { instantiate, INSTANTIATE_FAILURE, type Instantiation, resourceFor } from "./instantiate.ts";
import { readinessOf } from "./readiness.ts";

const READINESS_TIMEOUT_MS = 3_600_000;

interface Located extends Served {
  readonly resource: ServedResource;
  /** False if the object is gone, or is yet to reach the cache. */
  readonly isSeen: boolean;
}

/** Creates a template's objects once, reports when they are ready, and deletes them with the instance. */
export const templateInstanceController: Controller<TemplateInstance, Instantiation> = {
  name: "template-instance-controller",
  resource: TemplateInstance,

  decide(instance, world) {
    if (isBeingDeleted(instance)) return deleteObjects(instance, world);
    const conditions = instance.status?.conditions;
    if (isConditionTrue(conditions, "Ready") || isConditionTrue(conditions, INSTANTIATE_FAILURE)) return {};
    if (findCondition(conditions, "Ready")) return awaitReadiness(instance, world);
    return { actions: [step({ kinds: world.kinds(), nowMs: world.nowMs })] };
  },
  perform: instantiate,
};

function referencesOf({ status }: TemplateInstance): ObjectReference[] {
  return (status?.objects ?? []).flatMap(({ ref }) => ref ?? []);
}

/**
 * Undefined if another object has taken its name. One of a kind that cannot be watched, such as an ImageStreamTag, is
 * known only by its reference.
 */
function locate(ref: ObjectReference, world: World): Located | undefined {
  const resource = resourceFor(ref, world.kinds());
  if (!resource) return undefined;
  const { apiVersion = "", kind = "", namespace, name = "", uid = "" } = ref;
  const isWatchable = resource.verbs.includes("watch") && !world.problemWith(resource);
  const seen = isWatchable ? world.get(resource, { namespace, name }) : undefined;
  const metadata = { namespace, name, uid, resourceVersion: "", creationTimestamp: "" };
  if (seen) return seen.metadata.uid === uid ? { resource, object: seen, isSeen: true } : undefined;
  return { resource, object: { apiVersion, kind, metadata }, isSeen: !isWatchable };
}

function awaitReadiness(instance: TemplateInstance, world: World): Decision<TemplateInstance> {
  const conclude = (type: string, reason: string, message: string): Decision<TemplateInstance> => {
    const conditions = withCondition([], { type, status: "True", reason, message }, world.nowMs);
    return { status: { ...instance.status, conditions } };
  };
  const judged = referencesOf(instance)
    .flatMap((ref) => locate(ref, world) ?? [])
    .map((served) => ({ ...served, readiness: served.isSeen ? readinessOf(served.object, world) : "waiting" }));
  const failed = judged.find(({ readiness }) => readiness === "failed");
  if (failed) return conclude(INSTANTIATE_FAILURE, "Failed", `Readiness failed on ${nameOf(failed)}`);
  const late = judged.find(({ readiness }) => readiness === "waiting");
  if (!late) return conclude("Ready", "Created", "");

  const cause = late.isSeen ? conditionIn(late.object, WAITING)?.message : "it does not exist";
  const message = `${nameOf(late)} is not ready${cause ? `: ${cause}` : ""}`;
  const deadlineMs = createdAtMs(instance) + READINESS_TIMEOUT_MS;
  if (world.nowMs >= deadlineMs) return conclude(INSTANTIATE_FAILURE, "Failed", `After an hour, ${message}`);
  return {
    wait: { reason: "ObjectNotReady", message, on: [awaiting(late.resource, late.object.metadata)], deadlineMs },
  };
}

function deleteObjects(instance: TemplateInstance, world: World): Decision<TemplateInstance> {
  const { name, resourceVersion, finalizers = [] } = instance.metadata;
  if (!finalizers.includes(INSTANCE_FINALIZER)) return {};
  const message = `TemplateInstance ${name}, which made it, was deleted`;
  const cause = { reason: "OwnerDeleted", message, causedBy: referenceTo(instance) };
  const deletions = referencesOf(instance)
    .flatMap((ref) => locate(ref, world) ?? [])
    .filter(({ resource, object }) => resource.verbs.includes("delete") && !isBeingDeleted(object))
    .map(({ resource, object }) => remove(resource, object, cause, { propagationPolicy: "Background" }));
  const release = { metadata: { resourceVersion, finalizers: finalizers.filter((it) => it !== INSTANCE_FINALIZER) } };
  return { actions: [...deletions, patch(TemplateInstance, instance, release)] };
}
