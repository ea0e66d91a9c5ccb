// The autoscaling/v1 view of an autoscaler. What it has no fields for travels in annotations, as JSON in upstream's shapes.
import { schemaOfKind } from "../../../model/definitions.ts";
import { HorizontalPodAutoscaler as V1 } from "../../../model/generated/autoscaling-v1.ts";
import {
  HorizontalPodAutoscaler as V2,
  type HPAScalingRules,
  type MetricSpec,
  type MetricStatus,
} from "../../../model/generated/autoscaling-v2.ts";
import { clone, equal, getOwn, isJsonObject, type JsonObject } from "../../../model/json.ts";
import { normalize } from "../../../model/normalize.ts";
import { keyOf } from "../../../model/object.ts";
import type { ApiContext } from "../../context.ts";
import { statusSubresource, type Kind } from "../../kind.ts";
import {
  autoscalerKind,
  cpuMetric,
  defaultAutoscaler,
  dropTolerances,
  METRIC_SOURCES,
  validateAutoscaler,
  validateReplicaCounts,
} from "./autoscaler.ts";

const PREFIX = "autoscaling.alpha.kubernetes.io/";
const CARRIED = ["metrics", "behavior", "current-metrics", "conditions"];

/** Whether a metric says what is wanted or what was measured. */
type Side = "target" | "current";
type Source = (typeof METRIC_SOURCES)[number];

/** For a type of metric, each field of the annotation and the path of the same value in v2. */
function fieldsOf(source: Source, side: Side): Record<string, readonly [string] | readonly [string, string]> {
  const average = { [`${side}AverageValue`]: [side, "averageValue"] } as const;
  const value = { [`${side}Value`]: [side, "value"] } as const;
  const [metricName, selector] = [
    ["metric", "name"],
    ["metric", "selector"],
  ] as const;
  if (source === "pods") return { metricName, ...average, selector };
  if (source === "external") return { metricName, metricSelector: selector, ...value, ...average };
  if (source === "object")
    return { target: ["describedObject"], metricName, ...value, selector, averageValue: [side, "averageValue"] };
  return {
    name: ["name"],
    [`${side}AverageUtilization`]: [side, "averageUtilization"],
    ...average,
    container: ["container"],
  };
}

function read(value: unknown, key: string | undefined): unknown {
  if (key === undefined) return value;
  return isJsonObject(value) ? getOwn(value, key) : undefined;
}

/** In the order of the annotation. */
const ALWAYS_WRITTEN: Readonly<Record<Source, readonly string[]>> = {
  object: ["targetValue", "currentValue"],
  pods: ["targetAverageValue", "currentAverageValue"],
  resource: ["currentAverageValue"],
  containerResource: ["currentAverageValue"],
  external: ["currentValue"],
};

function flatten(metric: MetricSpec | MetricStatus, side: Side): JsonObject {
  const flat: JsonObject = { type: metric.type };
  for (const source of (Object.keys(ALWAYS_WRITTEN) as Source[]).filter((name) => metric[name])) {
    const fields = Object.entries(fieldsOf(source, side));
    flat[source] = Object.fromEntries(
      fields.map(([name, [outer, inner]]) => [
        name,
        read(read(metric[source], outer), inner) ?? (ALWAYS_WRITTEN[source].includes(name) ? "0" : undefined),
      ]),
    );
  }
  return flat;
}

function nest(flat: unknown, side: Side): JsonObject {
  const metric: JsonObject = { type: read(flat, "type") };
  for (const source of METRIC_SOURCES.filter((name) => read(flat, name))) {
    const amounts: JsonObject = {};
    const nested: JsonObject = { [side]: amounts };
    for (const [name, [outer, inner]] of Object.entries(fieldsOf(source, side))) {
      const value = read(read(flat, source), name);
      if (inner === undefined) nested[outer] = value;
      else ((nested[outer] ??= {}) as JsonObject)[inner] = value;
    }
    if (side === "target") {
      // Upstream writes a zero for the value of a target that has none.
      if (amounts.value === "0" && amounts.averageValue) delete amounts.value;
      amounts.type = amounts.averageUtilization ? "Utilization" : amounts.averageValue ? "AverageValue" : "Value";
    }
    metric[source] = nested;
  }
  return metric;
}

/** The behaviour annotation's keys start with capitals. */
function recase(value: unknown, change: "toUpperCase" | "toLowerCase"): unknown {
  if (Array.isArray(value)) return value.map((item) => recase(item, change));
  if (!isJsonObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [key.charAt(0)[change]() + key.slice(1), recase(item, change)]),
  );
}

function spelledOut(rules: HPAScalingRules | undefined): unknown {
  return rules
    ? { stabilizationWindowSeconds: null, selectPolicy: null, policies: null, tolerance: null, ...rules }
    : null;
}

