// Fetches all that one round of an autoscaler goes by. A failure is a finding like any other, so nothing here throws.
import { type Client, pathOf } from "../../client/client.ts";
import { durationMs } from "../../model/duration.ts";
import type { Scale } from "../../model/generated/autoscaling-v1.ts";
import type {
  CrossVersionObjectReference,
  HorizontalPodAutoscaler,
  MetricIdentifier,
  MetricSpec,
} from "../../model/generated/autoscaling-v2.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { getOwn } from "../../model/json.ts";
import { messageOf } from "../../model/log.ts";
import { PodMetrics } from "../../model/metrics.ts";
import { parseApiVersion, qualifiedName, type Resource } from "../../model/object.ts";
import { millisOf } from "../../model/quantity.ts";
import { formatSelector } from "../../model/selectors.ts";
import { isStatus } from "../../model/status.ts";
import { sumOf } from "../lists.ts";
import type { Samples } from "./replicas.ts";

export interface Problem {
  readonly problem: string;
}

/** One for each pod, or one in all. */
export type Figures = { readonly samples: Samples } | { readonly millis: number } | Problem;

export interface Survey {
  readonly resource: Resource;
  readonly scale: Scale;
  /** Set if the scale has no usable selector. */
  readonly selectorProblem?: string;
  readonly pods: readonly Pod[];
  /** In the order of the spec's metrics. */
  readonly figures: readonly Figures[];
}

export interface Surveyor {
  readonly client: Client;
  readonly kinds: readonly Resource[];
  readonly signal: AbortSignal;
}

interface Scope extends Surveyor {
  readonly namespace: string;
  readonly labelSelector: string;
}

const CUSTOM = "custom.metrics.k8s.io";
const EXTERNAL = "external.metrics.k8s.io";

export function resourceOf<R extends Resource>(
  reference: CrossVersionObjectReference,
  kinds: readonly R[],
): R | undefined {
  const { group } = parseApiVersion(reference.apiVersion ?? "");
  return kinds.find((served) => served.group === group && served.kind === reference.kind);
}

function requireResource(reference: CrossVersionObjectReference, kinds: readonly Resource[]): Resource {
  const resource = resourceOf(reference, kinds);
  if (resource) return resource;
  throw new Error(
    `no matches for kind "${reference.kind}" in group "${parseApiVersion(reference.apiVersion ?? "").group}"`,
  );
}

export async function survey(
  { metadata, spec }: HorizontalPodAutoscaler,
  surveyor: Surveyor,
): Promise<Survey | Problem> {
  const { client, kinds, signal } = surveyor;
  const { namespace = "" } = metadata;
  const problemOf = (error: unknown): Problem => ({ problem: messageOf(signal.aborted ? signal.reason : error) });
  try {
    const resource = requireResource(spec.scaleTargetRef, kinds);
    if (!resource.namespaced) throw new Error(`a ${resource.kind} is in no namespace`);
    const path = pathOf(resource, { namespace, name: spec.scaleTargetRef.name }, "scale");
    const scale = await client.request<Scale>({ method: "GET", path, signal });
    const labelSelector = scale.status?.selector;
    const unselected = { resource, scale, pods: [], figures: [] };
    if (!labelSelector) return { ...unselected, selectorProblem: "selector is required" };
    const pods = await client.list(Pod, { namespace, labelSelector, signal }).catch(problemOf);
    if ("problem" in pods) return { ...unselected, selectorProblem: pods.problem };
    const scope = { ...surveyor, namespace, labelSelector };
    const figures = await Promise.all((spec.metrics ?? []).map((metric) => figuresOf(metric, scope).catch(problemOf)));
    return { resource, scale, pods: pods.items, figures };
  } catch (error) {
    return problemOf(error);
  }
}

async function figuresOf(
  { resource, containerResource, pods, object, external }: MetricSpec,
  scope: Scope,
): Promise<Figures> {
  const { labelSelector } = scope;
  const usage = resource ?? containerResource;
  if (usage) return { samples: await resourceSamples(usage, scope) };
  if (pods) {
    const values = await metricValues(CUSTOM, ["pods", "*"], pods.metric, scope, { labelSelector });
    const samples = values.map(
      ({ describedObject, value }) =>
        [describedObject?.name ?? "", { millis: millisOf(value), atMs: 0, windowMs: 0 }] as const,
    );
    return { samples: new Map(samples) };
  }
  if (object) {
    const described = requireResource(object.describedObject, scope.kinds);
    // An autoscaler sees nothing outside its namespace, whichever one it names.
    const subject =
      qualifiedName(described) === "namespaces" ? ["metrics"] : [qualifiedName(described), object.describedObject.name];
    const [first] = await metricValues(CUSTOM, subject, object.metric, scope);
    return { millis: millisOf(first?.value) };
  }
  if (!external) throw new Error("the metric has no source");
  return {
    millis: sumOf(await metricValues(EXTERNAL, [], external.metric, scope), ({ value }) => millisOf(value)),
  };
}

async function resourceSamples(
  { name, container }: { name: string; container?: string },
  { client, namespace, labelSelector, signal }: Scope,
): Promise<Samples> {
  const { items } = await client.list(PodMetrics, { namespace, labelSelector, signal });
  const samples = items.flatMap(({ metadata, containers, timestamp, window }) => {
    const chosen = containers.filter((candidate) => container === undefined || candidate.name === container);
    const amounts = chosen.map(({ usage }) => getOwn<string>(usage, name));
    if (amounts.length === 0 || amounts.includes(undefined)) return [];
    const sample = {
      millis: sumOf(amounts, millisOf),
      atMs: Date.parse(timestamp),
      windowMs: durationMs(window) ?? 0,
    };
    return [[metadata.name, sample] as const];
  });
  if (items.length > 0 && samples.length === 0)
    throw new Error(`no pod has figures for ${name}${container ? ` of a container called ${container}` : ""}`);
  return new Map(samples);
}

interface MetricValue {
  readonly describedObject?: { readonly name: string };
  readonly value: string;
}

/** Asks the custom or the external metrics API, in the version that it prefers. Resolves to at least one value. */
async function metricValues(
  group: string,
  subject: readonly string[],
  { name, selector }: MetricIdentifier,
  { client, namespace, signal }: Scope,
  query: Record<string, string> = {},
): Promise<MetricValue[]> {
  const { preferredVersion } = await client
    .request<{ preferredVersion: { version: string } }>({ method: "GET", path: `/apis/${group}`, signal })
    .catch((error: unknown) => {
      throw isStatus(error, "NotFound") ? new Error(`no APIService serves ${group}`) : error;
    });
  const segments = [group, preferredVersion.version, "namespaces", namespace, ...subject, name];
  const { items } = await client.request<{ items?: MetricValue[] }>({
    method: "GET",
    path: `/apis/${segments.map(encodeURIComponent).join("/")}`,
    query: {
      ...query,
      [group === CUSTOM ? "metricLabelSelector" : "labelSelector"]: selector && formatSelector(selector),
    },
    signal,
  });
  if (!items?.length) throw new Error(`no metrics returned from ${group}`);
  return items;
}
