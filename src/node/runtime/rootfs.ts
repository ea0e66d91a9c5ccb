// A container's root file system: its image's layers, under a layer of its own.
import { chownSync, lstatSync, mkdirSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { hasCode } from "../../linux/libc.ts";
import { mountOverlay, unmount } from "../../linux/mount.ts";
import { resolveInRoot } from "../../linux/paths.ts";
import { Stage } from "./idmap.ts";

const LARGEST_FILE_BYTES = 8 << 20;

/** `rootId` is who the container's root is on the machine. */
export async function mountRootfs(dir: string, layerDirs: readonly string[], rootId = 0): Promise<string> {
  const [rootfs, upperDir, workDir] = [join(dir, "rootfs"), join(dir, "upper"), join(dir, "work")];
  for (const made of [rootfs, upperDir, workDir]) mkdirSync(made, { mode: 0o755 });
  if (rootId !== 0) chownSync(upperDir, rootId, rootId);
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
  await new Stage(dir).remove();
  await unmount(join(dir, "rootfs"), { lazy: true });
  await Promise.all(["rootfs", "upper", "work"].map((name) => rm(join(dir, name), { recursive: true, force: true })));
}

/** Reads a file as the container would see it: no link leads out of the root. Empty unless it is a plain file. */
export function readInRoot(root: string, path: string): string {
  const file = resolveInRoot(root, path);
  const stats = file === undefined ? undefined : lstatSync(file, { throwIfNoEntry: false });
  return file && stats?.isFile() && stats.size <= LARGEST_FILE_BYTES ? readFileSync(file, "utf8") : "";
}
