// The calls on files that Node lacks. Paths are Buffers, since a file's name need not be valid text.
import { open, readdir } from "node:fs/promises";
import { libc } from "./libc.ts";

/** Opens a file only to hold its place: no permission is needed, and nothing happens to a device or a pipe. */
export const O_PATH = 0o10000000;

/** Through `syscall`, because glibc before 2.33 has no such symbol. */
const mknodat = libc<[call: number, dir: number, path: Buffer, mode: number, device: bigint]>(
  "long syscall(long, long, const void *, long, uint64_t)",
);
const MKNODAT: Partial<Record<NodeJS.Architecture, number>> = { x64: 259, arm64: 33, riscv64: 33, loong64: 33 };
const AT_FDCWD = -100;
const lsetxattr = libc<[path: Buffer, name: string, value: Buffer, size: number, flags: number]>(
  "int lsetxattr(const void *, const char *, const void *, size_t, int)",
);
const syncfs = libc<[fd: number]>("int syncfs(int)");

function terminated(path: Buffer): Buffer {
  return Buffer.concat([path, Buffer.of(0)]);
}

/** Makes a device or a pipe. `mode` holds its type, such as `S_IFCHR`. */
export function makeNode(path: Buffer, mode: number, device: { readonly major: number; readonly minor: number }): void {
  const [major, minor] = [BigInt(device.major), BigInt(device.minor)];
  const number = ((major & 0xfffn) << 8n) | (minor & 0xffn) | ((minor & 0xfff00n) << 12n);
  const call = MKNODAT[process.arch];
  if (call === undefined) throw new Error(`cannot make device files on ${process.arch}`);
  mknodat.call(path.toString(), call, AT_FDCWD, terminated(path), mode, number);
}

/** Sets an extended attribute, on a link itself rather than on its target. */
export function setAttribute(path: Buffer, name: string, value: Buffer): void {
  lsetxattr.call(`${name} of ${path.toString()}`, terminated(path), name, value, value.length, 0);
}

/** Resolves once all that was written to the file system that holds `path` is on disk. */
export async function syncFileSystem(path: string): Promise<void> {
  const file = await open(path);
  try {
    await syncfs.callOffLoop(path, file.fd);
  } finally {
    await file.close();
  }
}

/** Up to here, syncing each file is quick. Beyond, one sync of the file system is quicker, though it waits for others' data. */
const MOST_SEPARATE_SYNCS = 256;

/** Resolves once a directory and all in it are on disk. */
export async function syncTree(root: string): Promise<void> {
  const directories: Buffer[] = [Buffer.from(root)];
  const files: Buffer[] = [];
  for (const directory of directories) {
    // Links and devices have no content, and are synced with their directory.
    for (const entry of await readdir(directory, { withFileTypes: true, encoding: "buffer" })) {
      const path = Buffer.concat([directory, Buffer.from("/"), Buffer.from(entry.name)]);
      if (entry.isDirectory()) directories.push(path);
      else if (entry.isFile()) files.push(path);
    }
    if (directories.length + files.length > MOST_SEPARATE_SYNCS) return syncFileSystem(root);
  }
  await Promise.all(
    [...files, ...directories].map(async (path) => {
      const file = await open(path);
      await file.sync().finally(() => file.close());
    }),
  );
}
