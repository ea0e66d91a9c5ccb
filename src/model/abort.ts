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
