import { useSyncExternalStore } from "react";

/** A value that lives outside any component. */
export class Store<T> {
  #value: T;
  readonly #listeners = new Set<() => void>();

  constructor(value: T) {
    this.#value = value;
  }

  get value(): T {
    return this.#value;
  }

  set(value: T): void {
    if (value === this.#value) return;
    this.#value = value;
    for (const listener of this.#listeners) listener();
  }

  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  };
}

export function useStore<T>(store: Store<T>): T {
  return useSyncExternalStore(store.subscribe, () => store.value);
}

/** Resolves after the delay, when the signal aborts, or when the store changes, whichever is first. */
export function pause(delayMs: number, signal: AbortSignal, store?: Pick<Store<unknown>, "subscribe">): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      unsubscribe?.();
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal.aborted ? 0 : delayMs);
    const unsubscribe = store?.subscribe(end);
    signal.addEventListener("abort", end);
  });
}

const isHidden = new Store(document.hidden);
document.addEventListener("visibilitychange", () => isHidden.set(document.hidden));

/** What polls waits for this, so that a forgotten tab costs the server nothing. */
export async function untilVisible(signal: AbortSignal): Promise<void> {
  while (isHidden.value && !signal.aborted) await pause(60_000, signal, isHidden);
}
