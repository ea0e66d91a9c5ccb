import type { Clock } from "./clock.ts";

const listenersOf = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls back when the signal aborts, and returns a function that cancels that. It is for a signal with thousands of
 * listeners: Node searches all of them whenever one is added or removed.
 */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const listeners = listenersOf.get(signal) ?? new Set();
  if (!listenersOf.has(signal)) {
    listenersOf.set(signal, listeners);
    signal.addEventListener("abort", () => listeners.forEach((each) => each()));
  }
  listeners.add(listener);
  return () => listeners.delete(listener);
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
  if (outer.aborted) stop();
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
