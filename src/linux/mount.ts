// Mounting and unmounting can wait on a disk or a server, so they run off the event loop.
import { closeSync, constants, openSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { hasCode, libc } from "./libc.ts";
import { isRootless } from "./rootless.ts";

export const MountFlag = {
  readOnly: 0x1,
  noSuid: 0x2,
  noDev: 0x4,
  noExec: 0x8,
  remount: 0x20,
  bind: 0x1000,
  recursive: 0x4000,
  private: 0x40000,
  slave: 0x80000,
  shared: 0x100000,
} as const;

const MNT_FORCE = 1;
const MNT_DETACH = 2;
const UMOUNT_NOFOLLOW = 8;
/** The kernel reads one page of options and drops the rest. */
const LONGEST_OPTIONS = 4095;

export const mountCall = libc<
  [source: string, target: string, type: string | null, flags: number, data: string | null]
>("int mount(const char *, const char *, const char *, unsigned long, const char *)");
const umount2 = libc<[target: string, flags: number]>("int umount2(const char *, int)");

const statvfs = libc<[path: string, into: Buffer]>("int statvfs(const char *, void *)");
const STATVFS = { bytes: 112, flagsOffset: 72 };

/** The flags that a remount of the path has to repeat, because a user namespace may not drop them. */
export function lockedFlagsOf(path: string): number {
  const facts = Buffer.alloc(STATVFS.bytes);
  statvfs.call(path, path, facts);
  return facts.readUInt32LE(STATVFS.flagsOffset) & (MountFlag.noSuid | MountFlag.noDev | MountFlag.noExec);
}

export interface MountOptions {
  readonly type?: string;
  /** A sum of `MountFlag`s. */
  readonly flags?: number;
  readonly data?: string;
}

export async function mount(source: string, target: string, options: MountOptions = {}): Promise<void> {
  const { type = null, flags = 0, data = null } = options;
  await mountCall.callOffLoop(`${source} on ${target}`, source, target, type, flags, data);
}

/** The target must exist, as a file for a file and a directory for a directory. `readOnly` covers the top mount alone. */
export async function bindMount(
  source: string,
  target: string,
  { readOnly = false, recursive = false }: { readonly readOnly?: boolean; readonly recursive?: boolean } = {},
): Promise<void> {
  await mount(source, target, { flags: MountFlag.bind | (recursive ? MountFlag.recursive : 0) });
  if (!readOnly) return;
  try {
    await mount(source, target, { flags: MountFlag.bind | MountFlag.remount | MountFlag.readOnly });
  } catch (error) {
    await unmount(target, { lazy: true });
    throw error;
  }
}

export async function mountTmpfs(
  target: string,
  { sizeBytes, mode, flags }: { readonly sizeBytes?: number; readonly mode?: number; readonly flags?: number } = {},
): Promise<void> {
  const options = [];
  if (sizeBytes !== undefined) options.push(`size=${Math.ceil(sizeBytes)}`);
  if (mode !== undefined) options.push(`mode=${mode.toString(8)}`);
  await mount("tmpfs", target, { type: "tmpfs", flags, data: options.join(",") });
}

export interface Overlay {
  /** The topmost layer comes first. */
  readonly lowerDirs: readonly string[];
  readonly upperDir: string;
  readonly workDir: string;
  /** Never syncs, which makes unmounting fast. The upper directory cannot be mounted a second time. */
  readonly volatile?: boolean;
}

export async function mountOverlay(target: string, overlay: Overlay): Promise<void> {
  const { lowerDirs, upperDir, workDir } = overlay;
  const optionsWith = (name: (dir: string) => string): string =>
    `lowerdir=${lowerDirs.map(name).join(":")},upperdir=${name(upperDir)},workdir=${name(workDir)}` +
    (overlay.volatile ? ",volatile" : "") +
    (isRootless ? ",userxattr" : "");
  const opened: number[] = [];
  const byDescriptor = (dir: string): string => {
    opened.push(openSync(dir, constants.O_RDONLY | constants.O_DIRECTORY));
    return `/proc/self/fd/${opened.at(-1)}`;
  };
  try {
    // Descriptors stand in for paths that are too long together, or that hold the separators of the options.
    const plain = optionsWith((dir) => dir);
    const fits =
      Buffer.byteLength(plain) <= LONGEST_OPTIONS &&
      ![...lowerDirs, upperDir, workDir].some((dir) => /[,:\\]/.test(dir));
    const data = fits ? plain : optionsWith(byDescriptor);
    if (Buffer.byteLength(data) > LONGEST_OPTIONS)
      throw new Error(`mount overlay on ${target}: ${lowerDirs.length} layers are more than one mount can take`);
    await mount("overlay", target, { type: "overlay", data });
  } finally {
    for (const fd of opened) closeSync(fd);
  }
}

export interface UnmountOptions {
  /** Detaches the mount at once. Whoever has files open on it can still write to them. */
  readonly lazy?: boolean;
  /** Aborts the requests that a network or FUSE file system has pending. */
  readonly force?: boolean;
}

/** Returns false if nothing was mounted there. A mount that is in use throws EBUSY, unless `lazy`. */
export async function unmount(target: string, { lazy, force }: UnmountOptions = {}): Promise<boolean> {
  try {
    await umount2.callOffLoop(target, target, UMOUNT_NOFOLLOW | (lazy ? MNT_DETACH : 0) | (force ? MNT_FORCE : 0));
    return true;
  } catch (error) {
    if (hasCode(error, "EINVAL", "ENOENT")) return false;
    throw error;
  }
}

export interface Mounted {
  readonly target: string;
  readonly type: string;
  readonly source: string;
  readonly readOnly: boolean;
}

/** The mounts at or below an absolute path without symbolic links, in an order in which they can be unmounted. */
export async function mountsUnder(path: string): Promise<Mounted[]> {
  const prefix = path.endsWith("/") ? path : `${path}/`;
  return (await readFile("/proc/self/mountinfo", "utf8"))
    .split("\n")
    .filter(Boolean)
    .map(parseMountInfo)
    .filter(({ target }) => `${target}/`.startsWith(prefix))
    .toReversed();
}

export async function unmountAllUnder(path: string, options?: UnmountOptions): Promise<void> {
  for (const { target } of await mountsUnder(path)) await unmount(target, options);
}

function parseMountInfo(line: string): Mounted {
  const fields = line
    .split(" ")
    .map((field) => field.replaceAll(/\\([0-7]{3})/g, (_, octal: string) => String.fromCodePoint(parseInt(octal, 8))));
  const [target = "", options = ""] = fields.slice(4);
  const [type = "", source = ""] = fields.slice(fields.indexOf("-", 6) + 1);
  return { target, type, source, readOnly: options.split(",").includes("ro") };
}
