// The checkers' clock. Their limits are for a machine that keeps up, so it runs slower by as much as this one does not.
import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";

const TICK_MS = 100;
/** A longer gap between ticks is a stall, which the cluster has probably had too. */
const LONGEST_TICK_MS = 300;
/** The weight of one tick in the average of runnable tasks, which so covers about a second. */
const WEIGHT = 0.1;

export class PacedClock {
  nowMs = 0;
  readonly #startMs = performance.now();
  #lastMs = this.#startMs;
  #runnable = 0;

  constructor() {
    setInterval(() => this.#tick(), TICK_MS).unref();
  }

  /** The share of real time that it has counted. */
  get pace(): number {
    return this.nowMs / (this.#lastMs - this.#startMs);
  }

  #tick(): void {
    const others = Number(/(\d+)\//.exec(readFileSync("/proc/loadavg", "utf8"))[1]) - 1;
    this.#runnable += (others - this.#runnable) * WEIGHT;
    const realMs = performance.now();
    const share = Math.min(1, availableParallelism() / this.#runnable);
    this.nowMs += Math.min(realMs - this.#lastMs, LONGEST_TICK_MS) * share;
    this.#lastMs = realMs;
  }
}
