// Writes small images from files, without a builder.
import { writeFile } from "node:fs/promises";
import { posix } from "node:path";
import { buffer } from "node:stream/consumers";
import { type Header, pack } from "tar-stream";
import type { Image } from "./images.ts";
import { hexOf } from "./layout.ts";
import { ARCHITECTURE, digestOf } from "../../client/registry/manifest.ts";
import { fullName, parseReference } from "../../model/image-reference.ts";

/** A file, unless `type` says otherwise. Its owner is root, its time zero and its mode 0644 or 0755, unless given. */
export interface ArchiveEntry extends Partial<Header> {
  readonly name: string;
  readonly content?: string | Uint8Array;
}

export interface ImageSource {
  readonly name: string;
  readonly config?: Image["config"];
  /** The lowest first. */
  readonly layers: readonly (readonly ArchiveEntry[])[];
}

export async function packTar(entries: readonly ArchiveEntry[]): Promise<Buffer> {
  const tar = pack();
  for (const { content = "", ...header } of entries) tar.entry({ mtime: new Date(0), ...header }, Buffer.from(content));
  tar.finalize();
  return buffer(tar);
}

/** The layers as plain tar data, and the configuration that names them. The same source gives the same bytes. */
export async function buildImage({
  config = {},
  layers,
}: ImageSource): Promise<{ configuration: Buffer; tars: Buffer[] }> {
  const tars = await Promise.all(layers.map(packTar));
  const rootfs = { type: "layers", diff_ids: tars.map((tar) => digestOf(tar)) };
  return {
    configuration: Buffer.from(JSON.stringify({ architecture: ARCHITECTURE, os: "linux", config, rootfs })),
    tars,
  };
}

/** Writes a Docker archive, as `image load` and `docker load` read it. */
export async function writeImageArchive(file: string, images: readonly ImageSource[]): Promise<void> {
  const blobs = new Map<string, Buffer>();
  const add = (content: Buffer): string => {
    const name = posix.join("blobs/sha256", hexOf(digestOf(content)));
    blobs.set(name, content);
    return name;
  };
  const manifest = [];
  for (const image of images) {
    const { configuration, tars } = await buildImage(image);
    manifest.push({
      Config: add(configuration),
      RepoTags: [fullName(parseReference(image.name))],
      Layers: tars.map(add),
    });
  }
  const members = [...blobs].map(([name, content]) => ({ name, content }));
  await writeFile(file, await packTar([{ name: "manifest.json", content: JSON.stringify(manifest) }, ...members]));
}
