import { findCondition, withCondition } from "../../../model/conditions.ts";
import type { Field } from "../../../model/field.ts";
import { APIService, type APIServiceSpec } from "../../../model/generated/apiregistration-v1.ts";
import { dns1035Label, dnsSubdomain, pathSegment, portNumber } from "../../../model/names.ts";
import { startAggregation } from "../../aggregation/index.ts";
import { apiServiceName, isAlwaysLocal, isRemote } from "../../aggregation/registry.ts";
import { ALL_METADATA, statusSubresource, type Kind } from "../../kind.ts";
import { ageColumn } from "../columns.ts";
import { must, required, type Rule } from "../rules.ts";

const LOCAL = { type: "Available", status: "True", reason: "Local", message: "Local APIServices are always available" };

const priorityUpTo = (most: number): Rule<number> =>
  must<number>((value) => value > 0 && value <= most, `must be positive and less than ${most}`);

function validateService({ service, caBundle, insecureSkipTLSVerify }: APIServiceSpec, at: Field): void {
  const skipping = at.child("insecureSkipTLSVerify");
  if (!service) {
    if (caBundle)
      at.child("caBundle").invalid(
        `${Buffer.byteLength(caBundle, "base64")} bytes`,
        "local APIs may not have a caBundle",
      );
    if (insecureSkipTLSVerify) skipping.invalid(true, "local APIs may not have insecureSkipTLSVerify");
    return;
  }
  required(at.child("service", "namespace"), service.namespace);
  required(at.child("service", "name"), service.name);
  at.child("service", "port").check(service.port ?? 443, portNumber);
  if (insecureSkipTLSVerify && caBundle) skipping.invalid(true, "may not be true if caBundle is present");
}

function availableCell({ status }: APIService): string {
  const condition = findCondition(status?.conditions, "Available");
  if (!condition) return "Unknown";
  return condition.status !== "True" && condition.reason
    ? `${condition.status} (${condition.reason})`
    : condition.status;
}

export const apiServiceKind: Kind<APIService> = {
  resource: APIService,
  categories: ["api-extensions"],
  nameRule: pathSegment,
  needsResourceVersion: true,
  takesBareFinalizers: true,

  defaults({ spec: { service } }) {
    if (service) service.port ??= 443;
  },
  prepare(apiService, old, { context }) {
    const conditions = old?.status?.conditions;
    if (!isRemote(apiService))
      apiService.status = { conditions: withCondition(conditions, LOCAL, context.clock.nowMs()) };
    else if (!isRemote(old)) apiService.status = {};
  },
  validate({ metadata, spec }, root) {
    const at = root.child("spec");
    for (const field of ["name", "generateName"] as const) {
      const name = metadata[field];
      const problem = `must be \`spec.version+"."+spec.group\`: "${apiServiceName(spec)}"`;
      if (name && name !== apiServiceName(spec)) root.child("metadata", field).invalid(name, problem);
    }
    if (spec.group) at.child("group").check(spec.group, dnsSubdomain);
    else if (spec.version !== "v1")
      at.child("group").required("only v1 may have an empty group and it better be legacy kube");
    at.child("version").check(spec.version ?? "", dns1035Label);
    at.child("groupPriorityMinimum").check(spec.groupPriorityMinimum, priorityUpTo(20_000));
    at.child("versionPriority").check(spec.versionPriority, priorityUpTo(1000));
    validateService(spec, at);
  },
  warnings: ({ spec }) =>
    spec.service && isAlwaysLocal(spec) ? ["spec.service: has no effect; this group is always served locally"] : [],

  columns: [
    { name: "Service", cell: ({ spec: { service } }) => (service ? `${service.namespace}/${service.name}` : "Local") },
    { name: "Available", cell: availableCell },
    ageColumn,
  ],
  subresources: {
    status: statusSubresource<APIService>(
      ({ status }, at) =>
        at
          .child("status", "conditions")
          .each(status?.conditions, (condition, field) =>
            field.child("status").oneOf(condition.status, ["True", "False", "Unknown"]),
          ),
      ALL_METADATA,
    ),
  },
  start: startAggregation,
};
