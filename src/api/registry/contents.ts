import { type Descriptor, descriptorsIn, parseDocument } from "../../client/registry/manifest.ts";
import { messageOf } from "../../model/log.ts";
import { RegistryError } from "./exchange.ts";

/** What a manifest or an index refers to. */
export interface Contents {
  readonly mediaType: string;
  /** The configuration, and then the layers. */
  readonly blobs: readonly Descriptor[];
  readonly manifests: readonly Descriptor[];
}

export function contentsOf(bytes: Buffer): Contents {
  try {
    const { schemaVersion, mediaType, config, layers, manifests } = parseDocument(bytes, "manifest");
    if (schemaVersion !== 2) throw new Error("the manifest's schemaVersion must be 2");
    const typeOr = (kind: string): string =>
      typeof mediaType === "string" && /^[\w.+-]+\/[\w.+-]+$/.test(mediaType)
        ? mediaType
        : `application/vnd.oci.image.${kind}.v1+json`;
    if (manifests !== undefined) {
      if (config || layers) throw new Error("a manifest may list manifests or layers, not both");
      return { mediaType: typeOr("index"), blobs: [], manifests: descriptorsIn(manifests, "entries of an index") };
    }
    const what = "configuration and layers of a manifest";
    const blobs = [...descriptorsIn([config], what), ...descriptorsIn(layers ?? [], what)];
    return { mediaType: typeOr("manifest"), blobs, manifests: [] };
  } catch (error) {
    throw new RegistryError("MANIFEST_INVALID", messageOf(error));
  }
}
