import { afterAll, beforeAll, expect, test } from "vitest";
import { startTestApi } from "../../../../../test/support/api.ts";
import { Namespace } from "../../../../model/generated/core-v1.ts";
import {
  Role,
  RoleBinding,
  SelfSubjectRulesReview,
  SubjectRulesReview,
} from "../../../../model/generated/openshift-authorization-v1.ts";
import * as rbac from "../../../../model/generated/rbac-v1.ts";

const namespace = "shop";
const key = (name) => ({ namespace, name });
let server, owner;
beforeAll(async () => {
  server = await startTestApi();
  owner = server.api.clientFor({ name: "owner", groups: ["system:authenticated"] });
  await server.client.create(Namespace, { metadata: { name: namespace } });
  await server.client.create(RoleBinding, { metadata: key("admin"), roleRef: { name: "admin" }, userNames: ["owner"] });
});
afterAll(() => server.stop());

test("a binding as old templates write it is an RBAC binding, and reads back in the old shape", async () => {
  const subjects = [
    { kind: "ServiceAccount", name: "ci" },
    { kind: "SystemGroup", name: "system:nodes" },
  ];
  await owner.create(RoleBinding, { metadata: key("ci_edit"), groupNames: null, roleRef: { name: "edit" }, subjects });
  expect(await owner.get(rbac.RoleBinding, key("ci_edit"))).toMatchObject({
    roleRef: { kind: "ClusterRole", name: "edit" },
    subjects: [
      { kind: "ServiceAccount", namespace, name: "ci" },
      { kind: "Group", name: "system:nodes" },
    ],
  });
  expect(await owner.get(RoleBinding, key("ci_edit"))).toMatchObject({
    userNames: ["system:serviceaccount:shop:ci"],
    groupNames: ["system:nodes"],
    subjects,
  });
  await owner.patch(RoleBinding, key("ci_edit"), { userNames: ["ana"], groupNames: [] });
  const stored = await owner.get(rbac.RoleBinding, key("ci_edit"));
  expect(stored).not.toHaveProperty("userNames");
  expect(stored.subjects).toEqual([{ kind: "User", apiGroup: rbac.Role.group, name: "ana" }]);
  const applied = {
    apiVersion: stored.apiVersion,
    kind: stored.kind,
    metadata: { ...key("ci_edit"), labels: { a: "b" } },
  };
  const after = await owner.patch(rbac.RoleBinding, key("ci_edit"), applied, { type: "apply", fieldManager: "other" });
  expect(after.subjects).toEqual(stored.subjects);
});

test("the old shapes hand out no right that RBAC would refuse", async () => {
  const refusal = "attempting to grant RBAC permissions not currently held";
  await expect(
    owner.create(RoleBinding, { metadata: key("all"), roleRef: { name: "cluster-admin" }, userNames: ["owner"] }),
  ).rejects.toThrow(refusal);
  await expect(
    owner.create(Role, { metadata: key("all"), rules: [{ verbs: ["*"], resources: ["*"] }] }),
  ).rejects.toThrow(refusal);
  await expect(owner.patch(RoleBinding, key("admin"), { roleRef: { name: "view" } })).rejects.toThrow(
    "cannot change roleRef",
  );
});

test("rules reviews show a local role, and what a scope leaves of a role", async () => {
  await owner.create(Role, { metadata: key("peek"), rules: [{ verbs: ["get"], resources: ["pods"] }] });
  await owner.create(RoleBinding, { metadata: key("peek"), roleRef: key("peek"), groupNames: ["guests"] });
  const guests = await owner.create(SubjectRulesReview, { metadata: { namespace }, spec: { groups: ["guests"] } });
  expect(guests.status.rules).toEqual([{ verbs: ["get"], apiGroups: [""], resources: ["pods"] }]);
  const own = await owner.create(SelfSubjectRulesReview, {
    metadata: { namespace },
    spec: { scopes: ["role:view:shop"] },
  });
  const onPods = own.status.rules.filter(
    ({ apiGroups, resources }) => apiGroups?.includes("") && resources.includes("pods"),
  );
  expect(new Set(onPods.flatMap(({ verbs }) => verbs))).toEqual(new Set(["get", "list", "watch"]));
});
