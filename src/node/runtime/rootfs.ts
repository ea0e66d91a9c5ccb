// A container's root file system: its image's layers, under a layer of its own.
import { lstatSync, mkdirSync, readFileSync, readlinkSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { hasCode } from "../../linux/libc.ts";
import { mountOverlay, unmount } from "../../linux/mount.ts";

const MOST_LINKS = 40;
const LARGEST_FILE_BYTES = 8 << 20;

export async function mountRootfs(dir: string, layerDirs: readonly string[]): Promise<string> {
  const [rootfs, upperDir, workDir] = [join(dir, "rootfs"), join(dir, "upper"), join(dir, "work")];
  for (const made of [rootfs, upperDir, workDir]) mkdirSync(made, { mode: 0o755 });
  // An overlay needs a lower layer, and an image may have none.
  const overlay = { lowerDirs: layerDirs.length > 0 ? layerDirs.toReversed() : [rootfs], upperDir, workDir };
  try {
    await mountOverlay(rootfs, { ...overlay, volatile: true });
  } catch (error) {
    // Kernels before 5.10 do not know the option.
    if (!hasCode(error, "EINVAL")) throw error;
    await mountOverlay(rootfs, overlay);
  }
  return rootfs;
}

export async function removeRootfs(dir: string): Promise<void> {
  await unmount(join(dir, "rootfs"), { lazy: true });
  await Promise.all(["rootfs", "upper", "work"].map((name) => rm(join(dir, name), { recursive: true, force: true })));
}

/** Reads a file as the container would see it: no link leads out of the root. Empty unless it is a plain file. */
export function readInRoot(root: string, path: string): string {
  const reached: string[] = [];
  const ahead = path.split("/");
  for (let links = 0, name = ahead.shift(); name !== undefined; name = ahead.shift()) {
    if (name === "..") reached.pop();
    if (name === "" || name === "." || name === "..") continue;
    const next = join(root, ...reached, name);
    const stats = lstatSync(next, { throwIfNoEntry: false });
    if (stats?.isSymbolicLink() && links++ < MOST_LINKS) {
      const target = readlinkSync(next);
      if (target.startsWith("/")) reached.length = 0;
      ahead.unshift(...target.split("/"));
    } else if (stats?.isDirectory()) {
      reached.push(name);
    } else {
      return stats?.isFile() && ahead.length === 0 && stats.size <= LARGEST_FILE_BYTES
        ? readFileSync(next, "utf8")
        : "";
    }
  }
  return "";
}
