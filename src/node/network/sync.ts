import { backOffMs } from "../../model/clock.ts";
import { messageOf } from "../../model/log.ts";
import type { NetworkEnvironment } from "./environment.ts";

const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 10_000;

/** Repeats a job that brings something up to date: one run at a time, one more for all that changed meanwhile. */
export class Sync {
  readonly #subject: string;
  readonly #job: () => Promise<void>;
  readonly #environment: Pick<NetworkEnvironment, "clock" | "log" | "signal">;
  #latest: Promise<unknown> = Promise.resolve();
  #next: Promise<void> | undefined;
  #failures = 0;
  #cancelRetry: (() => void) | undefined;

  constructor(
    subject: string,
    environment: Pick<NetworkEnvironment, "clock" | "log" | "signal">,
    job: () => Promise<void>,
  ) {
    this.#subject = subject;
    this.#job = job;
    this.#environment = environment;
    environment.signal.addEventListener("abort", () => this.#cancelRetry?.());
  }

  /** Asks for a run. One that fails is logged, and repeated until it works. */
  request(): void {
    void this.run();
  }

  /** Like `request`, and settles as the first run to start from now on does. */
  run(): Promise<void> {
    if (!this.#next) {
      this.#next = this.#latest.then(() => this.#runOnce());
      this.#latest = this.#next.catch((error: unknown) => this.#retryAfter(error));
    }
    return this.#next;
  }

  async #runOnce(): Promise<void> {
    this.#next = undefined;
    this.#cancelRetry?.();
    this.#environment.signal.throwIfAborted();
    await this.#job();
    this.#failures = 0;
  }

  #retryAfter(error: unknown): void {
    const { clock, log, signal } = this.#environment;
    if (signal.aborted) return;
    const retryInMs = backOffMs(++this.#failures, FIRST_RETRY_MS, LONGEST_RETRY_MS);
    log.error("cannot update the node's network", { subject: this.#subject, error: messageOf(error), retryInMs });
    this.#cancelRetry = clock.after(retryInMs, () => this.request());
  }
}
