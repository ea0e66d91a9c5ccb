import { accessSync, constants } from "node:fs";
import { delimiter, join } from "node:path";

/** PATH, and the directories of system programs, which some ways of becoming root leave out. */
export function searchPath(): string {
  const given = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return [...new Set([...given, "/usr/local/sbin", "/usr/sbin", "/sbin", "/usr/bin", "/bin"])].join(delimiter);
}

export function findProgram(name: string): string | undefined {
  return searchPath()
    .split(delimiter)
    .map((dir) => join(dir, name))
    .find((path) => {
      try {
        accessSync(path, constants.X_OK);
        return true;
      } catch {
        return false;
      }
    });
}
