// How many replicas one metric asks for. The rules are those of upstream's documented algorithm. Amounts are thousandths.
import { findCondition } from "../../model/conditions.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import { getOwn } from "../../model/json.ts";
import { isBeingDeleted } from "../../model/object.ts";
import { isPodReady, isSidecar } from "../../model/pod.ts";
import { millisOf } from "../../model/quantity.ts";
import { sumOf } from "../lists.ts";

const TOLERANCE = 0.1;
/** For this long after a pod's start, CPU that it used before it was ready is put down to starting. */
const CPU_INITIALIZATION_MS = 300_000;
/** A pod whose Ready condition turned false this soon after its start has never been ready. */
const INITIAL_READINESS_MS = 30_000;

export interface Sample {
  readonly millis: number;
  readonly atMs: number;
  readonly windowMs: number;
}

/** By the pod's name. */
export type Samples = ReadonlyMap<string, Sample>;

export interface Workload {
  /** What its spec asks for, and what its status counts. */
  readonly replicas: number;
  readonly observedReplicas: number;
  readonly pods: readonly Pod[];
  readonly nowMs: number;
}

export interface Advice {
  readonly replicas: number;
  /** The present value, in the target's terms: for each pod unless the target is a total. */
  readonly millis: number;
  readonly utilization?: number;
}

/** A metric that gives no advice, and why. */
export class Unmeasurable extends Error {
  override readonly name = "Unmeasurable";
}

export function forUtilization(
  workload: Workload,
  samples: Samples,
  { name, container }: { name: string; container?: string },
  percent: number,
): Advice {
  const groups = groupPods(workload, samples, name === "cpu");
  const requested = (pod: Pod): number => requestOf(pod, name, container);
  // A pod without a request is a fault even while it has no figures.
  for (const pod of [...groups.missing, ...groups.unready]) requested(pod);
  const utilizationOf = (loads: readonly Load[]): number => {
    const requests = sumOf(loads, ({ pod }) => requested(pod));
    if (requests === 0) throw new Unmeasurable(`the pods request no ${name}`);
    return Math.floor((totalOf(loads) * 100) / requests);
  };
  const replicas = replicasFor(workload, groups, {
    ratioOf: (loads) => utilizationOf(loads) / percent,
    fullLoadOf: (pod) => Math.floor((requested(pod) * Math.max(100, percent)) / 100),
  });
  return { replicas, millis: averageOf(groups.measured), utilization: utilizationOf(groups.measured) };
}

export function forPodAverage(workload: Workload, samples: Samples, isCpu: boolean, targetMillis: number): Advice {
  const groups = groupPods(workload, samples, isCpu);
  const measure = {
    ratioOf: (loads: readonly Load[]) => averageOf(loads) / targetMillis,
    fullLoadOf: () => targetMillis,
  };
  return { replicas: replicasFor(workload, groups, measure), millis: averageOf(groups.measured) };
}

/** For one figure that is to be kept at a value, such as a latency. */
export function forTotal({ replicas, pods }: Workload, millis: number, targetMillis: number): Advice {
  const ratio = millis / targetMillis;
  if (replicas === 0) return { replicas: Math.ceil(ratio), millis };
  if (isTolerable(ratio)) return { replicas, millis };
  if (pods.length === 0) throw new Unmeasurable(NO_PODS);
  const ready = pods.filter((pod) => pod.status?.phase === "Running" && isPodReady(pod));
  return { replicas: Math.ceil(ratio * ready.length), millis };
}

/** For one figure that the replicas share, such as a queue's length. */
export function forShare({ observedReplicas }: Workload, millis: number, targetMillis: number): Advice {
  const isSettled = isTolerable(millis / (targetMillis * observedReplicas));
  return {
    replicas: isSettled ? observedReplicas : Math.ceil(millis / targetMillis),
    millis: Math.ceil(millis / Math.max(1, observedReplicas)),
  };
}

