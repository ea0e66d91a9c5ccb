// What a behaviour test cannot see, or upstream does differently.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { startTestApi } from "../../../../test/support/api.ts";
import {
  ValidatingAdmissionPolicy as Policy,
  ValidatingAdmissionPolicyBinding as Binding,
} from "../../../model/generated/admissionregistration-v1.ts";
import { ConfigMap } from "../../../model/generated/core-v1.ts";

const EVERYTHING = { resourceRules: [{ operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"] }] };
const settings = { metadata: { namespace: "default", name: "settings" } };

async function serverWith(spec, validationActions = ["Deny"]) {
  const server = await startTestApi();
  onTestFinished(() => server.stop());
  const client = server.overHttp();
  await client.create(Policy, { metadata: { name: "p" }, spec: { matchConstraints: EVERYTHING, ...spec } });
  await client.create(Binding, { metadata: { name: "b" }, spec: { policyName: "p", validationActions } });
  return { client, dir: server.dir };
}

test("the Audit action and audit annotations reach the audit log", async () => {
  const { client, dir } = await serverWith(
    {
      validations: [{ expression: "true" }, { expression: "has(object.data)", message: "is empty" }],
      auditAnnotations: [
        { key: "name", valueExpression: "string(object.metadata.name)" },
        { key: "nothing", valueExpression: "null" },
      ],
    },
    ["Audit"],
  );
  await client.create(ConfigMap, settings);
  const { annotations } = await vi.waitFor(
    () => JSON.parse(readFileSync(join(dir, "audit.log"), "utf8").match(/^.*"settings".*$/m)[0]),
    { timeout: 60_000, interval: 5 },
  );
  expect(annotations["p/name"]).toBe("settings");
  expect(annotations).not.toHaveProperty(["p/nothing"]);
  expect(JSON.parse(annotations["validation.policy.admission.k8s.io/validation_failure"])).toEqual([
    { message: "is empty", policy: "p", binding: "b", expressionIndex: 1, validationActions: ["Audit"] },
  ]);
});

test("a policy that refuses everything holds from the next request, and can still be unbound", async () => {
  const { client } = await serverWith({ validations: [{ expression: "false" }] });
  await expect(client.create(ConfigMap, settings)).rejects.toThrow("failed expression: false");
  await client.delete(Binding, { name: "b" });
  await client.create(ConfigMap, settings);
});

test.each([
  [
    "an unknown kind of parameter",
    { paramKind: { apiVersion: "a.example.com/v1", kind: "A" } },
    "failed to find resource",
  ],
  ["a variable that reads itself", { variables: [{ name: "a", expression: "dyn(variables).a" }] }, "depends on itself"],
])("%s is a refusal that says so", async (_, spec, message) => {
  const { client } = await serverWith({ ...spec, validations: [{ expression: "dyn(variables).a == 1" }] });
  await expect(client.create(ConfigMap, settings)).rejects.toThrow(message);
});

/** Each costs 350,000. */
const checks = (count) => Array.from({ length: count }, (_, n) => `authorizer.path('/${n}').check('get').allowed()`);

test.for([
  ["validations", { validations: checks(29).map((expression) => ({ expression })) }],
  [
    "match conditions",
    {
      matchConditions: checks(8).map((expression, n) => ({ name: `c${n}`, expression })),
      validations: [{ expression: "true" }],
    },
  ],
])("a policy's %s share one budget", async ([, spec]) => {
  const { client } = await serverWith(spec);
  await expect(client.create(ConfigMap, settings)).rejects.toThrow("running out of cost budget");
});
