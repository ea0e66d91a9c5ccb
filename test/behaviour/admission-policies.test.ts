import { expect } from "vitest";
import { pathOf } from "../../src/client/client.ts";
import { FAILING, REFUSED, TRUE } from "../../src/model/cel/expressions.suite.ts";
import {
  ValidatingAdmissionPolicy as Policy,
  ValidatingAdmissionPolicyBinding as Binding,
} from "../../src/model/generated/admissionregistration-v1.ts";
import { Deployment, ReplicaSet } from "../../src/model/generated/apps-v1.ts";
import { Secret } from "../../src/model/generated/core-v1.ts";
import { ClusterRole, ClusterRoleBinding, RoleBinding } from "../../src/model/generated/rbac-v1.ts";
import { behaviour, podSpec, refusal } from "../support/behaviour.ts";
import { define } from "../support/custom-resources.ts";

const DRY = { dryRun: "All" };

/** Matches writes of these kinds in one namespace alone. */
function constraints(namespace, ...resources) {
  return {
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
    resourceRules: resources.map(({ group, version, plural }) => ({
      operations: ["CREATE", "UPDATE"],
      apiGroups: [group],
      apiVersions: [version],
      resources: [plural],
    })),
  };
}

/** A policy on the Secrets of the test's namespace, unless the spec says otherwise, and a binding. Both are named like it. */
async function enforce({ create, namespace }, spec, binding = {}) {
  const metadata = { name: namespace };
  await create(Policy, { metadata, spec: { matchConstraints: constraints(namespace, Secret), ...spec } });
  await create(Binding, { metadata, spec: { policyName: namespace, validationActions: ["Deny"], ...binding } });
}

const secret = (name, metadata) => ({ metadata: { name, ...metadata } });
const fieldsOf = (status) => [...new Set(status.details.causes.map(({ field }) => field))].toSorted();

function workload(name, replicas) {
  const labels = { app: name };
  return {
    metadata: { name },
    spec: { replicas, selector: { matchLabels: labels }, template: { metadata: { labels }, spec: podSpec() } },
  };
}

behaviour("a bound policy refuses a Deployment, and leaves other kinds and namespaces alone", [89], async (tools) => {
  const { create, namespace, eventually, createNamespace } = tools;
  await enforce(tools, {
    matchConstraints: constraints(namespace, Deployment),
    validations: [
      { expression: "object.spec.replicas > 1", messageExpression: "'wants ' + string(object.spec.replicas)" },
      { expression: "object.spec.replicas < 5", message: "too many", reason: "Forbidden" },
      { expression: "object.spec.replicas != 3 " },
      { expression: `namespaceObject.metadata.name == '${namespace}' && request.namespace == '${namespace}'` },
      { expression: "request.operation == 'CREATE' && request.kind.kind == 'Deployment' && oldObject == null" },
    ],
  });
  const denied = `ValidatingAdmissionPolicy '${namespace}' with binding '${namespace}' denied request:`;
  const attempt = (replicas) => refusal(create(Deployment, workload("web", replicas), DRY));
  expect(await eventually(() => attempt(1))).toMatchObject({
    code: 422,
    reason: "Invalid",
    message: `deployments.apps "web" is forbidden: ${denied} wants 1`,
    details: { causes: [{ message: `${denied} wants 1` }] },
  });
  expect(await attempt(9)).toMatchObject({ code: 403, message: expect.stringContaining(`${denied} too many`) });
  expect((await attempt(3)).message).toContain(`${denied} failed expression: object.spec.replicas != 3`);
  await create(Deployment, workload("web", 2), DRY);
  await create(ReplicaSet, workload("web", 1), DRY);
  await create(
    Deployment,
    { ...workload("web", 1), metadata: { name: "web", namespace: await createNamespace() } },
    DRY,
  );
});

behaviour("variables build on each other, and one that is not read cannot fail", [86], async (tools) => {
  const { create, namespace, eventually } = tools;
  await enforce(tools, {
    matchConstraints: constraints(namespace, Deployment),
    variables: [
      { name: "replicas", expression: "object.spec.replicas" },
      { name: "odd", expression: "variables.replicas % 2 == 1" },
      { name: "broken", expression: "object.nothing == 1" },
    ],
    validations: [{ expression: "variables.odd" }, { expression: "variables.replicas < 5 || variables.broken" }],
  });
  const attempt = (replicas) => create(Deployment, workload("web", replicas), DRY);
  expect((await eventually(() => refusal(attempt(2)))).message).toContain("failed expression: variables.odd");
  await attempt(3);
  expect((await refusal(attempt(5))).message).toContain('variable "broken" fails to evaluate: no such key: nothing');
});

