import { readdirSync, readFileSync } from "node:fs";

export interface Usage {
  readonly pssMiB: number;
  readonly rssMiB: number;
  /** User and system time so far, with that of children that have ended. */
  readonly cpuSeconds: number;
}

const TICKS_PER_SECOND = 100;

function read(pid: string, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return ""; // It has just ended.
  }
}

/** The processes in a cgroup of this name, or below one. */
function processesIn(cgroup: string): string[] {
  return readdirSync("/proc").filter((name) => /^\d+$/.test(name) && read(name, "cgroup").includes(cgroup));
}

/** The root directory of a container whose command holds the word. */
export function rootOf(cgroup: string, word: string): string {
  const pid = processesIn(cgroup).find(
    (each) => read(each, "cmdline").startsWith("sh\0") && read(each, "cmdline").includes(word),
  );
  if (!pid) throw new Error(`no container's command holds ${word}`);
  return `/proc/${pid}/root`;
}

/** The sum over the platform's processes. The pods' own, which all sleep for an hour, are left out. */
export function usageOf(cgroup: string): Usage {
  const pids = processesIn(cgroup).filter((pid) => !/^(sh\0-c\0trap|sleep.3600)/.test(read(pid, "cmdline")));
  if (pids.length === 0) throw new Error(`no process is in the cgroup ${cgroup}`);
  const sum = (of: (pid: string) => number): number => pids.reduce((total, pid) => total + of(pid), 0);
  const mebibytes = (field: string): number =>
    sum((pid) => Number(new RegExp(`^${field}: +(\\d+)`, "m").exec(read(pid, "smaps_rollup"))?.[1] ?? 0)) / 1024;
  // After the command's name in brackets, utime, stime, cutime and cstime are the 12th to 15th fields.
  const ticks = (pid: string): number =>
    (read(pid, "stat").split(") ").at(-1) ?? "")
      .split(" ")
      .slice(11, 15)
      .reduce((total, field) => total + Number(field), 0);
  return { pssMiB: mebibytes("Pss"), rssMiB: mebibytes("Rss"), cpuSeconds: sum(ticks) / TICKS_PER_SECOND };
}
