// Frees what no image stream holds: the layers of deleted streams and tags, abandoned uploads, and pushed Images.
import { Image, ImageStream } from "../../model/generated/openshift-image-v1.ts";
import { messageOf } from "../../model/log.ts";
import type { ApiContext } from "../context.ts";
import type { Disk } from "./disk.ts";
import { type Answer, checkedDigest, type RegistryRequest } from "./exchange.ts";
import { filesHeldBy, imagesIn } from "./holdings.ts";

/** How long a file outlives its last use. A push has this long between a layer and its manifest. */
export const KEPT_FOR_MS = 3600_000;
const SWEEP_AFTER_MS = 600_000;

/** Sweeps only while something is waiting to go. The function returned says that there may be more. */
export function startCollecting(disk: Disk, context: ApiContext): () => void {
  const { clock, log, signal } = context;
  let cancel: (() => void) | undefined;
  function wake(): void {
    if (!signal.aborted) cancel ??= clock.after(SWEEP_AFTER_MS, () => void run());
  }
  async function run(): Promise<void> {
    cancel = undefined;
    try {
      if (await sweep(disk, context)) wake();
    } catch (error) {
      if (!signal.aborted) log.warn("cannot collect the registry's unused files", { error: messageOf(error) });
      wake();
    }
  }
  signal.addEventListener("abort", () => cancel?.());
  context.table(ImageStream).subscribe((_key, stream, old) => {
    const kept = new Set(imagesIn(stream));
    if (imagesIn(old).some((digest) => !kept.has(digest))) wake();
  });
  wake();
  return wake;
}

/** Resolves to whether anything is left that no stream holds. */
async function sweep(disk: Disk, context: ApiContext): Promise<boolean> {
  await context.catchUp();
  const files = await disk.files();
  const streams = context.table(ImageStream).all();
  const held = await filesHeldBy(streams, disk);
  const nowMs = context.clock.nowMs();
  let isAnyLeft = false;
  for (const file of files) {
    // A tag made meanwhile may hold the file again.
    if (context.table(ImageStream).all() !== streams) return true;
    const sinceMs = disk.idleSinceMs.get(file) ?? nowMs;
    if (held.has(file)) {
      disk.idleSinceMs.delete(file);
    } else if (nowMs - sinceMs < KEPT_FOR_MS) {
      disk.idleSinceMs.set(file, sinceMs);
      isAnyLeft = true;
    } else {
      if (file.startsWith("manifests/")) await removeImage(file.slice("manifests/".length), context);
      // Unless it has been pushed again meanwhile.
      if (disk.idleSinceMs.get(file) === sinceMs) await disk.remove(file);
    }
  }
  return isAnyLeft;
}

async function removeImage(name: string, context: ApiContext): Promise<void> {
  const message = "No image stream has held this pushed image for an hour.";
  if (context.table(Image).get(name))
    await context.client.delete(Image, { name }, { cause: { reason: "ImageUnreferenced", message } });
}

/** The pruner's deletion, at once. It decided from an earlier view, so what a stream holds by now stays. */
export async function pruneBlob({ disk, context }: RegistryRequest, subject: string): Promise<Answer> {
  const digest = checkedDigest(subject);
  const held = await filesHeldBy(context.table(ImageStream).all(), disk);
  for (const file of [`blobs/${digest}`, `manifests/${digest}`]) if (!held.has(file)) await disk.remove(file);
  return { code: 204 };
}
