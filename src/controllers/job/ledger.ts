// Counting each pod exactly once, although a Job and its pods cannot be written together. It takes three writes:
//
//   1. The Job lists the ended pod in `uncountedTerminatedPods`, or its index in `completedIndexes`.
//   2. The pod loses its finalizer, and may vanish.
//   3. The Job takes the pod off the list and adds one to `succeeded` or `failed`.
//
// Each is decided only from the stored result of the one before, so a crash between any two loses and repeats nothing.
import type { Job, JobStatus } from "../../model/generated/batch-v1.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import { isPodActive } from "../../model/pod.ts";
import { by, first, groupBy, oldestFirst } from "../lists.ts";
import { ruleOn } from "./failure-policy.ts";
import { Indexes } from "./indexes.ts";
import { hasFailed, indexOf, isIndexed, isTracked, type Tally, tallyBefore } from "./pods.ts";

/** Keeps the Job small. Further pods are listed as these are counted. */
const MOST_LISTED = 500;

/** How far a Job has come, by its status and by the pods that the status does not know of yet. */
export interface Progress {
  readonly succeeded: number;
  readonly failed: number;
  readonly completedIndexes: Indexes;
  readonly failedIndexes: Indexes;
  /** The failed pods that still have their finalizer. */
  readonly failures: readonly Pod[];
  /** With `backoffLimitPerIndex`, the latest pod of each index that is to be tried again. It alone knows the tally. */
  readonly predecessors: ReadonlyMap<number, Pod>;
}

export interface Entries {
  readonly counts: Pick<
    JobStatus,
    "succeeded" | "failed" | "completedIndexes" | "failedIndexes" | "uncountedTerminatedPods"
  >;
  /** The pods that may lose their finalizer now. */
  readonly releasable: readonly Pod[];
}

const hasSucceeded = (pod: Pod): boolean => pod.status?.phase === "Succeeded";
const uidOf = (pod: Pod): string => pod.metadata.uid;

function listedIn({ status }: Job): { succeeded: string[]; failed: string[]; all: Set<string> } {
  const { succeeded = [], failed = [] } = status?.uncountedTerminatedPods ?? {};
  return { succeeded, failed, all: new Set([...succeeded, ...failed]) };
}

function countsAsFailure(pod: Pod, job: Job): boolean {
  return (!isIndexed(job) || indexOf(pod, job) !== undefined) && ruleOn(pod, job).action !== "Ignore";
}

/** The tally of a failed pod's index, that pod included. */
export function tallyAfter(pod: Pod, job: Job): Tally {
  const { counted, ignored } = tallyBefore(pod);
  return countsAsFailure(pod, job) ? { counted: counted + 1, ignored } : { counted, ignored: ignored + 1 };
}

export function progressOf(job: Job, pods: readonly Pod[]): Progress {
  const { spec, status = {} } = job;
  const listed = listedIn(job);
  const isNew = (pod: Pod): boolean => !listed.all.has(uidOf(pod));
  const tracked = pods.filter(isTracked);
  // A pod that was listed as failed when its deletion began stays so, however it ends.
  const successes = tracked.filter((pod) => hasSucceeded(pod) && isNew(pod));
  const failures = tracked.filter((pod) => hasFailed(pod, job));

  const indexesOf = (some: Pod[]): number[] => some.flatMap((pod) => indexOf(pod, job) ?? []);
  const completedIndexes = Indexes.parse(status.completedIndexes, spec.completions ?? 0).with(indexesOf(successes));
  const failedIndexes = Indexes.parse(status.failedIndexes, spec.completions ?? 0).with(
    indexesOf(failures.filter((pod) => failsItsIndex(pod, job))).filter((index) => !completedIndexes.has(index)),
  );
  const newFailures = failures.filter((pod) => isNew(pod) && countsAsFailure(pod, job));
  return {
    succeeded: isIndexed(job)
      ? completedIndexes.size
      : (status.succeeded ?? 0) + listed.succeeded.length + successes.length,
    failed: (status.failed ?? 0) + listed.failed.length + newFailures.length,
    completedIndexes,
    failedIndexes,
    failures,
    predecessors: predecessorsAmong(tracked, completedIndexes.union(failedIndexes), job),
  };
}

function failsItsIndex(pod: Pod, job: Job): boolean {
  const limit = job.spec.backoffLimitPerIndex;
  return limit !== undefined && (ruleOn(pod, job).action === "FailIndex" || tallyAfter(pod, job).counted > limit);
}

function predecessorsAmong(tracked: readonly Pod[], finished: Indexes, job: Job): Map<number, Pod> {
  const predecessors = new Map<number, Pod>();
  if (job.spec.backoffLimitPerIndex === undefined) return predecessors;
  const latestFirst = by<Pod>((pod) => -tallyBefore(pod).counted - tallyBefore(pod).ignored, uidOf);
  for (const [index, tries] of groupBy(tracked, (pod) => indexOf(pod, job))) {
    const latest = first(tries, latestFirst);
    if (index === undefined || finished.has(index) || tries.some(isPodActive)) continue;
    if (latest && hasFailed(latest, job)) predecessors.set(index, latest);
  }
  return predecessors;
}

/** Takes each pod one write further. `ending` is the outcome that the Job's stored status announces, if any. */
export function makeEntries(
  job: Job,
  pods: readonly Pod[],
  progress: Progress,
  ending?: "Complete" | "Failed",
): Entries {
  const { spec, status = {} } = job;
  const listed = listedIn(job);
  const tracked = pods.filter(isTracked).toSorted(oldestFirst);
  const stillTracked = new Set(tracked.map(uidOf));
  const succeeded = listed.succeeded.filter((uid) => stillTracked.has(uid));
  const failed = listed.failed.filter((uid) => stillTracked.has(uid));
  const totals = {
    succeeded: (status.succeeded ?? 0) + listed.succeeded.length - succeeded.length,
    failed: (status.failed ?? 0) + listed.failed.length - failed.length,
  };

  const storedIndexes = Indexes.parse(status.completedIndexes, spec.completions ?? 0);
  const held = new Set(ending ? [] : progress.predecessors.values());
  const releasable: Pod[] = [];
  const list = (uids: string[], pod: Pod): void => {
    if (succeeded.length + failed.length < MOST_LISTED) uids.push(uidOf(pod));
  };
  for (const pod of tracked) {
    const index = indexOf(pod, job);
    if (listed.all.has(uidOf(pod))) releasable.push(pod);
    else if (hasSucceeded(pod)) {
      if (!isIndexed(job)) list(succeeded, pod);
      else if (index === undefined || storedIndexes.has(index)) releasable.push(pod);
    } else if (hasFailed(pod, job) || ending === "Failed") {
      if (held.has(pod)) continue;
      if (countsAsFailure(pod, job)) list(failed, pod);
      else releasable.push(pod);
    } else if (ending === "Complete") releasable.push(pod);
  }

  const counts = {
    succeeded: isIndexed(job) ? progress.succeeded : totals.succeeded,
    failed: totals.failed,
    completedIndexes: String(progress.completedIndexes),
    failedIndexes: spec.backoffLimitPerIndex === undefined ? undefined : String(progress.failedIndexes),
    uncountedTerminatedPods: { succeeded, failed },
  };
  return { counts, releasable };
}
