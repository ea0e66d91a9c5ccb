import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** The programs that only a storage driver needs, each with its Debian package. */
export const DRIVER_PROGRAMS = {
  nbdkit: { source: "nbdkit", driver: "block" },
  nbdfuse: { source: "libnbd-bin", driver: "block" },
  "mkfs.ext4": { source: "e2fsprogs", driver: "block" },
  glusterfs: { source: "glusterfs-client", driver: "glusterfs" },
  setfattr: { source: "attr", driver: "glusterfs" },
} as const;

export type DriverProgram = keyof typeof DRIVER_PROGRAMS;

export function lackOf(program: DriverProgram): string {
  const { source, driver } = DRIVER_PROGRAMS[program];
  return `${driver} volumes need ${program}, which is not installed (apt-get install ${source})`;
}

export function requireProgram(program: DriverProgram): void {
  const dirs = (process.env.PATH ?? "").split(delimiter);
  if (!dirs.some((dir) => existsSync(join(dir, program)))) throw new Error(lackOf(program));
}
