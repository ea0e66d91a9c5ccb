import { writeFileSync } from "node:fs";
import { type Clock, systemClock } from "../model/clock.ts";
import { type Log, messageOf } from "../model/log.ts";
import { EXIT_TO_RESTART } from "../model/restart.ts";
import { reportClockJumps } from "./clock-jumps.ts";
import { type Credentials, readCredentials } from "./credentials.ts";
import { ClusterDir } from "./directory.ts";
import { whenReplaced } from "./installation.ts";
import { fileLog } from "./log.ts";
import { type ClusterSettings, readSettings } from "./settings.ts";
import { readyFile } from "./supervisor.ts";

export interface Daemon {
  readonly name: string;
  readonly dir: ClusterDir;
  readonly settings: ClusterSettings;
  readonly credentials: Credentials;
  readonly clock: Clock;
  readonly log: Log;
  /** Aborts when the process is about to exit. */
  readonly signal: AbortSignal;
}

/** The frame of a supervised process, whose arguments are the cluster's directory and the component's name. */
export async function runDaemon(start: (daemon: Daemon) => Promise<void>): Promise<void> {
  const [path = "", name = ""] = process.argv.slice(2);
  const dir = new ClusterDir(path);
  const log = fileLog(dir.log(name), systemClock);
  const signal = guardProcess(log);
  whenReplaced(log, () => exitToRestart(log, UPGRADE));
  try {
    const state = { settings: readSettings(dir), credentials: readCredentials(dir) };
    await start({ name, dir, ...state, clock: systemClock, log, signal });
    writeFileSync(readyFile(dir, name), "");
    log.info("started", { pid: process.pid, tookMs: Math.round(performance.now()) });
  } catch (error) {
    crash(log, error);
  }
}

/** Logs what nothing caught, and jumps of the clock. The signal aborts when the process is told to stop. */
export function guardProcess(log: Log): AbortSignal {
  const stopping = new AbortController();
  process.on("uncaughtException", (error) => crash(log, error));
  // One failed task is no reason to end every watch and stream.
  process.on("unhandledRejection", (error) => log.error("a task failed and nothing handled it", { error }));
  // Every part survives being killed at any moment, so there is nothing to wait for.
  process.on("SIGTERM", () => {
    log.info("stopping");
    stopping.abort();
    process.exit(0);
  });
  reportClockJumps(systemClock, () => performance.now(), log);
  return stopping.signal;
}

export const UPGRADE = "the release that is installed now";

export function exitToRestart(log: Log, purpose: string = "a rolling restart"): never {
  log.info(`stopping for ${purpose}`);
  process.exit(EXIT_TO_RESTART);
}

function crash(log: Log, error: unknown): never {
  log.error("crashed", { error: messageOf(error), stack: (error as Error | undefined)?.stack });
  process.exit(1);
}
