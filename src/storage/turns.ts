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
