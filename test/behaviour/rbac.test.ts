import { expect } from "vitest";
import { SelfSubjectReview } from "../../src/model/generated/authentication-v1.ts";
import {
  LocalSubjectAccessReview,
  SelfSubjectAccessReview,
  SelfSubjectRulesReview,
  SubjectAccessReview,
} from "../../src/model/generated/authorization-v1.ts";
import { ConfigMap, Namespace, Pod, Secret } from "../../src/model/generated/core-v1.ts";
import { ClusterRole, ClusterRoleBinding, Role, RoleBinding } from "../../src/model/generated/rbac-v1.ts";
import { actingAs, grant, may, rule, untilMay, userSubject } from "../support/access.ts";
import { behaviour, refusal } from "../support/behaviour.ts";

const RBAC = { apiGroups: [Role.group] };
const whoAmI = async (client) => (await client.create(SelfSubjectReview, { metadata: {} })).status.userInfo;

behaviour("a stranger sees only health and the version, and a bad token nothing", [], async ({ clientWith }) => {
  const stranger = clientWith({ token: undefined });
  expect(await stranger.request({ method: "GET", path: "/version" })).toMatchObject({ major: "1" });
  expect((await refusal(stranger.request({ method: "GET", path: "/apis" }))).message).toBe(
    'forbidden: User "system:anonymous" cannot get path "/apis"',
  );
  expect((await refusal(stranger.list(Namespace))).message).toBe(
    'namespaces is forbidden: User "system:anonymous" cannot list resource "namespaces" in API group "" at the cluster scope',
  );
  const status = await refusal(clientWith({ token: "nonsense" }).request({ method: "GET", path: "/version" }));
  expect(status).toMatchObject({ code: 401, reason: "Unauthorized", message: "Unauthorized" });
});

behaviour(
  "a role allows its verbs, names and subresources in its namespace, until it is unbound",
  [],
  async (tools) => {
    const { namespace, create, remove } = tools;
    await create(ConfigMap, { metadata: { name: "mine" } });
    const binding = await grant(tools, "ann", [
      rule(["get", "list"], ["configmaps"], { resourceNames: ["mine"] }),
      rule(["get"], ["pods/log"]),
      rule(["*"], ["*/scale"], { apiGroups: ["*"] }),
    ]);
    const ann = actingAs(tools, "ann");
    await ann.get(ConfigMap, { namespace, name: "mine" });
    expect((await ann.list(ConfigMap, { namespace, fieldSelector: "metadata.name=mine" })).items).toHaveLength(1);
    expect((await refusal(ann.list(ConfigMap, { namespace }))).code).toBe(403);
    expect((await refusal(ann.get(ConfigMap, { namespace: "default", name: "mine" }))).code).toBe(403);
    expect(await refusal(ann.get(Secret, { namespace, name: "mine" }))).toMatchObject({
      message: `secrets "mine" is forbidden: User "ann" cannot get resource "secrets" in API group "" in the namespace "${namespace}"`,
      details: { name: "mine", kind: "secrets" },
    });
    expect(await may(tools, "ann", { verb: "get", resource: "pods", subresource: "log" })).toBe(true);
    expect(await may(tools, "ann", { verb: "get", resource: "pods" })).toBe(false);
    expect(
      await may(tools, "ann", { verb: "patch", group: "apps", resource: "deployments", subresource: "scale" }),
    ).toBe(true);
    expect(await may(tools, "ann", { verb: "patch", group: "apps", resource: "deployments" })).toBe(false);

    await remove(RoleBinding, binding);
    await untilMay(tools, "ann", { verb: "get", resource: "configmaps", name: "mine" }, false);
  },
);

behaviour("view, edit and admin each add to the one before", [], async (tools) => {
  const asks = [
    { verb: "list", group: "apps", resource: "deployments" },
    { verb: "get", resource: "secrets" },
    { verb: "create", resource: "pods", subresource: "exec" },
    { verb: "create", group: Role.group, resource: "rolebindings" },
    { verb: "update", resource: "resourcequotas" },
  ];
  const answers = {};
  for (const name of ["view", "edit", "admin"]) {
    await tools.create(RoleBinding, {
      metadata: { name },
      roleRef: { kind: "ClusterRole", name },
      subjects: [userSubject(name)],
    });
    await untilMay(tools, name, asks[0]);
    answers[name] = await Promise.all(asks.map((ask) => may(tools, name, ask)));
  }
  expect(answers).toEqual({
    view: [true, false, false, false, false],
    edit: [true, true, true, false, false],
    admin: [true, true, true, true, false],
  });
});

