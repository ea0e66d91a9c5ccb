// Pods' volumes on the node's disk. Which of them exist is read from there, so a restarted agent needs no record.
//
//   UID/own/VOLUME             an emptyDir, or the stand-in for a missing host path
//   UID/files/VOLUME           projected files; `files` is a tmpfs, so no Secret reaches a disk
//   UID/sub/CONTAINER/NUMBER   a sub-path, bound here so that the runtime resolves no path that a container can change
import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { mkdir, readdir, rename, rm, rmdir, stat, writeFile } from "node:fs/promises";
import { dirname, join, posix } from "node:path";
import { hasCode } from "../../linux/libc.ts";
import { bindMount, mount, MountFlag, mountsUnder, mountTmpfs, unmount, unmountAllUnder } from "../../linux/mount.ts";
import { messageOf } from "../../model/log.ts";
import { Table } from "../../model/table.ts";
import { own, writeAtomically } from "./atomic.ts";
import { openSubPath, pathOfHandle } from "./subpath.ts";
import type { ContainerMount, MountRequest, PlannedVolume, VolumePlan, Volumes } from "./volumes.ts";

/** Keeps the volumes under `dir`, which is theirs alone. */
export function openVolumes(dir: string): Volumes {
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  return new LocalVolumes(realpathSync(dir));
}

class LocalVolumes implements Volumes {
  readonly applied = new Table<string>();
  readonly #dir: string;
  /** By pod, and then by volume. */
  readonly #digests = new Map<string, Map<string, string>>();

  constructor(dir: string) {
    this.#dir = dir;
  }

  async apply({ podUid, fsGroup, volumes, digest }: VolumePlan): Promise<void> {
    const digests = this.#digests.get(podUid) ?? new Map<string, string>();
    this.#digests.set(podUid, digests);
    let failure: Error | undefined;
    // A volume that fails does not keep the others from their updates.
    for (const volume of volumes) {
      if (digests.get(volume.name) === volume.digest) continue;
      try {
        digests.delete(volume.name);
        await this.#make(podUid, volume, fsGroup);
        digests.set(volume.name, volume.digest);
      } catch (cause) {
        failure ??= new Error(`MountVolume.SetUp failed for volume "${volume.name}" : ${messageOf(cause)}`, { cause });
      }
    }
    this.applied.set(podUid, failure ? undefined : digest);
    if (failure) throw failure;
  }

