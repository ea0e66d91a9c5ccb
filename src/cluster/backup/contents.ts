// Which of a directory's files a backup holds. Paths are relative to the directory.
import { existsSync, readdirSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { Layout } from "../../node/images/layout.ts";
import type { ClusterDir } from "../directory.ts";

/** Where a backup keeps its copy of the store, and where a restore unpacks. */
export const SCRATCH = "underway.unfinished";

const BLOCK_VOLUMES = "storage/block.underway.dev";
const LOCAL_VOLUMES = "storage/local.underway.dev";
/** Taken in part, or not at all. Whatever else is at the top, such as `registries.yaml`, is taken whole. */
const SORTED_OUT = ["images", "logs", "nodes", "registry", "run", "storage", "store", "lost+found", SCRATCH];
/** What an administrator puts in a node's directory. The rest is rebuilt from the API. */
const NODE_SETTINGS = ["eviction.yaml", "seccomp"];

function entriesOf(dir: ClusterDir, folder: string): string[] {
  const names = existsSync(join(dir.path, folder)) ? readdirSync(join(dir.path, folder)) : [];
  return names.map((name) => join(folder, name));
}

/** Without the drafts, whose names start with a dot. */
const volumesIn = (dir: ClusterDir, folder: string): string[] =>
  entriesOf(dir, folder).filter((path) => !basename(path).startsWith("."));

const present = (dir: ClusterDir, paths: readonly string[]): string[] =>
  paths.filter((path) => existsSync(join(dir.path, path)));

/** The small files that must be of the same moment as the store. */
export function recordsOf(dir: ClusterDir): string[] {
  return present(dir, [
    ...entriesOf(dir, ".").filter((name) => !SORTED_OUT.includes(name) && !name.endsWith(".new")),
    ...volumesIn(dir, BLOCK_VOLUMES).map((volume) => join(volume, "state.json")),
    ...entriesOf(dir, "nodes").flatMap((node) => NODE_SETTINGS.map((name) => join(node, name))),
  ]);
}

/** One path for each volume. */
export function volumesOf(dir: ClusterDir): string[] {
  return present(dir, [
    ...volumesIn(dir, BLOCK_VOLUMES).map((volume) => join(volume, "disk.img")),
    ...entriesOf(dir, "nodes").flatMap((node) => volumesIn(dir, join(node, LOCAL_VOLUMES))),
  ]);
}

/** The registry's, and the images that were loaded and so cannot be pulled again. Their files never change. */
export function imagesOf(dir: ClusterDir): string[] {
  const layout = new Layout(dir.images);
  const loaded = layout
    .readRecords()
    .filter(({ origin }) => origin === "loaded")
    .flatMap(({ name, diffIds }) => [layout.recordPath(name), ...diffIds.map((diffId) => layout.layerPath(diffId))]);
  const pushed = ["format", "blobs", "manifests", "links"].map((name) => join(dir.registry, name));
  return present(
    dir,
    [...new Set([...loaded, ...pushed])].map((path) => relative(dir.path, path)),
  );
}
