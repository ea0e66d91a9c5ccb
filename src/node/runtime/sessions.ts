// Exec and attach.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Duplex, Writable } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import { hasCode } from "../../linux/libc.ts";
import { connectPackets } from "../../linux/packets.ts";
import type { Console } from "../streams/workloads.ts";
import { resizeTerminal, spawnConmon } from "./conmon.ts";
import { programPath, runcComplaint, runcState, toolEnvironment } from "./tools.ts";

/** The first byte of each packet from conmon names its stream. */
const STDERR_PACKET = 3;
const KILLED_EXIT_CODE = 137;
const LONGEST_START_MS = 30_000;

interface Session {
  readonly id: string;
  readonly containerDir: string;
  readonly dir: string;
  readonly command: readonly string[];
  readonly console: Console;
}

/** Runs a command in a container, with the user, rights and environment of its first process. It ends with its client. */
export async function exec(
  id: string,
  containerDir: string,
  command: readonly string[],
  console: Console,
): Promise<number> {
  console.signal.throwIfAborted();
  const dir = mkdtempSync(join(containerDir, "exec-"));
  try {
    return await (console.tty ? execInTerminal : execOnPipes)({ id, containerDir, dir, command, console });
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

async function abandon(runc: ChildProcess, pidFile: string): Promise<void> {
  // runc names the command's process only after starting it, and killing runc would leave that process running.
  const isStarting = (): boolean => !existsSync(pidFile) && runc.exitCode === null && runc.signalCode === null;
  for (let waitedMs = 0; isStarting() && waitedMs < LONGEST_START_MS; waitedMs += 10) await delay(10);
  if (existsSync(pidFile)) killSession(Number(readFileSync(pidFile, "utf8")));
  else runc.kill("SIGKILL");
  for (const stream of runc.stdio) stream?.destroy();
}

async function execInTerminal({ id, containerDir, dir, command, console }: Session): Promise<number> {
  const config = JSON.parse(readFileSync(join(containerDir, "config.json"), "utf8")) as { process: { env: string[] } };
  const env = config.process.env.some((entry) => entry.startsWith("TERM=")) ? [] : ["TERM=xterm"];
  const described = { ...config.process, args: command, terminal: true, env: [...config.process.env, ...env] };
  writeFileSync(join(dir, "process.json"), JSON.stringify(described));
  const conmon = spawnConmon({
    id,
    containerDir,
    dir,
    args: [
      "--exec",
      "--exec-attach",
      `--exec-process-spec=${join(dir, "process.json")}`,
      "--terminal",
      "--log-path=none",
      ...(console.stdin ? ["--stdin", "--leave-stdin-open"] : []),
    ],
    extra: ["pipe", "pipe"],
    env: { _OCI_STARTPIPE: "4", _OCI_ATTACHPIPE: "5" },
  });
  // conmon waits for a byte before it opens its socket, and for a second before it runs the command, so no output is lost.
  const [start, listening] = (conmon.process.stdio as unknown as Duplex[]).slice(4) as [Duplex, Duplex];
  start.on("error", () => {}).write("1");
  await once(listening, "readable");
  listening.destroy();
  const socket = connectPackets(join(dir, "attach"));
  start.end("1");
  try {
    const pid = await conmon.next();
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

/** runc makes each command the leader of a session, so this ends what it has started too. */
function killSession(pid: number): void {
  try {
    if (pid > 1) process.kill(-pid, "SIGKILL");
  } catch (error) {
    if (!hasCode(error, "ESRCH")) throw error;
  }
}
