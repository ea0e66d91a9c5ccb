import { expect } from "vitest";
import { MutatingWebhookConfiguration } from "../../src/model/generated/admissionregistration-v1.ts";
import { CustomResourceDefinition } from "../../src/model/generated/apiextensions-v1.ts";
import { HorizontalPodAutoscaler as AutoscalerV1 } from "../../src/model/generated/autoscaling-v1.ts";
import { HorizontalPodAutoscaler as AutoscalerV2 } from "../../src/model/generated/autoscaling-v2.ts";
import { ConfigMap, Pod } from "../../src/model/generated/core-v1.ts";
import { marked, MARKED, register, ruleFor } from "../support/admission.ts";
import { behaviour, refusal } from "../support/behaviour.ts";
import { define, STRING, struct, version } from "../support/custom-resources.ts";
import { scaleTargetRef, unscheduled } from "../support/drafts.ts";
import { patched } from "../support/webhook.ts";

const mutate = (t, ...webhooks) => register(t, webhooks, MutatingWebhookConfiguration);
const add = (path, value) => patched({ op: "add", path, value });
const onConfigMaps = { rules: [ruleFor(ConfigMap)], objectSelector: { matchLabels: MARKED } };
const appending =
  (letter) =>
  ({ object }) =>
    add("/data/trail", object.data.trail + letter);

behaviour("mutating webhooks change a ConfigMap in turn, and validating ones see the result", [15], async (t) => {
  const { seenBy } = await register(t, [onConfigMaps]);
  await mutate(t, { ...onConfigMaps, answer: appending("a") }, { ...onConfigMaps, answer: appending("b") });
  expect((await t.create(ConfigMap, marked("a", { trail: "-" }))).data).toEqual({ trail: "-ab" });
  expect(seenBy(0)[0].object.data).toEqual({ trail: "-ab" });
});

behaviour("a webhook that asks for it is called once more if a later one changed the object", [], async (t) => {
  const again = { ...onConfigMaps, reinvocationPolicy: "IfNeeded" };
  const second = ({ object }) => (object.metadata.name === "changed" ? appending("b")({ object }) : undefined);
  await mutate(t, { ...again, answer: appending("a") }, { ...onConfigMaps, answer: second });
  expect((await t.create(ConfigMap, marked("changed", { trail: "-" }))).data.trail).toBe("-aba");
  expect((await t.create(ConfigMap, marked("left", { trail: "-" }))).data.trail).toBe("-a");
});

behaviour("a container that a webhook adds gets its defaults and its token", [20], async (t) => {
  const { seenBy } = await mutate(
    t,
    { rules: [ruleFor(Pod)], answer: () => add("/spec/initContainers", [{ name: "added", image: "i:1" }]) },
    { rules: [ruleFor(Pod)] },
  );
  const { spec } = await t.create(Pod, {
    metadata: { name: "p" },
    spec: { ...unscheduled, automountServiceAccountToken: true },
  });
  const defaults = { terminationMessagePolicy: "File", imagePullPolicy: "IfNotPresent" };
  expect(seenBy(1)[0].object.spec.initContainers).toMatchObject([defaults]);
  expect(spec.initContainers).toMatchObject([{ ...defaults, volumeMounts: spec.containers[0].volumeMounts }]);
  expect([spec.volumes.length, spec.containers[0].volumeMounts.length]).toEqual([1, 1]);
});

behaviour("a patch to a custom object is kept, but for fields that its schema lacks", [16, 18], async (t) => {
  const widgets = await define(t, { versions: [version("v1", struct({ known: STRING }))] });
  const on = (answer) => ({ rules: [ruleFor(widgets)], answer });
  await mutate(
    t,
    on(() => add("/known", "yes")),
    on(() => add("/unknown", "yes")),
  );
  const created = await t.create(widgets, { metadata: { name: "w" } });
  expect([created.known, created.unknown]).toEqual(["yes", undefined]);
});

behaviour("a custom object is mutated in whichever version it is stored", [17], async (t) => {
  const widgets = await define(t, { versions: [version("v1"), version("v2")] });
  await mutate(t, {
    rules: [ruleFor(widgets, ["CREATE", "UPDATE"])],
    answer: ({ operation, object }) => add(`/${operation}`, object.apiVersion),
  });
  await t.create(widgets, { metadata: { name: "w" } });
  await t.edit(CustomResourceDefinition, widgets.name, ({ spec }) =>
    spec.versions.forEach((it) => (it.storage = !it.storage)),
  );
  const v1 = `${widgets.group}/v1`;
  expect(await t.patch({ ...widgets, version: "v2" }, "w", { more: 1 })).toMatchObject({
    apiVersion: `${widgets.group}/v2`,
    CREATE: v1,
    UPDATE: v1,
    more: 1,
  });
});

behaviour("a patch in an older version of a built-in kind comes back converted", [], async (t) => {
  await mutate(t, { rules: [ruleFor(AutoscalerV1)], answer: () => add("/spec/targetCPUUtilizationPercentage", 33) });
  const { spec } = await t.create(AutoscalerV2, { metadata: { name: "h" }, spec: { scaleTargetRef, maxReplicas: 2 } });
  expect(spec.metrics).toMatchObject([{ resource: { target: { averageUtilization: 33 } } }]);
});

behaviour(
  "a patch that does not fit is an error, whatever the failure policy, and nothing is stored",
  [],
  async (t) => {
    await mutate(t, {
      ...onConfigMaps,
      failurePolicy: "Ignore",
      answer: ({ object }) => patched(JSON.parse(object.data.patch)),
    });
    for (const patch of [
      { op: "remove", path: "/absent" },
      { op: "add", path: "/data", value: 7 },
    ])
      expect((await refusal(t.create(ConfigMap, marked("a", { patch: JSON.stringify(patch) })))).code).toBe(500);
    expect((await refusal(t.get(ConfigMap, "a"))).code).toBe(404);
  },
);
