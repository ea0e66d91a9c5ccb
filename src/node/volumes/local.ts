// Pods' volumes on the node's disk. Which of them exist is read from there, so a restarted agent needs no API.
//
//   UID/own/VOLUME             an emptyDir, or the stand-in for a missing host path
//   UID/files/VOLUME           projected files; `files` is a tmpfs
//   UID/claims/VOLUME          a record of where a persistent volume's files are
//   UID/sub/CONTAINER/NUMBER   a sub-path, bound here so that the runtime resolves no path that a container can change
import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { mkdir, readdir, rename, rm, rmdir, stat, writeFile } from "node:fs/promises";
import { dirname, join, posix } from "node:path";
import { hasCode } from "../../linux/libc.ts";
import { bindMount, mount, MountFlag, mountsUnder, mountTmpfs, unmount, unmountAllUnder } from "../../linux/mount.ts";
import { messageOf } from "../../model/log.ts";
import { Table } from "../../model/table.ts";
import type { Stager } from "../claims/claims.ts";
import { giveToGroup, probe } from "../claims/touch.ts";
import { readRecord, writeRecord } from "../runtime/records.ts";
import { own, writeAtomically } from "./atomic.ts";
import { openSubPath, pathOfHandle } from "./subpath.ts";
import type {
  ClaimContent,
  ContainerMount,
  HostContent,
  MountRequest,
  PlannedVolume,
  VolumePlan,
  Volumes,
} from "./volumes.ts";

interface ClaimRecord {
  readonly path: string;
  readonly readOnly: boolean;
}

/** Keeps the volumes under `dir`, which is theirs alone. */
export function openVolumes(dir: string, stager?: Stager): Volumes {
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  return new LocalVolumes(realpathSync(dir), stager);
}

class LocalVolumes implements Volumes {
  readonly applied = new Table<string>();
  readonly #dir: string;
  readonly #stager: Stager | undefined;
  /** By pod, and then by volume. */
  readonly #digests = new Map<string, Map<string, string>>();

  constructor(dir: string, stager: Stager | undefined) {
    this.#stager = stager;
    this.#dir = dir;
  }

  async apply({ podUid, fsGroup, volumes, digest }: VolumePlan, signal = new AbortController().signal): Promise<void> {
    const digests = this.#digests.get(podUid) ?? new Map<string, string>();
    this.#digests.set(podUid, digests);
    let failure: Error | undefined;
    // A volume that fails does not keep the others from their updates.
    for (const volume of volumes) {
      if (digests.get(volume.name) === volume.digest) continue;
      try {
        digests.delete(volume.name);
        await this.#make(podUid, volume, fsGroup, signal);
        digests.set(volume.name, volume.digest);
      } catch (cause) {
        failure ??= new Error(`MountVolume.SetUp failed for volume "${volume.name}" : ${messageOf(cause)}`, { cause });
      }
    }
    this.applied.set(podUid, failure ? undefined : digest);
    if (failure) throw failure;
  }

  async #make(podUid: string, volume: PlannedVolume, fsGroup: number | undefined, signal: AbortSignal): Promise<void> {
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
      case "claim":
        return this.#mountClaim(podUid, volume, fsGroup, signal);
      case "host":
        await makeHostPath(volume);
        // The path that it stood in for has appeared. Containers started from now on get the real one.
        return rm(dir, { recursive: true, force: true });
    }
  }

  async #mountClaim(
    podUid: string,
    { name, source, readOnly, groupChange }: ClaimContent & PlannedVolume,
    fsGroup: number | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    const file = this.#claimFileOf(podUid, name);
    // The directory comes first, since it is what leads a restarted agent to release the volume.
    await mkdir(dirname(file), { recursive: true });
    const path = "path" in source ? await makeHostPath(source) : await this.#stager?.acquire(podUid, source, signal);
    if (path === undefined) throw new Error("this node has no storage drivers");
    // Once for each pod: the modes that its containers have set since then stand.
    if (groupChange && fsGroup !== undefined && !readRecord(file))
      await giveToGroup(path, fsGroup, groupChange, signal);
    writeRecord(file, { path, readOnly } satisfies ClaimRecord);
  }

  #claimFileOf(podUid: string, volumeName: string): string {
    return join(this.#dir, podUid, "claims", volumeName);
  }

  async mounts(podUid: string, containerName: string, requests: readonly MountRequest[]): Promise<ContainerMount[]> {
    const mounts: ContainerMount[] = [];
    for (const [position, request] of requests.entries()) {
      const claim = readRecord<ClaimRecord>(this.#claimFileOf(podUid, request.volume));
      const volume = claim?.path ?? this.#sourceOf(podUid, request);
      const bound = join(this.#dir, podUid, "sub", containerName, String(position));
      if (request.subPath) {
        // Resolving the path takes one of the few threads, which a volume that hangs must not get.
        if (claim) await probe(volume);
        await bindSubPath(volume, request.subPath, bound).catch((cause: unknown) => {
          const what = `subPath for volumeMount "${request.volume}" of container "${containerName}"`;
          throw new Error(`failed to prepare ${what}: ${messageOf(cause)}`, { cause });
        });
      }
      mounts.push({
        ...request,
        readOnly: request.readOnly || !!claim?.readOnly,
        source: request.subPath ? bound : volume,
      });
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
    }
    this.#stager?.release(podUid);
    await rm(dir, { recursive: true, force: true });
    this.applied.set(podUid, undefined);
  }
}

async function makeHostPath({ path, create }: HostContent): Promise<string> {
  if (create === "Directory") await mkdir(path, { recursive: true, mode: 0o755 });
  if (create === "File") await writeFile(path, "", { flag: "a", mode: 0o644 });
  return path;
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
