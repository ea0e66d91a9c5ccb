// The JSON documents that describe an image, which are the same in a registry and in an archive.
import { createHash } from "node:crypto";
import { isJsonObject, type JsonObject } from "../../model/json.ts";
import { isDigest } from "../../model/image-reference.ts";
import { ARCHITECTURE } from "../../model/version.ts";

export { ARCHITECTURE };

export interface Descriptor {
  readonly digest: string;
  readonly size?: number;
  readonly platform?: { readonly os?: string; readonly architecture?: string; readonly variant?: string };
  readonly annotations?: Readonly<Record<string, string>>;
}

export interface Manifest {
  readonly config: Descriptor;
  readonly layers: readonly Descriptor[];
}

export interface Configuration {
  readonly id: string;
  readonly config: {
    readonly User?: string;
    readonly Env?: readonly string[];
    readonly Entrypoint?: readonly string[];
    readonly Cmd?: readonly string[];
    readonly WorkingDir?: string;
    readonly StopSignal?: string;
    readonly Volumes?: Readonly<Record<string, unknown>>;
  };
  /** The digests of the layers as plain tar files, the lowest first. */
  readonly diffIds: readonly string[];
}

export const LARGEST_DOCUMENT_BYTES = 8 * 1024 * 1024;
const DEEPEST_INDEX = 4;

export function digestOf(bytes: Uint8Array, algorithm = "sha256"): string {
  return `${algorithm}:${createHash(algorithm).update(bytes).digest("hex")}`;
}

export function algorithmOf(digest: string): string {
  return digest.slice(0, digest.indexOf(":"));
}

export function verified(bytes: Buffer, digest: string, what: string): Buffer {
  const actual = digestOf(bytes, algorithmOf(digest));
  if (actual !== digest) throw new Error(`the ${what} should have digest ${digest} but has ${actual}`);
  return bytes;
}

export function parseJson(bytes: Buffer, what: string): unknown {
  try {
    return JSON.parse(bytes.toString());
  } catch (cause) {
    throw new Error(`the ${what} is not JSON`, { cause });
  }
}

export function parseDocument(bytes: Buffer, what: string): JsonObject {
  const document = parseJson(bytes, what);
  if (!isJsonObject(document)) throw new Error(`the ${what} is not a JSON object`);
  return document;
}

/** A digest becomes part of paths and URLs, so none is used unchecked. */
export function descriptorsIn(list: unknown, what: string): Descriptor[] {
  if (Array.isArray(list) && list.every((item) => isJsonObject(item) && isDigest(item.digest))) return list;
  throw new Error(`the ${what} must each have a sha256 or sha512 digest`);
}

/** Follows indexes down to the manifest for this machine. `read` need not verify what it returns. */
export async function resolveManifest(top: Buffer, read: (digest: string) => Promise<Buffer>): Promise<Manifest> {
  let document = parseDocument(top, "manifest");
  for (let depth = 0; document.manifests !== undefined; depth++) {
    if (depth === DEEPEST_INDEX) throw new Error("the image's indexes are nested too deeply");
    const { digest } = choosePlatform(descriptorsIn(document.manifests, "entries of an index"));
    document = parseDocument(verified(await read(digest), digest, "manifest"), "manifest");
  }
  if (document.schemaVersion === 1) throw new Error("the image has the retired schema 1 format: push it again");
  const [config] = descriptorsIn([document.config], "configuration and layers of a manifest") as [Descriptor];
  return { config, layers: descriptorsIn(document.layers ?? [], "layers of a manifest") };
}

export function choosePlatform(entries: readonly Descriptor[]): Descriptor {
  const ours = entries.filter(({ platform }) => platform?.os === "linux" && platform.architecture === ARCHITECTURE);
  const isBaseline = ({ platform }: Descriptor): boolean => ["", "v1", "v8"].includes(platform?.variant ?? "");
  const chosen = ours.find(isBaseline) ?? ours[0] ?? entries.find(({ platform }) => !platform);
  if (chosen) return chosen;
  const offered = new Set(entries.map(({ platform }) => `${platform?.os}/${platform?.architecture}`));
  offered.delete("unknown/unknown");
  throw new Error(
    `no match for platform linux/${ARCHITECTURE} in manifest: it has ${[...offered].join(", ") || "none"}`,
  );
}

export function parseConfiguration(bytes: Buffer, layerCount: number): Configuration {
  const { os, rootfs, config } = parseDocument(bytes, "image configuration");
  const diffIds: unknown = isJsonObject(rootfs) ? (rootfs.diff_ids ?? []) : undefined;
  if (!Array.isArray(diffIds) || !diffIds.every(isDigest)) {
    throw new Error("this is not a container image: its configuration lists no layers");
  }
  if (os && os !== "linux") throw new Error(`the image is for ${String(os)}, not linux`);
  if (diffIds.length !== layerCount) {
    throw new Error(`the manifest lists ${layerCount} layers, but the configuration lists ${diffIds.length}`);
  }
  const given = isJsonObject(config) ? config : {};
  const text = (value: unknown): string | undefined => (typeof value === "string" && value ? value : undefined);
  const texts = (value: unknown): string[] | undefined => (Array.isArray(value) ? value.map(String) : undefined);
  return {
    id: digestOf(bytes),
    diffIds,
    config: {
      User: text(given.User),
      Env: texts(given.Env),
      Entrypoint: texts(given.Entrypoint),
      Cmd: texts(given.Cmd),
      WorkingDir: text(given.WorkingDir),
      StopSignal: text(given.StopSignal),
      Volumes: isJsonObject(given.Volumes) ? given.Volumes : undefined,
    },
  };
}
