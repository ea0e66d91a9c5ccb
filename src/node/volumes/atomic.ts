// A directory whose files change all at once, laid out as programs that watch such volumes expect:
//
//   NAME -> ..data/NAME      for each file or directory at the top
//   ..data -> ..VERSION      replaced by one rename
//
// It lies on a tmpfs, where no call waits, and containers cannot write to it.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import type { ProjectedFile } from "./volumes.ts";

const CURRENT = "..data";

/** Does nothing that a watcher would see if this version is already there. */
export function writeAtomically(dir: string, version: string, files: readonly ProjectedFile[], fsGroup?: number): void {
  const target = `..${version}`;
  if (linkAt(join(dir, CURRENT)) !== target) {
    const staged = join(dir, `${CURRENT}_tmp`);
    for (const leftover of [staged, join(dir, target)]) fs.rmSync(leftover, { recursive: true, force: true });
    writeTree(join(dir, target), files, fsGroup);
    fs.symlinkSync(target, staged);
    fs.renameSync(staged, join(dir, CURRENT));
  }
  const visible = new Set(files.map(({ path }) => path.split("/")[0] ?? path));
  const present = fs.readdirSync(dir);
  for (const name of visible) if (!present.includes(name)) fs.symlinkSync(`${CURRENT}/${name}`, join(dir, name));
  for (const name of present) {
    if (name === CURRENT || name === target || visible.has(name)) continue;
    // What is neither an old version nor a link is the mount point of another volume.
    if (name.startsWith("..") || linkAt(join(dir, name))) fs.rmSync(join(dir, name), { recursive: true });
  }
}

function linkAt(path: string): string | undefined {
  return fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ? fs.readlinkSync(path) : undefined;
}

function writeTree(root: string, files: readonly ProjectedFile[], fsGroup: number | undefined): void {
  const made = new Set([dirname(root)]);
  const makeDirectory = (path: string): void => {
    if (made.has(path)) return;
    makeDirectory(dirname(path));
    fs.mkdirSync(path);
    own(path, 0o755, fsGroup);
    made.add(path);
  };
  makeDirectory(root);
  for (const { path, content, mode, uid = 0 } of files) {
    const file = join(root, path);
    makeDirectory(dirname(file));
    fs.writeFileSync(file, content, { mode: 0o600 });
    fs.chownSync(file, uid, fsGroup ?? 0);
    fs.chmodSync(file, mode);
  }
}

/** Sets a directory's mode. With a pod's `fsGroup`, it and all that is later made in it belong to that group. */
export function own(dir: string, mode: number, fsGroup: number | undefined): void {
  if (fsGroup !== undefined) fs.chownSync(dir, -1, fsGroup);
  fs.chmodSync(dir, fsGroup === undefined ? mode : mode | 0o2000);
}
