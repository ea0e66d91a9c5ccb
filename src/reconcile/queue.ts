import type { Clock } from "../model/clock.ts";
import type { QueueMeter } from "./meter.ts";

export interface QueueOptions {
  readonly clock: Clock;
  readonly concurrency: number;
  /** Must not reject. A run that calls `standAside` no longer counts against the concurrency. */
  run(key: string, standAside: () => void): Promise<void>;
  priority?(key: string): number;
  readonly meter?: QueueMeter;
}

const MOST_ASIDE = 32;

/** Keys join at the end of `back`, and leave from the end of `front`. Taking a Set's first item gets slower each time. */
interface Line {
  front: string[];
  readonly back: string[];
}

/**
 * Runs keys, highest priority first and then oldest first. A key is queued at most once, so the queue is bounded by the
 * number of keys. A key never runs twice at once: if it is added while it runs, it runs again afterwards.
 */
export class WorkQueue {
  readonly #options: QueueOptions;
  readonly #queued = new Set<string>();
  readonly #byPriority = new Map<number, Line>();
  /** The keys that are running, and for each whether it must run again. */
  readonly #running = new Map<string, boolean>();
  readonly #aside = new Set<string>();
  readonly #timers = new Map<string, () => void>();
  #isDrainScheduled = false;
  #isStopped = false;

  constructor(options: QueueOptions) {
    this.#options = options;
  }

  add(key: string): void {
    if (this.#isStopped || this.#queued.has(key)) return;
    if (this.#running.has(key)) return void this.#running.set(key, true);
    const priority = this.#options.priority?.(key) ?? 0;
    this.#queued.add(key);
    this.#options.meter?.queued(key);
    const line = this.#byPriority.get(priority) ?? { front: [], back: [] };
    line.back.push(key);
    this.#byPriority.set(priority, line);
    this.#scheduleDrain();
  }

  /** Adds the key at a given time. Each key has one such time: this replaces it, or with undefined clears it. */
  addAt(key: string, dueAtMs: number | undefined): void {
    this.#timers.get(key)?.();
    this.#timers.delete(key);
    if (dueAtMs === undefined || this.#isStopped) return;
    const { clock } = this.#options;
    // A timer may fire a moment before the clock shows its time. The key must not run and find its deadline still ahead.
    const fire = (): void => {
      if (clock.nowMs() < dueAtMs) return this.addAt(key, dueAtMs);
      this.#timers.delete(key);
      this.add(key);
    };
    this.#timers.set(key, clock.after(dueAtMs - clock.nowMs(), fire));
  }

  stop(): void {
    this.#isStopped = true;
    this.#options.meter?.stop();
    for (const cancel of this.#timers.values()) cancel();
    this.#timers.clear();
  }

  /** Draining on the next turn of the event loop folds a burst of changes into one run, and lets I/O through. */
  #scheduleDrain(): void {
    if (this.#isDrainScheduled || this.#queued.size === 0) return;
    this.#isDrainScheduled = true;
    setImmediate(() => {
      this.#isDrainScheduled = false;
      while (!this.#isStopped && this.#running.size - this.#aside.size < this.#options.concurrency) {
        const key = this.#take();
        if (key === undefined) break;
        void this.#run(key);
      }
    });
  }

  #take(): string | undefined {
    const highest = Math.max(...this.#byPriority.keys());
    const line = this.#byPriority.get(highest);
    if (!line) return undefined;
    if (line.front.length === 0) line.front = line.back.splice(0).toReversed();
    const key = line.front.pop() as string;
    if (line.front.length + line.back.length === 0) this.#byPriority.delete(highest);
    this.#queued.delete(key);
    return key;
  }

  async #run(key: string): Promise<void> {
    this.#running.set(key, false);
    this.#options.meter?.began(key);
    await this.#options.run(key, () => void (this.#aside.size < MOST_ASIDE && this.#aside.add(key)));
    this.#aside.delete(key);
    this.#options.meter?.ended(key);
    const again = this.#running.get(key);
    this.#running.delete(key);
    if (again) this.add(key);
    this.#scheduleDrain();
  }
}
