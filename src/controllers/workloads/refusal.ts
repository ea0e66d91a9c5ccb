import { LimitRange, Namespace, Pod, ResourceQuota, ServiceAccount } from "../../model/generated/core-v1.ts";
import { RuntimeClass } from "../../model/generated/node-v1.ts";
import { SecurityContextConstraints } from "../../model/generated/openshift-security-v1.ts";
import { ClusterRole, ClusterRoleBinding, Role, RoleBinding } from "../../model/generated/rbac-v1.ts";
import { PriorityClass } from "../../model/generated/scheduling-v1.ts";
import type { KubeObject, Resource } from "../../model/object.ts";
import { type Awaited, awaiting, type Wait } from "../../reconcile/wait.ts";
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
  {
    pattern: /against any security context constraint/,
    resource: SecurityContextConstraints,
    reason: "SecurityContextRefused",
  },
  { pattern: /violates PodSecurity/, resource: Namespace, reason: "PodSecurityViolated" },
  { pattern: /because it is being terminated/, resource: Namespace, reason: "NamespaceTerminating" },
];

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
  const gist = gistOf(failure.message);
  const message = `Its pods cannot be created: ${gist}`;
  const failureEvent = { type: "Warning", reason: "FailedCreate", message: `Error creating: ${gist}` } as const;
  const obstacle = OBSTACLES.find(({ pattern }) => pattern.test(failure.message));
  if (!obstacle) return { reason: "FailedCreate", message, on: [], failureEvent };
  const name = obstacle.pattern.exec(failure.message)?.[1];
  return { reason: obstacle.reason, message, on: awaited(obstacle.resource, name, owner, world), failureEvent };
}

function awaited(resource: Resource, name: string | undefined, owner: KubeObject, world: World): Awaited[] {
  const { namespace = "" } = owner.metadata;
  if (resource === SecurityContextConstraints) {
    // A grant can come in any of these. Reading them is enough to be woken.
    for (const kind of [resource, ClusterRole, ClusterRoleBinding]) world.list(kind);
    for (const kind of [Role, RoleBinding]) world.list(kind, namespace);
  }
  if (resource === Namespace || resource === SecurityContextConstraints)
    return [awaiting(Namespace, { name: namespace })];
  if (name === undefined) return world.list(resource, namespace).map(({ metadata }) => awaiting(resource, metadata));
  return [awaiting(resource, resource.namespaced ? { namespace, name } : { name })];
}