// Upstream learns of a new kind within 30 s.
behaviour(
  "a policy is evaluated for each parameter that its binding selects",
  [],
  async (tools) => {
    const { create, eventually } = tools;
    const Ban = await define(tools, { kind: "Ban" });
    await enforce(
      tools,
      {
        paramKind: { apiVersion: `${Ban.group}/v1`, kind: "Ban" },
        validations: [
          {
            expression: "object.metadata.name != params.data.banned",
            messageExpression: "'by ' + params.metadata.name",
          },
        ],
      },
      { paramRef: { selector: { matchLabels: { role: "ban" } }, parameterNotFoundAction: "Deny" } },
    );
    const expectRefusal = (name, text) =>
      eventually(async () => expect((await refusal(create(Secret, secret(name), DRY))).message).toContain(text));
    await expectRefusal("a", "failed to configure binding: no params found");
    for (const name of ["a", "b"])
      await create(Ban, { metadata: { name: `no-${name}`, labels: { role: "ban" } }, data: { banned: name } });
    await expectRefusal("a", "by no-a");
    await expectRefusal("b", "by no-b");
    await create(Secret, secret("c"), DRY);
  },
  { timeout: 90_000 },
);

behaviour(
  "match conditions and the binding's selector narrow a policy, and Ignore forgives its errors",
  [],
  async (tools) => {
    const { create, eventually, patch, namespace } = tools;
    await enforce(
      tools,
      {
        matchConditions: [{ name: "not-skipped", expression: "object.metadata.name != 'skip'" }],
        validations: [{ expression: "object.metadata.annotations.ok == 'yes'" }],
      },
      { matchResources: { objectSelector: { matchLabels: { checked: "yes" } } } },
    );
    const labels = { checked: "yes" };
    const { message } = await eventually(() => refusal(create(Secret, secret("a", { labels }), DRY)));
    expect(message).toContain(
      "expression 'object.metadata.annotations.ok == 'yes'' resulted in error: no such key: annotations",
    );
    await create(Secret, secret("skip", { labels }), DRY);
    await create(Secret, secret("a"), DRY);
    await patch(Policy, namespace, { spec: { failurePolicy: "Ignore" } });
    await eventually(() => create(Secret, secret("a", { labels }), DRY));
    await refusal(create(Secret, secret("a", { labels, annotations: { ok: "no" } }), DRY));
  },
);

behaviour("a policy can ask the authorizer, and compare an object with its past", [], async (tools) => {
  const { create, eventually, namespace, patch } = tools;
  const may = (account) =>
    `authorizer.serviceAccount(request.namespace, '${account}').group('').resource('pods').namespace(request.namespace).check('get').allowed()`;
  await create(ClusterRole, {
    metadata: { name: namespace },
    rules: [{ verbs: ["get"], apiGroups: [""], resources: ["pods"] }],
  });
  await create(RoleBinding, {
    metadata: { name: "reader" },
    roleRef: { apiGroup: ClusterRole.group, kind: "ClusterRole", name: namespace },
    subjects: [{ kind: "ServiceAccount", name: "reader", namespace }],
  });
  await create(Secret, secret("a", { labels: { tier: "one" } }));
  await enforce(tools, {
    validations: [
      { expression: `${may("reader")} && !${may("other")}` },
      {
        expression:
          "authorizer.requestResource.check('delete').allowed() && authorizer.path('/healthz').check('get').allowed()",
      },
      { expression: "object.metadata.labels.tier == oldObject.metadata.labels.tier", message: "the tier is fixed" },
    ],
  });
  await eventually(async () => {
    const { message } = await refusal(patch(Secret, "a", { metadata: { labels: { tier: "two" } } }, DRY));
    expect(message).toContain("the tier is fixed");
  });
  await patch(Secret, "a", { metadata: { labels: { more: "yes" } } });
});

