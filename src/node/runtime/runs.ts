// The runs of a node's containers, from the moment that each has a process: its record, its end, and what it leaves.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Cgroup } from "../../linux/cgroups.ts";
import { backOffMs, type Clock, sleep } from "../../model/clock.ts";
import { type Log, messageOf } from "../../model/log.ts";
import { Table } from "../../model/table.ts";
import { isConmonOf, reopenLog, whenReleased } from "./conmon.ts";
import { releaseFromCrun } from "./crun.ts";
import { keepRotated, messageFromFile, messageFromLog } from "./logs.ts";
import { readRecord, writeRecord } from "./records.ts";
import { removeRootfs } from "./rootfs.ts";
import { type Exit, type Run, runsByPod } from "./runtime.ts";
import { runc } from "./tools.ts";

const RECORD = "run.json";
/** Exists from before a run is recorded until its process has been told to go ahead. */
export const UNSTARTED = "unstarted";
export const MESSAGE_FILE = "termination-log";
const RUNS_KEPT = 2;
const KILLED_EXIT_CODE = 137;

export interface RunRecord extends Run {
  /** Both are absent if it never had a process. */
  readonly pid?: number;
  readonly conmonPid?: number;
  /** Absent if runc has it. */
  readonly runtime?: "crun";
  readonly stdinOnce: boolean;
  readonly messageFallsBackToLog: boolean;
}

interface Surroundings {
  readonly dir: string;
  /** The parent of the pods' cgroups. */
  readonly cgroup: Cgroup;
  readonly clock: Clock;
  readonly log: Log;
  readonly signal: AbortSignal;
}

export class Runs {
  readonly table = new Table<RunRecord>();
  readonly #surroundings: Surroundings;
  /** By run, the clearing-up after its exit, while that goes on. */
  readonly #clearing = new Map<string, Promise<void>>();

  constructor(surroundings: Surroundings) {
    this.#surroundings = surroundings;
    mkdirSync(surroundings.dir, { recursive: true, mode: 0o700 });
  }

