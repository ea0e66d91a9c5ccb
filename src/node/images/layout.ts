// The image store on disk. Several processes use it at once without locks: everything appears and goes by one rename,
// and an image's record is written after its layers.
//
//   index/HASH.json          one record for each name
//   layers/DIGEST/fs, size   an unpacked layer, under the digest of its plain tar data
//   holders/NAME/ID          the images that a node may be running
//   staging/                 what is not complete yet, or is being removed
import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Image } from "./images.ts";

const FORMAT_VERSION = 1;

export interface ImageRecord {
  readonly version: number;
  readonly name: string;
  readonly id: string;
  readonly repoDigest: string;
  /** A loaded image cannot be fetched again. */
  readonly origin: "pulled" | "loaded";
  readonly diffIds: readonly string[];
  readonly sizeBytes: number;
  readonly config: Image["config"];
}

export function hexOf(digest: string): string {
  return digest.slice(digest.indexOf(":") + 1);
}

export class Layout {
  readonly dir: string;
  readonly index: string;
  readonly layers: string;
  readonly holders: string;
  readonly staging: string;

  constructor(dir: string) {
    this.dir = dir;
    this.index = join(dir, "index");
    this.layers = join(dir, "layers");
    this.holders = join(dir, "holders");
    this.staging = join(dir, "staging");
  }

  /** Layers hold set-id programs and devices, so the host's users are kept out. */
  create(): void {
    mkdirSync(this.dir, { recursive: true });
    for (const path of [this.index, this.layers, this.holders, this.staging]) {
      mkdirSync(path, { recursive: true, mode: 0o700 });
    }
  }

  layerPath(diffId: string): string {
    return join(this.layers, hexOf(diffId));
  }

  hasLayer(diffId: string): boolean {
    return existsSync(this.layerPath(diffId));
  }

  /** Named after this process, so that what a dead one left can be told from what a live one is writing. */
  stagingPath(): string {
    return join(this.staging, `${process.pid}-${randomUUID()}`);
  }

  recordPath(name: string): string {
    return join(this.index, `${createHash("sha256").update(name).digest("hex")}.json`);
  }

  async writeRecord(record: Omit<ImageRecord, "version">): Promise<void> {
    const staged = this.stagingPath();
    await writeFile(staged, JSON.stringify({ version: FORMAT_VERSION, ...record }), { flush: true });
    await rename(staged, this.recordPath(record.name));
  }

  readRecord(name: string): ImageRecord | undefined {
    return readRecordAt(this.recordPath(name));
  }

  readRecords(): ImageRecord[] {
    const files = existsSync(this.index) ? readdirSync(this.index).filter((file) => file.endsWith(".json")) : [];
    return files.flatMap((file) => readRecordAt(join(this.index, file)) ?? []);
  }

  /** One image for each id, with all its names, tags first. */
  imagesOf(records: readonly ImageRecord[]): Image[] {
    const images = new Map<string, Image>();
    const order = ({ name }: ImageRecord): string => `${Number(name.includes("@"))}${name}`;
    for (const record of records.toSorted((a, b) => (order(a) < order(b) ? -1 : 1))) {
      const { id, name, repoDigest, sizeBytes, config, diffIds } = record;
      // Overlayfs refuses a layer twice. Only its highest place matters, since there it covers its lower self.
      const layerDirs = [...new Set(diffIds.toReversed())]
        .reverse()
        .map((diffId) => join(this.layerPath(diffId), "fs"));
      const image = images.get(id) ?? { id, repoDigest, sizeBytes, config, layerDirs, names: [] };
      images.set(id, { ...image, names: [...image.names, name] });
    }
    return [...images.values()];
  }
}

function readRecordAt(path: string): ImageRecord | undefined {
  let record: ImageRecord;
  try {
    record = JSON.parse(readFileSync(path, "utf8")) as ImageRecord;
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw new Error(`cannot read the image record ${path}: ${(cause as Error).message}`, { cause });
  }
  if (record.version === FORMAT_VERSION) return record;
  throw new Error(`${path} has format version ${record.version}, which needs a newer release of Underway`);
}
