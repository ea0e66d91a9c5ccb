import { expect } from "vitest";
import {
  MutatingWebhookConfiguration,
  ValidatingWebhookConfiguration,
} from "../../src/model/generated/admissionregistration-v1.ts";
import { Secret } from "../../src/model/generated/core-v1.ts";
import { behaviour, refusal } from "../support/behaviour.ts";
import { patched, startWebhook } from "../support/webhook.ts";

const DRY = { dryRun: "All" };

/** One webhook, for the Secrets of the test's namespace. */
function configuration(namespace, clientConfig, ...expressions) {
  const webhook = {
    name: "conditions.example.com",
    clientConfig,
    sideEffects: "None",
    admissionReviewVersions: ["v1"],
    namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace } },
    rules: [{ operations: ["CREATE"], apiGroups: [""], apiVersions: ["v1"], resources: ["secrets"] }],
    matchConditions: expressions.map((expression, index) => ({ name: `condition-${index}`, expression })),
  };
  return { metadata: { name: namespace }, webhooks: [webhook] };
}

for (const [resource, updating, refusing] of [
  [MutatingWebhookConfiguration, 7, 22],
  [ValidatingWebhookConfiguration, 8, 23],
]) {
  behaviour(
    `the match conditions of a ${resource.kind} are stored, and hold as they change`,
    [updating],
    async (tools) => {
      const { create, edit, eventually, namespace, signal } = tools;
      const { clientConfig } = await startWebhook(signal, () => ({ allowed: false }));
      const draft = configuration(namespace, clientConfig, "object.metadata.name == 'a'");
      expect((await create(resource, draft)).webhooks[0].matchConditions).toEqual(draft.webhooks[0].matchConditions);
      const attempt = (name) => create(Secret, { metadata: { name } }, DRY);
      await eventually(() => refusal(attempt("a")));
      await attempt("b");

      const { webhooks } = configuration(namespace, clientConfig, "object.metadata.name == 'b'", "request.dryRun");
      const updated = await edit(resource, namespace, (stored) => (stored.webhooks = webhooks));
      expect(updated.webhooks[0].matchConditions).toEqual(webhooks[0].matchConditions);
      await eventually(() => refusal(attempt("b")));
      await attempt("a");
    },
  );

  behaviour(`a ${resource.kind} whose match conditions do not compile is refused`, [refusing], async (tools) => {
    const { create, namespace, signal } = tools;
    const { clientConfig } = await startWebhook(signal, () => ({ allowed: true }));
    const { details } = await refusal(create(resource, configuration(namespace, clientConfig, "... [", "'text'", " ")));
    expect(details.causes).toMatchObject(
      ["compilation failed", "must evaluate to bool", "Required value"].map((text, index) => ({
        field: `webhooks[0].matchConditions[${index}].expression`,
        message: expect.stringContaining(text),
      })),
    );
  });
}

behaviour("a mutating webhook is not called for an object that its condition leaves out", [19], async (tools) => {
  const { create, eventually, namespace, signal } = tools;
  const { clientConfig, requests } = await startWebhook(signal, () =>
    patched({ op: "add", path: "/metadata/labels", value: { seen: "yes" } }),
  );
  const draft = configuration(namespace, clientConfig, "object.metadata.name != 'spared'");
  await create(MutatingWebhookConfiguration, draft);
  const labelsOf = async (name) => (await create(Secret, { metadata: { name } }, DRY)).metadata.labels;
  await eventually(async () => expect(await labelsOf("other")).toEqual({ seen: "yes" }));
  expect(await labelsOf("spared")).toBeUndefined();
  expect(requests.map(({ name }) => name)).not.toContain("spared");
});

behaviour("a condition that fails follows the failure policy, unless another is false", [], async (tools) => {
  const { create, edit, eventually, namespace, signal } = tools;
  const { clientConfig, requests } = await startWebhook(signal, () => ({ allowed: false }));
  const draft = configuration(namespace, clientConfig, "object.nothing == 1", "object.metadata.name != 'spared'");
  await create(ValidatingWebhookConfiguration, draft);
  const attempt = (name) => create(Secret, { metadata: { name } }, DRY);
  expect(await eventually(() => refusal(attempt("a")))).toMatchObject({
    code: 403,
    message: `secrets "a" is forbidden: expression 'object.nothing == 1' resulted in error: no such key: nothing`,
  });
  await attempt("spared");
  await edit(ValidatingWebhookConfiguration, namespace, ({ webhooks }) => (webhooks[0].failurePolicy = "Ignore"));
  await eventually(() => attempt("a"));
  expect(requests).toEqual([]);
});