behaviour(
  "a ClusterRole collects the rules of the roles that it selects",
  [],
  async ({ namespace, create, until, remove }) => {
    const labels = { feeds: namespace };
    const whole = await create(ClusterRole, {
      metadata: { name: namespace },
      aggregationRule: { clusterRoleSelectors: [{ matchLabels: labels }] },
    });
    const [pods, secrets] = [rule(["get"], ["pods"]), rule(["get"], ["secrets"])];
    const second = await create(ClusterRole, { metadata: { name: `${namespace}-b`, labels }, rules: [secrets, pods] });
    await create(ClusterRole, { metadata: { name: `${namespace}-a`, labels }, rules: [pods] });
    await until(ClusterRole, whole, ({ rules }) => rules?.map(({ resources }) => resources).join() === "pods,secrets");
    await remove(ClusterRole, second);
    expect((await until(ClusterRole, whole, ({ rules }) => rules?.length === 1)).rules).toEqual([pods]);
  },
);

behaviour("nobody grants what they do not hold, unless they may escalate or bind", [], async (tools) => {
  const { namespace } = tools;
  await grant(tools, "bob", [
    rule(["create", "patch"], ["roles", "rolebindings"], RBAC),
    rule(["get"], ["pods"]),
    rule(["get"], ["secrets"], { resourceNames: ["one"] }),
  ]);
  const bob = actingAs(tools, "bob");
  const makeRole = (name, ...rules) => bob.create(Role, { metadata: { namespace, name }, rules });
  const bind = (kind, name) =>
    bob.create(RoleBinding, { metadata: { namespace, name }, roleRef: { kind, name }, subjects: [userSubject("bob")] });

  const held = await makeRole("held", rule(["get"], ["pods"], { resourceNames: ["web"] }));
  await tools.eventually(() => bind("Role", "held"));
  expect((await refusal(makeRole("more", rule(["get", "list", "watch"], ["pods"])))).message).toBe(
    'roles.rbac.authorization.k8s.io "more" is forbidden: user "bob" (groups=["system:authenticated"]) is attempting to grant ' +
      'RBAC permissions not currently held:\n{APIGroups:[""], Resources:["pods"], Verbs:["list" "watch"]}',
  );
  for (const wider of [
    rule(["get"], ["secrets"]),
    rule(["*"], ["pods"]),
    rule(["get"], ["pods/log"]),
    rule(["get"], ["pods"], { apiGroups: ["*"] }),
  ]) {
    expect((await refusal(makeRole("more", wider))).code).toBe(403);
    expect((await refusal(bob.patch(Role, held.metadata, { rules: [wider] }))).code).toBe(403);
  }
  expect((await refusal(bind("ClusterRole", "admin"))).message).toContain("not currently held");
  expect((await refusal(bind("Role", "later"))).code).toBe(404);

  await grant(tools, "bob", [
    rule(["escalate"], ["roles"], RBAC),
    rule(["bind"], ["clusterroles"], { ...RBAC, resourceNames: ["view"] }),
  ]);
  await makeRole("more", rule(["*"], ["secrets"]));
  await bind("ClusterRole", "view");
  expect((await refusal(bind("ClusterRole", "edit"))).code).toBe(403);
});

behaviour("only a cluster administrator makes a role that aggregates", [], async (tools) => {
  const user = tools.namespace;
  await grant(tools, user, [rule(["create"], ["clusterroles"], RBAC)], [ClusterRole, ClusterRoleBinding]);
  const draft = { metadata: { name: user }, aggregationRule: { clusterRoleSelectors: [{}] } };
  expect((await refusal(actingAs(tools, user).create(ClusterRole, draft))).message).toContain(
    "must have cluster-admin privileges",
  );
});

behaviour("roles and bindings are defaulted and validated", [], async ({ create, patch }) => {
  const fields = async (request) => (await refusal(request)).details.causes.map(({ field }) => field);
  const metadata = { name: "a:b" };
  expect(await fields(create(Role, { metadata, rules: [{}, { verbs: ["get"], nonResourceURLs: ["/x"] }] }))).toEqual([
    "rules[0].verbs",
    "rules[0].apiGroups",
    "rules[0].resources",
    "rules[1].nonResourceURLs",
  ]);
  const roleRef = { kind: "Role", name: "r" };
  expect(
    await fields(
      create(ClusterRoleBinding, {
        metadata,
        roleRef,
        subjects: [
          { kind: "ServiceAccount", name: "s" },
          { kind: "Robot", name: "r" },
        ],
      }),
    ),
  ).toEqual(["roleRef.kind", "subjects[0].namespace", "subjects[1].kind"]);
  const binding = await create(RoleBinding, { metadata, roleRef, subjects: [userSubject("u")] });
  expect(binding).toMatchObject({ roleRef: { apiGroup: Role.group }, subjects: [{ apiGroup: Role.group }] });
  expect(await fields(patch(RoleBinding, binding, { roleRef: { name: "other" } }))).toEqual(["roleRef"]);
});