  async #make(podUid: string, volume: PlannedVolume, fsGroup: number | undefined): Promise<void> {
    const dir = this.directoryOf(podUid, volume.name);
    switch (volume.type) {
      case "disk":
        return makeOnce(dir, 0o777, fsGroup);
      case "standIn":
        return makeOnce(dir, 0o755, undefined);
      case "memory":
        if (await isMountPoint(dir)) {
          if (volume.sizeBytes)
            await mount("tmpfs", dir, { flags: MountFlag.remount, data: `size=${volume.sizeBytes}` });
          return;
        }
        await mkdir(dir, { recursive: true });
        await mountTmpfs(dir, { sizeBytes: volume.sizeBytes, mode: 0o1777 });
        return own(dir, 0o1777, fsGroup);
      case "files": {
        const files = this.#filesOf(podUid, volume.name);
        if (!(await isMountPoint(dirname(files)))) {
          await mkdir(dirname(files), { recursive: true });
          await mountTmpfs(dirname(files), { mode: 0o700, flags: MountFlag.noSuid | MountFlag.noDev });
        }
        await makeOnce(files, 0o1777, fsGroup);
        return writeAtomically(files, volume.digest.slice(0, 24), volume.files, fsGroup);
      }
      case "host":
        if (volume.create === "Directory") await mkdir(volume.path, { recursive: true, mode: 0o755 });
        if (volume.create === "File") await writeFile(volume.path, "", { flag: "a", mode: 0o644 });
        // The path that it stood in for has appeared. Containers started from now on get the real one.
        return rm(dir, { recursive: true, force: true });
    }
  }

  async mounts(podUid: string, containerName: string, requests: readonly MountRequest[]): Promise<ContainerMount[]> {
    const mounts: ContainerMount[] = [];
    for (const [position, request] of requests.entries()) {
      const volume = this.#sourceOf(podUid, request);
      const bound = join(this.#dir, podUid, "sub", containerName, String(position));
      if (request.subPath) {
        await bindSubPath(volume, request.subPath, bound).catch((cause: unknown) => {
          const what = `subPath for volumeMount "${request.volume}" of container "${containerName}"`;
          throw new Error(`failed to prepare ${what}: ${messageOf(cause)}`, { cause });
        });
      }
      mounts.push({ ...request, source: request.subPath ? bound : volume });
    }
    mounts.sort((a, b) => a.destination.length - b.destination.length);
    // The runtime cannot make a mount point inside a volume that it has just made read-only.
    for (const [position, inner] of mounts.entries()) {
      const outer = mounts
        .slice(0, position)
        .findLast(({ destination }) => inner.destination.startsWith(`${destination}/`));
      if (outer?.source !== this.#filesOf(podUid, outer?.volume ?? "")) continue;
      const point = join(outer.source, posix.relative(outer.destination, inner.destination));
      if (!existsSync(point)) await makeMountPoint(point, inner.source);
    }
    return mounts;
  }

  #sourceOf(podUid: string, { volume, hostPath }: MountRequest): string {
    const source = [this.directoryOf(podUid, volume), this.#filesOf(podUid, volume)].find(existsSync) ?? hostPath;
    if (!source) throw new Error(`the volume "${volume}" has not been set up`);
    return source;
  }

  #filesOf(podUid: string, volumeName: string): string {
    return join(this.#dir, podUid, "files", volumeName);
  }

  directoryOf(podUid: string, volumeName: string): string {
    return join(this.#dir, podUid, "own", volumeName);
  }

  podUids(): Promise<string[]> {
    return readdir(this.#dir);
  }

  async tearDown(podUid: string): Promise<void> {
    const dir = join(this.#dir, podUid);
    this.#digests.delete(podUid);
    if (existsSync(dir)) {
      await unmountAllUnder(dir, { lazy: true });
      // Removing files through a mount that is still there would remove the host's.
      const [left] = await mountsUnder(dir);
      if (left) throw new Error(`${left.target} is still mounted`);
      await rm(dir, { recursive: true, force: true });
    }
    this.applied.set(podUid, undefined);
  }
}

/** The directory appears with its mode and group. After that they are the pod's to change. */
async function makeOnce(dir: string, mode: number, fsGroup: number | undefined): Promise<void> {
  if (existsSync(dir)) return;
  const staged = `${dir}.new`;
  await mkdir(staged, { recursive: true });
  own(staged, mode, fsGroup);
  await rename(staged, dir);
}

/** Tells a file system of its own, such as a tmpfs, but not a bind mount. */
async function isMountPoint(dir: string): Promise<boolean> {
  try {
    return (await stat(dir)).dev !== (await stat(dirname(dir))).dev;
  } catch (error) {
    if (hasCode(error, "ENOENT")) return false;
    throw error;
  }
}

async function makeMountPoint(point: string, source: string): Promise<void> {
  const isDirectory = (await stat(source)).isDirectory();
  await mkdir(isDirectory ? point : dirname(point), { recursive: true });
  if (!isDirectory) await writeFile(point, "");
}

/** Binds afresh each time, so that a restarted container gets what the path holds now. */
async function bindSubPath(volume: string, subPath: string, point: string): Promise<void> {
  const handle = await openSubPath(volume, subPath);
  try {
    while (await unmount(point, { lazy: true }));
    await rmdir(point).catch(() => rm(point, { force: true }));
    await makeMountPoint(point, pathOfHandle(handle));
    await bindMount(pathOfHandle(handle), point, { recursive: true });
    // Unmounting a copy of a shared mount would unmount what is below the original too.
    await mount("none", point, { flags: MountFlag.slave | MountFlag.recursive });
  } finally {
    await handle.close();
  }
}
