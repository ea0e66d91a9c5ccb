// OpenShift's roles and bindings, which are RBAC's in an older shape.
import type { ObjectReference } from "../../../../model/generated/core-v1.ts";
import * as openshift from "../../../../model/generated/openshift-authorization-v1.ts";
import * as rbac from "../../../../model/generated/rbac-v1.ts";
import { equal } from "../../../../model/json.ts";
import { apiVersionOf, type KubeObject, type Resource } from "../../../../model/object.ts";
import { serviceAccountOf, serviceAccountUserName } from "../../../auth/identities.ts";
import type { Binding } from "../../../auth/rbac.ts";
import type { Column, Kind } from "../../../kind.ts";
import { tidy } from "../../../pipeline/body.ts";
import { clusterRoleBindingKind, roleBindingKind } from "../../rbac/bindings.ts";
import { clusterRoleKind, roleKind } from "../../rbac/roles.ts";

const apiGroup = rbac.Role.group;

/** The stored kind validates the converted object, so the rules against escalation are the same in both groups. */
function viewOf<T extends KubeObject, S extends KubeObject>(
  resource: Resource<T>,
  stored: Kind<S>,
  convert: { to(object: T): S; from(object: S): T },
): Kind<T> {
  const toStored = (object: T): S =>
    tidy(stored, { ...convert.to(object), apiVersion: apiVersionOf(stored.resource) }).value as S;
  return {
    resource,
    nameRule: stored.nameRule,
    verbs: ["create", "delete", "get", "list", "patch", "update"],
    validate: (object, at, old, call) => stored.validate?.(toStored(object), at, old && toStored(old), call),
    storedAs: {
      resource: stored.resource,
      toStored,
      fromStored: (objects) =>
        objects.map((object) => ({ ...convert.from(object as S), apiVersion: apiVersionOf(resource) })),
    },
  };
}

function roleView(
  resource: Resource<openshift.ClusterRole>,
  stored: Kind<rbac.ClusterRole>,
): Kind<openshift.ClusterRole> {
  return {
    ...viewOf(resource, stored, {
      // Without its restriction, a rule would grant more than was meant.
      to: (role) => ({
        ...role,
        rules: role.rules?.filter((rule) => !rule.attributeRestrictions) as rbac.PolicyRule[],
      }),
      from: (role) => role,
    }),
    defaults({ rules = [] }) {
      for (const rule of rules) {
        if (rule.apiGroups || !rule.resources?.length) continue;
        rule.apiGroups = rule.verbs?.join() === "*" && rule.resources.join() === "*" ? ["*"] : [""];
      }
    },
    warnings: ({ rules = [] }) =>
      rules.some((rule) => rule.attributeRestrictions) ? ["rules with attributeRestrictions are dropped"] : [],
  };
}

/** `userNames` and `groupNames`, if either is sent, stand in place of `subjects`. */
function subjectsOf({ userNames, groupNames, subjects = [], metadata }: openshift.RoleBinding): rbac.Subject[] {
  if (userNames || groupNames) {
    const users = (userNames ?? []).map((name) => {
      const account = serviceAccountOf(name);
      return account ? { kind: "ServiceAccount", ...account } : { kind: "User", apiGroup, name };
    });
    return [...users, ...(groupNames ?? []).map((name) => ({ kind: "Group", apiGroup, name }))];
  }
  return subjects.map(({ kind = "", name = "", namespace = metadata.namespace }) =>
    kind === "ServiceAccount" ? { kind, name, namespace } : { kind: kind.replace(/^System/, ""), apiGroup, name },
  );
}

/** The names of the users, service accounts among them, and of the groups that a binding is for. */
export function namesIn({ subjects = [], metadata }: Binding): { userNames: string[]; groupNames: string[] } {
  const nameOf = ({ kind, name, namespace = metadata.namespace }: rbac.Subject): string =>
    kind === "ServiceAccount" ? serviceAccountUserName({ namespace, name }) : name;
  return {
    userNames: subjects.filter(({ kind }) => kind !== "Group").map(nameOf),
    groupNames: subjects.filter(({ kind }) => kind === "Group").map(nameOf),
  };
}

function referenceTo({ kind, name, namespace }: rbac.Subject): ObjectReference {
  if (kind === "ServiceAccount") return { kind, namespace, name };
  return { kind: name.includes(":") ? `System${kind}` : kind, name };
}

function subjectsColumn(title: string, kind: string): Column<openshift.RoleBinding> {
  const show = ({ namespace, name }: ObjectReference): string => (namespace ? `${namespace}/${name}` : `${name}`);
  return {
    name: title,
    cell: ({ subjects = [] }) =>
      subjects
        .filter((subject) => subject.kind?.endsWith(kind))
        .map(show)
        .join(", "),
  };
}

function bindingWarnings(binding: openshift.RoleBinding, old: openshift.RoleBinding | undefined): string[] {
  const { roleRef, subjects } = binding;
  const warnings: string[] = [];
  if (roleRef.kind === "Role" && !roleRef.namespace)
    warnings.push("roleRef has no namespace, so it names a ClusterRole");
  const isChangeLost = old && !equal(subjects, old.subjects) && equal(subjectsOf(binding), subjectsOf(old));
  if (isChangeLost && (binding.userNames || binding.groupNames))
    warnings.push("subjects is ignored while userNames or groupNames is set; change those, or set both to null");
  return warnings;
}

function bindingView(resource: Resource<openshift.RoleBinding>, stored: Kind<Binding>): Kind<openshift.RoleBinding> {
  const view = viewOf(resource, stored, {
    // A reference with a namespace is to a Role, and one without is to a ClusterRole.
    to: (binding) => ({
      ...binding,
      subjects: subjectsOf(binding),
      roleRef: { apiGroup, kind: binding.roleRef.namespace ? "Role" : "ClusterRole", name: binding.roleRef.name ?? "" },
    }),
    from(binding) {
      const { roleRef, metadata, subjects } = binding;
      const { userNames, groupNames } = namesIn(binding);
      return {
        ...binding,
        ...(userNames.length > 0 && { userNames }),
        ...(groupNames.length > 0 && { groupNames }),
        subjects: subjects?.map(referenceTo),
        roleRef: { namespace: roleRef.kind === "Role" ? metadata.namespace : undefined, name: roleRef.name },
      };
    },
  });
  return {
    ...view,
    validate(binding, at, old, call) {
      const { namespace } = binding.roleRef;
      if (!namespace || namespace === binding.metadata.namespace) return view.validate?.(binding, at, old, call);
      return at.child("roleRef", "namespace").invalid(namespace, "must be empty, or the binding's own namespace");
    },
    warnings: bindingWarnings,
    columns: [
      { name: "Role", cell: ({ roleRef }) => `${roleRef.namespace ?? ""}/${roleRef.name}` },
      subjectsColumn("Users", "User"),
      subjectsColumn("Groups", "Group"),
      subjectsColumn("Service Accounts", "ServiceAccount"),
    ],
  };
}

export const policyViews: readonly Kind[] = [
  bindingView(openshift.ClusterRoleBinding, clusterRoleBindingKind),
  roleView(openshift.ClusterRole, clusterRoleKind),
  bindingView(openshift.RoleBinding, roleBindingKind),
  roleView(openshift.Role, roleKind),
];
