import type { Configuration } from "../../client/registry/manifest.ts";
import type { Secret } from "../../model/generated/core-v1.ts";

export interface Image {
  /** The digest of its configuration. */
  readonly id: string;
  /** What a container's status gives as its `imageID`. */
  readonly repoDigest: string;
  /** Its full names, such as `docker.io/library/nginx:1.27`. */
  readonly names: readonly string[];
  readonly sizeBytes: number;
  /** Unpacked layers in overlayfs form, the lowest first, each listed once. */
  readonly layerDirs: readonly string[];
  readonly config: Configuration["config"];
}

/** The images of one node. A name that is no valid reference makes `find` and `pull` throw an InvalidImageName. */
export interface Images {
  find(name: string): Image | undefined;
  list(): readonly Image[];
  /** Asks the registry, fetches what is missing and verifies it. Pulls run side by side, and fail when they stall. */
  pull(name: string, options: { pullSecrets: readonly Secret[]; signal: AbortSignal }): Promise<Image>;
  /** Calls back when an image has been added, by `image load` too. Returns a function that ends the subscription. */
  subscribe(listener: () => void): () => void;
  /** Removes pulled images that are not in use, oldest first, until this much is freed. Resolves to the bytes freed. */
  collect(idsInUse: ReadonlySet<string>, bytesWanted: number): Promise<number>;
}
