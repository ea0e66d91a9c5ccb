// Exec and attach.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { Socket } from "node:net";
import { join } from "node:path";
import type { Duplex, Writable } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import { type Cgroup, spareFromKills } from "../../linux/cgroups.ts";
import { hasCode } from "../../linux/libc.ts";
import { connectPackets } from "../../linux/packets.ts";
import { openPipe } from "../../linux/pipes.ts";
import type { Console } from "../streams/workloads.ts";
import { resizeTerminal, spawnConmon } from "./conmon.ts";
import { crunComplaint, crunToExec } from "./crun.ts";
import { programPath, runcComplaint, runcState, toolEnvironment } from "./tools.ts";

/** The first byte of each packet from conmon names its stream. */
const STDERR_PACKET = 3;
const KILLED_EXIT_CODE = 137;
const LONGEST_START_MS = 30_000;
const STOPPED = "cannot exec in a stopped container";

interface Session {
  readonly id: string;
  readonly containerDir: string;
  readonly dir: string;
  readonly command: readonly string[];
  readonly console: Console;
  /** The container's cgroup, if it is crun that has the container. */
  readonly crunCgroup?: Cgroup;
}

interface OciProcess {
  readonly env: readonly string[];
  readonly oomScoreAdj?: number;
}

/** Runs a command in a container, with the user, rights and environment of its first process. It ends with its client. */
export async function exec(
  id: string,
  containerDir: string,
  command: readonly string[],
  console: Console,
  crunCgroup?: Cgroup,
): Promise<number> {
  console.signal.throwIfAborted();
  const dir = mkdtempSync(join(containerDir, "exec-"));
  try {
    const session = { id, containerDir, dir, command, console, crunCgroup };
    if (console.tty) return await execInTerminal(session);
    return await (crunCgroup ? execOnOwnPipes(session, crunCgroup) : execOnPipes(session));
  } finally {
    await rm(dir, { recursive: true, force: true, maxRetries: 3 });
  }
}

async function execOnPipes({ id, containerDir, dir, command, console }: Session): Promise<number> {
  const { stdin, stdout, stderr, signal } = console;
  const [pidFile, logFile] = [join(dir, "pid"), join(dir, "log")];
  const args = [...runcState(containerDir), "--log", logFile, "exec", "--pid-file", pidFile, id, ...command];
  const stdio = [stdin, stdout, stderr].map((stream) => (stream ? "pipe" : "ignore"));
  const child = spawn(programPath("runc"), args, { env: toolEnvironment(), stdio });
  if (child.stdin) stdin?.pipe(child.stdin.on("error", () => {}));
  if (stdout) child.stdout?.pipe(stdout, { end: false });
  if (stderr) child.stderr?.pipe(stderr, { end: false });
  const [code] = (await once(child, "close", { signal }).catch(async (error: unknown) => {
    await abandon(child, pidFile);
    throw error;
  })) as [number | null];
  if (existsSync(pidFile)) return code ?? KILLED_EXIT_CODE;
  throw new Error(
    `OCI runtime exec failed: ${runcComplaint(existsSync(logFile) ? readFileSync(logFile, "utf8") : "")}`,
  );
}

/**
 * Unlike runc, crun hands the command the very descriptors that it was given, and makes the command's user their owner.
 * So each is a pipe, even one that the client has no use for: the machine's `/dev/null` must not change hands.
 */
async function execOnOwnPipes(session: Session, cgroup: Cgroup): Promise<number> {
  const { stdin, stdout, stderr, signal } = session.console;
  const [pidFile, logFile] = [join(session.dir, "pid"), join(session.dir, "log")];
  const { file, oomScoreAdj } = describeProcess(session);
  const [program, ...words] = crunToExec(session.containerDir, cgroup, oomScoreAdj);
  const args = [...words, "--log", logFile, "exec", "--pid-file", pidFile, "--process", file];
  const [stdio, sockets]: [number[], Socket[]] = [[], []];
  const pipe = (isOutput: boolean): Socket => {
    const { reading, writing } = openPipe();
    stdio.push(isOutput ? writing : reading);
    const socket = new Socket({ fd: isOutput ? reading : writing, readable: isOutput, writable: !isOutput });
    sockets.push(socket.on("error", () => {}));
    return socket;
  };
  try {
    const [input, output, errors] = [pipe(false), pipe(true), pipe(true)];
    // Detached, so that the command's session is never the agent's, whatever this crun does about one.
    const child = spawn(program, [...args, session.id], { env: toolEnvironment(), stdio, detached: true });
    // It has the exit code to tell, and a container cannot end before its command has been collected.
    spareFromKills(child);
    for (const fd of stdio.splice(0)) closeSync(fd);
    if (stdin) stdin.pipe(input);
    else input.destroy();
    const drain = (from: Socket, to?: Writable): Promise<unknown> => {
      if (to) from.pipe(to, { end: false });
      else from.resume();
      return once(from, "close", { signal });
    };
    await Promise.all([once(child, "exit", { signal }), drain(output, stdout), drain(errors, stderr)]).catch(
      async (error: unknown) => {
        // The command does not lead its session. While crun, its parent, lives, its id has gone to no other process.
        await abandon(child, pidFile, (pid) => (isAlive(child) ? sessionOf(pid) : 0));
        throw error;
      },
    );
    if (existsSync(pidFile)) return child.exitCode ?? KILLED_EXIT_CODE;
    throw new Error(`OCI runtime exec failed: ${crunComplaint(logFile) ?? STOPPED}`);
  } finally {
    for (const fd of stdio) closeSync(fd);
    for (const socket of sockets) socket.destroy();
  }
}

