// Finds the roles that a user is bound to. It runs on every request, so it reads indexes and never scans.
import {
  ClusterRole,
  ClusterRoleBinding,
  type PolicyRule,
  Role,
  RoleBinding,
  type RoleRef,
  type Subject,
} from "../../model/generated/rbac-v1.ts";
import { keyOf } from "../../model/object.ts";
import type { Index } from "../../model/table.ts";
import type { ApiContext } from "../context.ts";
import type { User } from "../user.ts";
import type { Access, Verdict } from "./auth.ts";
import { serviceAccountUserName } from "./identities.ts";
import { ruleAllows } from "./rules.ts";

export type Binding = RoleBinding | ClusterRoleBinding;

function subjectKey({ kind, name, namespace }: Subject, { metadata }: Binding): string {
  if (kind !== "ServiceAccount") return `${kind}/${name}`;
  return `User/${serviceAccountUserName({ namespace: namespace ?? metadata.namespace, name })}`;
}

const bySubject: Index<Binding> = (binding) =>
  (binding.subjects ?? []).map((subject) => `${binding.metadata.namespace ?? ""}/${subjectKey(subject, binding)}`);

function subjectKeysOf({ name, groups }: User): string[] {
  return [`User/${name}`, ...groups.map((group) => `Group/${group}`)];
}

/** Whether a binding names the user or one of their groups. */
export function concerns(binding: Binding, user: User): boolean {
  const keys = subjectKeysOf(user);
  return (binding.subjects ?? []).some((subject) => keys.includes(subjectKey(subject, binding)));
}

/** The bindings that apply to a user: the cluster's first, then the namespace's. */
function bindingsOf(user: User, namespace: string | undefined, context: ApiContext): Set<Binding> {
  const keys = subjectKeysOf(user);
  return new Set([
    ...keys.flatMap((key) => context.table(ClusterRoleBinding).lookup(bySubject, `/${key}`)),
    ...(namespace ? keys.flatMap((key) => context.table(RoleBinding).lookup(bySubject, `${namespace}/${key}`)) : []),
  ]);
}

/** The role that a binding grants, if it exists. */
export function roleOf({ roleRef, metadata }: Binding, context: ApiContext): Role | ClusterRole | undefined {
  if (roleRef.kind === "ClusterRole") return context.table(ClusterRole).get(roleRef.name);
  return context.table(Role).get(keyOf({ namespace: metadata.namespace, name: roleRef.name }));
}

function missingRoles(references: readonly RoleRef[]): string | undefined {
  const lines = references.map(({ kind, name }) => `${kind.toLowerCase()}.${Role.group} "${name}" not found`);
  const distinct = [...new Set(lines)];
  return distinct.length > 1 ? `[${distinct.join(", ")}]` : distinct[0];
}

export function authorizeByRoles(user: User, access: Access, context: ApiContext): Verdict {
  const missing: RoleRef[] = [];
  for (const binding of bindingsOf(user, "path" in access ? undefined : access.namespace, context)) {
    const role = roleOf(binding, context);
    if (!role) missing.push(binding.roleRef);
    else if (role.rules?.some((rule) => ruleAllows(rule, access))) {
      return {
        allowed: true,
        get reason() {
          return `RBAC: allowed by ${describeBinding(binding, user)}`;
        },
      };
    }
  }
  return { allowed: false, reason: missing.length > 0 ? `RBAC: ${missingRoles(missing)}` : undefined };
}

function describeBinding(binding: Binding, user: User): string {
  const { metadata, roleRef, subjects } = binding;
  const keys = subjectKeysOf(user);
  const subject = subjects?.find((candidate) => keys.includes(subjectKey(candidate, binding)));
  const to =
    subject?.kind === "ServiceAccount" ? `${subject.name}/${subject.namespace ?? metadata.namespace}` : subject?.name;
  const by = metadata.namespace
    ? `RoleBinding "${metadata.name}/${metadata.namespace}"`
    : `ClusterRoleBinding "${metadata.name}"`;
  return `${by} of ${roleRef.kind} "${roleRef.name}" to ${subject?.kind} "${to}"`;
}

/** Every rule that a user holds in a namespace, or with undefined everywhere, and which bound roles do not exist. */
export function rulesOf(
  user: User,
  namespace: string | undefined,
  context: ApiContext,
): { rules: PolicyRule[]; problem?: string } {
  const bindings = [...bindingsOf(user, namespace, context)];
  return {
    rules: bindings.flatMap((binding) => roleOf(binding, context)?.rules ?? []),
    problem: missingRoles(bindings.filter((binding) => !roleOf(binding, context)).map(({ roleRef }) => roleRef)),
  };
}
