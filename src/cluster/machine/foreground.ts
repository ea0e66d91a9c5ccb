// The frame of `server` and `agent`: one process in the foreground, which systemd or a person starts again.
import { writeFileSync } from "node:fs";
import { openCgroup } from "../../linux/cgroups.ts";
import { systemClock } from "../../model/clock.ts";
import type { Log, LogFields } from "../../model/log.ts";
import { type Daemon, exitToRestart, guardProcess, UPGRADE } from "../daemon.ts";
import type { ClusterDir } from "../directory.ts";
import { writeRecord } from "../files.ts";
import { whenReplaced } from "../installation.ts";
import { exclusively, type Say } from "../lifecycle.ts";
import { fileLog } from "../log.ts";
import { searchPath } from "../programs.ts";
import { type ClusterSettings, type Machine, readSettings, requireRole } from "../settings.ts";
import { readyFile, recordSelf, supervisorOf } from "../supervisor.ts";

export type { Say };
export type Foreground = Omit<Daemon, "credentials">;

export interface Part {
  readonly role: Machine["role"];
  /** Given those of the last start, if any. It may throw to refuse the start. */
  settings(stored: ClusterSettings | undefined): ClusterSettings | Promise<ClusterSettings>;
  start(foreground: Foreground): Promise<void>;
}

/** Resolves once the part has started. It then runs until a signal ends the process. */
export async function runInForeground(dir: ClusterDir, part: Part, say: Say): Promise<void> {
  const name = part.role;
  process.env.PATH = searchPath();
  dir.make();
  const settings = await exclusively(dir, say, async () => {
    const stored = dir.holdsCluster() ? readSettings(dir) : undefined;
    if (stored) requireRole(dir, stored, name);
    const running = supervisorOf(dir, name);
    if (running) throw new Error(`The ${name} of ${dir.path} is already running, as process ${running.pid}.`);
    const wanted = await part.settings(stored);
    if (!stored) dir.claim();
    writeRecord(dir.settings, wanted);
    recordSelf(dir, name);
    await openCgroup(dir.cgroupName(), dir.run).create().child(name).create().add(process.pid);
    return wanted;
  });
  const log = echoed(fileLog(dir.log(name), systemClock), say);
  whenReplaced(log, () => {
    if (isUnderSystemd()) exitToRestart(log, UPGRADE);
    log.error("Underway's installation was replaced; restart this process, which leaves its containers running");
  });
  await part.start({ name, dir, settings, clock: systemClock, log, signal: guardProcess(log) });
  writeFileSync(readyFile(dir, name), "");
  log.info("started", { pid: process.pid, tookMs: Math.round(performance.now()) });
}

/** systemd sets this for the process of a unit, and its children see another pid. */
export function isUnderSystemd(): boolean {
  return process.env.SYSTEMD_EXEC_PID === String(process.pid);
}

/** Fields stay quoted, so that nothing a user wrote can pass for a line of its own. */
function echoed(log: Log, say: Say): Log {
  const writer =
    (level: keyof Log) =>
    (message: string, fields: LogFields = {}) => {
      log[level](message, fields);
      const pairs = Object.entries(fields).map(([name, value]) => `${name}=${JSON.stringify(String(value))}`);
      say([level, message, ...pairs].join(" "));
    };
  return { info: writer("info"), warn: writer("warn"), error: writer("error") };
}
