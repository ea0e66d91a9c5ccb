// Adds layers and images to the store, from a registry or from an archive.
import { mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { syncTree } from "../../linux/files.ts";
import { type Bytes, decompressed, verifying } from "../../client/registry/bytes.ts";
import type { ImageRecord, Layout } from "./layout.ts";
import type { Configuration } from "../../client/registry/manifest.ts";
import { fullName, type ImageReference } from "../../model/image-reference.ts";
import { unpackLayer } from "./unpack.ts";

/** The layer appears only once it is whole, verified and on disk. */
export async function addLayer(layout: Layout, diffId: string, blob: Bytes): Promise<void> {
  const staged = layout.stagingPath();
  await mkdir(staged);
  try {
    const sizeBytes = await unpackLayer(verifying(decompressed(blob), diffId, "unpacked layer"), join(staged, "fs"));
    await writeFile(join(staged, "size"), String(sizeBytes));
    await syncTree(staged);
    await rename(staged, layout.layerPath(diffId)).catch((error: unknown) => {
      // Another process was quicker.
      if (!layout.hasLayer(diffId)) throw error;
    });
  } finally {
    await rm(staged, { recursive: true, force: true });
  }
}

/** Records the image under its digest too, which is the name that it keeps when its tag moves on. */
export async function addImage(
  layout: Layout,
  reference: ImageReference,
  { digest, origin, ...configuration }: Configuration & { digest: string; origin: ImageRecord["origin"] },
): Promise<void> {
  let sizeBytes = 0;
  for (const diffId of new Set(configuration.diffIds)) {
    sizeBytes += Number(await readFile(join(layout.layerPath(diffId), "size"), "utf8"));
  }
  const repoDigest = fullName({ ...reference, digest });
  for (const name of new Set([repoDigest, fullName(reference)])) {
    const old = layout.readRecord(name);
    const isSame = old?.id === configuration.id && old.repoDigest === repoDigest;
    if (isSame && (old.origin === origin || old.origin === "loaded")) continue;
    await layout.writeRecord({ ...configuration, name, repoDigest, origin, sizeBytes });
  }
}
