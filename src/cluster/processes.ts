import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { hasCode } from "../linux/libc.ts";
import { readIfPresent } from "./files.ts";

export interface ProcessFacts {
  readonly pid: number;
  readonly command: string;
  readonly parent: number;
  /** When it started, in clock ticks since boot. With the pid, this names one process of a boot. */
  readonly startTicks: number;
}

export function bootId(): string {
  return readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
}

/** Undefined once the process has ended, whether or not it was reaped. */
export function inspect(pid: number): ProcessFacts | undefined {
  const [, command, rest = ""] = /^\d+ \((.*)\) (.*)$/s.exec(readIfPresent(`/proc/${pid}/stat`) ?? "") ?? [];
  const fields = rest.split(" ");
  if (command === undefined || fields[0] === "Z") return undefined;
  return { pid, command, parent: Number(fields[1]), startTicks: Number(fields[19]) };
}

export function isAlive({ pid, startTicks }: ProcessFacts): boolean {
  return inspect(pid)?.startTicks === startTicks;
}

/** Whether no thread of it can run, since a signal or a debugger holds each. True too of one that has ended. */
export function isStopped({ pid }: ProcessFacts): boolean {
  const runs = (thread: string): boolean =>
    /\) [^TtZX] [^)]*$/.test(readIfPresent(`/proc/${pid}/task/${thread}/stat`) ?? "");
  try {
    return !readdirSync(`/proc/${pid}/task`).some(runs);
  } catch (error) {
    if (hasCode(error, "ENOENT", "ESRCH")) return true;
    throw error;
  }
}

/** Does nothing if the process has ended, even if another now has its pid. */
export function send(target: ProcessFacts, signal: NodeJS.Signals): void {
  try {
    if (isAlive(target)) process.kill(target.pid, signal);
  } catch (error) {
    if (!hasCode(error, "ESRCH")) throw error;
  }
}

/** Resolves when all have ended, or at the time limit. They are not our children, so this has to poll. */
export async function ended(targets: readonly ProcessFacts[], withinMs: number): Promise<void> {
  const deadline = performance.now() + withinMs;
  while (targets.some(isAlive) && performance.now() < deadline) await delay(10);
}

/** The first process of a PID namespace never sees a SIGTERM that it neither handles, blocks nor waits for. */
export function isDeafToTerm({ pid }: ProcessFacts): boolean {
  const status = readIfPresent(`/proc/${pid}/status`) ?? "";
  if (!/^NSpid:.*\s1$/m.test(status)) return false;
  const masks = [...status.matchAll(/^Sig(?:Cgt|Blk):\s*(\w+)$/gm)].map(([, mask]) => BigInt(`0x${mask}`));
  const heedsTerm = masks.some((mask) => (mask & (1n << 14n)) !== 0n);
  // While a process sits in sigtimedwait, as tini does, the signals that it waits for do not show as blocked.
  return !heedsTerm && !/^[^\n]*sigtimedwait|^0?$/.test(readIfPresent(`/proc/${pid}/wchan`) ?? "");
}
