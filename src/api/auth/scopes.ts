// Scopes narrow what an OAuth token may do. A request must be within a scope, and RBAC must allow it too.
import { ClusterRole, type PolicyRule } from "../../model/generated/rbac-v1.ts";
import type { ApiContext } from "../context.ts";
import type { User } from "../user.ts";
import type { Access } from "./auth.ts";
import { allow, allowPaths, ruleAllows } from "./rules.ts";

/** The key of `User.extra` that holds them. */
export const SCOPES = "scopes.authorization.openshift.io";
export const FULL_SCOPE = "user:full";

const LIST_PROJECTS = allow("list watch", "project.openshift.io", "projects");

export const USER_SCOPES: ReadonlyMap<string, { readonly meaning: string; readonly rules: PolicyRule[] }> = new Map([
  [FULL_SCOPE, { meaning: "Do everything that you can do", rules: [allow("*", "*", "*"), allowPaths("*", "*")] }],
  [
    "user:info",
    {
      meaning: "Read your user name, identities and groups",
      rules: [
        allow("get", "user.openshift.io", "users", "~"),
        allow("create", "authentication.k8s.io", "selfsubjectreviews"),
      ],
    },
  ],
  [
    "user:check-access",
    {
      meaning: "Ask what you are allowed to do",
      rules: [
        allow("create", "authorization.k8s.io", "selfsubjectaccessreviews"),
        allow("create", "authorization.openshift.io", "selfsubjectrulesreviews"),
      ],
    },
  ],
  ["user:list-scoped-projects", { meaning: "List the projects that its other rights reach", rules: [LIST_PROJECTS] }],
  ["user:list-projects", { meaning: "List your projects", rules: [LIST_PROJECTS, allow("get", "core", "namespaces")] }],
]);

const DISCOVERY = allowPaths("get", "/ /version /version/* /api /api/* /apis /apis/* /openapi/* /.well-known/*");

/** Whoever reaches these can get more rights than the scope gave. */
const ESCALATING = new Set([
  "secrets",
  "serviceaccounts/token",
  "imagestreams/secrets",
  "oauthauthorizetokens",
  "oauthaccesstokens",
  "roles",
  "rolebindings",
  "clusterroles",
  "clusterrolebindings",
]);

export interface RoleScope {
  readonly role: string;
  /** `*` stands for all. */
  readonly namespace: string;
  readonly escalates: boolean;
}

/** Reads `role:ROLE:NAMESPACE`, with `:!` after it if it is to reach Secrets and roles. A role's name may hold colons. */
export function parseRoleScope(scope: string): RoleScope | undefined {
  const escalates = scope.endsWith(":!");
  const [, role, namespace] = /^role:(.+):([^:]+)$/.exec(escalates ? scope.slice(0, -2) : scope) ?? [];
  return role && namespace ? { role, namespace, escalates } : undefined;
}

export function isScope(scope: string): boolean {
  return USER_SCOPES.has(scope) || parseRoleScope(scope) !== undefined;
}

function rulesOfScope(scope: string, namespace: string | undefined, context: ApiContext): readonly PolicyRule[] {
  const parsed = parseRoleScope(scope);
  if (!parsed) return USER_SCOPES.get(scope)?.rules ?? [];
  if (parsed.namespace !== "*" && parsed.namespace !== namespace) return [];
  const rules = context.table(ClusterRole).get(parsed.role)?.rules ?? [];
  if (parsed.escalates) return rules;
  return rules
    .filter(({ verbs = [], apiGroups = [], resources = [] }) => ![...verbs, ...apiGroups, ...resources].includes("*"))
    .map((rule) => ({ ...rule, resources: rule.resources?.filter((resource) => !ESCALATING.has(resource)) }));
}

/** What the user's scopes leave open in a namespace. Undefined if they narrow nothing. */
export function scopeRules(user: User, namespace: string | undefined, context: ApiContext): PolicyRule[] | undefined {
  const scopes = user.extra?.[SCOPES];
  if (!scopes?.length || scopes.includes(FULL_SCOPE)) return undefined;
  return [DISCOVERY, ...scopes.flatMap((scope) => rulesOfScope(scope, namespace, context))];
}

export function isWithinScopes(user: User, access: Access, context: ApiContext): boolean {
  const rules = scopeRules(user, "path" in access ? undefined : access.namespace, context);
  return !rules || rules.some((rule) => ruleAllows(rule, access));
}

export function withScopes(user: User, scopes: readonly string[]): User {
  return { ...user, extra: { ...user.extra, [SCOPES]: scopes } };
}

/** A token that may check access asks what its user can do, not what it can do itself. */
export function asReviewedBySelf(user: User): User {
  return user.extra?.[SCOPES]?.includes("user:check-access") ? withScopes(user, [FULL_SCOPE]) : user;
}
