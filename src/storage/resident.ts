// A program that outlives the process that starts it. It holds a lock from before its first instruction until its last
// thread has gone, so a later process can find it, never starts a second, and knows for certain when it has ended.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { hasCode, libc, whenReady } from "../linux/libc.ts";
import { inNamespace } from "../linux/namespaces.ts";
import { type Clock, sleep } from "../model/clock.ts";

const flock = libc<[fd: number, operation: number]>("int flock(int, int)");
const EXCLUSIVE_AT_ONCE = 2 | 4;
const pidfdOpen = libc<[call: number, pid: number, flags: number]>("long syscall(long, long, long)");
const PIDFD_OPEN = 434;
const LOCK_FD = 9;
const POLL_MS = 20;
const MOST_QUOTED_CHARACTERS = 500;

/** It names itself in the lock file, so the starter may die at any moment. */
const WRAPPER = `echo $$ >&${LOCK_FD}; exec "$@"`;

export interface Start {
  /** It must stay in the foreground, and its children in its process group. */
  readonly command: readonly string[];
  readonly isReady: () => boolean | Promise<boolean>;
  readonly networkNamespace?: string;
}

export class Resident {
  readonly #name: string;
  readonly #lock: string;
  readonly #log: string;
  readonly #clock: Clock;

  /** Its files are `<dir>/<name>.lock` and `.log`. */
  constructor(dir: string, name: string, clock: Clock) {
    this.#name = name;
    this.#lock = `${dir}/${name}.lock`;
    this.#log = `${dir}/${name}.log`;
    this.#clock = clock;
  }

  isRunning(): boolean {
    if (!statSync(this.#lock, { throwIfNoEntry: false })) return false;
    const fd = this.#takeLock();
    if (fd !== undefined) closeSync(fd);
    return fd === undefined;
  }

  /** Undefined unless the process that the lock file names has that file open. */
  pid(): number | undefined {
    try {
      const pid = Number(readFileSync(this.#lock, "utf8"));
      const [held, lock] = [statSync(`/proc/${pid}/fd/${LOCK_FD}`), statSync(this.#lock)];
      return held.dev === lock.dev && held.ino === lock.ino ? pid : undefined;
    } catch (error) {
      if (hasCode(error, "ENOENT", "ESRCH", "EACCES")) return undefined;
      throw error;
    }
  }

  /** Resolves to its process id once it is ready. If it ends first, rejects with its last words. */
  async start({ command, isReady, networkNamespace }: Start, signal: AbortSignal): Promise<number> {
    const lock = this.#takeLock();
    if (lock === undefined) throw new Error(`${this.#name} is running already`);
    const opened = [lock];
    let child;
    try {
      for (const file of [this.#lock, this.#log]) writeFileSync(file, "", { mode: 0o600 });
      const log = openSync(this.#log, "a");
      opened.push(log);
      const stdio: (number | "ignore")[] = ["ignore", log, log];
      while (stdio.length < LOCK_FD) stdio.push("ignore");
      const env = { PATH: process.env.PATH };
      const options = { cwd: "/", detached: true, env, stdio: [...stdio, lock] };
      child = inNamespace("net", networkNamespace, () => spawn("sh", ["-c", WRAPPER, "sh", ...command], options));
    } finally {
      for (const fd of opened) closeSync(fd);
    }
    child.unref();
    await once(child, "spawn");
    while (!(await isReady())) {
      if (!this.isRunning()) throw new Error(`${this.#name} did not start: ${this.#lastWords()}`);
      await this.#pause(signal);
    }
    return child.pid ?? 0;
  }

  /** Kills it and its children, and resolves once they have gone, with every write that it had begun. */
  async end(signal: AbortSignal): Promise<void> {
    while (this.isRunning()) {
      // While the lock is held the group has a member, so its id has not been reused.
      const group = Number(readFileSync(this.#lock, "utf8"));
      try {
        if (group > 1) process.kill(-group, "SIGKILL");
      } catch (error) {
        if (!hasCode(error, "ESRCH")) throw error;
      }
      await this.#pause(signal);
    }
  }

  /** Resolves when it ends by itself, or has read and written nothing for that long. */
  async untilEndedOrStalled(stallMs: number, signal: AbortSignal): Promise<void> {
    let last = { traffic: "", atMs: this.#clock.nowMs() };
    while (this.isRunning() && this.#clock.nowMs() - last.atMs < stallMs) {
      const traffic = this.#traffic();
      if (traffic !== last.traffic) last = { traffic, atMs: this.#clock.nowMs() };
      await this.#pause(signal);
    }
  }

  /** Calls back once, when it is not running. Returns a function that cancels that. */
  whenEnded(callback: () => void): () => void {
    let fd: number;
    try {
      fd = pidfdOpen.call(this.#name, PIDFD_OPEN, this.pid() ?? 0, 0);
    } catch (error) {
      if (!hasCode(error, "ESRCH", "EINVAL")) throw error;
      return this.#clock.after(0, callback);
    }
    let isOpen = true;
    const cancel = (): void => {
      if (!isOpen) return;
      isOpen = false;
      stopWaiting();
      closeSync(fd);
    };
    const stopWaiting = whenReady(fd, "readable", () => {
      if (isOpen) callback();
      cancel();
    });
    return cancel;
  }

  #traffic(): string {
    try {
      return readFileSync(`/proc/${this.pid()}/io`, "utf8");
    } catch {
      return ""; // It has just ended.
    }
  }

  #lastWords(): string {
    return readFileSync(this.#log, "utf8").trim().slice(-MOST_QUOTED_CHARACTERS) || "it ended without a word";
  }

  async #pause(signal: AbortSignal): Promise<void> {
    await sleep(this.#clock, POLL_MS, signal);
    signal.throwIfAborted();
  }

  #takeLock(): number | undefined {
    const fd = openSync(this.#lock, "a", 0o600);
    try {
      flock.call(this.#lock, fd, EXCLUSIVE_AT_ONCE);
      return fd;
    } catch (error) {
      closeSync(fd);
      if (hasCode(error, "EAGAIN")) return undefined;
      throw error;
    }
  }
}
