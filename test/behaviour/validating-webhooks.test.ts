import { expect } from "vitest";
import {
  MutatingWebhookConfiguration,
  ValidatingWebhookConfiguration,
} from "../../src/model/generated/admissionregistration-v1.ts";
import { CustomResourceDefinition } from "../../src/model/generated/apiextensions-v1.ts";
import { Deployment } from "../../src/model/generated/apps-v1.ts";
import { HorizontalPodAutoscaler as AutoscalerV1 } from "../../src/model/generated/autoscaling-v1.ts";
import { HorizontalPodAutoscaler as AutoscalerV2 } from "../../src/model/generated/autoscaling-v2.ts";
import { ConfigMap, Pod, Secret } from "../../src/model/generated/core-v1.ts";
import { marked, MARKED, register, ruleFor } from "../support/admission.ts";
import { behaviour, podSpec, refusal } from "../support/behaviour.ts";
import { define, definitionOf, groupOf } from "../support/custom-resources.ts";
import { scaledToZero, scaleTargetRef, unscheduled } from "../support/drafts.ts";
import { patched } from "../support/webhook.ts";

const deny = (message, rest) => ({ allowed: false, status: { message, ...rest } });
const onConfigMaps = (operations) => ({
  rules: [ruleFor(ConfigMap, operations)],
  objectSelector: { matchLabels: MARKED },
});
const never = () => new Promise(() => {});
const DENIED = 'admission webhook "hook-0.example.com" denied the request';
const FAILED = 'Internal error occurred: failed calling webhook "hook-0.example.com": ';

behaviour("discovery lists both kinds of webhook configuration", [14], async ({ client }) => {
  const read = (path) => client.request({ method: "GET", path });
  const group = { name: "admissionregistration.k8s.io", preferredVersion: { version: "v1" } };
  expect((await read("/apis")).groups.find(({ name }) => name === group.name)).toMatchObject(group);
  expect(await read(`/apis/${group.name}`)).toMatchObject(group);
  expect((await read(`/apis/${group.name}/v1`)).resources.map(({ name }) => name)).toEqual(
    expect.arrayContaining([MutatingWebhookConfiguration.plural, ValidatingWebhookConfiguration.plural]),
  );
});

behaviour("a webhook refuses pods and ConfigMaps, in the namespaces that it selects", [11], async (t) => {
  await register(t, [
    { ...onConfigMaps(["CREATE", "UPDATE"]), answer: ({ object }) => object.data?.bad && deny("no", { code: 403 }) },
    { rules: [ruleFor(Pod)], answer: () => ({ allowed: false }) },
  ]);
  expect(await refusal(t.create(ConfigMap, marked("a", { bad: "1" })))).toMatchObject({
    code: 403,
    message: `${DENIED}: no`,
  });
  expect(await refusal(t.create(Pod, { metadata: { name: "p" }, spec: unscheduled }))).toMatchObject({
    code: 400,
    message: 'admission webhook "hook-1.example.com" denied the request without explanation',
  });
  await t.create(ConfigMap, marked("a"));
  await expect(t.patch(ConfigMap, "a", { data: { bad: "1" } })).rejects.toThrow(DENIED);
  // An object cannot slip out of the selector in the write that is refused.
  await expect(t.patch(ConfigMap, "a", { metadata: { labels: null }, data: { bad: "1" } })).rejects.toThrow(DENIED);
  await t.create(ConfigMap, { metadata: { name: "unmarked" }, data: { bad: "1" } });
  const namespace = await t.createNamespace();
  await t.create(ConfigMap, { metadata: { namespace, name: "a", labels: MARKED }, data: { bad: "1" } });
});

behaviour("a review says who asks for what, in either version, and its warnings reach the client", [], async (t) => {
  const { seenBy } = await register(t, [
    { ...onConfigMaps(["*"]), answer: () => ({ allowed: true, warnings: ["mind this"] }) },
    {
      ...onConfigMaps(["CREATE"]),
      admissionReviewVersions: ["v9", "v1beta1", "v1"],
      answer: () => ({ allowed: true, uid: "" }),
    },
  ]);
  const warnings = [];
  const client = t.clientWith({ onWarning: (warning) => warnings.push(warning) });
  await client.create(
    ConfigMap,
    { metadata: { namespace: t.namespace, name: "a", labels: MARKED } },
    { dryRun: "All" },
  );
  expect(warnings).toEqual(["mind this"]);
  await t.create(ConfigMap, marked("a"));
  await t.remove(ConfigMap, "a", { propagationPolicy: "Background" });

  const kind = { group: "", version: "v1", kind: "ConfigMap" };
  const resource = { group: "", version: "v1", resource: "configmaps" };
  const common = { kind, requestKind: kind, resource, requestResource: resource, namespace: t.namespace, name: "a" };
  const userInfo = { groups: expect.arrayContaining(["system:authenticated"]) };
  const object = { metadata: marked("a").metadata, kind: "ConfigMap", apiVersion: "v1" };
  expect(seenBy(0)).toMatchObject([
    { ...common, userInfo, operation: "CREATE", dryRun: true, object, oldObject: null, options: { dryRun: ["All"] } },
    { operation: "CREATE", dryRun: false, options: { kind: "CreateOptions" } },
    { ...common, operation: "DELETE", object: null, oldObject: object, options: { propagationPolicy: "Background" } },
  ]);
  expect(seenBy(1)[0].reviewVersion).toBe("admission.k8s.io/v1beta1");
});