behaviour("impersonation takes a right to each part of the identity", [], async (tools) => {
  const { namespace, kubectl, clientWith } = tools;
  const shown = await kubectl("auth", "whoami", "--as=cy", "--as-group=a", "--as-group=b", "--as-uid=7", "-o=json");
  expect(JSON.parse(shown).status.userInfo).toEqual({
    username: "cy",
    uid: "7",
    groups: ["a", "b", "system:authenticated"],
  });
  const extra = clientWith({ headers: { "impersonate-user": "cy", "impersonate-extra-example.com%2fteam": "red" } });
  expect((await whoAmI(extra)).extra).toEqual({ "example.com/team": ["red"] });

  const token = (await kubectl("create", "token", "default")).trim();
  const as = (headers) => whoAmI(clientWith({ token, headers }));
  const other = { "impersonate-user": `system:serviceaccount:${namespace}:other` };
  expect((await refusal(as(other))).message).toContain('cannot impersonate resource "serviceaccounts"');
  await grant(tools, `system:serviceaccount:${namespace}:default`, [rule(["impersonate"], ["serviceaccounts"])]);
  expect((await as(other)).groups).toEqual([
    "system:serviceaccounts",
    `system:serviceaccounts:${namespace}`,
    "system:authenticated",
  ]);
  expect((await refusal(as({ "impersonate-user": "cy" }))).message).toContain('cannot impersonate resource "users"');
  expect((await refusal(as({ ...other, "impersonate-group": "system:masters" }))).message).toContain(
    'resource "groups"',
  );
  expect((await refusal(as({ ...other, "impersonate-uid": "1" }))).message).toContain('resource "uids"');
  expect((await refusal(as({ ...other, "impersonate-extra-a": "b" }))).message).toContain('resource "userextras/a"');
});

behaviour("access reviews agree with what happens", [166], async (tools) => {
  const { namespace, client } = tools;
  const user = `system:serviceaccount:${namespace}:default`;
  const binding = await grant(tools, user, [rule(["list"], ["configmaps"])]);
  const account = actingAs(tools, user);
  for (const [resource, allowed] of [
    [ConfigMap, true],
    [Pod, false],
  ]) {
    const resourceAttributes = { namespace, verb: "list", resource: resource.plural };
    const reviews = await Promise.all([
      client.create(SubjectAccessReview, { metadata: {}, spec: { user, resourceAttributes } }),
      client.create(LocalSubjectAccessReview, { metadata: { namespace }, spec: { user, resourceAttributes } }),
      account.create(SelfSubjectAccessReview, { metadata: {}, spec: { resourceAttributes } }),
    ]);
    const { name } = binding.metadata;
    const reason = allowed
      ? `RBAC: allowed by RoleBinding "${name}/${namespace}" of Role "${name}" to User "${user}"`
      : undefined;
    for (const { status } of reviews) expect(status).toEqual({ allowed, reason });
    expect(
      await account.list(resource, { namespace }).then(
        () => true,
        () => false,
      ),
    ).toBe(allowed);
  }
  const { status } = await account.create(SelfSubjectRulesReview, { metadata: {}, spec: { namespace } });
  expect(status.resourceRules).toContainEqual(rule(["list"], ["configmaps"]));
  expect(status.nonResourceRules.flatMap(({ nonResourceURLs }) => nonResourceURLs)).toContain("/version");
  const elsewhere = { user, resourceAttributes: { namespace: "default", verb: "get", resource: "pods" } };
  expect(
    (await refusal(client.create(LocalSubjectAccessReview, { metadata: { namespace }, spec: elsewhere }))).code,
  ).toBe(422);
  expect(await tools.kubectl("auth", "can-i", "list", "configmaps", `--as=${user}`)).toBe("yes\n");
});

behaviour("a role in a namespace reaches that Namespace, and no other object outside namespaces", [], async (tools) => {
  await grant(tools, "ann", [rule(["get", "list"], ["namespaces", "nodes"])]);
  const get = (rest) =>
    actingAs(tools, "ann").request({ method: "GET", path: `/api/v1/namespaces/${tools.namespace}${rest}` });
  expect((await get("")).metadata.name).toBe(tools.namespace);
  for (const rest of ["/namespaces", "/namespaces/default", "/nodes"])
    expect((await refusal(get(rest))).code).toBe(404);
});
