import type { Clock } from "../model/clock.ts";

/** Runs work one piece at a time for each key, in the order asked. */
export class Turns {
  readonly #last = new Map<string, Promise<unknown>>();

  /** Work whose signal aborts before its turn is never begun, and rejects at once. */
  take<T>(key: string, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const giveUp = (): void => reject(signal.reason);
      signal.addEventListener("abort", giveUp);
      const turn = (this.#last.get(key) ?? Promise.resolve())
        .then(() => {
          signal.removeEventListener("abort", giveUp);
          signal.throwIfAborted();
          return work();
        })
        .then(resolve, reject)
        .finally(() => this.#last.get(key) === turn && this.#last.delete(key));
      this.#last.set(key, turn);
    });
  }
}

/** Gives the work a signal that aborts with the outer one or at the deadline, and then rejects with the reason for that. */
export async function withDeadline<T>(
  clock: Clock,
  timeoutMs: number,
  outer: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const limit = new AbortController();
  const stop = (): void => limit.abort(outer.reason);
  const cancel = clock.after(timeoutMs, () => limit.abort(new Error(`it did not finish within ${timeoutMs / 1000} s`)));
  outer.addEventListener("abort", stop);
  try {
    return await work(limit.signal);
  } catch (error) {
    throw limit.signal.aborted ? limit.signal.reason : error;
  } finally {
    cancel();
    outer.removeEventListener("abort", stop);
  }
}
