// kube-scheduler's metrics, taken from outside the decision, which stays pure.
import { findCondition } from "../../model/conditions.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { keyOf } from "../../model/object.ts";
import {
  counter,
  exponentialBounds,
  type Family,
  gauge,
  Histogram,
  histogram,
  type Sample,
  summed,
} from "../../model/prometheus.ts";
import type { Controller } from "../../reconcile/controller.ts";
import type { LoopEnvironment } from "../../reconcile/loop.ts";
import { isPending, scheduler } from "./controller.ts";

const RESULTS = ["error", "scheduled", "unschedulable"] as const;
type Result = (typeof RESULTS)[number];

/** As upstream, pods that took this many attempts or more share a label. */
const MANY_ATTEMPTS = 15;

interface Trial {
  readonly firstAtMs: number;
  readonly lastAtMs: number;
  readonly attempts: number;
}

export function measuredScheduler({ metrics, informers, signal }: LoopEnvironment): Controller<Pod> {
  if (!metrics) return scheduler;
  const pods = informers.of(Pod).table;
  const tally = new Tally();
  /** By `keyOf`, the pending pods that have been tried. */
  const trials = new Map<string, Trial>();

  // An attempt has succeeded only once its binding is seen.
  pods.subscribe((key, pod, old) => {
    const trial = trials.get(key);
    const isSame = pod?.metadata.uid === old?.metadata.uid;
    if (!trial || (pod && isSame && isPending(pod))) return;
    trials.delete(key);
    if (isSame && pod?.spec.nodeName) tally.bound(trial);
  });
  metrics.add(() => [pendingPods(pods.all()), ...tally.families()], signal);

  return {
    ...scheduler,
    decide(pod, world, foreseen) {
      const beganAtMs = performance.now();
      const decision = scheduler.decide(pod, world, foreseen);
      if (!isPending(pod) || isGated(pod)) return decision;
      const key = keyOf(pod.metadata);
      const { firstAtMs = beganAtMs, lastAtMs = beganAtMs, attempts = 0 } = trials.get(key) ?? {};
      // After a failure the loop asks once more, only for the wait.
      if (world.failure) tally.attempted("error", lastAtMs);
      else {
        trials.set(key, { firstAtMs, lastAtMs: beganAtMs, attempts: attempts + 1 });
        if (decision.wait && decision.wait.reason !== "VolumeBinding") tally.attempted("unschedulable", beganAtMs);
      }
      return decision;
    },
  };
}

function isGated({ spec }: Pod): boolean {
  return !!spec.schedulingGates?.length;
}

/** No pod backs off: one that does not fit is decided again when what stood in its way changes. */
function pendingPods(pods: readonly Pod[]): Family {
  const queueOf = (pod: Pod): string => {
    if (isGated(pod)) return "gated";
    return findCondition(pod.status?.conditions, "PodScheduled")?.status === "False" ? "unschedulable" : "active";
  };
  const samples = [
    ...["active", "backoff", "gated", "unschedulable"].map((queue) => ({ labels: { queue }, value: 0 })),
    ...pods
      .filter((pod) => isPending(pod) && scheduler.selects?.(pod))
      .map((pod) => ({ labels: { queue: queueOf(pod) }, value: 1 })),
  ];
  return gauge("scheduler_pending_pods", "Pods that have no node yet.", summed(samples));
}

class Tally {
  readonly #durations = new Map(RESULTS.map((result) => [result, new Histogram(exponentialBounds(0.001, 2, 15))]));
  readonly #attemptsOfPods = new Histogram(exponentialBounds(1, 2, 5));
  /** By the label of their number of attempts. */
  readonly #durationsOfPods = new Map<string, Histogram>();

  attempted(result: Result, beganAtMs: number): void {
    this.#durations.get(result)?.observe((performance.now() - beganAtMs) / 1000);
  }

  bound({ firstAtMs, lastAtMs, attempts }: Trial): void {
    this.attempted("scheduled", lastAtMs);
    this.#attemptsOfPods.observe(attempts);
    const label = attempts < MANY_ATTEMPTS ? `${attempts}` : `${MANY_ATTEMPTS}+`;
    const durations = this.#durationsOfPods.get(label) ?? new Histogram(exponentialBounds(0.01, 2, 20));
    durations.observe((performance.now() - firstAtMs) / 1000);
    this.#durationsOfPods.set(label, durations);
  }

  families(): Family[] {
    const results = Array.from(this.#durations, ([result, durations]) => ({
      labels: { profile: scheduler.name, result },
      durations,
    }));
    return [
      counter(
        "scheduler_schedule_attempts_total",
        "Attempts to place a pod.",
        results.map(({ labels, durations }): Sample => ({ labels, value: durations.count })),
      ),
      histogram(
        "scheduler_scheduling_attempt_duration_seconds",
        "The time of an attempt, with its binding.",
        results.flatMap(({ labels, durations }) => durations.samples(labels)),
      ),
      histogram("scheduler_pod_scheduling_attempts", "The attempts that a pod took.", this.#attemptsOfPods.samples()),
      histogram(
        "scheduler_pod_scheduling_sli_duration_seconds",
        "The time from a pod's first attempt to its binding.",
        [...this.#durationsOfPods].flatMap(([attempts, durations]) => durations.samples({ attempts })),
      ),
    ];
  }
}
