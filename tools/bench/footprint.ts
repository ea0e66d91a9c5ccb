import { readdirSync, readFileSync } from "node:fs";

/** What one process holds and has used. */
export interface Footprint {
  readonly pid: number;
  readonly residentMiB: number;
  readonly descriptors: number;
  /** User and system time so far, with that of children that have ended. */
  readonly cpuSeconds: number;
}

const TICKS_PER_SECOND = 100;

export function footprintOf(pid: number): Footprint {
  const read = (file: string): string => readFileSync(`/proc/${pid}/${file}`, "utf8");
  // After the command's name in brackets, the times are the 12th to 15th fields.
  const ticks = (read("stat").split(") ").at(-1) ?? "").split(" ").slice(11, 15);
  return {
    pid,
    residentMiB: Number(/^VmRSS:\s+(\d+)/m.exec(read("status"))?.[1]) / 1024,
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
    cpuSeconds: ticks.reduce((sum, field) => sum + Number(field), 0) / TICKS_PER_SECOND,
  };
}
