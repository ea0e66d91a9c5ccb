import type { Field } from "../../../model/field.ts";
import {
  HorizontalPodAutoscaler,
  type CrossVersionObjectReference,
  type HPAScalingRules,
  type MetricSpec,
  type MetricStatus,
  type MetricTarget,
} from "../../../model/generated/autoscaling-v2.ts";
import { dnsLabel, pathSegment } from "../../../model/names.ts";
import { statusSubresource, type Kind } from "../../kind.ts";
import { count, NONE, UNSET } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { positiveAmount } from "../core/claim-spec.ts";
import { containerResourceName } from "../core/resource-lists.ts";
import { between, nonNegativeFields, optional, positive, required, setFields } from "../rules.ts";

/** The field that describes each type of metric. */
const SOURCES = {
  Object: "object",
  External: "external",
  Pods: "pods",
  Resource: "resource",
  ContainerResource: "containerResource",
} as const;
export const METRIC_SOURCES = Object.values(SOURCES);

export function cpuMetric(averageUtilization: number): MetricSpec {
  return { type: "Resource", resource: { name: "cpu", target: { type: "Utilization", averageUtilization } } };
}

export function defaultAutoscaler({ spec }: HorizontalPodAutoscaler): void {
  spec.minReplicas ??= 1;
  spec.metrics ??= [cpuMetric(80)];
  if (!spec.behavior) return;
  const doubling = { type: "Percent", value: 100, periodSeconds: 15 };
  const { scaleUp, scaleDown } = spec.behavior;
  const policies = [{ type: "Pods", value: 4, periodSeconds: 15 }, { ...doubling }];
  spec.behavior = {
    scaleUp: { stabilizationWindowSeconds: 0, selectPolicy: "Max", policies, ...scaleUp },
    scaleDown: { selectPolicy: "Max", policies: [doubling], ...scaleDown },
  };
}

/** Its feature gate is off by default upstream. */
export function dropTolerances({ spec: { behavior } }: HorizontalPodAutoscaler): void {
  for (const rules of [behavior?.scaleUp, behavior?.scaleDown]) delete rules?.tolerance;
}

function validateReference(reference: CrossVersionObjectReference, at: Field): void {
  for (const name of ["kind", "name"] as const) required(at.child(name), reference[name], pathSegment);
  if ((reference.apiVersion ?? "").split("/").length > 2)
    at.child("apiVersion").invalid(reference.apiVersion, "must be group/version");
}

function validateTarget(target: MetricTarget, at: Field, source: (typeof METRIC_SOURCES)[number]): void {
  required(at.child("type"), target.type);
  if (!["Utilization", "Value", "AverageValue"].includes(target.type))
    at.child("type").invalid(target.type, "must be either Utilization, Value, or AverageValue");
  for (const name of ["value", "averageValue"] as const) optional(at.child(name), target[name], positiveAmount);
  optional(at.child("averageUtilization"), target.averageUtilization, positive);
  const isResource = source === "resource" || source === "containerResource";
  const alternative = isResource ? "averageUtilization" : "value";
  const given = setFields(target, source === "pods" ? ["averageValue"] : ["averageValue", alternative]);
  if (given.length === 0) at.child(isResource ? alternative : "averageValue").required("must set a target");
  if (given.length > 1 && source !== "object")
    at.child(isResource ? "averageValue" : "value").forbidden(`may not set both averageValue and ${alternative}`);
}

function validateMetric(metric: MetricSpec, at: Field): void {
  const expected = Object.entries(SOURCES).find(([type]) => type === metric.type)?.[1];
  required(at.child("type"), metric.type);
  at.child("type").oneOf(metric.type, Object.keys(SOURCES).toSorted());
  const given = setFields(metric, METRIC_SOURCES);
  if (expected && !given.includes(expected))
    at.child(expected).required("must populate information for the given metric source");
  for (const other of given.length > 1 ? given.filter((name) => name !== expected) : [])
    at.child(other).forbidden("must populate the given metric source only");

  const [name] = given;
  const source = name && metric[name];
  if (!source) return;
  const field = at.child(name);
  validateTarget(source.target, field.child("target"), name);
  if ("metric" in source) required(field.child("metric", "name"), source.metric.name, pathSegment);
  else required(field.child("name"), source.name, "container" in source ? containerResourceName : undefined);
  if ("container" in source) required(field.child("container"), source.container, dnsLabel);
  if ("describedObject" in source) validateReference(source.describedObject, field.child("describedObject"));
}

