// What a repository holds. That follows from its stream's history and the manifests on disk, and never from Image
// objects: a user can write one of those that names any layer.
import { ImageStream } from "../../model/generated/openshift-image-v1.ts";
import { isDigest } from "../../model/image-reference.ts";
import { eventsIn, pushedEventsIn } from "../../model/image-streams.ts";
import { keyOf } from "../../model/object.ts";
import type { Area, Disk } from "./disk.ts";
import { type Contents, contentsOf } from "./contents.ts";
import type { RegistryRequest, Repository } from "./exchange.ts";

/** Manifests never change, and every request for a layer goes through those of its stream. */
const parsed = new WeakMap<Disk, Map<string, Contents>>();
const MOST_PARSED = 10_000;

async function storedContents(disk: Disk, digest: string): Promise<Contents | undefined> {
  const known = parsed.get(disk) ?? new Map<string, Contents>();
  parsed.set(disk, known);
  const bytes = !known.has(digest) && isDigest(digest) && (await disk.read("manifests", digest));
  if (bytes && known.size >= MOST_PARSED) known.clear();
  if (bytes) known.set(digest, contentsOf(bytes));
  return known.get(digest);
}

export function imagesIn(stream: ImageStream | undefined): string[] {
  return eventsIn(stream).map(({ image }) => image);
}

/** The files that these streams keep. */
export function filesHeldBy(streams: readonly ImageStream[], disk: Disk): Promise<Set<string>> {
  return filesOf(streams.flatMap(imagesIn), disk);
}

async function filesOf(images: readonly string[], disk: Disk): Promise<Set<string>> {
  const files = new Set<string>();
  const manifests = new Set(images);
  for (const digest of manifests) {
    const contents = await storedContents(disk, digest);
    files.add(`manifests/${digest}`);
    for (const blob of contents?.blobs ?? []) files.add(`blobs/${blob.digest}`);
    for (const child of contents?.manifests ?? []) manifests.add(child.digest);
  }
  return files;
}

/** The size of content that is on disk and readable through the repository, or undefined. */
export async function heldSize(
  { context, disk }: RegistryRequest,
  repository: Repository,
  area: Area,
  digest: string,
): Promise<number | undefined> {
  const file = `${area}/${digest}`;
  // An import proves only that some registry had the manifest, so it opens nothing that another project has pushed.
  const pushed = pushedEventsIn(context.table(ImageStream).get(keyOf(repository))).map(({ image }) => image);
  const isHeld = (await disk.isLinked(repository, area, digest)) || (await filesOf(pushed, disk)).has(file);
  return isHeld ? disk.sizeOf(file) : undefined;
}
