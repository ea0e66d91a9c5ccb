import { timestamp } from "../../model/clock.ts";
import type { Container } from "../../model/generated/core-v1.ts";
import type { Notice } from "../../reconcile/controller.ts";
import type { Wait } from "../../reconcile/wait.ts";
import { inputOf, type Step, type Task, taskName, type Verdict } from "./facts.ts";

/** What one decision about a pod comes to. Its parts each add what they want done, and what holds them up. */
export class Plan {
  readonly steps: Step[] = [];
  /** Each is recorded once for as long as it stays in the plan. */
  readonly notices: Notice[] = [];
  /** By container, why it is in the state `waiting`, where there is more to say than that it is being created. */
  readonly heldBack = new Map<string, Verdict>();
  readonly #nowMs: number;
  readonly #tasks: ReadonlyMap<string, Task>;
  readonly #waits: { wait: Wait; isTrouble: boolean }[] = [];
  readonly #times: number[] = [];

  constructor(nowMs: number, tasks: ReadonlyMap<string, Task>) {
    this.#nowMs = nowMs;
    this.#tasks = tasks;
  }

  /** The first trouble, or failing that the first thing that merely takes its time. */
  get wait(): Wait | undefined {
    return (this.#waits.find(({ isTrouble }) => isTrouble) ?? this.#waits[0])?.wait;
  }

  get hasTrouble(): boolean {
    return this.#waits.some(({ isTrouble }) => isTrouble);
  }

  get revisitAtMs(): number | undefined {
    return this.#times.length > 0 ? Math.min(...this.#times) : undefined;
  }

  revisitAt(timeMs: number | undefined): void {
    if (timeMs !== undefined && timeMs > this.#nowMs) this.#times.push(timeMs);
  }

  waitFor(reason: string, message: string): void {
    this.#waits.push({ wait: { reason, message, on: [] }, isTrouble: false });
  }

  trouble(wait: Wait): void {
    this.#waits.push({ wait, isTrouble: true });
    this.revisitAt(wait.deadlineMs);
  }

  /**
   * Takes a step, unless it is under way or has failed too recently, and waits for it under the given reason.
   * Returns its task's failure, if there is one that still applies.
   */
  attempt(step: Step & { container?: Container }, reason: string, doing: string): Task["failure"] {
    const task = this.#tasks.get(taskName(step.type, step.container));
    const failure = task?.input === inputOf(step) ? task?.failure : undefined;
    if (task?.deadlineMs !== undefined) {
      // A slow pull of an image that is no longer wanted must not hold up the one that is.
      if (step.type === "image" && task.input !== inputOf(step))
        this.steps.push({ type: "cancel", pod: step.pod, task: task.name });
      const message = `${doing}. This try is given up at ${timestamp(task.deadlineMs)}.`;
      this.revisitAt(task.deadlineMs);
      if (task.deadlineMs <= this.#nowMs) {
        const overdue = `${doing}. This try was given up at ${timestamp(task.deadlineMs)}, but the node is still held in it.`;
        this.trouble({ reason: "StepOverdue", message: overdue, on: [] });
      } else if (failure)
        this.trouble({ reason: failure.reason, message: `${message} The last one failed: ${failure.message}`, on: [] });
      else this.waitFor(reason, message);
    } else if (failure && failure.retryAtMs > this.#nowMs) {
      const message = `${doing} failed: ${failure.message}. The next try is at ${timestamp(failure.retryAtMs)}.`;
      this.trouble({ reason: failure.reason, message, on: [], deadlineMs: failure.retryAtMs });
    } else {
      this.steps.push(step);
      this.waitFor(reason, `${doing}.`);
    }
    return failure;
  }
}
