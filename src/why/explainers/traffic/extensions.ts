// The parts of the API that a Service has to answer for.
import { findCondition } from "../../../model/conditions.ts";
import { CustomResourceDefinition } from "../../../model/generated/apiextensions-v1.ts";
import { APIService } from "../../../model/generated/apiregistration-v1.ts";
import { referenceTo } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import { citeCondition, citeField } from "../../evidence.ts";
import type { Explainer, Fix } from "../../trouble.ts";
import { msOf } from "../../wording.ts";
import { explainBackend } from "./services.ts";

export function removeApi(name: string): Fix {
  return {
    summary: "If that API is gone for good, remove it",
    command: shell`kubectl delete apiservice ${name}`,
    risk: "high",
    caution: "what it stores for deleted namespaces is left behind",
  };
}

export const apiServiceExplainer: Explainer<APIService> = {
  kind: APIService,
  explain(api, inquiry) {
    const available = findCondition(api.status?.conditions, "Available");
    const { namespace, name } = api.spec.service ?? {};
    if (available?.status !== "False" || !name) return undefined;
    const link = {
      about: referenceTo(api),
      reason: "APIServiceDown",
      says: "does not answer",
      evidence: [citeCondition(api, available)],
      sinceMs: msOf(available.lastTransitionTime),
      fixes: [removeApi(api.metadata.name)],
    };
    const backend = explainBackend({ namespace, name }, inquiry);
    if (backend && !("collect" in backend)) return { ...link, because: [backend] };
    const command = shell`kubectl describe -n ${namespace ?? ""} service/${name}`;
    const look: Fix = { summary: "See what is behind its Service, and bring that back", command, risk: "none" };
    return { ...link, waiting: { helps: "perhaps" }, fixes: [look, ...link.fixes] };
  },
};

export const conversionExplainer: Explainer<CustomResourceDefinition> = {
  kind: CustomResourceDefinition,
  explain(definition, inquiry) {
    const key = definition.spec.conversion?.webhook?.clientConfig?.service;
    const backend = key && definition.spec.versions.length > 1 ? explainBackend(key, inquiry) : undefined;
    if (!key || !backend || "collect" in backend) return undefined;
    return {
      about: referenceTo(definition),
      reason: "ConversionWebhookDown",
      says: "cannot convert between its versions, which can stop its lists, and garbage collection for every kind",
      evidence: [citeField(definition, "spec.conversion.webhook.clientConfig.service", `${key.namespace}/${key.name}`)],
      because: [backend],
    };
  },
};
