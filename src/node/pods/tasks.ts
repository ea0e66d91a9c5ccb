import { backOffMs, type Clock } from "../../model/clock.ts";
import { messageOf } from "../../model/log.ts";
import { Table } from "../../model/table.ts";
import type { Spans } from "../../model/timeline.ts";
import type { Task, Verdict } from "./facts.ts";

/** The reason of a task's signal when the task is no longer wanted, as opposed to out of time. */
export const CANCELLED = Symbol("cancelled");

export interface TaskPlan {
  readonly podUid: string;
  readonly name: string;
  readonly input?: string;
  readonly timeoutMs: number;
  /** The first and the longest delay before another try. */
  readonly retryMs: readonly [first: number, longest: number];
  /** It should end soon after the signal aborts. No other try is made until it has. */
  work(signal: AbortSignal): Promise<void>;
  /** Told of a failure. Returns its reason. */
  failed(error: unknown): Verdict["reason"];
}

/** Runs steps in the background, each against a deadline, and keeps a table of how they stand for decisions to read. */
export class Tasks {
  readonly table = new Table<Task>();
  /** By pod UID, for the pods that this process admitted. */
  readonly spans = new Map<string, Spans>();
  readonly #clock: Clock;
  readonly #running = new Map<string, AbortController>();

  constructor(clock: Clock, signal: AbortSignal) {
    this.#clock = clock;
    signal.addEventListener("abort", () => this.#running.forEach((running) => running.abort(CANCELLED)));
  }

  start(plan: TaskPlan): void {
    const key = `${plan.podUid}/${plan.name}`;
    if (!this.#running.has(key)) void this.#run(key, plan);
  }

  async #run(key: string, { podUid, name, input, timeoutMs, retryMs, work, failed }: TaskPlan): Promise<void> {
    const running = new AbortController();
    const { signal } = running;
    const last = this.table.get(key);
    const earlier = last?.input === input ? last?.failure : undefined;
    this.#running.set(key, running);
    this.table.set(key, { podUid, name, input, deadlineMs: this.#clock.nowMs() + timeoutMs, failure: earlier });
    const cancelDeadline = this.#clock.after(timeoutMs, () =>
      running.abort(new Error(`it did not finish within ${timeoutMs / 1000} s`)),
    );
    const span = this.#spanOf(podUid, name);
    let failure: Task["failure"];
    try {
      await work(signal);
      if (span) span.endedAtMs ??= this.#clock.nowMs();
    } catch (thrown) {
      const error: unknown = signal.aborted ? signal.reason : thrown;
      const [atMs, count] = [this.#clock.nowMs(), (earlier?.count ?? 0) + 1];
      const retryAtMs = atMs + backOffMs(count, ...retryMs);
      if (error !== CANCELLED) failure = { reason: failed(error), message: messageOf(error), atMs, count, retryAtMs };
    }
    cancelDeadline();
    this.#running.delete(key);
    this.table.set(key, failure && { podUid, name, input, failure });
  }

  #spanOf(podUid: string, name: string): Spans[string] | undefined {
    if (name === "admit" && !this.spans.has(podUid)) this.spans.set(podUid, {});
    const spans = this.spans.get(podUid);
    return spans && (spans[name] ??= { beganAtMs: this.#clock.nowMs() });
  }

  get(podUid: string, name: string): Task | undefined {
    return this.table.get(`${podUid}/${name}`);
  }

  /** Ends the back-off of every pod's failed task of this name. */
  retryNow(name: string): void {
    const retryAtMs = this.#clock.nowMs();
    for (const task of this.table.all()) {
      if (task.name !== name || !task.failure || task.deadlineMs !== undefined) continue;
      this.table.set(`${task.podUid}/${name}`, { ...task, failure: { ...task.failure, retryAtMs } });
    }
  }

  /** Ends a task, and forgets its failure. */
  cancel(podUid: string, name: string): void {
    const running = this.#running.get(`${podUid}/${name}`);
    if (running) running.abort(CANCELLED);
    else this.table.set(`${podUid}/${name}`, undefined);
  }
}
