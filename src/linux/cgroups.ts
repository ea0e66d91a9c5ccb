// Control groups, on a host with one hierarchy (v2) or with one for each controller (v1, hybrid).
import type { ChildProcess } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import {
  delegateControllers,
  inheritCpuset,
  isCgroupV2,
  LEAF,
  makeDirectory,
  MOUNT,
  numberIn,
  processesIn,
  readOrEmpty,
  removeTree,
  treeOf,
} from "./cgroupfs.ts";
import { hasCode } from "./libc.ts";

export { isCgroupV2 };

const RECORD_FILE = "cgroup.json";
const RECORD_VERSION = 1;
const REMOVAL_DEADLINE_MS = 10_000;
const MOST_CPU_SHARES = 262_144;
export const CPU_PERIOD_MICROS = 100_000;

/** A cgroup's directory in each hierarchy, by the hierarchy's controllers: `cpu,cpuacct`, or "" for the unified one. */
type Directories = Readonly<Record<string, string>>;

/** An absent limit is no limit. */
export interface Limits {
  /** The weight against its siblings, 1024 for a core. */
  readonly cpuShares?: number;
  readonly cpuMillis?: number;
  readonly memoryBytes?: number;
  readonly pids?: number;
}

export interface Usage {
  readonly cpuNanos: number;
  readonly memoryBytes: number;
  /** Memory without the file cache that the kernel would drop first. */
  readonly workingSetBytes: number;
  readonly oomKills: number;
}

export interface Statistics extends Usage {
  readonly anonymousBytes: number;
  readonly cacheBytes: number;
  readonly threads: number;
  /** The periods of its CPU quota in which it ran, and those in which it used the quota up. */
  readonly periods: number;
  readonly throttledPeriods: number;
  readonly throttledNanos: number;
}

let standIn: ((name: string) => Cgroup) | undefined;

/** For a process that may not make cgroups where root does: from now on, it opens and finds these instead. */
export function replaceCgroups(open: (name: string) => Cgroup): void {
  standIn = open;
}

const spared = new Set<number | undefined>();

/** For a child that waits, inside a cgroup, for a process of that cgroup: it ends by itself once that one is killed. */
export function spareFromKills(child: ChildProcess): void {
  const { pid } = child;
  spared.add(pid);
  child.once("exit", () => spared.delete(pid));
}

/**
 * The subtree called `name`, which may have several segments; `create` makes it. On v2 it hangs from the root. On v1 it
 * nests under the cgroup of the first caller, whose limits so keep applying, and its place is recorded in `recordDir`
 * for later callers that live elsewhere.
 */
export function openCgroup(name: string, recordDir: string): Cgroup {
  if (standIn) return standIn(name);
  if (isCgroupV2()) return new Cgroup({ "": join(MOUNT, name) });
  // A subtree that was removed and made again by a caller elsewhere is in its old place in some hierarchies only.
  const recorded = readRecord(join(recordDir, RECORD_FILE))?.directories ?? {};
  const places = Object.values(recorded);
  if (places.length > 0 && places.every((dir) => dir.endsWith(`/${name}`) && existsSync(dir))) {
    return new Cgroup(recorded);
  }
  const directories = resolveUnderSelf(name);
  const file = join(recordDir, RECORD_FILE);
  mkdirSync(recordDir, { recursive: true });
  writeFileSync(`${file}.${process.pid}`, JSON.stringify({ version: RECORD_VERSION, directories }));
  renameSync(`${file}.${process.pid}`, file);
  return new Cgroup(directories);
}

/** The subtree, if it was opened with this `recordDir` and exists now. */
export function findCgroup(name: string, recordDir: string): Cgroup | undefined {
  if (standIn) return standIn(name);
  const record = isCgroupV2() ? { directories: { "": join(MOUNT, name) } } : readRecord(join(recordDir, RECORD_FILE));
  const directories = Object.values(record?.directories ?? {});
  const exists = directories.some((dir) => dir.endsWith(`/${name}`) && existsSync(dir));
  return record && exists ? new Cgroup(record.directories) : undefined;
}