behaviour("only someone who can read parameters may point a policy at them", [], async (tools) => {
  const { create, eventually, namespace: name, clientWith } = tools;
  const rules = [{ verbs: ["create"], apiGroups: [Policy.group], resources: [Policy.plural, Binding.plural] }];
  await create(ClusterRole, { metadata: { name }, rules });
  await create(ClusterRoleBinding, {
    metadata: { name },
    roleRef: { apiGroup: ClusterRole.group, kind: "ClusterRole", name },
    subjects: [{ kind: "User", name }],
  });
  const author = clientWith({ headers: { "impersonate-user": name } });
  const spec = { matchConstraints: constraints(name, Secret), validations: [{ expression: "true" }] };
  await eventually(() => author.create(Policy, { metadata: { name }, spec }, DRY));
  const policy = { metadata: { name }, spec: { ...spec, paramKind: { apiVersion: "v1", kind: "Secret" } } };
  expect(fieldsOf(await refusal(author.create(Policy, policy, DRY)))).toEqual(["spec.paramKind"]);
  await create(Policy, policy);
  const paramRef = { name: "a", namespace: name, parameterNotFoundAction: "Deny" };
  const binding = { metadata: { name }, spec: { policyName: name, validationActions: ["Deny"], paramRef } };
  expect(fieldsOf(await refusal(author.create(Binding, binding, DRY)))).toEqual(["spec.paramRef"]);
});

behaviour("the table of expressions holds, and Warn lets the request through", [], async (tools) => {
  const { create, eventually, namespace, clientWith } = tools;
  const failing = FAILING.map(([expression]) => expression);
  const validations = [...TRUE, ...failing].map((expression) => ({ expression }));
  await enforce(tools, { validations }, { validationActions: ["Warn"] });
  const warnings = [];
  const warned = clientWith({ onWarning: (text) => warnings.push(text) });
  await eventually(async () => {
    await warned.create(Secret, secret("a", { namespace }), DRY);
    expect(warnings).not.toEqual([]);
  });
  expect(warnings[0]).toContain(
    `Validation failed for ValidatingAdmissionPolicy '${namespace}' with binding '${namespace}': `,
  );
  expect(warnings).toEqual(FAILING.map(([, message]) => expect.stringContaining(message)));

  const spec = {
    matchConstraints: constraints(namespace, Secret),
    validations: REFUSED.map(([expression]) => ({ expression })),
  };
  const { details } = await refusal(create(Policy, { metadata: { name: "refused" }, spec }, DRY));
  expect(details.causes.map(({ message }) => message)).toEqual(
    REFUSED.map(([, text]) => expect.stringContaining(text)),
  );
});

behaviour("a policy's status reports expressions that do not suit the kinds it matches", [], async (tools) => {
  const { create, until, patch, namespace: name } = tools;
  const validations = [
    { expression: "object.spec.replicas > '1'" },
    { expression: "object.spec.replicas > 1", messageExpression: "'has ' + object.spec.replicaz" },
  ];
  await create(Policy, { metadata: { name }, spec: { matchConstraints: constraints(name, Deployment), validations } });
  const { status } = await until(Policy, name, (policy) => policy.status?.observedGeneration === 1);
  expect(status.typeChecking.expressionWarnings).toEqual([
    {
      fieldRef: "spec.validations[0].expression",
      warning: expect.stringMatching(
        /^apps\/v1, Kind=Deployment: .*no matching overload for '_>_' applied to '\(int, string\)'/,
      ),
    },
    {
      fieldRef: "spec.validations[1].messageExpression",
      warning: expect.stringContaining("undefined field 'replicaz'"),
    },
  ]);
  await patch(Policy, name, { spec: { validations: [{ expression: "object.spec.replicas > 1" }] } });
  const mended = await until(Policy, name, (policy) => policy.status.observedGeneration === 2);
  expect(mended.status.typeChecking?.expressionWarnings).toBeUndefined();
});

