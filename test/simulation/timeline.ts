// Simulated time, and the processes that live in it.
//
// Everything that happens is a task of one process. A task runs with all the promise jobs that it causes before the next
// begins, and processes reach each other only by tasks. So the running process is always known, and killing one is
// dropping its tasks: as with `kill -9`, none of its code runs again.
import type { Clock } from "../../src/model/clock.ts";
import { Random } from "./random.ts";

interface Task {
  readonly atMs: number;
  readonly process: Process;
  run?: () => void;
}

let current: Process | undefined;

/** The process whose code is running. */
export function running(): Process {
  if (!current) throw new Error("no simulated process is running");
  return current;
}

export class Process {
  isAlive = true;
  /** It runs no task before this time, as if it were stopped or swapped out. */
  stalledUntilMs = 0;
  /** It dies at this many more writes, to the store or to its disk. */
  writesLeft = Infinity;
  readonly onDeath = new Set<() => void>();
  readonly name: string;
  readonly timeline: Timeline;
  readonly machine;

  /** The time of day is its machine's, which can jump. Timers do not follow a jump. */
  readonly clock: Clock = {
    nowMs: () => this.timeline.nowMs + (this.machine?.skewMs ?? 0),
    after: (delayMs, callback) => this.timeline.schedule(this, delayMs, callback),
  };

  constructor(name: string, timeline: Timeline, machine = undefined) {
    this.name = name;
    this.timeline = timeline;
    this.machine = machine;
  }

  /** Called on both sides of a write. Returns whether the process is still alive. */
  survivesWrite(): boolean {
    if (--this.writesLeft <= 0) this.kill();
    return this.isAlive;
  }

  kill(): void {
    if (!this.isAlive) return;
    this.isAlive = false;
    this.timeline.note(`${this.name} dies`);
    for (const listener of this.onDeath) listener();
  }
}

export class Timeline {
  nowMs: number;
  steps = 0;
  readonly random: Random;
  readonly trace: string[] = [];
  readonly #startMs: number;
  /** The latest first. Those due together run in the order in which they were scheduled. */
  #tasks: Task[] = [];

  constructor(seed: number, startMs: number) {
    this.random = new Random(seed);
    this.nowMs = this.#startMs = startMs;
  }

  note(text: string): void {
    this.trace.push(`${((this.nowMs - this.#startMs) / 1000).toFixed(3).padStart(8)} ${text}`);
  }

  schedule(process: Process, delayMs: number, run: () => void): () => void {
    const task: Task = { atMs: this.nowMs + Math.max(0, Math.ceil(delayMs)), process, run };
    let [low, high] = [0, this.#tasks.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#tasks[middle].atMs > task.atMs) low = middle + 1;
      else high = middle;
    }
    this.#tasks.splice(low, 0, task);
    return () => void (task.run = undefined);
  }

  /** Runs tasks until `isOver`, which is asked after each. Meanwhile the globals for chance and for yielding are its own. */
  async run(isOver: () => boolean): Promise<void> {
    const real = { random: Math.random, setImmediate };
    Math.random = this.random.next;
    globalThis.setImmediate = (callback) => void this.schedule(running(), 0, callback);
    try {
      for (let task = this.#next(); task; task = isOver() ? undefined : this.#next()) {
        this.steps++;
        current = task.process;
        task.run();
        // From inside a promise job, a tick comes only once no such job is left.
        await undefined;
        await new Promise(process.nextTick);
      }
    } finally {
      Math.random = real.random;
      globalThis.setImmediate = real.setImmediate;
    }
  }

  #next(): Task | undefined {
    for (let task = this.#tasks.pop(); task; task = this.#tasks.pop()) {
      if (!task.run || !task.process.isAlive) continue;
      this.nowMs = task.atMs;
      const stalledMs = task.process.stalledUntilMs - this.nowMs;
      if (stalledMs <= 0) return task;
      const postponed = task;
      this.schedule(task.process, stalledMs, () => postponed.run?.());
    }
    return undefined;
  }
}

/** The running process waits for as long as a call of this kind takes. */
export function latency(mostMs: number): Promise<void> {
  const { clock, timeline } = running();
  return new Promise((resolve) => clock.after(timeline.random.between(0, mostMs), resolve));
}