  dirOf(id: string): string {
    return join(this.#surroundings.dir, id);
  }

  cgroupOf({ podUid, id }: Pick<Run, "podUid" | "id">): Cgroup {
    return this.#surroundings.cgroup.child(`${podUid}/${id}`);
  }

  /** Takes over from the last agent, wherever that was cut off. */
  async adopt(podUids: readonly string[]): Promise<void> {
    const adoptOne = async (id: string): Promise<void> => {
      const run = readRecord<RunRecord>(join(this.dirOf(id), RECORD));
      if (!run) return this.discard(id, podUids);
      // It fails if the start had gone through after all, or if the container has died, which is noticed next.
      if (!run.exit && existsSync(join(this.dirOf(id), UNSTARTED))) await this.release(id, run.runtime).catch(() => {});
      this.follow(run);
    };
    const { dir, log } = this.#surroundings;
    await Promise.all(readdirSync(dir).map(adoptOne));
    if (this.table.size > 0)
      log.info("adopted containers", { running: this.table.all().filter(({ exit }) => !exit).length });
  }

  /** Lets the process of a created container go ahead. */
  async release(id: string, runtime?: RunRecord["runtime"]): Promise<void> {
    try {
      if (runtime === "crun") releaseFromCrun(this.dirOf(id), id);
      else await runc(this.dirOf(id), ["start", id]);
    } finally {
      rmSync(join(this.dirOf(id), UNSTARTED), { force: true });
    }
  }

  store(run: RunRecord): void {
    writeRecord(join(this.dirOf(run.id), RECORD), run);
  }

  update(id: string, change: Partial<RunRecord>): void {
    const run = this.table.get(id);
    if (!run) return;
    this.table.set(id, { ...run, ...change });
    this.store({ ...run, ...change });
  }

  /** Lists a stored run, and watches it to its end. */
  follow(run: RunRecord): void {
    const { clock, log, signal } = this.#surroundings;
    const dir = this.dirOf(run.id);
    this.table.set(run.id, run);
    if (run.exit) return this.#clearUp(run);
    const onError = (error: unknown): void => log.warn("cannot rotate a log", { dir, error: messageOf(error) });
    const stopRotating = existsSync(join(dir, "log"))
      ? keepRotated(join(dir, "log"), { clock, reopen: () => reopenLog(dir), onError })
      : undefined;
    const stop = (): void => {
      signal.removeEventListener("abort", stop);
      stopRotating?.();
      stopWaiting?.();
    };
    const end = (): void => {
      stop();
      void this.#conclude(run);
    };
    const stopWaiting = whenReleased(dir, end);
    if (stopWaiting) signal.addEventListener("abort", stop);
    else end();
  }

  async #conclude(run: RunRecord): Promise<void> {
    const { clock, log, signal } = this.#surroundings;
    const exitFile = join(this.dirOf(run.id), "exit");
    const isWriting = (): boolean => !existsSync(exitFile) && isConmonOf(run.id, run.conmonPid ?? 0);
    // conmon closes its descriptors just before it writes the exit code.
    for (let tries = 1; isWriting() && !signal.aborted; tries++) await sleep(clock, backOffMs(tries, 1, 100));
    // Processes are left over if conmon was killed, or if the container has no process namespace of its own.
    const cgroup = this.cgroupOf(run);
    for (let tries = 1; cgroup.processes().length > 0 && !signal.aborted; tries++) {
      cgroup.kill();
      await sleep(clock, backOffMs(tries, 1, 1000));
    }
    if (signal.aborted) return;
    try {
      this.update(run.id, { exit: this.#exitOf(run) });
    } catch (error) {
      log.error("cannot record a container's exit", { id: run.id, error: messageOf(error) });
    }
    this.#clearUp(run);
  }

  #exitOf(run: RunRecord): Exit {
    const path = (name: string): string => join(this.dirOf(run.id), name);
    if (!existsSync(path("exit"))) {
      const message = "The container ended unobserved: its node was stopped, or its conmon was killed";
      return { code: 255, reason: "Unknown", message, finishedAtMs: this.#surroundings.clock.nowMs() };
    }
    const code = Number(readFileSync(path("exit"), "utf8"));
    const ranOutOfMemory = code === KILLED_EXIT_CODE && this.cgroupOf(run).usage().oomKills > 0;
    const fromLog = code !== 0 && run.messageFallsBackToLog;
    return {
      code,
      reason: code === 0 ? "Completed" : ranOutOfMemory ? "OOMKilled" : "Error",
      message: messageFromFile(path(MESSAGE_FILE)) || (fromLog && messageFromLog(path("log"))) || undefined,
      finishedAtMs: Math.max(run.startedAtMs, Math.round(statSync(path("exit")).mtimeMs)),
    };
  }

  /** Of a run that has ended, only the record and the log stay. */
  #clearUp(run: RunRecord): void {
    const clearing = Promise.all([this.cgroupOf(run).remove(), removeRootfs(this.dirOf(run.id))])
      .then(() => rm(join(this.dirOf(run.id), "config.json"), { force: true }))
      .catch((error: unknown) =>
        this.#surroundings.log.warn("cannot clear up after a container", { id: run.id, error: messageOf(error) }),
      )
      .finally(() => this.#clearing.delete(run.id));
    this.#clearing.set(run.id, clearing);
  }

  /** Removes the runs of a container that are too old for anyone to ask about. */
  async prune({ podUid, name }: Run): Promise<void> {
    const own = this.table.lookup(runsByPod, podUid).filter((run) => run.name === name);
    const old = own.toSorted((a, b) => b.restartCount - a.restartCount).slice(RUNS_KEPT);
    await Promise.all(old.map(({ id }) => this.discard(id, [podUid])));
  }

  /** Removes a run in any state. `podUids` are the pods to which it may belong. */
  async discard(id: string, podUids: readonly string[]): Promise<void> {
    await this.#clearing.get(id);
    await Promise.all(podUids.map((podUid) => this.cgroupOf({ podUid, id }).remove()));
    await removeRootfs(this.dirOf(id));
    // The conmon of a container that was just killed may still be writing here.
    await rm(this.dirOf(id), { recursive: true, force: true, maxRetries: 5 });
    this.table.set(id, undefined);
  }
}