async function abandon(runtime: ChildProcess, pidFile: string, leaderOf = (pid: number): number => pid): Promise<void> {
  // The runtime names the command's process only after starting it, and killing it would leave that process running.
  const namedPid = (): number => (existsSync(pidFile) ? Number(readFileSync(pidFile, "utf8")) : 0);
  for (let waitedMs = 0; !namedPid() && isAlive(runtime) && waitedMs < LONGEST_START_MS; waitedMs += 10)
    await delay(10);
  if (namedPid()) killSession(leaderOf(namedPid()));
  else runtime.kill("SIGKILL");
  for (const stream of runtime.stdio) stream?.destroy();
}

function isAlive({ exitCode, signalCode }: ChildProcess): boolean {
  return exitCode === null && signalCode === null;
}

/** The id of the session of a process, or 0 if it is gone. */
function sessionOf(pid: number): number {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    return Number(stat.slice(stat.lastIndexOf(")") + 2).split(" ")[3]);
  } catch (error) {
    if (hasCode(error, "ENOENT", "ESRCH")) return 0;
    throw error;
  }
}

/** Writes a file that describes the command as the container's first process is described. */
function describeProcess({ containerDir, dir, command, console }: Session): { file: string; oomScoreAdj?: number } {
  const [file, first] = [join(dir, "process.json"), firstProcessOf(containerDir)];
  const env = console.tty && !first.env.some((entry) => entry.startsWith("TERM=")) ? ["TERM=xterm"] : [];
  writeFileSync(file, JSON.stringify({ ...first, args: command, terminal: console.tty, env: [...first.env, ...env] }));
  return { file, oomScoreAdj: first.oomScoreAdj };
}

function firstProcessOf(containerDir: string): OciProcess {
  try {
    return (JSON.parse(readFileSync(join(containerDir, "config.json"), "utf8")) as { process: OciProcess }).process;
  } catch (error) {
    throw hasCode(error, "ENOENT") ? new Error(`OCI runtime exec failed: ${STOPPED}`) : error;
  }
}

async function execInTerminal(session: Session): Promise<number> {
  const { id, containerDir, dir, console, crunCgroup } = session;
  const { file, oomScoreAdj } = describeProcess(session);
  const logFile = join(dir, "log");
  const conmon = spawnConmon({
    id,
    containerDir,
    dir,
    args: [
      "--exec",
      "--exec-attach",
      `--exec-process-spec=${file}`,
      "--terminal",
      "--log-path=none",
      ...(console.stdin ? ["--stdin", "--leave-stdin-open"] : []),
    ],
    extra: ["pipe", "pipe"],
    env: { _OCI_STARTPIPE: "4", _OCI_ATTACHPIPE: "5" },
    runtime: crunCgroup && [...crunToExec(containerDir, crunCgroup, oomScoreAdj), "--log", logFile],
  });
  // conmon waits for a byte before it opens its socket, and for a second before it runs the command, so no output is lost.
  const [start, listening] = (conmon.process.stdio as unknown as Duplex[]).slice(4) as [Duplex, Duplex];
  start.on("error", () => {}).write("1");
  await once(listening, "readable");
  listening.destroy();
  const socket = connectPackets(join(dir, "attach"));
  start.end("1");
  try {
    const pid = await conmon.next().catch((error: unknown) => {
      // crun's own output may be the terminal by the time that it complains.
      const complaint = crunCgroup && crunComplaint(logFile);
      throw complaint ? new Error(complaint) : error;
    });
    await relay(socket, dir, console, true);
    if (console.signal.aborted) killSession(pid);
    return await conmon.next();
  } finally {
    socket.destroy();
  }
}

/** `stdinOnce` is whether the end of this client's input is the end of the container's. If not, it ends the session. */
export async function attach(containerDir: string, console: Console, stdinOnce: boolean): Promise<void> {
  await relay(connectPackets(join(containerDir, "attach")), containerDir, console, stdinOnce);
}

async function relay(socket: Duplex, dir: string, console: Console, outlastsInput: boolean): Promise<void> {
  const { stdin, stdout, stderr, resizes, signal } = console;
  const leave = (): void => void socket.destroy();
  if (signal.aborted) return leave();
  signal.addEventListener("abort", leave);
  stdin?.pipe(socket);
  if (!outlastsInput) socket.on("finish", leave);
  void (async () => {
    for await (const size of resizes ?? []) if (!socket.destroyed) resizeTerminal(dir, size);
  })().catch(leave);
  try {
    for await (const packet of socket as AsyncIterable<Buffer>) {
      await write(packet[0] === STDERR_PACKET ? stderr : stdout, packet.subarray(1), signal);
    }
  } catch (error) {
    if (!hasCode(error, "ERR_STREAM_PREMATURE_CLOSE", "ABORT_ERR")) throw error;
  } finally {
    signal.removeEventListener("abort", leave);
    stdin?.unpipe(socket);
    leave();
  }
}

async function write(output: Writable | undefined, bytes: Buffer, signal: AbortSignal): Promise<void> {
  if (output && !output.write(bytes)) await once(output, "drain", { signal });
}

/** Each command has a session of its own, so this ends what it has started too. */
function killSession(pid: number): void {
  try {
    if (pid > 1) process.kill(-pid, "SIGKILL");
  } catch (error) {
    if (!hasCode(error, "ESRCH")) throw error;
  }
}
