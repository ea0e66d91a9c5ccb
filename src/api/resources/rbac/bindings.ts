import type { Field } from "../../../model/field.ts";
import { ClusterRoleBinding, RoleBinding, type Subject } from "../../../model/generated/rbac-v1.ts";
import { equal } from "../../../model/json.ts";
import { dnsSubdomain, pathSegment } from "../../../model/names.ts";
import type { Draft, Resource } from "../../../model/object.ts";
import type { Binding } from "../../auth/rbac.ts";
import type { Column, Kind } from "../../kind.ts";
import { ageColumn } from "../columns.ts";
import { checkBindingEscalation } from "./escalation.ts";
import { standardClusterRoleBindings, standardRoleBindings } from "./standard-bindings.ts";

const GROUP = RoleBinding.group;

function bindingKind(resource: Resource<Binding>, seeds: () => Draft<Binding>[]): Kind<Binding> {
  return {
    resource,
    nameRule: pathSegment,
    createsOnUpdate: true,
    defaults({ roleRef, subjects = [] }) {
      roleRef.apiGroup ||= GROUP;
      for (const subject of subjects) {
        if (subject.kind === "User" || subject.kind === "Group") subject.apiGroup ||= GROUP;
      }
    },
    validate(binding, at, old, call) {
      const { roleRef, subjects } = binding;
      const reference = at.child("roleRef");
      reference.child("apiGroup").oneOf(roleRef.apiGroup, [GROUP]);
      reference.child("kind").oneOf(roleRef.kind, resource.namespaced ? ["Role", "ClusterRole"] : ["ClusterRole"]);
      if (roleRef.name) reference.child("name").check(roleRef.name, pathSegment);
      else reference.child("name").required();
      at.child("subjects").each(subjects, (subject, field) => validateSubject(subject, field, resource.namespaced));
      if (old && !equal(roleRef, old.roleRef)) reference.invalid(roleRef, "cannot change roleRef");
      if (at.errors.length === 0) checkBindingEscalation(resource, binding, old, call);
    },
    columns: [
      { name: "Role", cell: ({ roleRef }) => `${roleRef.kind}/${roleRef.name}` },
      ageColumn,
      subjectsColumn("User"),
      subjectsColumn("Group"),
      subjectsColumn("ServiceAccount"),
    ],
    seeds,
  };
}

function validateSubject({ kind, apiGroup = "", name, namespace }: Subject, at: Field, namespaced: boolean): void {
  if (!name) at.child("name").required();
  if (kind === "User" || kind === "Group") return at.child("apiGroup").oneOf(apiGroup, [GROUP]);
  if (kind !== "ServiceAccount") return at.child("kind").unsupported(kind, ["ServiceAccount", "User", "Group"]);
  if (name) at.child("name").check(name, dnsSubdomain);
  at.child("apiGroup").oneOf(apiGroup, [""]);
  if (!namespaced && !namespace) at.child("namespace").required();
}

function subjectsColumn(kind: string): Column<Binding> {
  const show = ({ name, namespace = "" }: Subject): string =>
    kind === "ServiceAccount" ? `${namespace}/${name}` : name;
  return {
    name: `${kind}s`,
    priority: 1,
    cell: ({ subjects = [] }) =>
      subjects
        .filter((subject) => subject.kind === kind)
        .map(show)
        .join(", "),
  };
}

export const roleBindingKind = bindingKind(RoleBinding, standardRoleBindings);
export const clusterRoleBindingKind = bindingKind(ClusterRoleBinding, standardClusterRoleBindings);
