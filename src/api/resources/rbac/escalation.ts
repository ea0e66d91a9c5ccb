// Nobody may hand out a right that they do not hold, unless they may `escalate` the role or `bind` it.
import { ClusterRole, type PolicyRule, Role } from "../../../model/generated/rbac-v1.ts";
import { equal } from "../../../model/json.ts";
import type { KubeObject, Resource } from "../../../model/object.ts";
import { forbidden, notFound } from "../../../model/status.ts";
import { type Binding, roleOf, rulesOf } from "../../auth/rbac.ts";
import { allow, allowPaths, quoted, shortfalls } from "../../auth/rules.ts";
import type { Call } from "../../kind.ts";

export function checkRoleEscalation(
  resource: Resource,
  role: ClusterRole,
  old: ClusterRole | undefined,
  call: Call,
): void {
  if (changesOnlyOwnership(role, old) || may("escalate", resource, call.name, call)) return;
  requireHeld(role.rules ?? [], resource, role, call);
  // An aggregating role can come to hold anything.
  if (!role.aggregationRule && !old?.aggregationRule) return;
  const { rules } = rulesOf(call.request.user, undefined, call.context);
  if (shortfalls(rules, [allow("*", "*", "*"), allowPaths("*", "*")]).length > 0)
    throw forbidden(resource, role.metadata.name, "must have cluster-admin privileges to use the aggregationRule");
}

export function checkBindingEscalation(
  resource: Resource,
  binding: Binding,
  old: Binding | undefined,
  call: Call,
): void {
  const { kind, name } = binding.roleRef;
  if (changesOnlyOwnership(binding, old) || may("bind", kind === "Role" ? Role : ClusterRole, name, call)) return;
  const role = roleOf(binding, call.context);
  if (!role) throw notFound(kind === "Role" ? Role : ClusterRole, name);
  requireHeld(role.rules ?? [], resource, binding, call);
}

function may(
  verb: string,
  { group, version, plural }: Resource,
  name: string | undefined,
  { context, request, namespace }: Call,
): boolean {
  return context.auth.authorize(request.user, { verb, group, version, resource: plural, namespace, name }).allowed;
}

/** The garbage collector's updates grant nothing. Labels do count, since they select roles for aggregation. */
function changesOnlyOwnership(object: KubeObject, old: KubeObject | undefined): boolean {
  const rest = ({ metadata: { labels, annotations }, ...content }: KubeObject): unknown => ({
    labels,
    annotations,
    content,
  });
  return old !== undefined && equal(rest(object), rest(old));
}

function requireHeld(wanted: readonly PolicyRule[], resource: Resource, { metadata }: KubeObject, call: Call): void {
  const { user } = call.request;
  const { rules, problem } = rulesOf(user, call.namespace, call.context);
  const missing = shortfalls(rules, wanted);
  if (missing.length === 0) return;
  const who = `user ${JSON.stringify(user.name)} (groups=${quoted(user.groups)})`;
  const what = `${missing.join("\n")}${problem ? `; resolution errors: ${problem}` : ""}`;
  throw forbidden(
    resource,
    metadata.name,
    `${who} is attempting to grant RBAC permissions not currently held:\n${what}`,
  );
}
