// Admission webhooks for behaviour tests. Each applies only to its test's namespace, or to a group of the test's own.
import { expect } from "vitest";
import { ValidatingWebhookConfiguration } from "../../src/model/generated/admissionregistration-v1.ts";
import { PodTemplate } from "../../src/model/generated/core-v1.ts";
import { randomSuffix } from "../../src/model/names.ts";
import { template } from "./drafts.ts";
import { startWebhook } from "./webhook.ts";

export function ruleFor({ group, version, plural }, operations = ["CREATE"], subresource = "") {
  return { operations, apiGroups: [group], apiVersions: [version], resources: [plural + subresource] };
}

/** The namespace's own ConfigMap is written by a controller at any time, so a rule for ConfigMaps takes only these. */
export const MARKED = { marked: "yes" };

export const marked = (name, data = {}, labels = {}) => ({
  metadata: { name, labels: { ...MARKED, ...labels } },
  data,
});

/**
 * Serves each webhook's `answer`, creates their configuration and waits until it is in force, which upstream takes a
 * moment to do. A last webhook, for PodTemplates, shows when.
 */
export async function register(t, webhooks, resource = ValidatingWebhookConfiguration) {
  const name = `${t.namespace}-${randomSuffix()}`;
  const all = [...webhooks, { rules: [ruleFor(PodTemplate)], objectSelector: { matchLabels: { probe: name } } }];
  const server = await startWebhook(
    t.signal,
    (request, path) => all[path.slice(1)].answer?.(request) ?? { allowed: true },
  );
  const configuration = await t.create(resource, {
    metadata: { name, labels: { suite: t.namespace } },
    webhooks: all.map(({ answer: _answer, ...webhook }, index) => ({
      name: `hook-${index}.example.com`,
      clientConfig: server.clientConfigFor(`/${index}`),
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": t.namespace } },
      sideEffects: "None",
      admissionReviewVersions: ["v1"],
      ...webhook,
    })),
  });
  await t.eventually(async () => {
    await t.create(
      PodTemplate,
      { metadata: { name, labels: { probe: name } }, template: template() },
      { dryRun: "All" },
    );
    expect(server.requests.map(({ path }) => path)).toContain(`/${webhooks.length}`);
  });
  return { ...server, configuration, seenBy: (index) => server.requests.filter(({ path }) => path === `/${index}`) };
}
