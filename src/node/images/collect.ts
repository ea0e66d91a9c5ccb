// Frees the store's space. The nodes of one machine share a store, so each says on disk which images it holds.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { readdir, readFile, rename, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { hexOf, type ImageRecord, type Layout } from "./layout.ts";

/** A pod that has just been given an image does not run it yet. */
const YOUNGEST_IMAGE_MS = 2 * 60_000;
/** A layer of no image may belong to a pull that is still going. */
const YOUNGEST_STRAY_LAYER_MS = 60 * 60_000;

/** Keeps an image from every node's collection, until this holder's own finds it unused. */
export function holdImage(layout: Layout, holder: string, id: string): void {
  mkdirSync(join(layout.holders, holder), { recursive: true });
  writeFileSync(join(layout.holders, holder, hexOf(id)), "");
}

/** Removes what processes that have died left half made. */
export async function removeAbandoned(layout: Layout): Promise<void> {
  for (const name of await readdir(layout.staging)) {
    if (!existsSync(`/proc/${Number.parseInt(name)}`))
      await rm(join(layout.staging, name), { recursive: true, force: true });
  }
}

export async function collectImages(
  layout: Layout,
  {
    holder,
    idsInUse,
    bytesWanted,
    nowMs,
  }: { holder: string; idsInUse: ReadonlySet<string>; bytesWanted: number; nowMs: number },
): Promise<number> {
  const isOlder = async (path: string, ageMs: number): Promise<boolean> => nowMs - (await writtenAtMs(path)) > ageMs;
  for (const id of idsInUse) holdImage(layout, holder, id);
  for (const hex of await readdir(join(layout.holders, holder)).catch(() => [])) {
    const path = join(layout.holders, holder, hex);
    if (!idsInUse.has(`sha256:${hex}`) && (await isOlder(path, YOUNGEST_IMAGE_MS))) await rm(path, { force: true });
  }

  let freedBytes = 0;
  const removeUnused = async (hexes: readonly string[]): Promise<void> => {
    const used = new Set(layout.readRecords().flatMap(({ diffIds }) => diffIds.map(hexOf)));
    for (const hex of hexes) if (!used.has(hex)) freedBytes += await removeLayer(layout, hex);
  };
  const oldLayers: string[] = [];
  for (const hex of await readdir(layout.layers)) {
    if (await isOlder(join(layout.layers, hex), YOUNGEST_STRAY_LAYER_MS)) oldLayers.push(hex);
  }
  await removeUnused(oldLayers);

  for (const { id, records, atMs } of await replaceableImages(layout)) {
    if (freedBytes >= bytesWanted || nowMs - atMs <= YOUNGEST_IMAGE_MS) break;
    const holders = await readdir(layout.holders);
    if (holders.some((other) => existsSync(join(layout.holders, other, hexOf(id))))) continue;
    for (const { name } of records) {
      if (layout.readRecord(name)?.id === id) await rm(layout.recordPath(name), { force: true });
    }
    await removeUnused(records[0]?.diffIds.map(hexOf) ?? []);
  }
  return freedBytes;
}

/** Those that can be pulled again, and loaded ones whose tags have all moved on. The oldest come first. */
async function replaceableImages(layout: Layout): Promise<{ id: string; records: ImageRecord[]; atMs: number }[]> {
  const all = layout.readRecords();
  const images = await Promise.all(
    [...new Set(all.map(({ id }) => id))].map(async (id) => {
      const records = all.filter((record) => record.id === id);
      const times = await Promise.all(records.map(({ name }) => writtenAtMs(layout.recordPath(name))));
      return { id, records, atMs: Math.max(...times) };
    }),
  );
  return images
    .filter(({ records }) => !records.some(({ origin, name }) => origin === "loaded" && !name.includes("@")))
    .toSorted((a, b) => a.atMs - b.atMs);
}

/** What another process has just removed counts as new, and so is left alone. */
function writtenAtMs(path: string): Promise<number> {
  return stat(path).then(
    ({ mtimeMs }) => mtimeMs,
    () => Infinity,
  );
}

async function removeLayer(layout: Layout, hex: string): Promise<number> {
  const doomed = layout.stagingPath();
  try {
    await rename(join(layout.layers, hex), doomed);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return 0;
    throw error;
  }
  const sizeBytes = Number(await readFile(join(doomed, "size"), "utf8"));
  await rm(doomed, { recursive: true });
  return sizeBytes;
}
