// What stands in for cgroups where none is delegated. It finds, measures, pauses and ends processes, and limits nothing.
// A group is a directory with an empty file for each process that was put in it, and holds those and their descendants.
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { Cgroup, type Statistics } from "../../linux/cgroups.ts";
import { hasCode } from "../../linux/libc.ts";
import type { ClusterDir } from "../directory.ts";
import { readIfPresent } from "../files.ts";
import { bootId, inspect, isStopped, type ProcessFacts, send } from "../processes.ts";

const REMOVAL_DEADLINE_MS = 10_000;
const NANOS_PER_TICK = 1e7;
/** The child that lists the processes which a group has paused. */
const PAUSED = "paused";
/** Takes that child's directory. */
const RESUME = 'kill -CONT $(ls "$0" | sort -t. -k2,2nr -k1,1nr | cut -d. -f1)';

const byAge = (one: ProcessFacts, other: ProcessFacts): number =>
  one.startTicks - other.startTicks || one.pid - other.pid;

const entryOf = ({ pid, startTicks }: ProcessFacts): string => `${pid}.${startTicks}.${bootId()}`;

/** The group of all of the cluster's processes, unless another is named. */
export function groupOf(dir: ClusterDir, name: string = dir.cgroupName()): ProcessGroup {
  return new ProcessGroup(join(dir.run, "groups", name));
}

export class ProcessGroup extends Cgroup {
  readonly #dir: string;

  constructor(dir: string) {
    super({ "": dir });
    this.#dir = dir;
  }

  override child(path: string): ProcessGroup {
    return new ProcessGroup(join(this.#dir, path));
  }

  override create(): this {
    mkdirSync(this.#dir, { recursive: true });
    return this;
  }

  override async add(pid: number): Promise<void> {
    this.note(pid);
  }

  override note(pid: number): void {
    this.create();
    for (const entry of readdirSync(this.#dir, { withFileTypes: true }))
      if (entry.isFile() && !ifAlive(entry.name)) rmSync(join(this.#dir, entry.name), { force: true });
    const facts = inspect(pid);
    if (facts) this.#write(facts);
  }

  override async prepareForMove(): Promise<void> {}

  /** None, so the runtime makes no cgroup. */
  override runtimePath(): string {
    return "";
  }

  override setLimits(): void {}

  /** Those that were put in it come first, and those of a group before those of its children. */
  override processes(): number[] {
    const members = new Set(this.#listed().map(({ pid }) => pid));
    for (const pid of members) for (const child of childrenOf(pid)) members.add(child);
    return [...members];
  }

  override usage(): Statistics {
    return this.statistics();
  }

  /** Memory that several of its processes share counts for each. */
  override statistics(): Statistics {
    const total = { ticks: 0, anonymousBytes: 0, cacheBytes: 0, threads: 0 };
    for (const pid of this.processes()) {
      const [stat = "", status = ""] = ["stat", "status"].map((file) => readIfPresent(`/proc/${pid}/${file}`));
      const field = (name: string): number => Number(new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(status)?.[1] ?? 0);
      // Its own time and that of the children that it has waited for, in user mode and in the kernel.
      for (const ticks of stat.slice(stat.lastIndexOf(")")).split(" ").slice(12, 16)) total.ticks += Number(ticks);
      total.anonymousBytes += field("RssAnon") * 1024;
      total.cacheBytes += (field("RssFile") + field("RssShmem")) * 1024;
      total.threads += field("Threads");
    }
    const { ticks, ...rest } = total;
    const memoryBytes = rest.anonymousBytes + rest.cacheBytes;
    const unlimited = { oomKills: 0, periods: 0, throttledPeriods: 0, throttledNanos: 0 };
    return { ...rest, ...unlimited, cpuNanos: ticks * NANOS_PER_TICK, memoryBytes, workingSetBytes: memoryBytes };
  }

  /**
   * Signals stand in for the freezer. Parents stop first and go on last, so that a shell does not take its job for suspended.
   * A process that was stopped already is not listed, and so stays stopped.
   */
  override async freeze(): Promise<void> {
    const seen = new Set([process.pid]);
    const unseen = (): number[] => this.processes().filter((pid) => !seen.has(pid));
    // Each turn finds those that were forked during the last.
    for (let fresh = unseen(); fresh.length > 0; fresh = unseen()) {
      for (const pid of fresh) seen.add(pid);
      const running = fresh.flatMap((pid) => inspect(pid) ?? []).filter((facts) => !isStopped(facts));
      for (const facts of running.toSorted(byAge)) {
        this.child(PAUSED).#write(facts);
        send(facts, "SIGSTOP");
      }
      await delay(1);
    }
  }

  override isFrozen(): boolean {
    return this.child(PAUSED).#listed().every(isStopped);
  }

  override thaw(): void {
    const paused = this.child(PAUSED);
    for (const facts of paused.#listed().toSorted(byAge).toReversed()) send(facts, "SIGCONT");
    rmSync(paused.#dir, { recursive: true, force: true });
  }

  override thawCommand(): string[] {
    return ["sh", "-c", RESUME, this.child(PAUSED).#dir];
  }

  /** A process whose parent has ended is out of sight, so all are stopped and written down before any is killed. */
  override async remove(): Promise<void> {
    const deadline = performance.now() + REMOVAL_DEADLINE_MS;
    const others = (): number[] => this.processes().filter((pid) => pid !== process.pid);
    const stopped = new Set<number>();
    for (let left = others(); left.length > 0; left = others()) {
      if (performance.now() > deadline) throw new Error(`the processes [${left.join(", ")}] do not end`);
      const fresh = left.filter((pid) => !stopped.has(pid)).flatMap((pid) => inspect(pid) ?? []);
      for (const facts of fresh) {
        send(facts, "SIGSTOP");
        stopped.add(facts.pid);
        this.#write(facts);
      }
      if (fresh.length === 0) this.kill();
      await delay(5);
    }
    rmSync(this.#dir, { recursive: true, force: true });
  }

  #listed(): ProcessFacts[] {
    return entriesUnder(this.#dir).flatMap((entry) => ifAlive(entry) ?? []);
  }

  #write(facts: ProcessFacts): void {
    writeFileSync(join(this.create().#dir, entryOf(facts)), "");
  }
}

function ifAlive(entry: string): ProcessFacts | undefined {
  const facts = inspect(parseInt(entry, 10));
  return facts && entryOf(facts) === entry ? facts : undefined;
}

function entriesUnder(top: string): string[] {
  const [dirs, files]: [string[], string[]] = [[top], []];
  for (const dir of dirs) {
    try {
      for (const entry of readdirSync(dir, { withFileTypes: true }))
        if (entry.isDirectory()) dirs.push(join(dir, entry.name));
        else files.push(entry.name);
    } catch (error) {
      if (!hasCode(error, "ENOENT")) throw error;
    }
  }
  return files;
}

/** By parent. It is kept until the caller next waits, so that measuring every pod reads /proc once. */
let families: Map<number, number[]> | undefined;

function childrenOf(parent: number): number[] {
  if (!families) {
    families = new Map();
    queueMicrotask(() => (families = undefined));
    for (const pid of readdirSync("/proc").map(Number).filter(Boolean)) {
      const facts = inspect(pid);
      if (facts) families.set(facts.parent, [...(families.get(facts.parent) ?? []), pid]);
    }
  }
  return families.get(parent) ?? [];
}
