import type { Field } from "../../../model/field.ts";
import { ClusterRole, type PolicyRule, Role } from "../../../model/generated/rbac-v1.ts";
import { equal } from "../../../model/json.ts";
import { pathSegment } from "../../../model/names.ts";
import { publishAuthenticationConfig } from "../../aggregation/authentication-config.ts";
import { shortfalls } from "../../auth/rules.ts";
import type { ApiContext } from "../../context.ts";
import type { Kind } from "../../kind.ts";
import { validateLabelSelector } from "../metadata.ts";
import { passes } from "../rules.ts";
import { checkRoleEscalation } from "./escalation.ts";
import { AUTOUPDATE, standardClusterRoles, standardRoles } from "./standard-roles.ts";

export const roleKind: Kind<Role> = {
  resource: Role,
  nameRule: pathSegment,
  createsOnUpdate: true,
  validate(role, at, old, call) {
    checkRoleEscalation(Role, role, old, call);
    at.child("rules").each(role.rules, (rule, field) => validateRule(rule, field, true));
  },
  seeds: standardRoles,
  start: publishAuthenticationConfig,
};

export const clusterRoleKind: Kind<ClusterRole> = {
  resource: ClusterRole,
  nameRule: pathSegment,
  createsOnUpdate: true,
  validate(role, at, old, call) {
    checkRoleEscalation(ClusterRole, role, old, call);
    at.child("rules").each(role.rules, (rule, field) => validateRule(rule, field, false));
    const selectors = at.child("aggregationRule", "clusterRoleSelectors");
    if (role.aggregationRule && !role.aggregationRule.clusterRoleSelectors?.length)
      selectors.required("at least one clusterRoleSelector required if aggregationRule is non-nil");
    selectors.each(role.aggregationRule?.clusterRoleSelectors, (selector, field) => {
      if (!passes(field, () => validateLabelSelector(selector, field)))
        field.invalid(selector, "invalid label selector.");
    });
  },
  seeds: standardClusterRoles,
  start: restoreStandardRules,
};

function validateRule(rule: PolicyRule, at: Field, namespaced: boolean): void {
  const { verbs, apiGroups, resources, resourceNames, nonResourceURLs } = rule;
  if (!verbs?.length) at.child("verbs").required("verbs must contain at least one value");
  if (nonResourceURLs) {
    const urls = at.child("nonResourceURLs");
    if (namespaced) urls.invalid(nonResourceURLs, "namespaced rules cannot apply to non-resource URLs");
    if (apiGroups || resources || resourceNames)
      urls.invalid(nonResourceURLs, "rules cannot apply to both regular resources and non-resource URLs");
    return;
  }
  if (!apiGroups) at.child("apiGroups").required("resource rules must supply at least one api group");
  if (!resources) at.child("resources").required("resource rules must supply at least one resource");
}

/** Gives each standard role the rules that it lacks, because someone removed them or an older release stored it. */
async function restoreStandardRules(context: ApiContext): Promise<void> {
  for (const { metadata, rules = [], aggregationRule } of standardClusterRoles()) {
    const stored = context.table(ClusterRole).get(metadata.name ?? "");
    if (!stored || aggregationRule || stored.metadata.annotations?.[AUTOUPDATE] === "false") continue;
    if (equal(stored.rules, rules)) continue;
    const lacking = rules.filter((rule) => shortfalls(stored.rules ?? [], [rule]).length > 0);
    if (lacking.length === 0) continue;
    await context.change(
      ClusterRole,
      stored.metadata,
      (role) => void (role.rules = [...(role.rules ?? []), ...lacking]),
    );
  }
}
