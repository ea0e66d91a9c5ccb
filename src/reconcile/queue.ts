import type { Clock } from "../model/clock.ts";
import type { QueueMeter } from "./meter.ts";

export interface QueueOptions {
  readonly clock: Clock;
  readonly concurrency: number;
  /** Must not reject. */
  run(key: string): Promise<void>;
  priority?(key: string): number;
  readonly meter?: QueueMeter;
}

/**
 * Runs keys, highest priority first and then oldest first. A key is queued at most once, so the queue is bounded by the
 * number of keys. A key never runs twice at once: if it is added while it runs, it runs again afterwards.
 */
export class WorkQueue {
  readonly #options: QueueOptions;
  readonly #queued = new Set<string>();
  readonly #byPriority = new Map<number, Set<string>>();
  /** The keys that are running, and for each whether it must run again. */
  readonly #running = new Map<string, boolean>();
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
    this.#byPriority.set(priority, (this.#byPriority.get(priority) ?? new Set()).add(key));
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
      while (!this.#isStopped && this.#running.size < this.#options.concurrency) {
        const key = this.#take();
        if (key === undefined) break;
        void this.#run(key);
      }
    });
  }

  #take(): string | undefined {
    const highest = Math.max(...this.#byPriority.keys());
    const keys = this.#byPriority.get(highest);
    const [key] = keys ?? [];
    if (!keys || key === undefined) return undefined;
    keys.delete(key);
    if (keys.size === 0) this.#byPriority.delete(highest);
    this.#queued.delete(key);
    return key;
  }

  async #run(key: string): Promise<void> {
    this.#running.set(key, false);
    this.#options.meter?.began(key);
    await this.#options.run(key);
    this.#options.meter?.ended(key);
    const again = this.#running.get(key);
    this.#running.delete(key);
    if (again) this.add(key);
    this.#scheduleDrain();
  }
}