behaviour("a webhook sees subresources only if it names them, and other versions in its own", [], async (t) => {
  const { seenBy } = await register(t, [
    { rules: [ruleFor(Deployment, ["UPDATE"], "/scale")] },
    { rules: [ruleFor(AutoscalerV1)] },
    { rules: [ruleFor(AutoscalerV1)], matchPolicy: "Exact" },
    { rules: [{ ...ruleFor(AutoscalerV2), scope: "Cluster" }] },
    { rules: [{ ...ruleFor({ group: "*", version: "*", plural: "*" }, ["UPDATE"]), scope: "Namespaced" }] },
  ]);
  await t.create(Deployment, { metadata: { name: "d" }, spec: scaledToZero });
  await t.patch(Deployment, "d", { spec: { replicas: 2 } }, { subresource: "scale", dryRun: "All" });
  expect(seenBy(0)[0]).toMatchObject({
    subResource: "scale",
    kind: { group: "autoscaling", kind: "Scale" },
    object: { spec: { replicas: 2 } },
  });
  await t.create(AutoscalerV2, { metadata: { name: "h" }, spec: { scaleTargetRef, maxReplicas: 2 } });
  expect(seenBy(1)).toMatchObject([
    {
      kind: { version: "v1" },
      requestKind: { version: "v2" },
      object: { spec: { targetCPUUtilizationPercentage: 80 } },
    },
  ]);
  expect([...seenBy(2), ...seenBy(3), ...seenBy(4).filter(({ subResource }) => subResource)]).toEqual([]);
});

behaviour("validating webhooks are asked at once", [], async (t) => {
  let release;
  const bothAsked = new Promise((resolve) => (release = () => resolve({ allowed: true })));
  const { seenBy } = await register(t, [
    { ...onConfigMaps(), answer: () => bothAsked },
    { ...onConfigMaps(), answer: () => release() },
  ]);
  await t.create(ConfigMap, marked("a"));
  expect([seenBy(0).length, seenBy(1).length]).toEqual([1, 1]);
});

behaviour("a webhook refuses to let a client attach to a pod", [9], async (t) => {
  const { seenBy } = await register(t, [
    { rules: [ruleFor(Pod, ["CONNECT"], "/attach")], answer: () => deny("hands off") },
  ]);
  await t.untilReady(await t.create(Pod, { metadata: { name: "p" }, spec: podSpec({ stdin: true }) }));
  await expect(t.kubectl("attach", "p", "-i", "-c", "main")).rejects.toThrow(`${DENIED}: hands off`);
  expect(seenBy(0)[0]).toMatchObject({
    name: "p",
    object: { kind: "PodAttachOptions", stdin: true, container: "main" },
  });
  expect(await t.exec("p", "echo", "in")).toBe("in\n");
});

behaviour("a webhook refuses the creation, update and deletion of custom objects", [10], async (t) => {
  const widgets = await define(t);
  const answer = ({ operation, object, oldObject }) =>
    (object ?? oldObject).refuse === operation ? deny(operation) : undefined;
  await register(t, [{ rules: [ruleFor(widgets, ["*"])], answer }]);
  await expect(t.create(widgets, { metadata: { name: "w" }, refuse: "CREATE" })).rejects.toThrow(`${DENIED}: CREATE`);
  await t.create(widgets, { metadata: { name: "w" }, refuse: "DELETE" });
  await expect(t.patch(widgets, "w", { refuse: "UPDATE" })).rejects.toThrow(`${DENIED}: UPDATE`);
  await expect(t.remove(widgets, "w")).rejects.toThrow(`${DENIED}: DELETE`);
  await expect(t.client.deleteAll(widgets, { namespace: t.namespace })).rejects.toThrow(`${DENIED}: DELETE`);
  await t.patch(widgets, "w", { refuse: "nothing" });
  await t.remove(widgets, "w");
});

behaviour("a webhook refuses a CustomResourceDefinition", [12], async (t) => {
  const labels = { suite: t.namespace };
  await register(t, [
    { rules: [ruleFor(CustomResourceDefinition)], objectSelector: { matchLabels: labels }, answer: () => deny("no") },
  ]);
  const { metadata, spec } = definitionOf(groupOf(t));
  await expect(t.create(CustomResourceDefinition, { metadata: { ...metadata, labels }, spec })).rejects.toThrow(DENIED);
});

