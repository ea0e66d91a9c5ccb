// Serving a stream's imported images from where they were imported. Nothing of them is kept here.
import { once } from "node:events";
import { PassThrough } from "node:stream";
import { verified } from "../../client/registry/manifest.ts";
import type { Repository } from "../../client/registry/repository.ts";
import { Image, ImageStream } from "../../model/generated/openshift-image-v1.ts";
import { parseReference } from "../../model/image-reference.ts";
import { REGISTRY_HOST, specTag } from "../../model/image-streams.ts";
import { isJsonObject } from "../../model/json.ts";
import { messageOf } from "../../model/log.ts";
import { keyOf } from "../../model/object.ts";
import { atOrigin } from "../resources/openshift/image/fetch.ts";
import { RegistryError, type RepositoryRequest } from "./exchange.ts";

/** An imported image of the stream, or one that an imported index lists. */
interface Imported {
  readonly digest: string;
  readonly image: Image | undefined;
  readonly from: string;
  readonly isInsecure: boolean;
}

function importedImages({ context, repository }: RepositoryRequest): Imported[] {
  const stream = context.table(ImageStream).get(keyOf(repository));
  const images = context.table(Image);
  return (stream?.status?.tags ?? []).flatMap(({ tag, items = [] }) =>
    items.flatMap(({ image: top, dockerImageReference }) => {
      // A tag taken from another stream may name this registry, while its Image still knows the origin.
      const from = [dockerImageReference, images.get(top)?.dockerImageReference].find(
        (name) => name && !name.startsWith(`${REGISTRY_HOST}/`),
      );
      const isInsecure = specTag(stream, tag)?.importPolicy?.insecure ?? false;
      const digests = [top, ...(images.get(top)?.dockerImageManifests ?? []).map(({ digest }) => digest)];
      return from ? digests.map((digest) => ({ digest, image: images.get(digest), from, isInsecure })) : [];
    }),
  );
}

async function fromOrigin<T>(
  { context, repository, signal }: RepositoryRequest,
  { from, digest, isInsecure }: Imported,
  read: (origin: Repository) => Promise<T>,
): Promise<T> {
  const reference = { ...parseReference(from), digest };
  try {
    return await atOrigin(
      reference,
      { insecure: isInsecure },
      { context, namespace: repository.namespace, signal },
      read,
    );
  } catch (error) {
    throw new RegistryError("UNAVAILABLE", `cannot fetch the imported image ${from}: ${messageOf(error)}`);
  }
}

export async function remoteManifest(request: RepositoryRequest, digest: string): Promise<Buffer | undefined> {
  const imported = importedImages(request).find((each) => each.digest === digest);
  return (
    imported &&
    fromOrigin(request, imported, async (origin) => verified(await origin.manifest(digest), digest, "manifest"))
  );
}

export function remoteBlob(
  request: RepositoryRequest,
  digest: string,
): { size?: number; read(): AsyncIterable<Buffer> } | undefined {
  for (const imported of importedImages(request)) {
    const { dockerImageLayers, dockerImageMetadata: metadata } = imported.image ?? {};
    const layer = dockerImageLayers?.find(({ name }) => name === digest);
    if (!layer && !(isJsonObject(metadata) && metadata.Id === digest)) continue;
    return {
      size: layer?.size,
      read: () => download(digest, request.signal, (read) => fromOrigin(request, imported, read)),
    };
  }
  return undefined;
}

/** A blob's bytes, from the first source that `atSource` finds to have it. */
export function download(
  digest: string,
  signal: AbortSignal,
  atSource: (read: (origin: Repository) => Promise<void>) => Promise<void>,
): AsyncIterable<Buffer> {
  const bytes = new PassThrough().on("error", () => {});
  let hasBegun = false;
  atSource(async (origin) => {
    if (hasBegun) throw new Error("another source broke off, and this one cannot go on from there");
    for await (const piece of origin.blob({ digest })) {
      hasBegun = true;
      if (!bytes.write(piece)) await once(bytes, "drain", { signal });
    }
  }).then(
    () => bytes.end(),
    (error: Error) => bytes.destroy(error),
  );
  return bytes;
}
