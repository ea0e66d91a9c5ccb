// The directories and files of the kernel's cgroup file system, any of which may vanish at any moment.
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { rmdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { hasCode } from "./libc.ts";

export const MOUNT = "/sys/fs/cgroup";
/** On v2, where a cgroup with controllers for its children may hold no process, the child that holds them instead. */
export const LEAF = "processes";

export function isCgroupV2(): boolean {
  return existsSync(`${MOUNT}/cgroup.controllers`);
}

/** On v2, the directory of the cgroup that the text of a `/proc/PID/cgroup` names. */
export function unifiedPathIn(membership: string): string {
  return resolve(MOUNT, `.${/^0::(.*)$/m.exec(membership)?.[1] ?? ""}`);
}

/** On v2, the directory of this process's cgroup. */
export function ownCgroupPath(): string {
  return unifiedPathIn(readFileSync("/proc/self/cgroup", "utf8"));
}

/** Those that a directory of v2 has. None if it is gone. */
export function controllersOf(dir: string): string[] {
  return readOrEmpty(join(dir, "cgroup.controllers")).match(/\w+/g) ?? [];
}

export function makeDirectory(dir: string, prepare?: (dir: string) => void): void {
  if (!existsSync(dirname(dir))) makeDirectory(dirname(dir), prepare);
  mkdirSync(dir, { recursive: true });
  prepare?.(dir);
}

export function delegateControllers(dir: string): void {
  const offered = controllersOf(dirname(dir));
  const wanted = offered.filter((name) => ["cpu", "cpuset", "io", "memory", "pids"].includes(name));
  for (let tries = 1; ; tries++) {
    try {
      return writeFileSync(join(dir, "../cgroup.subtree_control"), wanted.map((name) => `+${name}`).join(" "));
    } catch (error) {
      if (!hasCode(error, "EBUSY") || dirname(dir) !== MOUNT || tries === 10) throw error;
      // Only the machine's own root may hold processes and have controllers for its children. A container's root may not.
      moveProcesses(MOUNT, join(MOUNT, LEAF));
    }
  }
}

/** Between directories of v2. It makes the second if need be. */
export function moveProcesses(from: string, to: string): void {
  mkdirSync(to, { recursive: true });
  for (const pid of processesIn(from)) {
    try {
      writeFileSync(join(to, "cgroup.procs"), `${pid}`);
    } catch (error) {
      if (!hasCode(error, "ESRCH")) throw error;
    }
  }
}

/** Without those that this process namespace does not show. */
export function processesIn(dir: string): number[] {
  const listed = readOrEmpty(join(dir, "cgroup.procs")).split("\n");
  return listed.map(Number).filter((pid) => pid > 0);
}

/** A new v1 cpuset is empty, and takes no process until it is given processors and memory nodes. */
export function inheritCpuset(dir: string): void {
  for (const file of ["cpuset.cpus", "cpuset.mems"]) {
    if (!readOrEmpty(join(dir, file)).trim()) writeFileSync(join(dir, file), readFileSync(join(dir, "..", file)));
  }
}

/** A cgroup and its descendants, the deepest first. */
export function treeOf(dir: string): string[] {
  try {
    const children = readdirSync(dir, { withFileTypes: true }).filter((entry) => entry.isDirectory());
    return [...children.flatMap(({ name }) => treeOf(join(dir, name))), dir];
  } catch (error) {
    if (hasCode(error, "ENOENT", "ENODEV")) return [];
    throw error;
  }
}

/** False if a process is still in it. */
export async function removeTree(top: string): Promise<boolean> {
  for (const dir of treeOf(top)) {
    try {
      await rmdir(dir);
    } catch (error) {
      if (hasCode(error, "EBUSY")) return false;
      if (!hasCode(error, "ENOENT", "ENODEV")) throw error;
    }
  }
  return true;
}

/** The number that is a file's whole text, or that follows a key at the start of a line. */
export function numberIn(text: string, key?: string): number {
  return Number(key ? (new RegExp(`^${key} (\\d+)`, "m").exec(text)?.[1] ?? 0) : text);
}

export function readOrEmpty(file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch (error) {
    // A threaded cgroup, which a privileged container may make, leaves the listing of its processes to its parent.
    if (hasCode(error, "ENOENT", "ENODEV", "ENOTSUP")) return "";
    throw error;
  }
}
