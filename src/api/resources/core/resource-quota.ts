import type { Field } from "../../../model/field.ts";
import { ResourceQuota, type ResourceQuotaSpec } from "../../../model/generated/core-v1.ts";
import { equal, getOwn } from "../../../model/json.ts";
import { qualifiedKey } from "../../../model/names.ts";
import type { ResourceList } from "../../../model/pod.ts";
import { compareQuantities, millisOf } from "../../../model/quantity.ts";
import { consumerOf } from "../../../model/quota.ts";
import { type Kind, statusSubresource } from "../../kind.ts";
import { ageColumn } from "../columns.ts";
import { roundAmounts } from "./resource-lists.ts";

const OPPOSITE_SCOPES = [
  ["BestEffort", "NotBestEffort"],
  ["Terminating", "NotTerminating"],
];
const POD_AMOUNTS = /^(pods|(requests\.|limits\.)?(cpu|memory))$/;

/** The standard amounts that a quota with each scope may limit. */
const AMOUNTS_BY_SCOPE = new Map([
  ["BestEffort", /^pods$/],
  ["NotBestEffort", POD_AMOUNTS],
  ["Terminating", POD_AMOUNTS],
  ["NotTerminating", POD_AMOUNTS],
  ["PriorityClass", POD_AMOUNTS],
  ["CrossNamespacePodAffinity", POD_AMOUNTS],
  ["VolumeAttributesClass", /^(persistentvolumeclaims|requests\.storage)$/],
]);

export const resourceQuotaKind: Kind<ResourceQuota> = {
  resource: ResourceQuota,
  shortNames: ["quota"],
  defaults: ({ spec, status }) => roundAmounts(spec?.hard, status?.hard, status?.used),
  validate({ spec = {} }, root, old) {
    const at = root.child("spec");
    validateAmounts(spec.hard, at.child("hard"));
    validateScopes(spec.scopes ?? [], spec, at.child("scopes"));
    validateScopeSelector(spec, at.child("scopeSelector", "matchExpressions"));
    if (old && !equal(spec.scopes?.toSorted(), old.spec?.scopes?.toSorted()))
      at.child("scopes").invalid(spec.scopes ?? null, "field is immutable");
  },
  warnings: ({ spec }) =>
    Object.keys(spec?.hard ?? {})
      .filter((amount) => !consumerOf(amount))
      .map((amount) => `spec.hard[${amount}]: nothing is counted under this name, so it limits nothing`),
  deletion: { answersWithObject: true },
  columns: [
    { name: "Request", cell: (quota) => usageText(quota, false) },
    { name: "Limit", cell: (quota) => usageText(quota, true) },
    ageColumn,
  ],
  subresources: {
    status: statusSubresource(({ status }, at) => {
      validateAmounts(status?.hard, at.child("status", "hard"));
      validateAmounts(status?.used, at.child("status", "used"));
    }),
  },
};

/** Whether an amount is one that Kubernetes itself names, as every name without a domain has to be. */
export function isStandardAmount(name: string): boolean {
  return !name.includes("/") && (name === "storage" || consumerOf(name) !== undefined);
}

function validateAmounts(amounts: ResourceList | undefined, at: Field): void {
  for (const [name, value] of Object.entries(amounts ?? {})) {
    const field = at.index(name);
    field.check(name, qualifiedKey);
    if (!name.includes("/") && !consumerOf(name)) field.invalid(name, "must be a standard resource for quota");
    if (compareQuantities(value, "0") < 0) field.invalid(value, "must be greater than or equal to 0");
    const isCount = name.includes("/")
      ? !/^requests\.|kubernetes\.io\//.test(name)
      : !/(cpu|memory|storage)$|hugepages-/.test(name);
    if (isCount && millisOf(value) % 1000 !== 0) field.invalid(value, "must be an integer");
  }
}

function validateScopes(
  scopes: readonly string[],
  { hard = {} }: ResourceQuotaSpec,
  at: Field,
  nameAt: Field = at,
): void {
  const standard = Object.keys(hard).filter((amount) => amount !== "storage" && isStandardAmount(amount));
  for (const scope of scopes) {
    const allowed = AMOUNTS_BY_SCOPE.get(scope);
    if (!allowed) nameAt.invalid(scope, "unsupported scope");
    else if (!standard.every((amount) => allowed.test(amount)))
      at.invalid(scopes, "unsupported scope applied to resource");
  }
  if (OPPOSITE_SCOPES.some((pair) => pair.every((scope) => scopes.includes(scope))))
    at.invalid(scopes, "conflicting scopes");
}

function validateScopeSelector(spec: ResourceQuotaSpec, at: Field): void {
  const terms = spec.scopeSelector?.matchExpressions ?? [];
  const names = terms.map(({ scopeName }) => scopeName);
  validateScopes(names, spec, at, at.child("scopeName"));
  for (const { scopeName, operator, values } of terms) {
    if (AMOUNTS_BY_SCOPE.has(scopeName) && !scopeName.endsWith("Class") && operator !== "Exists")
      at.child("operator").invalid(operator, `must be 'Exists' when scope is ${scopeName}`);
    if (operator === "In" || operator === "NotIn") {
      if (!values)
        at.child("values").required("must be at least one value when `operator` is 'In' or 'NotIn' for scope selector");
    } else if (operator !== "Exists" && operator !== "DoesNotExist") {
      at.child("operator").invalid(operator, "not a valid selector operator");
    } else if (values) {
      at.child("values").invalid(
        values,
        "must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector",
      );
    }
  }
}

function usageText({ status: { hard = {}, used = {} } = {} }: ResourceQuota, ofLimits: boolean): string {
  return Object.keys(hard)
    .filter((amount) => amount.startsWith("limits.") === ofLimits)
    .toSorted()
    .map((amount) => `${amount}: ${getOwn(used, amount) ?? 0}/${hard[amount]}`)
    .join(", ");
}
