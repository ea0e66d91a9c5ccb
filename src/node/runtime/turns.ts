import type { Clock } from "../../model/clock.ts";

/** Lets a number of callers work at once, in the order in which they came. A turn that lasts too long ends by itself. */
export class Turns {
  readonly #clock: Clock;
  readonly #longestMs: number;
  readonly #waiting: (() => void)[] = [];
  #free: number;

  constructor(clock: Clock, { atOnce, longestMs }: { atOnce: number; longestMs: number }) {
    this.#clock = clock;
    this.#free = atOnce;
    this.#longestMs = longestMs;
  }

  async during<T>(work: () => Promise<T>): Promise<T> {
    if (this.#free > 0) this.#free--;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    let isOver = false;
    const end = (): void => {
      if (isOver) return;
      isOver = true;
      cancel();
      const next = this.#waiting.shift();
      if (next) next();
      else this.#free++;
    };
    const cancel = this.#clock.after(this.#longestMs, end);
    try {
      return await work();
    } finally {
      end();
    }
  }
}
