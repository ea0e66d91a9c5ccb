import {
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
  type MatchResources,
  type ParamRef,
} from "../../../model/generated/admissionregistration-v1.ts";
import { formatSelector } from "../../../model/selectors.ts";
import type { ApiContext } from "../../context.ts";
import { statusSubresource, type Kind } from "../../kind.ts";
import { startUpkeep } from "../../upkeep.ts";
import { count, UNSET } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { validateConditions } from "../metadata.ts";
import { requiredFields } from "../rules.ts";
import { defaultRules } from "./rules.ts";

function defaultMatch(match: MatchResources | undefined): void {
  if (!match) return;
  match.matchPolicy ??= "Equivalent";
  match.namespaceSelector ??= {};
  match.objectSelector ??= {};
  defaultRules(match.resourceRules);
  defaultRules(match.excludeResourceRules);
}

function isUnchecked(policy: ValidatingAdmissionPolicy | undefined): policy is ValidatingAdmissionPolicy {
  return policy !== undefined && (policy.status?.observedGeneration ?? 0) < (policy.metadata.generation ?? 0);
}

/** Writes the results of type checking into the status of each new generation of a policy. */
function keepTypesChecked(context: ApiContext): void {
  const policies = context.table(ValidatingAdmissionPolicy);
  const upkeep = startUpkeep(ValidatingAdmissionPolicy.kind, context, async (name) => {
    const { typeWarningsOf } = await import("../../admission/policy/type-check.ts");
    if (!isUnchecked(policies.get(name))) return;
    await context.change(ValidatingAdmissionPolicy, { name }, (policy) => {
      const warnings = typeWarningsOf(policy.spec, context);
      const typeChecking = warnings.length > 0 ? { expressionWarnings: warnings } : {};
      policy.status = { ...policy.status, observedGeneration: policy.metadata.generation, typeChecking };
    });
  });
  policies.subscribe((name, policy) => isUnchecked(policy) && upkeep.wake(name));
  for (const { metadata } of policies.all().filter(isUnchecked)) upkeep.wake(metadata.name);
}

const policyKind: Kind<ValidatingAdmissionPolicy> = {
  resource: ValidatingAdmissionPolicy,
  categories: ["api-extensions"],
  needsResourceVersion: true,
  takesBareFinalizers: true,
  generationOf: ({ spec }) => spec,
  defaults({ spec }) {
    spec.failurePolicy ??= "Fail";
    defaultMatch(spec.matchConstraints);
  },
  validate: async (...args) => (await import("./policy-validation.ts")).validatePolicy(...args),
  subresources: {
    status: statusSubresource(({ status }, at) => {
      at.child("status", "typeChecking", "expressionWarnings").each(
        status?.typeChecking?.expressionWarnings,
        (warning, field) => requiredFields(field, warning, "warning", "fieldRef"),
      );
      validateConditions(status?.conditions, at.child("status", "conditions"));
    }),
  },
  columns: [
    count("Validations", ({ spec }) => spec.validations?.length),
    {
      name: "ParamKind",
      cell: ({ spec: { paramKind } }) => (paramKind ? `${paramKind.apiVersion}/${paramKind.kind}` : UNSET),
    },
    ageColumn,
  ],
  start: keepTypesChecked,
};

function describeParams({ name, namespace, selector }: ParamRef = {}): string {
  if (name) return `${namespace || "*"}/${name}`;
  return selector ? formatSelector(selector) : UNSET;
}

const bindingKind: Kind<ValidatingAdmissionPolicyBinding> = {
  resource: ValidatingAdmissionPolicyBinding,
  categories: ["api-extensions"],
  needsResourceVersion: true,
  takesBareFinalizers: true,
  generationOf: ({ spec }) => spec,
  defaults: ({ spec }) => defaultMatch(spec.matchResources),
  validate: async (...args) => (await import("./policy-validation.ts")).validateBinding(...args),
  columns: [
    { name: "PolicyName", cell: ({ spec }) => spec.policyName },
    { name: "ParamRef", cell: ({ spec }) => describeParams(spec.paramRef) },
    ageColumn,
  ],
};

export const admissionPolicyKinds = [policyKind, bindingKind];
