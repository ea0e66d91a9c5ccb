import { lstatSync, readlinkSync } from "node:fs";
import { join } from "node:path";

const MOST_LINKS = 40;

/**
 * Where a path leads for a process whose root is `root`: no link and no `..` takes it outside. The result has no link in
 * it, and need not exist. It is undefined if links form a loop, or if the way leads through a file.
 */
export function resolveInRoot(root: string, path: string): string | undefined {
  const reached: string[] = [];
  const ahead = path.split("/");
  for (let links = 0, name = ahead.shift(); name !== undefined; name = ahead.shift()) {
    if (name === "..") reached.pop();
    if (name === "" || name === "." || name === "..") continue;
    const next = join(root, ...reached, name);
    const stats = lstatSync(next, { throwIfNoEntry: false });
    if (stats?.isSymbolicLink()) {
      if (links++ >= MOST_LINKS) return undefined;
      const target = readlinkSync(next);
      if (target.startsWith("/")) reached.length = 0;
      ahead.unshift(...target.split("/"));
    } else {
      if (stats && !stats.isDirectory() && ahead.length > 0) return undefined;
      reached.push(name);
    }
  }
  return join(root, ...reached);
}
