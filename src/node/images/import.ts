// Reads what `docker save`, `podman save` and their kin write.
import { createReadStream } from "node:fs";
import { rm, stat, writeFile } from "node:fs/promises";
import { basename, posix } from "node:path";
import { Readable } from "node:stream";
import { isJsonObject } from "../../model/json.ts";
import {
  ByteReader,
  type Bytes,
  collect,
  compressionOf,
  decompressed,
  MAGIC_BYTES,
  verifying,
} from "../../client/registry/bytes.ts";
import { addImage, addLayer } from "./ingest.ts";
import type { Layout } from "./layout.ts";
import {
  choosePlatform,
  type Descriptor,
  descriptorsIn,
  LARGEST_DOCUMENT_BYTES,
  parseConfiguration,
  parseDocument,
  parseJson,
  resolveManifest,
  verified,
} from "../../client/registry/manifest.ts";
import { fullName, parseReference } from "../../model/image-reference.ts";
import { readTar, type TarEntry } from "./tar.ts";

const READ_BYTES = 256 * 1024;
const MOST_LINKS = 8;

interface ArchivedImage {
  readonly names: readonly string[];
  /** Of its manifest. A Docker archive has none. */
  readonly digest?: string;
  readonly configuration: Buffer;
  readonly layers: readonly (() => Bytes)[];
}

/** Resolves to the full names of the images. No name is added or moved until every layer is in the store. */
export async function importArchive(
  layout: Layout,
  file: string,
  onProgress: (message: string) => void,
): Promise<string[]> {
  const spool = layout.stagingPath();
  try {
    const isPlain = await isPlainFile(file);
    onProgress(`Reading ${basename(file)}`);
    if (!isPlain) await writeFile(spool, decompressed(createReadStream(file, { highWaterMark: READ_BYTES })));
    const found = await imagesIn(await Archive.open(isPlain ? file : spool), repositoryAfter(file));
    if (found.length === 0) throw new Error("it holds no image");
    const images = found.map((image) => ({
      ...image,
      references: image.names.map(parseReference),
      parsed: parseConfiguration(image.configuration, image.layers.length),
    }));
    for (const { names, layers, parsed } of images) {
      for (const [position, read] of layers.entries()) {
        const diffId = parsed.diffIds[position] as string;
        if (layout.hasLayer(diffId)) continue;
        onProgress(`Unpacking layer ${position + 1} of ${layers.length} of ${names[0]}`);
        await addLayer(layout, diffId, read());
      }
    }
    for (const { references, parsed, digest = parsed.id } of images) {
      for (const reference of references) await addImage(layout, reference, { ...parsed, digest, origin: "loaded" });
    }
    return [...new Set(images.flatMap(({ references }) => references.map(fullName)))];
  } finally {
    await rm(spool, { force: true });
  }
}

/** Whether its members can be read where they lie. A pipe's cannot. */
async function isPlainFile(file: string): Promise<boolean> {
  const found = await stat(file).catch((error: NodeJS.ErrnoException) => {
    throw error.code === "ENOENT" ? new Error("there is no such file") : error;
  });
  if (found.isDirectory()) throw new Error("it is a directory: pack it with tar first");
  return found.isFile() && !compressionOf(await collect(createReadStream(file, { end: MAGIC_BYTES - 1 }), MAGIC_BYTES));
}

/** Where an archive leaves an image unnamed, the file's name serves. */
function repositoryAfter(file: string): string {
  const stem = basename(file).replace(/(\.(oci|tar|tgz|gz|zst))+$/i, "");
  return `localhost/${
    stem
      .toLowerCase()
      .match(/[a-z\d]+/g)
      ?.join("-") ?? "image"
  }`;
}

function imagesIn(archive: Archive, fallback: string): Promise<ArchivedImage[]> {
  if (archive.has("manifest.json")) return dockerImages(archive, fallback);
  if (archive.has("index.json")) return ociImages(archive, fallback);
  throw new Error(
    "it has neither manifest.json nor index.json, so it is no image archive: make one with `docker save`",
  );
}

async function dockerImages(archive: Archive, fallback: string): Promise<ArchivedImage[]> {
  const entries = parseJson(await archive.document("manifest.json"), "manifest.json");
  if (!Array.isArray(entries) || !entries.every(isJsonObject)) throw new Error("manifest.json is not a list of images");
  const texts = (list: unknown): string[] => (Array.isArray(list) ? list.map(String) : []);
  return Promise.all(
    entries.map(async ({ Config, RepoTags, Layers }, position) => ({
      names: texts(RepoTags).length > 0 ? texts(RepoTags) : [`${fallback}:${position || "latest"}`],
      configuration: await archive.document(String(Config)),
      layers: texts(Layers).map((path) => () => archive.read(path)),
    })),
  );
}

async function ociImages(archive: Archive, fallback: string): Promise<ArchivedImage[]> {
  const { manifests } = parseDocument(await archive.document("index.json"), "index.json");
  const byName = new Map<string, Descriptor[]>();
  for (const entry of descriptorsIn(manifests, "entries of index.json")) {
    const { annotations } = entry;
    const given = annotations?.["io.containerd.image.name"] ?? annotations?.["org.opencontainers.image.ref.name"];
    const name = given && /[/:]/.test(given) ? given : `${fallback}:${given ?? "latest"}`;
    byName.set(name, [...(byName.get(name) ?? []), entry]);
  }
  const pathOf = (digest: string): string => `blobs/${digest.replace(":", "/")}`;
  const read = (digest: string): Promise<Buffer> => archive.document(pathOf(digest));
  const readLayer = ({ digest }: Descriptor): Bytes => verifying(archive.read(pathOf(digest)), digest, "layer");
  return Promise.all(
    [...byName].map(async ([name, entries]) => {
      const { digest } = choosePlatform(entries);
      const { config, layers } = await resolveManifest(verified(await read(digest), digest, "manifest"), read);
      const configuration = verified(await read(config.digest), config.digest, "configuration");
      return { names: [name], digest, configuration, layers: layers.map((layer) => () => readLayer(layer)) };
    }),
  );
}

/** A plain tar file whose members are read in any order. Links lead only to other members. */
class Archive {
  readonly #file: string;
  readonly #members = new Map<string, TarEntry>();

  private constructor(file: string) {
    this.#file = file;
  }

  static async open(file: string): Promise<Archive> {
    const archive = new Archive(file);
    const reader = new ByteReader(createReadStream(file, { highWaterMark: READ_BYTES }));
    try {
      for await (const entry of readTar(reader)) archive.#members.set(posix.resolve("/", entry.name), entry);
    } finally {
      await reader.close();
    }
    return archive;
  }

  has(name: string): boolean {
    return this.#members.has(posix.resolve("/", name));
  }

  read(name: string, links = 0): Bytes {
    const path = posix.resolve("/", name);
    const member = this.#members.get(path);
    if (!member || links > MOST_LINKS) throw new Error(`${name} is missing from the archive, which may be cut short`);
    const { type, linkName, offset, size } = member;
    if (type === "link") return this.read(linkName, links + 1);
    if (type === "symlink") return this.read(posix.resolve(posix.dirname(path), linkName), links + 1);
    if (size === 0) return Readable.from([]);
    return createReadStream(this.#file, { start: offset, end: offset + size - 1, highWaterMark: READ_BYTES });
  }

  async document(name: string): Promise<Buffer> {
    return collect(this.read(name), LARGEST_DOCUMENT_BYTES);
  }
}