function readRecord(file: string): { directories: Directories } | undefined {
  const text = readOrEmpty(file);
  // It is not synced, so a power cut can leave it empty or full of zeros. Its cgroups are gone then too.
  return text.endsWith("}") ? (JSON.parse(text) as { directories: Directories }) : undefined;
}

function resolveUnderSelf(name: string): Directories {
  const top = `/${name.split("/")[0]}/`;
  const lines = readFileSync("/proc/self/cgroup", "utf8").matchAll(/^\d+:([^:]*):(.*)$/gm);
  const hierarchies = [...lines].flatMap(([, controllers = "", own = ""]) => {
    const mount = join(MOUNT, controllers.replace("name=", "") || "unified");
    // A caller that is inside the subtree already means that subtree, not a second one within it.
    const [parent = ""] = `${own}/`.split(top);
    return existsSync(mount) ? [[controllers, join(mount, parent, name)]] : [];
  });
  return Object.fromEntries(hierarchies) as Directories;
}

export class Cgroup {
  readonly #directories: Directories;
  readonly #v2: boolean;

  constructor(directories: Directories) {
    this.#directories = directories;
    this.#v2 = Object.keys(directories).every((controllers) => controllers === "");
  }

  child(path: string): Cgroup {
    const entries = Object.entries(this.#directories).map(([controllers, dir]) => [controllers, join(dir, path)]);
    return new Cgroup(Object.fromEntries(entries) as Directories);
  }

  /** Makes it and its missing ancestors. Safe to repeat. */
  create(): this {
    for (const [controllers, dir] of Object.entries(this.#directories)) {
      makeDirectory(dir, this.#v2 ? delegateControllers : controllers.includes("cpuset") ? inheritCpuset : undefined);
    }
    return this;
  }

  /** Moves a process in, with all its threads. On v2, where only leaves hold processes, it goes to a leaf of its own. */
  async add(pid: number): Promise<void> {
    const home = this.#v2 ? this.child(LEAF).create() : this;
    await Promise.all(Object.values(home.#directories).map((dir) => writeFile(join(dir, "cgroup.procs"), `${pid}`)));
  }

  /** Tells it of a process that was started in it, and may outlive its parent. Only a stand-in needs to be told. */
  note(_pid: number): void {}

  /**
   * The first move of a process between cgroups after a pause waits some 10 ms for the kernel's other readers, and those
   * that soon follow do not. This takes that wait off a program that is about to make one, by moving the caller, which
   * must have been added here, to where it is. It ends when the signal aborts, or after a moment.
   */
  async prepareForMove(signal: AbortSignal): Promise<void> {
    const file = (this.#v2 ? this.child(LEAF) : this).#file("pids", "cgroup.procs");
    for (let moves = 0; moves < 4 && !signal.aborted; moves++) {
      await writeFile(file, `${process.pid}`);
      await delay(5);
    }
  }

  /** On v1, where a process of one thread writes `0` to move itself in. Such a move waits for no other reader. */
  threadFiles(): string[] {
    return Object.entries(this.#directories).flatMap(([controllers, dir]) => (controllers ? join(dir, "tasks") : []));
  }

  /** On v1, before it has children. A rule is such as `c 1:3 rwm`. */
  allowOnlyDevices(rules: readonly string[]): void {
    writeFileSync(this.#file("devices", "devices.deny"), "a");
    for (const rule of rules) writeFileSync(this.#file("devices", "devices.allow"), rule);
  }

  /** What an OCI runtime is given as `cgroupsPath` for a descendant. The runtime must run in a process added here. */
  runtimePath(descendant: string): string {
    return this.#v2 ? this.#file("", descendant).slice(MOUNT.length) : descendant;
  }

  /** Throws if it holds more memory than the new limit, beyond what the kernel can take back. */
  setLimits({ cpuShares = 2, cpuMillis, memoryBytes, pids }: Limits): void {
    const quota = cpuMillis === undefined ? undefined : cpuQuotaMicros(cpuMillis);
    const write = (controller: string, file: string, value: string | number): void =>
      writeFileSync(this.#file(controller, file), `${value}`);
    if (this.#v2) {
      if (this.limitsCpu()) {
        write("cpu", "cpu.weight", cpuWeight(cpuShares));
        write("cpu", "cpu.max", `${quota ?? "max"} ${CPU_PERIOD_MICROS}`);
      }
      if (memoryBytes !== undefined) this.#requireFit(memoryBytes);
      write("memory", "memory.max", memoryBytes ?? "max");
      if (this.limitsSwap()) write("memory", "memory.swap.max", memoryBytes === undefined ? "max" : 0);
    } else {
      write("cpu", "cpu.shares", cpuShares);
      write("cpu", "cpu.cfs_quota_us", quota ?? -1);
      // The limit on memory and swap together may never be below the one on memory.
      const withSwap = this.limitsSwap();
      if (withSwap) write("memory", "memory.memsw.limit_in_bytes", -1);
      write("memory", "memory.limit_in_bytes", memoryBytes ?? -1);
      if (withSwap) write("memory", "memory.memsw.limit_in_bytes", memoryBytes ?? -1);
    }
    if (pids !== undefined) write("pids", "pids.max", pids);
  }

  /** v1 refuses a limit that it cannot reach by dropping caches. v2 takes any, and kills to reach it. */
  #requireFit(limitBytes: number): void {
    const read = (file: string): string => readOrEmpty(this.#file("memory", file));
    const present = read("memory.max").trim();
    if (present !== "max" && limitBytes >= Number(present)) return;
    const stat = read("memory.stat");
    const caches = ["active_file", "inactive_file", "slab_reclaimable"].map((key) => numberIn(stat, key));
    const heldBytes = caches.reduce((rest, bytes) => rest - bytes, numberIn(read("memory.current")));
    if (heldBytes > limitBytes) {
      throw new Error(`cannot lower the memory limit to ${limitBytes} bytes while ${heldBytes} are in use`);
    }
  }

  /** Only a cgroup that was delegated may lack the controller. */
  limitsCpu(): boolean {
    return true;
  }

  /** Whether the kernel counts swap, without which it cannot be limited. */
  limitsSwap(): boolean {
    return existsSync(this.#file("memory", this.#v2 ? "memory.swap.max" : "memory.memsw.limit_in_bytes"));
  }

  /** All zero for a cgroup that is gone. */
  usage(): Usage {
    const read = (controller: string, file: string, key?: string): number =>
      numberIn(readOrEmpty(this.#file(controller, file)), key);
    const memoryBytes = read("memory", this.#v2 ? "memory.current" : "memory.usage_in_bytes");
    const inactiveBytes = read("memory", "memory.stat", this.#v2 ? "inactive_file" : "total_inactive_file");
    return {
      cpuNanos: this.#v2 ? read("cpu", "cpu.stat", "usage_usec") * 1000 : read("cpuacct", "cpuacct.usage"),
      memoryBytes,
      workingSetBytes: Math.max(0, memoryBytes - inactiveBytes),
      oomKills: read("memory", this.#v2 ? "memory.events" : "memory.oom_control", "oom_kill"),
    };
  }

  /** All zero for a cgroup that is gone. */
  statistics(): Statistics {
    const memory = readOrEmpty(this.#file("memory", "memory.stat"));
    const cpu = readOrEmpty(this.#file("cpu", "cpu.stat"));
    return {
      ...this.usage(),
      anonymousBytes: numberIn(memory, this.#v2 ? "anon" : "total_rss"),
      cacheBytes: numberIn(memory, this.#v2 ? "file" : "total_cache"),
      threads: numberIn(readOrEmpty(this.#file("pids", "pids.current"))),
      periods: numberIn(cpu, "nr_periods"),
      throttledPeriods: numberIn(cpu, "nr_throttled"),
      throttledNanos: this.#v2 ? numberIn(cpu, "throttled_usec") * 1000 : numberIn(cpu, "throttled_time"),
    };
  }

  /** The processes in it and in its descendants. */
  processes(): number[] {
    return treeOf(this.#file("pids", ".")).flatMap(processesIn);
  }

  /** The file that pauses its processes and its descendants', and what to write there. */
  freezer(): { readonly file: string; readonly freeze: string; readonly thaw: string } {
    if (this.#v2) return { file: this.#file("", "cgroup.freeze"), freeze: "1", thaw: "0" };
    return { file: this.#file("freezer", "freezer.state"), freeze: "FROZEN", thaw: "THAWED" };
  }

  /** Tells its processes and its descendants' to pause. */
  async freeze(): Promise<void> {
    const { file, freeze } = this.freezer();
    writeFileSync(file, freeze);
  }

  /** False as long as any process that was told to pause is still in a system call. */
  isFrozen(): boolean {
    return /^(frozen 1|FROZEN)$/m.test(readOrEmpty(this.#v2 ? this.#file("", "cgroup.events") : this.freezer().file));
  }

  /** Does nothing where there is no freezer, or no such cgroup. */
  thaw(): void {
    if (!this.#v2 && !Object.keys(this.#directories).some((names) => names.split(",").includes("freezer"))) return;
    const { file, thaw } = this.freezer();
    if (existsSync(file)) writeFileSync(file, thaw);
  }

  /** Lets a frozen one go on, as `thaw` does, for when this process is not there to. */
  thawCommand(): string[] {
    const { file, thaw } = this.freezer();
    return ["sh", "-c", 'echo "$1" >"$0"', file, thaw];
  }

  /** Sends SIGKILL to every process in it and its descendants, but never to the caller or to a child that it spares. */
  kill(): void {
    for (const pid of this.processes()) {
      try {
        if (pid !== process.pid && !spared.has(pid)) process.kill(pid, "SIGKILL");
      } catch (error) {
        if (!hasCode(error, "ESRCH")) throw error;
      }
    }
  }

  /** Kills its processes and removes it with its descendants. Safe to repeat. Throws if a process will not die. */
  async remove(): Promise<void> {
    const deadline = performance.now() + REMOVAL_DEADLINE_MS;
    // The kernel announces an emptied v1 cgroup to nobody, so this has to poll.
    for (let pauseMs = 1; ; pauseMs = Math.min(pauseMs * 2, 100)) {
      this.kill();
      const removed = await Promise.all(Object.values(this.#directories).map(removeTree));
      if (removed.every(Boolean)) return;
      if (performance.now() > deadline) {
        throw new Error(`cgroup ${this.#file("pids", ".")} still holds processes [${this.processes().join(", ")}]`);
      }
      await delay(pauseMs);
    }
  }

  #file(controller: string, name: string): string {
    const holds = ([controllers]: [string, string]): boolean => this.#v2 || controllers.split(",").includes(controller);
    const [, dir] = Object.entries(this.#directories).find(holds) ?? [];
    if (!dir) throw new Error(`the ${controller} cgroup controller is not mounted under ${MOUNT}`);
    return join(dir, name);
  }
}

/** The kernel takes no quota under a millisecond. */
export function cpuQuotaMicros(cpuMillis: number): number {
  return Math.max(1000, (cpuMillis * CPU_PERIOD_MICROS) / 1000);
}

/** v1's shares on the scale of v2, 1 to 10,000. */
export function cpuWeight(cpuShares: number): number {
  return 1 + Math.floor(((Math.min(cpuShares, MOST_CPU_SHARES) - 2) * 9999) / (MOST_CPU_SHARES - 2));
}
