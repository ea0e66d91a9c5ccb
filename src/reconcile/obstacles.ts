// What would change the API's mind about a write that it has refused. Admission names that only in its message.
import { SERVICE_NAME } from "../model/endpoint-slices.ts";
import {
  MutatingWebhookConfiguration,
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
  ValidatingWebhookConfiguration,
} from "../model/generated/admissionregistration-v1.ts";
import { LimitRange, Namespace, ResourceQuota, Service, ServiceAccount } from "../model/generated/core-v1.ts";
import { EndpointSlice } from "../model/generated/discovery-v1.ts";
import { RuntimeClass } from "../model/generated/node-v1.ts";
import { SecurityContextConstraints } from "../model/generated/openshift-security-v1.ts";
import { ClusterRole, ClusterRoleBinding, Role, RoleBinding } from "../model/generated/rbac-v1.ts";
import { PriorityClass } from "../model/generated/scheduling-v1.ts";
import type { KubeObject, Resource } from "../model/object.ts";
import { type Awaited, awaiting, type Wait } from "./wait.ts";
import type { Failure, World } from "./world.ts";

/** Reads all that could lift a refusal, which is enough to be woken, and returns the objects to name. */
type Search = (found: { readonly name: string; readonly namespace: string }, world: World) => Awaited[];

const named =
  (resource: Resource): Search =>
  ({ name, namespace }) => [awaiting(resource, resource.namespaced ? { namespace, name } : { name })];

const itsNamespace: Search = ({ namespace }) => [awaiting(Namespace, { name: namespace })];

const limitRanges: Search = ({ namespace }, world) =>
  world.list(LimitRange, namespace).map(({ metadata }) => awaiting(LimitRange, metadata));

const grants: Search = (found, world) => {
  for (const kind of [SecurityContextConstraints, ClusterRole, ClusterRoleBinding]) world.list<KubeObject>(kind);
  for (const kind of [Role, RoleBinding]) world.list<KubeObject>(kind, found.namespace);
  return itsNamespace(found, world);
};

/** A label of the namespace can take it out of a policy's or a webhook's reach. */
const policy: Search = (found, world) => {
  world.list(ValidatingAdmissionPolicyBinding, undefined, ({ spec }) => spec?.policyName === found.name);
  return [awaiting(ValidatingAdmissionPolicy, { name: found.name }), ...itsNamespace(found, world)];
};

const webhook: Search = (found, world) => {
  const configurations = [...world.list(MutatingWebhookConfiguration), ...world.list(ValidatingWebhookConfiguration)];
  const services = configurations.flatMap(({ webhooks = [] }) =>
    webhooks.flatMap(({ name, clientConfig }) => (name === found.name && clientConfig.service) || []),
  );
  for (const { namespace, name } of services)
    world.list(EndpointSlice, namespace, ({ metadata }) => metadata.labels?.[SERVICE_NAME] === name);
  return [...services.map((service) => awaiting(Service, service)), ...itsNamespace(found, world)];
};

/** The pattern's group, if it has one, is the name to search by. A webhook may quote any of the others, so it is first. */
const OBSTACLES: readonly (readonly [pattern: RegExp, reason: string, search: Search])[] = [
  [/failed calling webhook "([^"]+)"/, "WebhookUnavailable", webhook],
  [/admission webhook "([^"]+)" denied/, "WebhookRefused", webhook],
  [/ValidatingAdmissionPolicy '([^']+)'/, "PolicyRefused", policy],
  [/(?:exceeded|failed|status unknown for) quota: ([^\s,:]+)/, "QuotaExceeded", named(ResourceQuota)],
  [/serviceaccount "([^"]+)" not found/, "ServiceAccountMissing", named(ServiceAccount)],
  [/no PriorityClass with name (\S+)/, "PriorityClassMissing", named(PriorityClass)],
  [/RuntimeClass "([^"]+)" not found/, "RuntimeClassMissing", named(RuntimeClass)],
  [/per (?:Container|Pod|PersistentVolumeClaim) is/, "LimitRangeViolated", limitRanges],
  [/against any security context constraint/, "SecurityContextRefused", grants],
  [/violates PodSecurity/, "PodSecurityViolated", itsNamespace],
  [/because it is being terminated/, "NamespaceTerminating", itsNamespace],
];

/** Undefined if the failure is none of admission's, such as a broken connection. Only the next try can end that. */
export function obstacleOf(
  { action, message }: Failure,
  subject: KubeObject,
  world: World,
): Pick<Wait, "reason" | "on"> | undefined {
  const target = "draft" in action ? action.draft : "object" in action ? action.object : subject;
  const { namespace = "" } = target.metadata;
  for (const [pattern, reason, search] of OBSTACLES) {
    const match = pattern.exec(message);
    if (match) return { reason, on: search({ name: match[1] ?? "", namespace }, world) };
  }
  return undefined;
}