function fromV2({ metadata, spec: { metrics = [], behavior, ...spec }, status: given }: V2): V1 {
  const { currentMetrics = [], conditions, ...status } = given ?? {};
  const cpu = metrics.find(
    ({ resource }) => resource?.name === "cpu" && resource.target.averageUtilization !== undefined,
  );
  const carried = Object.entries({
    metrics: metrics.filter((metric) => metric !== cpu).map((metric) => flatten(metric, "target")),
    behavior:
      behavior &&
      recase({ scaleUp: spelledOut(behavior.scaleUp), scaleDown: spelledOut(behavior.scaleDown) }, "toUpperCase"),
    "current-metrics": currentMetrics.map((metric) => flatten(metric, "current")),
    conditions: conditions?.map(({ type, status: state, ...rest }) => ({
      type,
      status: state,
      lastTransitionTime: null,
      ...rest,
    })),
  }).flatMap(([name, value]) =>
    value && Object.keys(value).length > 0 ? [[PREFIX + name, JSON.stringify(value)]] : [],
  );
  const usage = currentMetrics.find(({ resource }) => resource?.name === "cpu")?.resource?.current.averageUtilization;
  return clone({
    apiVersion: "autoscaling/v1",
    kind: V1.kind,
    metadata:
      carried.length > 0
        ? { ...metadata, annotations: { ...metadata.annotations, ...Object.fromEntries(carried) } }
        : metadata,
    spec: { ...spec, targetCPUUtilizationPercentage: cpu?.resource?.target.averageUtilization },
    status: { currentReplicas: 0, desiredReplicas: 0, ...status, currentCPUUtilizationPercentage: usage },
  });
}

function toV2({ metadata, spec: { targetCPUUtilizationPercentage: cpu, ...spec }, status: given }: V1): V2 {
  const { currentCPUUtilizationPercentage: averageUtilization, ...status } = given ?? {};
  const carried = (name: string): unknown => {
    try {
      return JSON.parse(metadata.annotations?.[PREFIX + name] ?? "null");
    } catch {
      // Upstream too passes over an annotation that is not JSON.
      return null;
    }
  };
  const metricsIn = (name: string, side: Side): unknown[] =>
    [carried(name) ?? []].flat().map((flat) => nest(flat, side));
  const measured = metricsIn("current-metrics", "current");
  if (measured.length === 0 && averageUtilization !== undefined)
    measured.push({ type: "Resource", resource: { name: "cpu", current: { averageUtilization } } });
  const annotations = Object.entries(metadata.annotations ?? {}).filter(
    ([key]) => !CARRIED.some((name) => key === PREFIX + name),
  );
  const draft = {
    apiVersion: "autoscaling/v2",
    kind: V2.kind,
    metadata: { ...metadata, annotations: Object.fromEntries(annotations) },
    spec: {
      ...spec,
      metrics: [...metricsIn("metrics", "target"), ...(cpu === undefined ? [] : [cpuMetric(cpu)])],
      behavior: recase(carried("behavior"), "toLowerCase"),
    },
    status: { ...status, currentMetrics: measured, conditions: carried("conditions") },
  };
  // The annotations can hold anything, so the result passes the schema like any other body.
  const autoscaler = normalize(clone(draft), schemaOfKind(V2) ?? {}).value as V2;
  defaultAutoscaler(autoscaler);
  dropTolerances(autoscaler);
  return autoscaler;
}

/** This version cannot say all that a status can, so one that a write leaves alone stays as it is stored. */
function toStored(autoscaler: V1, context: ApiContext): V2 {
  const converted = toV2(autoscaler);
  const stored = context.table(V2).get(keyOf(autoscaler.metadata));
  return stored && equal(toV2(fromV2(stored)).status, converted.status)
    ? { ...converted, status: stored.status }
    : converted;
}

const autoscalerV1Kind: Kind<V1> = {
  resource: V1,
  shortNames: autoscalerKind.shortNames,
  categories: autoscalerKind.categories,
  storedAs: {
    resource: V2,
    toStored,
    fromStored: (stored) => stored.map((autoscaler) => fromV2(autoscaler as V2)),
  },

  defaults({ spec }) {
    spec.minReplicas ??= 1;
  },
  asWritten: (autoscaler) => fromV2(toV2(autoscaler)),
  inOtherVersions: { "autoscaling/v2": toV2 },
  prepare({ metadata }, old) {
    // These hold parts of the status.
    for (const key of [`${PREFIX}current-metrics`, `${PREFIX}conditions`]) {
      const kept = old?.metadata.annotations?.[key];
      if (kept === undefined) delete metadata.annotations?.[key];
      else (metadata.annotations ??= {})[key] = kept;
    }
  },
  validate: (autoscaler, at) => validateAutoscaler(toV2(autoscaler), at),

  columns: autoscalerKind.columns?.map((column) => ({
    ...column,
    cell: (autoscaler, nowMs) => column.cell(toV2(autoscaler), nowMs),
  })),
  subresources: { status: statusSubresource<V1>(validateReplicaCounts) },
};

const autoscalerV2Kind: Kind<V2> = { ...autoscalerKind, inOtherVersions: { "autoscaling/v1": fromV2 } };

export const autoscalerKinds: Kind[] = [autoscalerV2Kind, autoscalerV1Kind];