behaviour("mistakes in policies and bindings are named by field", [], async ({ create, namespace }) => {
  const refused = async (resource, spec) =>
    fieldsOf(await refusal(create(resource, { metadata: { name: namespace }, spec }, DRY)));
  expect(await refused(Policy, {})).toEqual(["spec.auditAnnotations", "spec.matchConstraints", "spec.validations"]);
  expect(
    await refused(Policy, {
      matchConstraints: {},
      matchConditions: [{ name: "a", expression: "params.a == 1" }],
      variables: [
        { name: "a-b", expression: "variables.later" },
        { name: "later", expression: "1" },
      ],
      validations: [
        { expression: "object.ok", message: "a\nb", reason: "Teapot" },
        { expression: "request.nothing == 1", messageExpression: "authorizer.path('/').check('get').reason()" },
      ],
      auditAnnotations: [{ key: "a b", valueExpression: "variables.later" }],
    }),
  ).toEqual([
    "spec.auditAnnotations[0].key",
    "spec.auditAnnotations[0].valueExpression",
    "spec.matchConditions[0].expression",
    "spec.matchConstraints.resourceRules",
    "spec.validations[0].expression",
    "spec.validations[0].message",
    "spec.validations[0].reason",
    "spec.validations[1].expression",
    "spec.validations[1].messageExpression",
    "spec.variables[0].expression",
    "spec.variables[0].name",
  ]);
  expect(await refused(Binding, { paramRef: {}, validationActions: ["Deny", "Warn"] })).toEqual([
    "spec.paramRef",
    "spec.paramRef.parameterNotFoundAction",
    "spec.policyName",
    "spec.validationActions",
  ]);
});

const OPERATIONS = [
  {
    resource: Policy,
    row: 87,
    specFor: (name) => ({ matchConstraints: constraints(name, Secret), validations: [{ expression: "true" }] }),
    defaults: {
      failurePolicy: "Fail",
      matchConstraints: { matchPolicy: "Equivalent", objectSelector: {}, resourceRules: [{ scope: "*" }] },
    },
    change: { failurePolicy: "Ignore" },
    table: /VALIDATIONS +PARAMKIND +AGE\n\S+ +1 +<unset> /,
  },
  {
    resource: Binding,
    row: 88,
    specFor: () => ({
      policyName: "none",
      validationActions: ["Deny"],
      matchResources: {},
      paramRef: { name: "a", parameterNotFoundAction: "Allow" },
    }),
    defaults: { matchResources: { matchPolicy: "Equivalent", namespaceSelector: {}, objectSelector: {} } },
    change: { validationActions: ["Warn"] },
    table: /POLICYNAME +PARAMREF +AGE\n\S+ +none +\*\/a /,
  },
];

for (const { resource, row, specFor, defaults, change, table } of OPERATIONS) {
  behaviour(`a ${resource.kind} is discovered, written, listed, watched and deleted`, [row], async (tools) => {
    const { client, create, get, patch, edit, remove, until, untilGone, kubectl, namespace: name } = tools;
    const { resources } = await client.request({ method: "GET", path: `/apis/${resource.group}/v1` });
    expect(resources).toContainEqual(expect.objectContaining({ name: resource.plural, namespaced: false }));
    const selection = { labelSelector: `test=${name}` };
    for (const suffix of ["", "-b"])
      await create(resource, { metadata: { name: name + suffix, labels: { test: name } }, spec: specFor(name) });
    expect((await get(resource, name)).spec).toMatchObject(defaults);
    expect((await client.list(resource, selection)).items).toHaveLength(2);
    expect(await kubectl("get", resource.plural, name)).toMatch(table);

    const watched = until(resource, name, ({ metadata }) => metadata.annotations?.updated);
    expect(await patch(resource, name, { spec: change })).toMatchObject({ metadata: { generation: 2 }, spec: change });
    await edit(resource, name, ({ metadata }) => (metadata.annotations = { updated: "yes" }));
    expect((await watched).metadata.generation).toBe(2);
    if (resource === Policy) {
      const condition = {
        type: "Seen",
        status: "True",
        reason: "Test",
        message: "",
        lastTransitionTime: "2024-01-01T00:00:00Z",
      };
      const status = { subresource: "status" };
      await patch(resource, name, { status: { conditions: [condition] } }, status);
      await edit(resource, name, (policy) => policy.status.conditions.push({ ...condition, type: "Again" }), status);
      const read = await client.request({ method: "GET", path: pathOf(resource, { name }, "status") });
      expect(read.status.conditions.map(({ type }) => type)).toEqual(["Seen", "Again"]);
    }
    await remove(resource, name);
    await untilGone(resource, name);
    await client.request({ method: "DELETE", path: pathOf(resource, {}), query: selection });
    expect((await client.list(resource, selection)).items).toEqual([]);
  });
}
