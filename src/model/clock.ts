/** The source of time for all cluster code, so that a test or a simulation can supply its own. */
export interface Clock {
  nowMs(): number;
  /** Runs the callback once after the delay. Returns a function that cancels it. */
  after(delayMs: number, callback: () => void): () => void;
}

export const DAY_MS = 86_400_000;

/** Node fires a timer at once if its delay does not fit in 32 bits. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  nowMs: () => Date.now(),
  after(delayMs, callback) {
    let timer: NodeJS.Timeout;
    const arm = (leftMs: number): void => {
      timer =
        leftMs > LONGEST_TIMER_MS
          ? setTimeout(arm, LONGEST_TIMER_MS, leftMs - LONGEST_TIMER_MS)
          : setTimeout(callback, Math.max(0, leftMs));
    };
    arm(delayMs);
    return () => clearTimeout(timer);
  },
};

/** A clock that moves only when it is told to. */
export class ManualClock implements Clock {
  #nowMs: number;
  readonly #timers = new Set<{ dueAtMs: number; callback: () => void }>();

  constructor(startMs: number = Date.UTC(2026, 0, 1)) {
    this.#nowMs = startMs;
  }

  nowMs(): number {
    return this.#nowMs;
  }

  after(delayMs: number, callback: () => void): () => void {
    const timer = { dueAtMs: this.#nowMs + Math.max(0, delayMs), callback };
    this.#timers.add(timer);
    return () => this.#timers.delete(timer);
  }

  /** Sets the time of day, as an administrator does. Timers do not follow, any more than real ones. */
  jump(byMs: number): void {
    this.#nowMs += byMs;
    for (const timer of this.#timers) timer.dueAtMs += byMs;
  }

  /** Moves time forward, firing each timer at the moment that it is due. */
  advance(byMs: number): void {
    const untilMs = this.#nowMs + byMs;
    for (;;) {
      const [next] = [...this.#timers].toSorted((a, b) => a.dueAtMs - b.dueAtMs);
      if (!next || next.dueAtMs > untilMs) break;
      this.#timers.delete(next);
      this.#nowMs = next.dueAtMs;
      next.callback();
    }
    this.#nowMs = untilMs;
  }
}

/** Resolves after the delay, or as soon as the signal aborts. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const finish = (): void => {
      cancel();
      signal?.removeEventListener("abort", finish);
      resolve();
    };
    const cancel = clock.after(delayMs, finish);
    signal?.addEventListener("abort", finish);
  });
}

/** The delay before the next try, doubling from `firstMs` after each failure up to `longestMs`. */
export function backOffMs(failures: number, firstMs: number, longestMs: number): number {
  return Math.min(firstMs * 2 ** Math.max(0, failures - 1), longestMs);
}

let latest = { second: NaN, text: "" };

/** Up to the seconds. Formatting a date is slow, and nearly every call is about the present one. */
function dateAndTime(ms: number): string {
  const second = Math.floor(ms / 1000);
  if (second !== latest.second) latest = { second, text: new Date(second * 1000).toISOString().slice(0, -5) };
  return latest.text;
}

/** A time as the API writes it: RFC 3339 in whole seconds. */
export function timestamp(ms: number): string {
  return `${dateAndTime(ms)}Z`;
}

/** A time for the fields that hold microseconds, such as a Lease's. */
export function microTimestamp(ms: number): string {
  const fraction = Math.floor(ms) - Math.floor(ms / 1000) * 1000;
  return `${dateAndTime(ms)}.${String(fraction).padStart(3, "0")}000Z`;
}

/** Stops waiting once the signal aborts, and rejects with its reason. The work goes on, so it must be safe to abandon. */
export function unlessAborted<V>(work: Promise<V>, signal: AbortSignal | undefined): Promise<V> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const giveUp = (): void => reject(signal.reason);
    if (signal.aborted) giveUp();
    signal.addEventListener("abort", giveUp);
    void work.then(resolve, reject).finally(() => signal.removeEventListener("abort", giveUp));
  });
}
