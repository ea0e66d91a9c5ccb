import { findCondition } from "../../model/conditions.ts";
import { LimitRange, Namespace, Pod, ResourceQuota, ServiceAccount } from "../../model/generated/core-v1.ts";
import { RuntimeClass } from "../../model/generated/node-v1.ts";
import { PriorityClass } from "../../model/generated/scheduling-v1.ts";
import type { KubeObject, Resource } from "../../model/object.ts";
import { event } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import { statusOf } from "../../reconcile/publish.ts";
import { type Awaited, awaiting, type Wait, WAITING } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";

/** Admission names what it objects to only in its message. The group, if there is one, is that object's name. */
const OBSTACLES: readonly { readonly pattern: RegExp; readonly resource: Resource; readonly reason: string }[] = [
  {
    pattern: /(?:exceeded|failed|status unknown for) quota: ([^\s,:]+)/,
    resource: ResourceQuota,
    reason: "QuotaExceeded",
  },
  { pattern: /serviceaccount "([^"]+)" not found/, resource: ServiceAccount, reason: "ServiceAccountMissing" },
  { pattern: /no PriorityClass with name (\S+)/, resource: PriorityClass, reason: "PriorityClassMissing" },
  { pattern: /RuntimeClass "([^"]+)" not found/, resource: RuntimeClass, reason: "RuntimeClassMissing" },
  { pattern: /per (?:Container|Pod) is/, resource: LimitRange, reason: "LimitRangeViolated" },
  { pattern: /violates PodSecurity/, resource: Namespace, reason: "PodSecurityViolated" },
  { pattern: /because it is being terminated/, resource: Namespace, reason: "NamespaceTerminating" },
];

const REFUSED = "Its pods cannot be created: ";

/** A refusal without the generated name of the refused pod, which differs at each try. */
export function gistOf(refusal: string): string {
  return refusal.replace(/^(?:pods|Pod) "[^"]*" is (?:forbidden|invalid): /, "");
}

/**
 * If the API has just refused to create a pod, waits for the object that would change its mind. The loop retries in any
 * case, which covers the refusals whose cause is no object, such as a webhook's.
 */
export function waitAfterRefusal(owner: KubeObject, world: World): Wait | undefined {
  const { failure } = world;
  if (failure?.action.type !== "create" || failure.action.resource !== Pod) return undefined;
  const message = REFUSED + gistOf(failure.message);
  const obstacle = OBSTACLES.find(({ pattern }) => pattern.test(failure.message));
  if (!obstacle) return { reason: "FailedCreate", message, on: [] };
  const name = obstacle.pattern.exec(failure.message)?.[1];
  return { reason: obstacle.reason, message, on: awaited(obstacle.resource, name, owner, world) };
}

/** The Event for the refusal that the owner's wait tells of. It goes with the next try, as a failure brings no actions. */
export function reportRefusal(owner: KubeObject): Action[] {
  const { message } = findCondition(statusOf(owner)?.conditions, WAITING) ?? {};
  if (!message?.startsWith(REFUSED)) return [];
  return [event({ type: "Warning", reason: "FailedCreate", message: message.replace(REFUSED, "Error creating: ") })];
}

function awaited(resource: Resource, name: string | undefined, owner: KubeObject, world: World): Awaited[] {
  const { namespace = "" } = owner.metadata;
  if (resource === Namespace) return [awaiting(Namespace, { name: namespace })];
  if (name === undefined) return world.list(resource, namespace).map(({ metadata }) => awaiting(resource, metadata));
  return [awaiting(resource, resource.namespaced ? { namespace, name } : { name })];
}
