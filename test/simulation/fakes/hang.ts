import { type Clock, sleep } from "../../../src/model/clock.ts";

/** A fault that holds calls up for as long as it lasts. */
export class Hang {
  #causes = 0;
  readonly #waiters = new Set<() => void>();

  get isOn(): boolean {
    return this.#causes > 0;
  }

  /** Returns a function that ends it. */
  begin(): () => void {
    this.#causes++;
    return () => void (--this.#causes === 0 && this.#waiters.forEach((wake) => wake()));
  }

  /** Resolves after `takesMs`, once the fault is over. Rejects as soon as the signal aborts. */
  async pass(clock: Clock, takesMs: number, signal?: AbortSignal): Promise<void> {
    await sleep(clock, takesMs, signal);
    if (this.isOn && !signal?.aborted) {
      await new Promise((resolve) => {
        const wake = () => this.#waiters.delete(wake) && clock.after(0, resolve);
        this.#waiters.add(wake);
        signal?.addEventListener("abort", wake);
      });
    }
    signal?.throwIfAborted();
  }
}
