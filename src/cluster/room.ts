import { statfsSync } from "node:fs";
import type { ClusterDir } from "./directory.ts";

const LEAST_BYTES = 2 ** 18;
/** Root can write to blocks that others cannot, except for the last few, which the file system keeps for itself. */
const KEPT_BACK_BYTES = 2 ** 25;

/** Says so if the cluster's disk is full. Its logs cannot, since they are on it. */
export function lackOfRoom({ path }: ClusterDir): string | undefined {
  const { bsize, blocks, bavail, bfree, files, ffree } = statfsSync(path);
  if (files > 0 && ffree === 0) return `the disk of ${path} has no inodes left`;
  const isFull = blocks > 0 && bavail * bsize < LEAST_BYTES && bfree * bsize < KEPT_BACK_BYTES;
  return isFull ? `the disk of ${path} is full` : undefined;
}

export function requireRoom(dir: ClusterDir): void {
  const lack = lackOfRoom(dir);
  if (lack) throw new Error(`This cannot be done while ${lack}; make room there, and try again.`);
}