const NO_PODS = "no pods returned by selector while calculating replica count";

interface Load {
  readonly pod: Pod;
  readonly millis: number;
}

interface Groups {
  readonly measured: Load[];
  readonly unready: Pod[];
  readonly missing: Pod[];
}

function groupPods({ pods, nowMs }: Workload, samples: Samples, isCpu: boolean): Groups {
  if (pods.length === 0) throw new Unmeasurable(NO_PODS);
  const groups: Groups = { measured: [], unready: [], missing: [] };
  for (const pod of pods) {
    const sample = samples.get(pod.metadata.name);
    if (isBeingDeleted(pod) || pod.status?.phase === "Failed") continue;
    if (pod.status?.phase === "Pending") groups.unready.push(pod);
    else if (!sample) groups.missing.push(pod);
    else if (isCpu && isWarmingUp(pod, sample, nowMs)) groups.unready.push(pod);
    else groups.measured.push({ pod, millis: sample.millis });
  }
  if (groups.measured.length > 0) return groups;
  throw new Unmeasurable("did not receive metrics for targeted pods (pods might be unready)");
}

function isWarmingUp({ status }: Pod, { atMs, windowMs }: Sample, nowMs: number): boolean {
  const ready = findCondition(status?.conditions, "Ready");
  if (!ready || !status?.startTime) return true;
  const [startedAtMs, changedAtMs] = [Date.parse(status.startTime), Date.parse(ready.lastTransitionTime ?? "")];
  if (nowMs < startedAtMs + CPU_INITIALIZATION_MS) return ready.status === "False" || atMs - windowMs < changedAtMs;
  return ready.status === "False" && changedAtMs < startedAtMs + INITIAL_READINESS_MS;
}

interface Measure {
  /** Above 1, the pods are busier than they should be. */
  ratioOf(loads: readonly Load[]): number;
  fullLoadOf(pod: Pod): number;
}

/** Pods without figures are taken to argue against the change: as idle on the way up, and as busy on the way down. */
function replicasFor({ replicas }: Workload, { measured, unready, missing }: Groups, measure: Measure): number {
  const ratio = measure.ratioOf(measured);
  const assumed =
    ratio > 1
      ? [...missing, ...unready].map((pod) => ({ pod, millis: 0 }))
      : missing.map((pod) => ({ pod, millis: measure.fullLoadOf(pod) }));
  if (assumed.length === 0) return isTolerable(ratio) ? replicas : Math.ceil(ratio * measured.length);
  const cautious = measure.ratioOf([...measured, ...assumed]);
  if (isTolerable(cautious) || Math.sign(cautious - 1) !== Math.sign(ratio - 1)) return replicas;
  const wanted = Math.ceil(cautious * (measured.length + assumed.length));
  return cautious > 1 ? Math.max(wanted, replicas) : Math.min(wanted, replicas);
}

function requestOf({ metadata, spec }: Pod, resource: string, only: string | undefined): number {
  const podLevel = getOwn(spec.resources?.requests, resource);
  if (podLevel !== undefined && only === undefined) return millisOf(podLevel);
  const containers = [...spec.containers, ...(spec.initContainers ?? []).filter(isSidecar)];
  const amounts = containers
    .filter(({ name }) => only === undefined || name === only)
    .map(({ name, resources }) => {
      const request = getOwn(resources?.requests, resource);
      if (request !== undefined) return millisOf(request);
      throw new Unmeasurable(`missing request for ${resource} in container ${name} of Pod ${metadata.name}`);
    });
  return sumOf(amounts, Number);
}

function isTolerable(ratio: number): boolean {
  return ratio >= 1 - TOLERANCE && ratio <= 1 + TOLERANCE;
}

function totalOf(loads: readonly Load[]): number {
  return sumOf(loads, ({ millis }) => millis);
}

function averageOf(loads: readonly Load[]): number {
  return Math.floor(totalOf(loads) / loads.length);
}
