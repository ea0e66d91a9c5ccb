// How full a file system is, and how much of it a pod takes.
import { execFile } from "node:child_process";
import { statfsSync } from "node:fs";
import type { Pod } from "../../model/generated/core-v1.ts";
import { logFilesOf } from "../runtime/logs.ts";
import { runsByPod, type Runtime } from "../runtime/runtime.ts";
import type { Volumes } from "../volumes/volumes.ts";

const MEASURING_TIMEOUT_MS = 60_000;

export interface Space {
  readonly capacityBytes: number;
  readonly availableBytes: number;
  /** Both are 0 on a file system that has no fixed number. */
  readonly inodes: number;
  readonly inodesFree: number;
}

export function spaceOf(path: string): Space {
  const { blocks, bavail, bsize, files, ffree } = statfsSync(path);
  return { capacityBytes: blocks * bsize, availableBytes: bavail * bsize, inodes: files, inodesFree: ffree };
}

/** In bytes, or in inodes. */
export interface PodDisk {
  /** The running containers, by name. */
  readonly containers: ReadonlyMap<string, { readonly rootfs: number; readonly logs: number }>;
  /** The emptyDirs that are on disk, by name. */
  readonly volumes: ReadonlyMap<string, number>;
  readonly total: number;
}

export interface DiskParts {
  readonly runtime: Pick<Runtime, "runs" | "logPath" | "writableLayerPath">;
  readonly volumes: Pick<Volumes, "directoryOf">;
}

export async function measurePod(pod: Pod, parts: DiskParts, unit: "bytes" | "inodes" = "bytes"): Promise<PodDisk> {
  const { uid } = pod.metadata;
  const runs = parts.runtime.runs
    .lookup(runsByPod, uid)
    .filter(({ exit }) => !exit)
    .map(({ id, name }) => ({
      name,
      layer: parts.runtime.writableLayerPath(id),
      logs: logFilesOf(parts.runtime.logPath(id)),
    }));
  const dirs = (pod.spec.volumes ?? [])
    .filter(({ emptyDir }) => emptyDir && !emptyDir.medium)
    .map(({ name }) => ({ name, path: parts.volumes.directoryOf(uid, name) }));
  const paths = [...runs.flatMap(({ layer, logs }) => [layer, ...logs]), ...dirs.map(({ path }) => path)];
  const sizes = await sizesOf(paths, unit);
  const sum = (chosen: readonly string[]): number => chosen.reduce((total, path) => total + (sizes.get(path) ?? 0), 0);
  return {
    containers: new Map(runs.map(({ name, layer, logs }) => [name, { rootfs: sum([layer]), logs: sum(logs) }])),
    volumes: new Map(dirs.map(({ name, path }) => [name, sum([path])])),
    total: sum(paths),
  };
}

/** A walk of a million files must not take the agent's own threads, so `du` does it. It follows no link or mount. */
function sizesOf(paths: readonly string[], unit: "bytes" | "inodes"): Promise<Map<string, number>> {
  if (paths.length === 0) return Promise.resolve(new Map());
  const args = ["-sx", unit === "bytes" ? "-k" : "--inodes", "--", ...paths];
  return new Promise((resolve, reject) => {
    execFile("du", args, { timeout: MEASURING_TIMEOUT_MS, killSignal: "SIGKILL" }, (error, output) => {
      // It exits with 1 if a file vanishes under it, and still prints its sums.
      if (error && error.code !== 1) return reject(new Error(`cannot measure ${paths[0]}`, { cause: error }));
      const rows = [...output.matchAll(/^(\d+)\t(.*)$/gm)];
      resolve(new Map(rows.map(([, size, path = ""]) => [path, Number(size) * (unit === "bytes" ? 1024 : 1)])));
    });
  });
}