behaviour("a slow webhook is given its time, and then fails as its policy says", [13], async (t) => {
  const slow = (name, rest) => ({
    rules: [ruleFor(ConfigMap)],
    objectSelector: { matchLabels: { name } },
    timeoutSeconds: 1,
    answer: never,
    ...rest,
  });
  const late = () => new Promise((resolve) => setTimeout(resolve, 1500, deny("late")));
  await register(t, [
    slow("closed"),
    slow("open", { failurePolicy: "Ignore" }),
    slow("patient", { timeoutSeconds: undefined, answer: late }),
  ]);
  const [closed, open, patient] = await Promise.allSettled(
    ["closed", "open", "patient"].map((name) => t.create(ConfigMap, marked(name, {}, { name }))),
  );
  expect(closed.reason.message).toMatch(/failed calling webhook "hook-0.example.com": .*\?timeout=1s/);
  expect(open.status).toBe("fulfilled");
  expect(patient.reason.message).toContain("denied the request: late");
});

const BROKEN = [
  [
    "cannot be reached",
    [24],
    (t) => ({ clientConfig: { service: { namespace: t.namespace, name: "absent" } } }),
    "absent",
  ],
  ["answers another request", [], () => ({ answer: () => ({ allowed: true, uid: "other" }) }), "expected response.uid"],
  ["validates with a patch", [], () => ({ answer: () => patched() }), "may not return response.patch"],
  ["answers with an error", [], () => ({ answer: () => Promise.reject(new Error("out of order")) }), "out of order"],
];

for (const [fault, rows, webhookOf, cause] of BROKEN) {
  behaviour(`a webhook that ${fault} refuses what it matches, and nothing else`, rows, async (t) => {
    await register(t, [{ ...onConfigMaps(), ...webhookOf(t) }]);
    const { code, message } = await refusal(t.create(ConfigMap, marked("a")));
    expect(code).toBe(500);
    expect(message).toContain(FAILED);
    expect(message).toContain(cause);
    await t.create(Secret, marked("a"));
  });
}

behaviour("a webhook whose certificate another authority signed is told nothing", [], async (t) => {
  const other = await register(t, []);
  await register(t, [
    { ...onConfigMaps(), clientConfig: { ...other.clientConfigFor("/9"), caBundle: btoa(t.settings.caCert) } },
  ]);
  await expect(t.create(ConfigMap, marked("a"))).rejects.toThrow(/failed calling webhook.*certificate/);
  expect(other.seenBy(9)).toEqual([]);
});

const KINDS = [
  [ValidatingWebhookConfiguration, [4, 6]],
  [MutatingWebhookConfiguration, [3, 5]],
];

for (const [resource, rows] of KINDS) {
  behaviour(`a ${resource.kind} applies as it is updated, patched, listed and deleted`, rows, async (t) => {
    const answer = () =>
      resource === MutatingWebhookConfiguration
        ? patched({ op: "add", path: "/data", value: { by: "hook" } })
        : deny("no");
    const { configuration } = await register(t, [{ ...onConfigMaps(), answer }], resource);
    const isInForce = () =>
      t.create(ConfigMap, marked("a"), { dryRun: "All" }).then(
        ({ data }) => data?.by === "hook",
        ({ message }) => message.includes(DENIED),
      );
    const until = (expected) => t.eventually(async () => expect(await isInForce()).toBe(expected));
    await until(true);
    await t.edit(resource, configuration, ({ webhooks }) => (webhooks[0].rules[0].operations = ["UPDATE"]));
    await until(false);
    await t.patch(
      resource,
      configuration,
      [{ op: "replace", path: "/webhooks/0/rules/0/operations", value: ["CREATE"] }],
      { type: "json" },
    );
    await until(true);
    const selection = { labelSelector: `suite=${t.namespace}` };
    expect((await t.client.list(resource, selection)).items).toMatchObject([{ metadata: { generation: 3 } }]);
    await t.client.deleteAll(resource, selection);
    await until(false);
  });
}

behaviour("no webhook is asked about webhook configurations", [21], async (t) => {
  const labels = { guarded: t.namespace };
  const guard = {
    rules: KINDS.map(([resource]) => ruleFor(resource, ["*"])),
    objectSelector: { matchLabels: labels },
    answer: () => deny("no"),
  };
  for (const [resource] of KINDS) await register(t, [guard], resource);
  for (const [resource] of KINDS) {
    await t.create(resource, { metadata: { name: t.namespace, labels } });
    await t.remove(resource, t.namespace);
    expect((await refusal(t.get(resource, t.namespace))).code).toBe(404);
  }
});