function validateScalingRules(rules: HPAScalingRules | undefined, at: Field): void {
  if (!rules) return;
  optional(at.child("stabilizationWindowSeconds"), rules.stabilizationWindowSeconds, between(0, 3600));
  at.child("selectPolicy").oneOf(rules.selectPolicy, ["Disabled", "Max", "Min"]);
  required(at.child("policies"), rules.policies);
  at.child("policies").each(rules.policies, ({ type, value, periodSeconds }, policy) => {
    policy.child("type").oneOf(type, ["Percent", "Pods"]);
    policy.child("value").check(value, positive);
    policy.child("periodSeconds").check(periodSeconds, between(1, 1800));
  });
}

export function validateAutoscaler({ spec }: HorizontalPodAutoscaler, root: Field): void {
  const at = root.child("spec");
  const { scaleTargetRef: target, minReplicas = 1, maxReplicas } = spec;
  at.child("minReplicas").check(minReplicas, positive);
  at.child("maxReplicas").check(maxReplicas, positive);
  if (maxReplicas < minReplicas)
    at.child("maxReplicas").invalid(maxReplicas, "must be greater than or equal to `minReplicas`");
  validateReference(target, at.child("scaleTargetRef"));
  if (target.kind !== "ReplicationController" && !/^[^/]+\//.test(target.apiVersion ?? ""))
    at.child("scaleTargetRef", "apiVersion").invalid(target.apiVersion ?? "", "apiVersion must specify API group");
  if (minReplicas === 0 && !spec.metrics?.some(({ object, external }) => object ?? external))
    at.child("metrics").forbidden("scaling to zero needs an Object or External metric");
  at.child("metrics").each(spec.metrics, validateMetric);
  for (const name of ["scaleUp", "scaleDown"] as const)
    validateScalingRules(spec.behavior?.[name], at.child("behavior", name));
}

export function validateReplicaCounts(
  { status }: { status?: { currentReplicas?: number; desiredReplicas?: number } },
  at: Field,
): void {
  nonNegativeFields(at.child("status"), status, "currentReplicas", "desiredReplicas");
}

function metricCell(metric: MetricSpec, status: MetricStatus | undefined): string {
  const [name] = setFields(metric, METRIC_SOURCES);
  const source = name && metric[name];
  if (!source) return "<unknown type>";
  const [measure = "value"] = setFields(source.target, ["averageValue", "averageUtilization", "value"]);
  const show = (amount: string | number | undefined): string =>
    amount === undefined ? "<unknown>" : `${amount}${measure === "averageUtilization" ? "%" : ""}`;
  const progress = `${show(status?.[name]?.current[measure])}/${show(source.target[measure])}`;
  if ("name" in source) return `${source.name}: ${progress}`;
  return name !== "pods" && measure === "averageValue" ? `${progress} (avg)` : progress;
}

function targetsCell({ spec: { metrics = [] }, status }: HorizontalPodAutoscaler): string {
  const shown = metrics.slice(0, 2).map((metric, index) => metricCell(metric, status?.currentMetrics?.[index]));
  return (shown.join(", ") || NONE) + (metrics.length > 2 ? ` + ${metrics.length - 2} more...` : "");
}

export const autoscalerKind: Kind<HorizontalPodAutoscaler> = {
  resource: HorizontalPodAutoscaler,
  shortNames: ["hpa"],
  categories: ["all"],

  defaults: defaultAutoscaler,
  prepare: dropTolerances,
  validate: validateAutoscaler,

  columns: [
    { name: "Reference", cell: ({ spec: { scaleTargetRef } }) => `${scaleTargetRef.kind}/${scaleTargetRef.name}` },
    { name: "Targets", cell: targetsCell },
    { name: "MinPods", cell: ({ spec }) => String(spec.minReplicas ?? UNSET) },
    count("MaxPods", ({ spec }) => spec.maxReplicas),
    count("Replicas", ({ status }) => status?.currentReplicas),
    ageColumn,
  ],
  subresources: { status: statusSubresource<HorizontalPodAutoscaler>(validateReplicaCounts) },
};
