// conmon holds a container's output, its terminal and its exit code, and outlives the agent that started it.
import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, constants, existsSync, openSync, readFileSync, readSync, writeSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { hasCode, libc, whenReady } from "../../linux/libc.ts";
import { type CommandLine, programPath, runcComplaint, runcState, toolEnvironment } from "./tools.ts";

const mkfifo = libc<[path: string, mode: number]>("int mkfifo(const char *, unsigned int)");

/** A pipe whose writing end only conmon holds. Unlike a process id, it tells a later agent for certain whether conmon lives. */
const LIFELINE = "lifeline";

/** runc has said why it cannot make the process, as opposed to it or conmon having died. */
export class RuncRefusal extends Error {}

export interface Conmon {
  readonly process: ChildProcess;
  /** Its next report: first the id of the process, and for an exec then the exit code. May throw a RuncRefusal. */
  next(): Promise<number>;
}

interface Invocation {
  readonly id: string;
  /** The directory of the container, and the one for this conmon's sockets and files. They differ for an exec. */
  readonly containerDir: string;
  readonly dir: string;
  readonly args: readonly string[];
  /** Become the descriptors from 4 on. */
  readonly extra: readonly (number | "pipe")[];
  readonly env?: NodeJS.ProcessEnv;
  /** Absent for runc. */
  readonly runtime?: CommandLine;
}

export function spawnConmon({ id, containerDir, dir, args, extra, env, runtime }: Invocation): Conmon {
  const [program, ...words] = runtime ?? [programPath("runc"), ...runcState(containerDir)];
  const child = spawn(
    programPath("conmon"),
    [
      "--api-version=1",
      "--sync",
      "--full-attach",
      "--no-sync-log",
      "--log-level=error",
      `--cid=${id}`,
      `--cuuid=${id}`,
      `--bundle=${dir}`,
      `--container-pidfile=${join(dir, "pid")}`,
      `--runtime=${program}`,
      ...words.map((word) => `--runtime-arg=${word}`),
      ...args,
    ],
    {
      cwd: dir,
      detached: true,
      env: { ...toolEnvironment(), ...env, _OCI_SYNCPIPE: "3" },
      stdio: ["ignore", "ignore", "pipe", "pipe", ...extra],
    },
  );
  child.unref();
  let complaint = "";
  child.on("error", (error) => (complaint += error.message));
  child.stderr?.on("data", (text) => (complaint += text));
  const reports = createInterface({ input: child.stdio[3] as Readable })[Symbol.asyncIterator]();
  return {
    process: child,
    async next() {
      const { value } = (await reports.next()) as IteratorResult<string, undefined>;
      if (value === undefined) throw new Error(complaint.trim() || "conmon ended unexpectedly");
      const { data, message } = JSON.parse(value) as { data: number; message?: string };
      if (data < 0) throw new RuncRefusal(runcComplaint(message ?? "runc failed"));
      return data;
    },
  };
}

/** Has runc, or the runtime given, create the container in `dir`, whose process then waits to be started. */
export function superviseContainer(id: string, dir: string, args: readonly string[], runtime?: CommandLine): Conmon {
  const lifeline = join(dir, LIFELINE);
  mkfifo.call(lifeline, lifeline, 0o600);
  const held = openSync(lifeline, constants.O_RDWR);
  try {
    const files = ["--log-path", `k8s-file:${join(dir, "log")}`, "--persist-dir", dir];
    return spawnConmon({ id, containerDir: dir, dir, args: [...files, ...args], extra: [held], runtime });
  } finally {
    closeSync(held);
  }
}

/** Calls back when a container's conmon lets go. Returns a function that cancels this, or undefined if it has already. */
export function whenReleased(dir: string, callback: () => void): (() => void) | undefined {
  const lifeline = join(dir, LIFELINE);
  if (!existsSync(lifeline)) return undefined;
  let fd: number | undefined = openSync(lifeline, constants.O_RDONLY | constants.O_NONBLOCK);
  if (!hasWriter(fd)) return void closeSync(fd);
  const stop = (): void => {
    cancel();
    if (fd !== undefined) closeSync(fd);
    fd = undefined;
  };
  const cancel = whenReady(fd, "readable", () => {
    stop();
    callback();
  });
  return stop;
}

function hasWriter(fd: number): boolean {
  try {
    return readSync(fd, Buffer.alloc(1)) > 0;
  } catch (error) {
    if (hasCode(error, "EAGAIN")) return true;
    throw error;
  }
}

export function isConmonOf(id: string, pid: number): boolean {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(id);
  } catch (error) {
    if (hasCode(error, "ENOENT", "ESRCH")) return false;
    throw error;
  }
}

export function resizeTerminal(dir: string, { width, height }: { width: number; height: number }): void {
  control(dir, `1 ${Math.trunc(height)} ${Math.trunc(width)}\n`);
}

export function reopenLog(dir: string): void {
  control(dir, "2 0 0\n");
}

function control(dir: string, line: string): void {
  let fd: number | undefined;
  try {
    fd = openSync(join(dir, "ctl"), constants.O_WRONLY | constants.O_NONBLOCK);
    writeSync(fd, line);
  } catch (error) {
    // A conmon that has ended, or is far behind, has no use for it.
    if (!hasCode(error, "ENXIO", "ENOENT", "EPIPE", "EAGAIN")) throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
