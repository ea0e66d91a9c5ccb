// A step's log, the programs that write to it, and the report that the step leaves.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { BUILD_FAILURES, type BuildFailureReason, type BuildReport } from "../model/builds.ts";
import { timestamp } from "../model/clock.ts";
import type { SourceRevision, StageInfo } from "../model/generated/openshift-build-v1.ts";
import { messageOf } from "../model/log.ts";

/** The termination messages of a pod's containers share 12 KiB. */
const LONGEST_SNIPPET_LINE = 120;
const SNIPPET_LINES = 5;
const KEPT_LOG_CHARACTERS = 8192;

export class BuildFailure extends Error {
  readonly reason: BuildFailureReason;

  constructor(reason: BuildFailureReason, message: string) {
    super(message);
    this.reason = reason;
  }
}

export interface ProgramOptions {
  readonly cwd?: string;
  /** Shows what it prints as it comes. Otherwise its output is the result, and its complaints are the error. */
  readonly shown?: boolean;
  /** Kills every other process of the container when it ends, so that nothing of the user's runs beside a credential. */
  readonly untrusted?: boolean;
}

export class Progress {
  revision?: SourceRevision;
  digest?: string;
  readonly #stages: StageInfo[] = [];
  #failure?: BuildFailureReason;
  #logEnd = "";

  say(line: string): void {
    this.#write(`${line}\n`);
  }

  /** Times one of OpenShift's stages. What it throws fails the build with the reason, unless it has one of its own. */
  async stage<T>(name: string, reason: BuildFailureReason, work: () => Promise<T>): Promise<T> {
    const startMs = Date.now();
    try {
      return await work();
    } catch (error) {
      throw error instanceof BuildFailure ? error : new BuildFailure(reason, messageOf(error));
    } finally {
      this.#stages.push({ name, startTime: timestamp(startMs), durationMilliseconds: Date.now() - startMs });
    }
  }

  /** It has no time limit of its own: the pod has the build's. */
  async run(program: string, args: readonly string[], { cwd, shown, untrusted }: ProgramOptions = {}): Promise<string> {
    const child = spawn(program, args, { cwd, stdio: ["ignore", "pipe", "pipe"] });
    const printed = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"] as const) {
      child[name]
        .setEncoding("utf8")
        .on("data", (text: string) => (shown ? this.#write(text) : (printed[name] += text)));
    }
    if (untrusted) child.on("exit", killOthers);
    const [code, signal] = (await once(child, "close")) as [number | null, string | null];
    if (code === 0) return printed.stdout;
    const ending = code === null ? `was ended by ${signal}` : `exited with ${code}`;
    throw new Error(printed.stderr.trim() || `${program} ${args[0]} ${ending}`);
  }

  fail(error: unknown): void {
    this.#failure = error instanceof BuildFailure ? error.reason : "GenericBuildFailed";
    this.say(`error: ${messageOf(error)}`);
  }

  report(): BuildReport {
    const { revision, digest } = this;
    const report = { revision, digest, stages: this.#stages };
    if (!this.#failure) return report;
    const lines = this.#logEnd.trimEnd().split("\n").slice(-SNIPPET_LINES);
    return {
      ...report,
      reason: this.#failure,
      message: BUILD_FAILURES[this.#failure],
      logSnippet: lines.map((line) => shortened(line.replaceAll(/\p{Cc}/gu, " "))).join("\n"),
    };
  }

  #write(text: string): void {
    process.stdout.write(text);
    this.#logEnd = (this.#logEnd + text).slice(-KEPT_LOG_CHARACTERS);
  }
}

/** Its middle goes, since both what failed and why tend to stand at the ends. */
export function shortened(line: string): string {
  const half = LONGEST_SNIPPET_LINE / 2;
  return line.length > LONGEST_SNIPPET_LINE ? `${line.slice(0, half)}...${line.slice(3 - half)}` : line;
}

function killOthers(): void {
  // Anywhere but at the top of a container, this would reach the machine's processes.
  if (process.pid !== 1) return;
  try {
    process.kill(-1, "SIGKILL");
  } catch {
    // There were none.
  }
}
