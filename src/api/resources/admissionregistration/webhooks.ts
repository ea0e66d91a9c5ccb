import type { Field } from "../../../model/field.ts";
import {
  MutatingWebhookConfiguration,
  ValidatingWebhookConfiguration,
  type MutatingWebhook,
} from "../../../model/generated/admissionregistration-v1.ts";
import { dns1035Label, dnsSubdomain } from "../../../model/names.ts";
import type { Resource } from "../../../model/object.ts";
import type { Kind } from "../../kind.ts";
import { count } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { validateLabelSelector } from "../metadata.ts";
import { must, optional, required, uniqueness } from "../rules.ts";
import { defaultRules, validateClientConfig, validateRules } from "./rules.ts";

export const REVIEW_VERSIONS = ["v1", "v1beta1"];

const webhookName = (name: string): string[] => [
  ...dnsSubdomain(name),
  ...(name.split(".").length < 3 ? ["should be a domain with at least three segments separated by dots"] : []),
];

const timeout = must<number>(
  (seconds) => seconds >= 1 && seconds <= 30,
  "the timeout value must be between 1 and 30 seconds",
);

function validateReviewVersions(versions: readonly string[] = [], at: Field): void {
  const known = REVIEW_VERSIONS.join(", ");
  if (versions.length === 0) return at.required(`must specify one of ${known}`);
  at.each(versions, (version, field, index) => {
    if (versions.indexOf(version) < index) field.invalid(version, "duplicate version");
    else field.check(version, dns1035Label);
  });
  if (!versions.some((version) => REVIEW_VERSIONS.includes(version)))
    at.invalid(versions, `must include at least one of ${known}`);
}

function validateWebhook(webhook: MutatingWebhook, at: Field): void {
  required(at.child("name"), webhook.name, webhookName);
  validateRules(webhook.rules, at.child("rules"));
  at.child("failurePolicy").oneOf(webhook.failurePolicy, ["Fail", "Ignore"]);
  at.child("matchPolicy").oneOf(webhook.matchPolicy, ["Equivalent", "Exact"]);
  // With no other choice, every webhook may be called for a dry run.
  if (webhook.sideEffects === undefined) at.child("sideEffects").required("must specify one of None, NoneOnDryRun");
  at.child("sideEffects").oneOf(webhook.sideEffects, ["None", "NoneOnDryRun"]);
  optional(at.child("timeoutSeconds"), webhook.timeoutSeconds, timeout);
  validateLabelSelector(webhook.namespaceSelector, at.child("namespaceSelector"));
  validateLabelSelector(webhook.objectSelector, at.child("objectSelector"));
  at.child("reinvocationPolicy").oneOf(webhook.reinvocationPolicy, ["IfNeeded", "Never"]);
  validateClientConfig(webhook.clientConfig, at.child("clientConfig"));
  validateReviewVersions(webhook.admissionReviewVersions, at.child("admissionReviewVersions"));
}

/** The two kinds differ only in `reinvocationPolicy`. */
function configurationKind(resource: Resource<MutatingWebhookConfiguration>): Kind<MutatingWebhookConfiguration> {
  return {
    resource,
    categories: ["api-extensions"],
    needsResourceVersion: true,
    takesBareFinalizers: true,
    defaults({ webhooks = [] }) {
      for (const webhook of webhooks) {
        webhook.failurePolicy ??= "Fail";
        webhook.matchPolicy ??= "Equivalent";
        webhook.namespaceSelector ??= {};
        webhook.objectSelector ??= {};
        webhook.timeoutSeconds ??= 10;
        if (resource === MutatingWebhookConfiguration) webhook.reinvocationPolicy ??= "Never";
        if (webhook.clientConfig.service) webhook.clientConfig.service.port ??= 443;
        defaultRules(webhook.rules);
      }
    },
    async validate({ webhooks }, at) {
      const conditions = webhooks?.some(({ matchConditions }) => matchConditions)
        ? await import("../../admission/match-conditions.ts")
        : undefined;
      const unique = uniqueness();
      at.child("webhooks").each(webhooks, (webhook, field) => {
        validateWebhook(webhook, field);
        conditions?.validateMatchConditions(webhook.matchConditions, field.child("matchConditions"));
        if (webhook.name) unique(field.child("name"), webhook.name);
      });
    },
    generationOf: ({ webhooks }) => webhooks,
    columns: [count("Webhooks", ({ webhooks }) => webhooks?.length), ageColumn],
  };
}

export const webhookConfigurationKinds = [MutatingWebhookConfiguration, ValidatingWebhookConfiguration].map(
  configurationKind,
);
