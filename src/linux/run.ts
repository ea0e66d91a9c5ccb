import { spawn } from "node:child_process";
import { hasCode } from "./libc.ts";
import { inNamespace } from "./namespaces.ts";

export interface RunOptions {
  /** The program is killed after this long. The default is 30 s. */
  readonly timeoutMs?: number;
  readonly input?: string | Buffer;
  readonly cwd?: string;
  readonly env?: NodeJS.ProcessEnv;
  readonly signal?: AbortSignal;
  /** The path of the network namespace in which the program runs. */
  readonly networkNamespace?: string;
}

const MOST_OUTPUT_BYTES = 64 * 2 ** 20;
const MOST_QUOTED_CHARACTERS = 2000;

/** A program that did not start, did not finish in time, or did not exit with 0. */
export class RunError extends Error {
  /** `ENOENT` if the program is not installed, `ETIMEDOUT`, `ABORT_ERR`, or `EXIT` if it ended by itself. */
  readonly code: string;
  readonly exitCode: number | undefined;
  readonly stderr: string;

  constructor(message: string, code: string, stderr: string, exitCode?: number) {
    const said = stderr.trim().slice(0, MOST_QUOTED_CHARACTERS);
    super(said ? `${message}: ${said}` : message);
    this.code = code;
    this.exitCode = exitCode;
    this.stderr = stderr;
  }
}

/** Runs a program, with no shell, and returns its standard output. Settles by the deadline even if the kill does not take. */
export function run(program: string, args: readonly string[], options: RunOptions = {}): Promise<string> {
  const { timeoutMs = 30_000, input, cwd, env, signal, networkNamespace } = options;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const command = [program, ...args].join(" ");
    const child = inNamespace("net", networkNamespace, () => spawn(program, args, { cwd, env }));
    const stdout: Buffer[] = [];
    const stderr: Buffer[] = [];
    const release = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    };
    const fail = (message: string, code: string, exitCode?: number): void => {
      release();
      child.kill("SIGKILL");
      child.stdout?.destroy();
      child.stderr?.destroy();
      reject(new RunError(message, code, Buffer.concat(stderr).toString(), exitCode));
    };
    const abort = (): void => fail(`${command} was cancelled`, "ABORT_ERR");
    const timer = setTimeout(fail, timeoutMs, `${command} did not finish within ${timeoutMs / 1000} s`, "ETIMEDOUT");
    signal?.addEventListener("abort", abort);
    child.on("error", (error: NodeJS.ErrnoException) => {
      const reason = hasCode(error, "ENOENT") ? "it is not installed, or not on PATH" : error.message;
      fail(`cannot run ${program}: ${reason}`, error.code ?? "UNKNOWN");
    });
    child.on("close", (exitCode, killedBy) => {
      if (exitCode === null) return fail(`${command} was ended by ${killedBy}`, "EXIT");
      if (exitCode !== 0) return fail(`${command} exited with ${exitCode}`, "EXIT", exitCode);
      release();
      resolve(Buffer.concat(stdout).toString());
    });

    let outputBytes = 0;
    const collectIn = (chunks: Buffer[]) => (chunk: Buffer) => {
      outputBytes += chunk.length;
      if (outputBytes > MOST_OUTPUT_BYTES) fail(`${command} wrote more than 64 MiB`, "ENOBUFS");
      else chunks.push(chunk);
    };
    // The pipes are missing if the process has run out of descriptors.
    child.stdout?.on("data", collectIn(stdout));
    child.stderr?.on("data", collectIn(stderr));
    // A program that exits without reading its input is judged by its exit code.
    child.stdin?.on("error", () => {}).end(input);
  });
}
