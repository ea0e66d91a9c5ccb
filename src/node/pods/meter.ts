// The kubelet's metrics of what is done for pods.
import type { Clock } from "../../model/clock.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import { counter, exponentialBounds, type Family, Histogram, histogram, type Sample } from "../../model/prometheus.ts";
import type { ReadonlyTable } from "../../model/table.ts";
import type { PodRecord } from "./facts.ts";

/** The kubelet's names for its calls to a runtime. */
const OPERATIONS = [
  "pull_image",
  "remove_podsandbox",
  "run_podsandbox",
  "start_container",
  "stop_container",
  "stop_podsandbox",
  "update_container",
] as const;
type Operation = (typeof OPERATIONS)[number];

const OPERATION_BOUNDS = exponentialBounds(0.005, 2.5, 14);
const START_BOUNDS = [
  0.5, 1, 2, 3, 4, 5, 6, 8, 10, 20, 30, 45, 60, 120, 180, 240, 300, 360, 480, 600, 900, 1200, 1800, 2700, 3600,
];

export class PodMeter {
  readonly #clock: Clock;
  readonly #starts = new Histogram(START_BOUNDS);
  readonly #operations = new Map(
    OPERATIONS.map((name) => [name, { durations: new Histogram(OPERATION_BOUNDS), errors: 0 }]),
  );

  constructor(assigned: ReadonlyTable<Pod>, records: ReadonlyTable<PodRecord>, clock: Clock) {
    this.#clock = clock;
    assigned.subscribe((key, pod, old) => {
      // A quick pod is never seen running.
      const hasStarted = old?.status?.phase === "Pending" && /^(Running|Succeeded)$/.test(pod?.status?.phase ?? "");
      const record = hasStarted ? records.get(key) : undefined;
      if (record && record.pod.metadata.uid === pod?.metadata.uid)
        this.#starts.observe(this.#since(record.admittedAtMs));
    });
  }

  /** Returns the work's own promise. `isFailure` is for work that reports a failure in its result. */
  time<T>(operation: Operation, work: () => Promise<T>, isFailure?: (result: T) => boolean): Promise<T> {
    const beganAtMs = this.#clock.nowMs();
    const ended = (hasFailed: boolean = false): void => {
      const tally = this.#operations.get(operation);
      tally?.durations.observe(this.#since(beganAtMs));
      if (tally && hasFailed) tally.errors++;
    };
    const outcome = work();
    outcome.then(
      (result) => ended(isFailure?.(result)),
      () => ended(true),
    );
    return outcome;
  }

  families(): Family[] {
    const rows = Array.from(this.#operations, ([name, tally]) => ({ labels: { operation_type: name }, ...tally }));
    return [
      histogram(
        "kubelet_pod_start_duration_seconds",
        "The time from a pod's admission by the node until it is seen to run.",
        this.#starts.samples(),
      ),
      counter(
        "kubelet_runtime_operations_total",
        "Operations on sandboxes, containers and images that have ended.",
        rows.map(({ labels, durations }): Sample => ({ labels, value: durations.count })),
      ),
      counter(
        "kubelet_runtime_operations_errors_total",
        "Those of them that failed.",
        rows.map(({ labels, errors }): Sample => ({ labels, value: errors })),
      ),
      histogram(
        "kubelet_runtime_operations_duration_seconds",
        "The time of an operation.",
        rows.flatMap(({ labels, durations }) => durations.samples(labels)),
      ),
    ];
  }

  #since(atMs: number): number {
    return Math.max(0, this.#clock.nowMs() - atMs) / 1000;
  }
}
