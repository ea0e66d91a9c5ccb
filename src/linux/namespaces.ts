// A namespace that is pinned at a path lives on with no process in it. Namespaces belong to threads, so the main
// thread can step into one for the length of a synchronous function without disturbing the rest of the process.
import { closeSync, mkdirSync, openSync, statfsSync, writeFileSync, writeSync } from "node:fs";
import { rm } from "node:fs/promises";
import { dirname } from "node:path";
import { messageOf } from "../model/log.ts";
import { envoyTo } from "./envoy.ts";
import { hasCode, libc } from "./libc.ts";
import { mountCall, MountFlag, unmount } from "./mount.ts";

export type NamespaceKind = "net" | "ipc" | "uts";

const CLONE_FLAGS: Record<NamespaceKind, number> = { net: 0x40000000, ipc: 0x08000000, uts: 0x04000000 };
const NSFS_MAGIC = 0x6e736673;

const unshare = libc<[flags: number]>("int unshare(int)");
const setns = libc<[fd: number, flags: number]>("int setns(int, int)");
const sethostname = libc<[name: string, length: number]>("int sethostname(const char *, size_t)");

/** Makes a new namespace and pins it at the path. Does nothing if one is pinned there already. */
export function createNamespace(kind: NamespaceKind, path: string): void {
  if (isPinned(path)) return;
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, "");
  thenReturn(kind, () => {
    unshare.call(`a ${kind} namespace for ${path}`, CLONE_FLAGS[kind]);
    mountCall.call(`a ${kind} namespace on ${path}`, ownNamespace(kind), path, null, MountFlag.bind, null);
  });
}

/** Makes a new namespace and returns a descriptor of it, which keeps it alive as a pin does, with no mount. */
export function openNewNamespace(kind: NamespaceKind): number {
  const envoy = kind === "net" && envoyTo(true);
  if (envoy) return envoy("a net namespace", { enter: true, file: [ownNamespace(kind), "r"] });
  return thenReturn(kind, () => {
    unshare.call(`a ${kind} namespace`, CLONE_FLAGS[kind]);
    return openSync(ownNamespace(kind), "r");
  });
}

export function isPinned(path: string): boolean {
  try {
    return statfsSync(path).type === NSFS_MAGIC;
  } catch (error) {
    if (hasCode(error, "ENOENT", "ENOTDIR")) return false;
    throw error;
  }
}

/** Removes the pin, if there is one. The namespace ends when the last process or socket in it does. */
export async function unpinNamespace(path: string): Promise<void> {
  await unmount(path, { lazy: true });
  await rm(path, { force: true });
}

/**
 * Runs a function inside the namespace at `path`, or with undefined in the current one. Sockets that it opens and
 * processes that it spawns stay there. Whatever it leaves for later, after an await or a tick, runs outside.
 */
export function inNamespace<T>(kind: NamespaceKind, path: string | undefined, work: () => T): T {
  if (path === undefined) return work();
  if (kind === "net" && envoyTo(path)) throw new Error(`without root, there is no way into ${path} and back`);
  return thenReturn(kind, () => {
    moveInto(kind, path);
    return work();
  });
}

/** Moves the main thread, and so all that it opens or spawns from now on. */
export function moveInto(kind: NamespaceKind, path: string): void {
  withOpen(path, (fd) => setns.call(path, fd, CLONE_FLAGS[kind]));
}

export function setHostname(utsPath: string | undefined, hostname: string): void {
  inNamespace("uts", utsPath, () => sethostname.call(hostname, hostname, Buffer.byteLength(hostname)));
}

/** Sets kernel parameters inside a namespace. Names are written as for sysctl(8), with dots or with slashes. */
export function writeSysctls(
  kind: NamespaceKind,
  path: string | undefined,
  values: Readonly<Record<string, string>>,
): void {
  const envoy = kind === "net" ? envoyTo(path) : undefined;
  const open = (file: string): number => envoy?.(file, { enter: path, file: [file, "r+"] }) ?? openSync(file, "r+");
  inNamespace(kind, envoy ? undefined : path, () => {
    for (const [name, value] of Object.entries(values)) {
      try {
        withOpen(sysctlPath(name), (fd) => writeSync(fd, value), open);
      } catch (error) {
        const { code } = error as NodeJS.ErrnoException;
        throw Object.assign(new Error(`sysctl ${name}=${value}: ${messageOf(error)}`, { cause: error }), { code });
      }
    }
  });
}

function sysctlPath(name: string): string {
  // Whichever separator comes first is the separator. The other stands for a dot, as in the link name eth0.100.
  const parts = /^[^./]*\//.test(name) ? name.split("/") : name.split(".").map((part) => part.replaceAll("/", "."));
  if (parts.some((part) => /^\.*$/.test(part))) throw new Error("not the name of a kernel parameter");
  return `/proc/sys/${parts.join("/")}`;
}

function ownNamespace(kind: NamespaceKind): string {
  return `/proc/thread-self/ns/${kind}`;
}

function thenReturn<T>(kind: NamespaceKind, work: () => T): T {
  return withOpen(ownNamespace(kind), (home) => {
    try {
      return work();
    } finally {
      returnTo(kind, home);
    }
  });
}

function returnTo(kind: NamespaceKind, home: number): void {
  try {
    setns.call(`back to the ${kind} namespace of this process`, home, CLONE_FLAGS[kind]);
  } catch (error) {
    // Without the right to enter namespaces, the thread has never left.
    if (hasCode(error, "EPERM")) return;
    // To go on would configure somebody else's namespace as if it were ours.
    writeSync(2, `${messageOf(error)}\n`);
    process.exit(70);
  }
}

function withOpen<T>(path: string, use: (fd: number) => T, open = (file: string): number => openSync(file, "r")): T {
  const fd = open(path);
  try {
    return use(fd);
  } finally {
    closeSync(fd);
  }
}
