// Fetching other registries' images for builds, so that the cluster's pull secret never leaves the server. Nothing is kept.
import { digestOf, verified } from "../../client/registry/manifest.ts";
import type { Repository } from "../../client/registry/repository.ts";
import { ImageStream } from "../../model/generated/openshift-image-v1.ts";
import { fullName, type ImageReference, parseReference } from "../../model/image-reference.ts";
import { messageOf } from "../../model/log.ts";
import { atOrigin } from "../resources/openshift/image/fetch.ts";
import { imageAccess, requireAccess } from "./access.ts";
import { contentsOf } from "./contents.ts";
import { type Answer, checkedDigest, RegistryError, type RegistryRequest } from "./exchange.ts";
import { download } from "./pull-through.ts";

/** For whoever may push to the whole project. That need not include reading its Secrets, so they are not used. */
export async function relay(
  request: RegistryRequest,
  { namespace, name }: { namespace: string; name: string },
  path: string,
): Promise<Answer> {
  const { context, method, signal } = request;
  const pushing = { verb: "update", resource: ImageStream.plural, subresource: "layers", namespace };
  requireAccess(request, imageAccess(pushing));
  const [, area, subject = ""] = /^(manifests|blobs)\/([^/]+)$/.exec(path) ?? [];
  if (!area || method !== "GET") throw new RegistryError("UNSUPPORTED", `${name} can only be pulled from here`);
  const digest = area === "blobs" || subject.includes(":") ? checkedDigest(subject) : undefined;
  const reference = referenceTo(digest ? `${name}@${digest}` : `${name}:${subject}`);
  const atSource = <T>(read: (origin: Repository) => Promise<T>): Promise<T> =>
    atOrigin(reference, undefined, { context, signal, followsTag: true }, read).catch((error: unknown) => {
      // Clients show the message of this code, and do not try again.
      const code = area === "blobs" ? "BLOB_UNKNOWN" : "MANIFEST_UNKNOWN";
      throw new RegistryError(code, `cannot fetch ${fullName(reference)}: ${messageOf(error)}`);
    });
  if (area === "blobs") {
    const body = (): AsyncIterable<Buffer> => download(subject, signal, atSource);
    return { code: 200, headers: { "content-type": "application/octet-stream" }, body };
  }
  return atSource(async (origin) => {
    const body = await origin.manifest(subject);
    if (digest) verified(body, digest, "manifest");
    const headers = { "content-type": contentsOf(body).mediaType, "docker-content-digest": digest ?? digestOf(body) };
    return { code: 200, headers, body };
  });
}

function referenceTo(image: string): ImageReference {
  try {
    return parseReference(image);
  } catch (error) {
    throw new RegistryError("NAME_INVALID", messageOf(error));
  }
}
