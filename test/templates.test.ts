import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { roleAggregationController } from "../src/controllers/role-aggregation/controller.ts";
import { templateInstanceController } from "../src/controllers/template-instance/controller.ts";
import { findCondition } from "../src/model/conditions.ts";
import { Job } from "../src/model/generated/batch-v1.ts";
import { ConfigMap, Namespace, Secret } from "../src/model/generated/core-v1.ts";
import { TemplateInstance } from "../src/model/generated/openshift-template-v1.ts";
import { RoleBinding } from "../src/model/generated/rbac-v1.ts";
import { generateValue } from "../src/model/templates/expression.ts";
import { runController } from "../src/reconcile/loop.ts";
import { startTestApi } from "./support/api.ts";
import { CHECKOUT, run } from "./support/cluster.ts";
import { until } from "./support/until.ts";

const CORPUS = join(CHECKOUT, "../shared/corpus");

let server, ann;
const oc = (args, input?) =>
  run(["oc", "--cache-dir", join(server.dir, "cache"), "-n", "shop", "--as=ann", "--as-group=staff", ...args], {
    env: { KUBECONFIG: server.kubeconfig },
    input: input && JSON.stringify(input),
  });
const process = (body) =>
  ann.request({ method: "POST", path: "/apis/template.openshift.io/v1/namespaces/shop/processedtemplates", body });
const object = (kind, name, rest = {}) => ({ apiVersion: "v1", kind, metadata: { name }, ...rest });
const binding = (role) => ({
  apiVersion: "rbac.authorization.k8s.io/v1",
  kind: "RoleBinding",
  metadata: { namespace: "shop", name: role },
  roleRef: { kind: "ClusterRole", name: role },
  subjects: [{ kind: "Group", name: "staff" }],
});
const key = (name) => ({ namespace: "shop", name });
const instantiate = (name, template, spec = {}) =>
  ann.create(TemplateInstance, { metadata: key(name), spec: { template, ...spec } });
const condition = (name, type) =>
  until(async () => {
    const found = findCondition((await ann.get(TemplateInstance, key(name))).status?.conditions, type);
    expect(found?.status).toBe("True");
    return found;
  });

beforeAll(async () => {
  server = await startTestApi();
  runController(roleAggregationController, server.loopEnvironment);
  runController(templateInstanceController, server.loopEnvironment);
  await server.client.create(Namespace, { metadata: { name: "shop" } });
  await server.client.create(RoleBinding, binding("admin"));
  ann = server.api.clientFor({ name: "ann", groups: ["system:authenticated", "staff"] });
  await until(() => Promise.all([TemplateInstance, Secret].map((kind) => ann.list(kind, { namespace: "shop" }))));
});
afterAll(() => server.stop());

test.each([
  ["user[A-Z0-9]{3}", /^user[A-Z0-9]{3}$/],
  ["[\\w]{255}", /^\w{255}$/],
  ["[\\a]{200}-[\\d]{4}", /^[a-zA-Z0-9]{200}-\d{4}$/],
  ["[\\A]{200}", /^[^a-zA-Z0-9\s]{200}$/],
  ["plain", /^plain$/],
])("the expression %s gives a value of its form", (expression, form) => {
  expect(generateValue(expression)).toMatch(form);
});

test("processing replaces references, adds labels, and gives old kinds their group", async () => {
  const processed = await process({
    message: "Open ${NAME}",
    labels: { app: "${NAME}" },
    parameters: [
      { name: "NAME", value: "web", generate: "expression", from: "[a-z]{9}" },
      { name: "COUNT", value: "3" },
      { name: "LITERAL", value: "${NAME} $&" },
    ],
    objects: [
      {
        ...object("DeploymentConfig", ""),
        metadata: { name: "${NAME}-${COUNT}", namespace: "fixed", labels: { app: "own", tier: "front" } },
        spec: { replicas: "${{COUNT}}", "${NAME}": ["${{NAME}}", "${LITERAL}", "${HOME}", "x${{COUNT}}"] },
      },
      { ...object("Service", ""), metadata: { namespace: "${NAME}" } },
    ],
  });
  expect(processed.message).toBe("Open web");
  expect(processed.objects).toEqual([
    {
      apiVersion: "apps.openshift.io/v1",
      kind: "DeploymentConfig",
      metadata: { name: "web-3", labels: { app: "web", tier: "front" } },
      spec: { replicas: 3, web: ["web", "${NAME} $&", "${HOME}", "x${{COUNT}}"] },
    },
    { apiVersion: "v1", kind: "Service", metadata: { namespace: "web", labels: { app: "web" } } },
  ]);
});

