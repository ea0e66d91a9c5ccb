// User namespaces, and mounts that show their files with the owners that such a namespace expects.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, writeFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { libc } from "./libc.ts";
import { bindMount, MountFlag } from "./mount.ts";

/** The machine's ids from `first` on are the namespace's from 0 on, for users and for groups. */
export interface IdRange {
  readonly first: number;
  readonly count: number;
}

/** A process with threads cannot enter a user namespace, so a child makes it, and lives until `work` is done. */
export async function whileHolding<T>(
  unshareOptions: readonly string[],
  work: (pid: number) => Promise<T>,
): Promise<T> {
  const child = spawn("unshare", [...unshareOptions, "cat"]);
  try {
    // Once it echoes, it is inside.
    child.stdin.on("error", () => {}).write("\n");
    const refused = Promise.all([text(child.stderr), once(child, "exit")]).then(([said]) => {
      throw new Error(`cannot make a user namespace: ${said.trim()}`);
    });
    await Promise.race([once(child.stdout, "data"), refused]);
    return await work(child.pid ?? 0);
  } finally {
    child.kill("SIGKILL");
  }
}

/** Makes a user namespace and the three others that it owns, and pins each at `pathOf(kind)`. Its ids are the ranges', in turn. */
export function createUserNamespace(
  ranges: IdRange | readonly IdRange[],
  pathOf: (kind: "user" | "net" | "ipc" | "uts") => string,
): Promise<void> {
  let next = 0;
  const lines = [ranges].flat().map(({ first, count }) => `${(next += count) - count} ${first} ${count}\n`);
  return whileHolding(["--user", "--net", "--ipc", "--uts"], async (pid) => {
    for (const map of ["uid_map", "gid_map"]) writeFileSync(`/proc/${pid}/${map}`, lines.join(""));
    for (const kind of ["user", "net", "ipc", "uts"] as const) {
      writeFileSync(pathOf(kind), "");
      await bindMount(`/proc/${pid}/ns/${kind}`, pathOf(kind));
    }
  });
}

// Older C libraries have no functions for these calls. Their numbers are the same on every architecture.
const [OPEN_TREE, MOVE_MOUNT, MOUNT_SETATTR] = [428, 429, 442];
const openTree = libc<[call: number, dir: number, path: string, flags: number]>(
  "long syscall(long, long, const char *, long)",
);
const setAttributes = libc<[call: number, fd: number, path: string, flags: number, values: Buffer, size: number]>(
  "long syscall(long, long, const char *, long, const void *, long)",
);
const moveMount = libc<[call: number, fd: number, path: string, dir: number, target: string, flags: number]>(
  "long syscall(long, long, const char *, long, const char *, long)",
);

const AT_FDCWD = -100;
const AT_EMPTY_PATH = 0x1000;
const AT_RECURSIVE = 0x8000;
const OPEN_TREE_CLONE_CLOEXEC = 0x8_0001;
const MOVE_MOUNT_F_EMPTY_PATH = 4;
const MOUNT_ATTR_RDONLY = 0x1;
const MOUNT_ATTR_IDMAP = 0x10_0000;

/** Binds a tree so that what user 0 owns on disk belongs to the root of the user namespace pinned at `namespace`. */
export async function mountIdmapped(
  source: string,
  target: string,
  namespace: string,
  readOnly = false,
): Promise<void> {
  const tree = await openTree.callOffLoop(source, OPEN_TREE, AT_FDCWD, source, OPEN_TREE_CLONE_CLOEXEC | AT_RECURSIVE);
  let users: number | undefined;
  try {
    users = openSync(namespace, "r");
    // As a slave, so that unmounting the copy takes nothing from the original.
    const fields = [MOUNT_ATTR_IDMAP | (readOnly ? MOUNT_ATTR_RDONLY : 0), 0, MountFlag.slave, users];
    const values = Buffer.from(BigUint64Array.from(fields, BigInt).buffer);
    const subject = `to map the owners of ${source}, which takes Linux 6.3 and a file system with idmapped mounts`;
    await setAttributes.callOffLoop(
      subject,
      MOUNT_SETATTR,
      tree,
      "",
      AT_EMPTY_PATH | AT_RECURSIVE,
      values,
      values.length,
    );
    await moveMount.callOffLoop(target, MOVE_MOUNT, tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH);
  } finally {
    closeSync(tree);
    if (users !== undefined) closeSync(users);
  }
}
