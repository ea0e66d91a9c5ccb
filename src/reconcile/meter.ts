// Upstream's `workqueue_*` metrics. Queues of one name are shown as one, and their counts outlast a leader's term.
import {
  counter,
  exponentialBounds,
  type Family,
  gauge,
  Histogram,
  histogram,
  type Registry,
  type Sample,
} from "../model/prometheus.ts";

const BOUNDS = exponentialBounds(1e-8, 10, 10);

class Totals {
  adds = 0;
  retries = 0;
  readonly waited = new Histogram(BOUNDS);
  readonly worked = new Histogram(BOUNDS);
  readonly meters = new Set<QueueMeter>();
}

const totalsByRegistry = new WeakMap<Registry, Map<string, Totals>>();

/** Follows one queue. Its times decide nothing, and so are the machine's and not the Clock's, which has only milliseconds. */
export class QueueMeter {
  readonly queuedAtMs = new Map<string, number>();
  readonly beganAtMs = new Map<string, number>();
  readonly #totals: Totals;

  constructor(name: string, registry: Registry) {
    const byName = totalsByRegistry.get(registry) ?? new Map<string, Totals>();
    if (byName.size === 0) registry.add(() => familiesOf(byName));
    this.#totals = byName.get(name) ?? new Totals();
    this.#totals.meters.add(this);
    totalsByRegistry.set(registry, byName.set(name, this.#totals));
  }

  queued(key: string): void {
    this.#totals.adds++;
    this.queuedAtMs.set(key, performance.now());
  }

  began(key: string): void {
    this.#totals.waited.observe(takeSeconds(this.queuedAtMs, key));
    this.beganAtMs.set(key, performance.now());
  }

  ended(key: string): void {
    this.#totals.worked.observe(takeSeconds(this.beganAtMs, key));
  }

  failed(): void {
    this.#totals.retries++;
  }

  stop(): void {
    this.#totals.meters.delete(this);
  }
}

function secondsSince(atMs: number): number {
  return (performance.now() - atMs) / 1000;
}

function takeSeconds(times: Map<string, number>, key: string): number {
  const seconds = secondsSince(times.get(key) ?? performance.now());
  times.delete(key);
  return seconds;
}

function familiesOf(byName: ReadonlyMap<string, Totals>): Family[] {
  const each = (valueOf: (totals: Totals) => number): Sample[] =>
    Array.from(byName, ([name, totals]) => ({ labels: { name }, value: valueOf(totals) }));
  const times = (which: "waited" | "worked"): Sample[] =>
    [...byName].flatMap(([name, totals]) => totals[which].samples({ name }));
  const running = ({ meters }: Totals): number[] =>
    [...meters].flatMap(({ beganAtMs }) => Array.from(beganAtMs.values(), secondsSince));
  return [
    counter(
      "workqueue_adds_total",
      "Objects that were queued for a decision.",
      each(({ adds }) => adds),
    ),
    counter(
      "workqueue_retries_total",
      "Decisions whose actions failed, and that are made again.",
      each(({ retries }) => retries),
    ),
    gauge(
      "workqueue_depth",
      "Objects in the queue.",
      each(({ meters }) => [...meters].reduce((sum, { queuedAtMs }) => sum + queuedAtMs.size, 0)),
    ),
    histogram("workqueue_queue_duration_seconds", "The time that an object spent in the queue.", times("waited")),
    histogram("workqueue_work_duration_seconds", "The time of a decision, with its actions.", times("worked")),
    gauge(
      "workqueue_unfinished_work_seconds",
      "The time so far of all the work that is under way.",
      each((totals) => running(totals).reduce((sum, seconds) => sum + seconds, 0)),
    ),
    gauge(
      "workqueue_longest_running_processor_seconds",
      "The time so far of the oldest work that is under way.",
      each((totals) => running(totals).reduce((most, seconds) => Math.max(most, seconds), 0)),
    ),
  ];
}
