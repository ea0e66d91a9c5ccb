// A Job's pods: how they are made, and what is written on them.
import type { Job } from "../../model/generated/batch-v1.ts";
import { type Container, Pod } from "../../model/generated/core-v1.ts";
import { type Draft, isBeingDeleted } from "../../model/object.ts";
import { patch } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import { podFromTemplate } from "../workloads/pods.ts";

/** Keeps a pod until its Job has a record of how it ended. */
export const TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking";

const INDEX = "batch.kubernetes.io/job-completion-index";
const INDEX_VARIABLE = "JOB_COMPLETION_INDEX";
const COUNTED_FAILURES = "batch.kubernetes.io/job-index-failure-count";
const IGNORED_FAILURES = "batch.kubernetes.io/job-index-ignored-failure-count";
/** The API cuts a longer `generateName`, which would take the index off its end. */
const LONGEST_PREFIX = 58;

/** How often an index has failed. Each pod carries the tally of those before it. */
export interface Tally {
  readonly counted: number;
  readonly ignored: number;
}

export function isTracked(pod: Pod): boolean {
  return pod.metadata.finalizers?.includes(TRACKING_FINALIZER) ?? false;
}

export function track(pod: Pod): Action {
  const { resourceVersion, finalizers = [] } = pod.metadata;
  return patch(Pod, pod, { metadata: { resourceVersion, finalizers: [...finalizers, TRACKING_FINALIZER] } });
}

/** Fails if the pod has changed: one that has just finished must be counted first. */
export function untrack(pod: Pod): Action {
  const { resourceVersion, finalizers = [] } = pod.metadata;
  const others = finalizers.filter((name) => name !== TRACKING_FINALIZER);
  return patch(Pod, pod, { metadata: { resourceVersion, finalizers: others } });
}

export function isIndexed({ spec }: Job): boolean {
  return spec.completionMode === "Indexed";
}

/** Undefined unless the pod has an index that the Job has too. */
export function indexOf(pod: Pod, job: Job): number | undefined {
  const text = pod.metadata.annotations?.[INDEX] ?? "";
  return isIndexed(job) && /^\d+$/.test(text) && Number(text) < (job.spec.completions ?? 0) ? Number(text) : undefined;
}

export function tallyBefore({ metadata: { annotations } }: Pod): Tally {
  return {
    counted: Number(annotations?.[COUNTED_FAILURES]) || 0,
    ignored: Number(annotations?.[IGNORED_FAILURES]) || 0,
  };
}

/** Whether a pod that is being deleted keeps its place until it has stopped. */
export function awaitsTermination({ spec }: Job): boolean {
  return spec.podReplacementPolicy === "Failed";
}

export function hasFailed(pod: Pod, job: Job): boolean {
  const phase = pod.status?.phase;
  return phase === "Failed" || (phase !== "Succeeded" && isBeingDeleted(pod) && !awaitsTermination(job));
}

export function podFor(job: Job): Draft<Pod> {
  const { metadata, spec } = podFromTemplate(job, job.spec.template);
  const finalizers = [...new Set([...(metadata.finalizers ?? []), TRACKING_FINALIZER])];
  return { metadata: { ...metadata, finalizers }, spec };
}

export function podForIndex(job: Job, index: number, { counted, ignored }: Tally): Draft<Pod> {
  const { metadata, spec } = podFor(job);
  const suffix = `-${index}-`;
  const annotations: Record<string, string> = { ...metadata.annotations, [INDEX]: String(index) };
  if (job.spec.backoffLimitPerIndex !== undefined) annotations[COUNTED_FAILURES] = String(counted);
  if (ignored > 0) annotations[IGNORED_FAILURES] = String(ignored);
  return {
    metadata: {
      ...metadata,
      generateName: job.metadata.name.slice(0, LONGEST_PREFIX - suffix.length) + suffix,
      labels: { ...metadata.labels, [INDEX]: String(index) },
      annotations,
    },
    spec: {
      ...spec,
      hostname: `${job.metadata.name}-${index}`,
      initContainers: spec.initContainers?.map(withIndexVariable),
      containers: spec.containers.map(withIndexVariable),
    },
  };
}

function withIndexVariable(container: Container): Container {
  const { env = [] } = container;
  if (env.some(({ name }) => name === INDEX_VARIABLE)) return container;
  const valueFrom = { fieldRef: { fieldPath: `metadata.labels['${INDEX}']` } };
  return { ...container, env: [...env, { name: INDEX_VARIABLE, valueFrom }] };
}