test.each([
  [{ parameters: [{ name: "A", required: true }] }, "parameter A is required"],
  [{ parameters: [{ name: "A", generate: "expression", from: "[a-z]{256}" }] }, "must be 1 to 255"],
  [{ parameters: [{ name: "A", generate: "expression", from: "[z-a]{2}" }] }, "z-a in [z-a] is neither"],
  [{ parameters: [{ name: "A", generate: "dice" }] }, 'Unsupported value: "dice"'],
  [{ parameters: [{ name: "A-B" }] }, "only letters, digits and underscores"],
  [{ objects: [{ metadata: {} }] }, "objects[0].kind"],
  [{ parameters: [{ name: "A", value: "x".repeat(2 ** 20) }], message: "${A}".repeat(17) }, "add up to over"],
])("a faulty template is refused with its cause (%#)", async (template, cause) => {
  await expect(process(template)).rejects.toThrow(cause);
});

test("oc stores a template that has the groupless apiVersion, and then uses it", async () => {
  const template = object("Template", "old", {
    parameters: [{ name: "NAME", required: true }],
    objects: [object("ConfigMap", "${NAME}")],
  });
  await oc(["create", "-f", "-"], template);
  await oc(["apply", "-f", "-"], { ...template, message: "Changed" });
  expect(await oc(["get", "template"])).toMatch(/old +1 \(1 blank\) +1/);
  expect(await oc(["process", "old", "NAME=one", "-o", "name"])).toBe("configmap/one\n");
  expect(await oc(["new-app", "--template=old", "-p", "NAME=two"])).toMatch(/Changed[^]*configmap "two" created/);
  const stored = JSON.parse(await oc(["get", "template", "old", "-o", "json"]));
  expect(await oc(["new-app", "-f", "-", "-p", "NAME=three"], stored)).toContain('configmap "three" created');
});

test("an instance takes values from its Secret, waits for readiness, and takes its objects with it", async () => {
  await ann.create(Secret, { metadata: key("values"), stringData: { NAME: "chosen" } });
  const job = {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name: "setup", annotations: { "template.alpha.openshift.io/wait-for-ready": "true" } },
    spec: { template: { spec: { restartPolicy: "Never", containers: [{ name: "main", image: "setup" }] } } },
  };
  const template = { parameters: [{ name: "NAME" }], objects: [object("ConfigMap", "${NAME}"), job] };
  const { metadata } = await instantiate("app", template, { secret: { name: "values" } });
  expect((await condition("app", "Waiting")).message).toBe("Job setup is not ready");
  expect((await ann.get(ConfigMap, key("chosen"))).metadata.labels).toEqual({
    "template.openshift.io/template-instance-owner": metadata.uid,
  });

  const conditions = ["SuccessCriteriaMet", "Complete"].map((type) => ({ type, status: "True" }));
  const status = { conditions, startTime: metadata.creationTimestamp, completionTime: metadata.creationTimestamp };
  await server.client.patch(Job, key("setup"), { status }, { subresource: "status" });
  await condition("app", "Ready");

  await ann.delete(TemplateInstance, key("app"));
  await until(async () => expect(await ann.find(TemplateInstance, key("app"))).toBeUndefined());
  expect([await ann.find(ConfigMap, key("chosen")), await ann.find(Job, key("setup"))]).toEqual([undefined, undefined]);
});

test("an instance can do no more than its requester", async () => {
  await instantiate("outside", { objects: [object("ConfigMap", "first"), object("Namespace", "mine")] });
  expect((await condition("outside", "InstantiateFailure")).message).toContain('"ann" cannot create namespaces');
  expect(await ann.find(ConfigMap, key("first"))).toBeUndefined();

  await instantiate("upward", { objects: [binding("cluster-admin")] });
  expect((await condition("upward", "InstantiateFailure")).message).toContain("not currently held");

  for (const requester of [{ username: "bob" }, { username: "ann", groups: ["system:masters"] }])
    await expect(instantiate("other", {}, { requester })).rejects.toThrow("cannot assign");
});

test.skipIf(!existsSync(CORPUS))("every template in the corpus processes and applies", async () => {
  const templates = readdirSync(CORPUS, { recursive: true })
    .filter((path) => path.endsWith(".json"))
    .map((path) => JSON.parse(readFileSync(join(CORPUS, path), "utf8")))
    .filter(({ kind }) => kind === "Template");
  expect(templates.length).toBeGreaterThan(10);
  const items = [];
  for (const [i, template] of templates.entries()) {
    const namespace = `corpus-${i}`;
    const { objects } = await process({ ...template, apiVersion: undefined, metadata: {} });
    items.push(object("Namespace", namespace));
    items.push(...objects.map((each) => ({ ...each, metadata: { ...each.metadata, namespace } })));
  }
  const applied = await run(["oc", "--cache-dir", join(server.dir, "cache"), "apply", "-f", "-"], {
    env: { KUBECONFIG: server.kubeconfig },
    input: JSON.stringify({ apiVersion: "v1", kind: "List", items }),
  });
  expect(applied.match(/ created$/gm)).toHaveLength(items.length);
});
