// What each of an autoscaler's metrics says, in the words of its status.
import type {
  MetricSpec,
  MetricStatus,
  MetricTarget,
  MetricValueStatus,
} from "../../model/generated/autoscaling-v2.ts";
import { formatQuantity, millisOf } from "../../model/quantity.ts";
import {
  type Advice,
  forPodAverage,
  forShare,
  forTotal,
  forUtilization,
  Unmeasurable,
  type Workload,
} from "./replicas.ts";
import type { Figures } from "./survey.ts";

export type Finding =
  | { readonly replicas: number; readonly title: string; readonly status: MetricStatus }
  | { readonly reason: string; readonly message: string };

export function findingOf(metric: MetricSpec, figures: Figures | undefined, workload: Workload): Finding {
  const { resource, containerResource, pods, object, external } = metric;
  const source = resource ?? containerResource ?? pods ?? object ?? external;
  const title = titleOf(metric);
  const failure = (cause: string): Finding => ({
    reason: `FailedGet${metric.type}Metric`,
    message: `failed to get ${title}: ${cause}`,
  });
  if (!source || !figures) return failure("it has no source");
  if ("problem" in figures) return failure(figures.problem);
  const { target, ...identity } = source;
  try {
    const advice = adviceOf(metric, target, figures, workload);
    const field = metric.type.replace(/^./, (first) => first.toLowerCase());
    const current = currentOf(advice, "millis" in figures && isTotal(target));
    return { replicas: advice.replicas, title, status: { type: metric.type, [field]: { ...identity, current } } };
  } catch (error) {
    if (error instanceof Unmeasurable) return failure(error.message);
    throw error;
  }
}

function isTotal({ type, value, averageValue }: MetricTarget): boolean {
  return value !== undefined && (type === "Value" || averageValue === undefined);
}

function adviceOf(
  { resource, containerResource }: MetricSpec,
  target: MetricTarget,
  figures: Exclude<Figures, { problem: string }>,
  workload: Workload,
): Advice {
  const averageMillis = millisOf(target.averageValue);
  if ("millis" in figures) {
    if (isTotal(target)) return forTotal(workload, figures.millis, millisOf(target.value));
    return forShare(workload, figures.millis, averageMillis);
  }
  const usage = resource ?? containerResource;
  if (usage && target.averageUtilization)
    return forUtilization(workload, figures.samples, usage, target.averageUtilization);
  return forPodAverage(workload, figures.samples, usage?.name === "cpu", averageMillis);
}

function currentOf({ millis, utilization }: Advice, isWhole: boolean): MetricValueStatus {
  const amount = formatQuantity({ nanos: BigInt(millis) * 1_000_000n, notation: "decimal" });
  return isWhole ? { value: amount } : { averageValue: amount, averageUtilization: utilization };
}

function titleOf({ resource, containerResource, pods, object, external }: MetricSpec): string {
  const usage = resource ?? containerResource;
  if (usage) {
    const title = `${usage.name} ${resource ? "resource" : "container resource"}`;
    return usage.target.averageUtilization ? `${title} utilization (percentage of request)` : title;
  }
  if (object) return `${object.describedObject.kind} metric ${object.metric.name}`;
  return pods ? `pods metric ${pods.metric.name}` : `external metric ${external?.metric.name}`;
}
