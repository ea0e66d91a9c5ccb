// Keeping the right pods at work for a Job that is not over.
import { backOffMs } from "../../model/clock.ts";
import type { DeletionCause } from "../../model/deletion.ts";
import type { Job } from "../../model/generated/batch-v1.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import { type Draft, isBeingDeleted, referenceTo } from "../../model/object.ts";
import { isPodActive, isPodReady } from "../../model/pod.ts";
import { together } from "../../reconcile/actions.ts";
import type { Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { by, first, groupBy } from "../lists.ts";
import { endedAtMs, waitToReplace } from "../workloads/failures.ts";
import type { Plan } from "../workloads/plans.ts";
import { createPod, deletePods, isTerminating, MOST_PODS_AT_ONCE } from "../workloads/pods.ts";
import { waitAfterRefusal } from "../workloads/refusal.ts";
import { mostExpendableFirst } from "../workloads/scale-down.ts";
import { waitForPods } from "../workloads/waits.ts";
import { type Progress, tallyAfter } from "./ledger.ts";
import {
  awaitsTermination,
  hasFailed,
  indexOf,
  isIndexed,
  isTracked,
  podFor,
  podForIndex,
  track,
  untrack,
} from "./pods.ts";

const FIRST_DELAY_MS = 10_000;
const LONGEST_DELAY_MS = 10 * 60_000;

interface Vacancies {
  readonly drafts: readonly Draft<Pod>[];
  /** Why there are not more. */
  readonly wait?: Wait;
}

export function keepWorkers(job: Job, pods: readonly Pod[], progress: Progress, world: World): Plan {
  const active = mostExpendableFirst(pods.filter(isPodActive), world.nowMs);
  const wanted = workersWanted(job, active.length, progress);
  const dismissal = dismissalOf(job, active, wanted, progress);
  if (dismissal) {
    // The finalizer goes first, so that the Job does not count its own deletion as a failure.
    const leaving = dismissal.pods.slice(0, MOST_PODS_AT_ONCE);
    const cause = { ...dismissal.cause, causedBy: referenceTo(job) };
    return { actions: [together(leaving.filter(isTracked).map(untrack)), ...deletePods(leaving, cause)] };
  }
  // Those whose dismissal was cut short, and is no longer called for.
  const untracked = active.filter((pod) => !isTracked(pod));
  if (untracked.length > 0) return { actions: [together(untracked.map(track))] };

  const stopping = awaitsTermination(job) ? pods.filter(isTerminating) : [];
  const count = Math.min(wanted - active.length - stopping.length, MOST_PODS_AT_ONCE);
  const { drafts, wait } = vacanciesOf(job, pods, [...active, ...stopping], count, progress, world.nowMs);
  const awaited = [...active.filter((pod) => !isPodReady(pod)), ...(wanted > active.length ? stopping : [])];
  return {
    actions: drafts.length > 0 ? [together(drafts.map(createPod))] : [],
    wait: waitAfterRefusal(job, world) ?? wait ?? waitForPods(awaited) ?? waitForParallelism(job),
  };
}

function workersWanted({ spec }: Job, active: number, { succeeded, failedIndexes }: Progress): number {
  const { suspend, parallelism = 1, completions } = spec;
  if (suspend) return 0;
  if (completions === undefined) return succeeded > 0 ? Math.min(active, parallelism) : parallelism;
  return Math.max(0, Math.min(parallelism, completions - succeeded - failedIndexes.size));
}

function waitForParallelism({ spec }: Job): Wait | undefined {
  if (spec.suspend || spec.parallelism !== 0) return undefined;
  return { reason: "NoParallelism", message: "It starts no pods while its parallelism is 0", on: [] };
}

/** `active` has the most expendable pod first. */
function dismissalOf(
  job: Job,
  active: readonly Pod[],
  wanted: number,
  { completedIndexes, failedIndexes }: Progress,
): { pods: readonly Pod[]; cause: DeletionCause } | undefined {
  const subject = `Job ${job.metadata.name}`;
  if (active.length === 0) return undefined;
  if (job.spec.suspend) return { pods: active, cause: { reason: "JobSuspended", message: `${subject} was suspended` } };

  const redundant = [...groupBy(isIndexed(job) ? active : [], (pod) => indexOf(pod, job))].flatMap(([index, pods]) =>
    index === undefined || completedIndexes.has(index) || failedIndexes.has(index) ? pods : pods.slice(0, -1),
  );
  if (redundant.length > 0) {
    const message = `In ${subject} the pod's index is out of range, is finished, or has another pod`;
    return { pods: redundant, cause: { reason: "IndexNotNeeded", message } };
  }
  if (active.length <= wanted) return undefined;
  const message = `${subject} had ${active.length} active pods and needs ${wanted}`;
  return { pods: active.slice(0, active.length - wanted), cause: { reason: "ScaleDown", message } };
}

/** Up to `count` new pods. `occupants` are those whose places are not free. */
function vacanciesOf(
  job: Job,
  pods: readonly Pod[],
  occupants: readonly Pod[],
  count: number,
  progress: Progress,
  nowMs: number,
): Vacancies {
  if (count <= 0) return { drafts: [] };
  const wait = job.spec.backoffLimitPerIndex === undefined ? backOffOfJob(job, pods, nowMs) : undefined;
  if (wait) return { drafts: [], wait };
  if (isIndexed(job)) return vacantIndexes(job, occupants, count, progress, nowMs);
  return { drafts: Array.from({ length: count }, () => podFor(job)) };
}

/** The lowest indexes that have no pod. One that is backing off lets the next go ahead. */
function vacantIndexes(
  job: Job,
  occupants: readonly Pod[],
  count: number,
  progress: Progress,
  nowMs: number,
): Vacancies {
  const occupied = occupants.flatMap((pod) => indexOf(pod, job) ?? []);
  const taken = progress.completedIndexes.union(progress.failedIndexes).with(occupied);
  const drafts: Draft<Pod>[] = [];
  const waits: Wait[] = [];
  for (const index of taken.missing(job.spec.completions ?? 0)) {
    const predecessor = progress.predecessors.get(index);
    const tally = predecessor ? tallyAfter(predecessor, job) : { counted: 0, ignored: 0 };
    const wait = predecessor && backOff(predecessor, tally.counted + tally.ignored, nowMs);
    if (wait) waits.push(wait);
    else if (drafts.push(podForIndex(job, index, tally)) === count) return { drafts };
  }
  return {
    drafts,
    wait: first(
      waits,
      by(({ deadlineMs = 0 }) => deadlineMs),
    ),
  };
}

/** The pods are the record of the failures since the last success. One that is deleted leaves it with its finalizer. */
function backOffOfJob(job: Job, pods: readonly Pod[], nowMs: number): Wait | undefined {
  const failures = pods.filter((pod) => hasFailed(pod, job) && (isTracked(pod) || !isBeingDeleted(pod)));
  if (failures.length === 0) return undefined;
  const lastEndedFirst = by<Pod>(
    (pod) => -endedAtMs(pod),
    (pod) => pod.metadata.name,
  );
  const success = first(
    pods.filter((pod) => pod.status?.phase === "Succeeded"),
    lastEndedFirst,
  );
  const streak = failures.filter((pod) => !success || endedAtMs(pod) > endedAtMs(success));
  const last = first(streak, lastEndedFirst);
  return last && backOff(last, streak.length, nowMs);
}

function backOff(failed: Pod, failures: number, nowMs: number): Wait | undefined {
  return waitToReplace(failed, backOffMs(failures, FIRST_DELAY_MS, LONGEST_DELAY_MS), nowMs);
}
