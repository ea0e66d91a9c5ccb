// The Image object that stands for a manifest.
import { descriptorsIn, parseDocument } from "../../../../client/registry/manifest.ts";
import type { Image } from "../../../../model/generated/openshift-image-v1.ts";
import { isJsonObject, type JsonObject } from "../../../../model/json.ts";
import type { Draft } from "../../../../model/object.ts";

const OCI = "application/vnd.oci.image";

function text(value: unknown): string | undefined {
  return typeof value === "string" && value ? value : undefined;
}

/** `oc` reads these into Go types, and gives up on the whole image if one has another type. */
function settingsIn(config: unknown): JsonObject {
  const given = isJsonObject(config) ? config : {};
  const texts = (value: unknown): unknown => (Array.isArray(value) ? value.map(String) : undefined);
  const mapped = (value: unknown, to: (item: unknown) => unknown): unknown =>
    isJsonObject(value) ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, to(item)])) : undefined;
  return {
    User: text(given.User),
    WorkingDir: text(given.WorkingDir),
    Env: texts(given.Env),
    Cmd: texts(given.Cmd),
    Entrypoint: texts(given.Entrypoint),
    OnBuild: texts(given.OnBuild),
    ExposedPorts: mapped(given.ExposedPorts, () => ({})),
    Volumes: mapped(given.Volumes, () => ({})),
    Labels: mapped(given.Labels, String),
  };
}

/**
 * `name` ends in the manifest's digest. A manifest list has no configuration of its own, but may be given that of one
 * of its images, from which `oc new-app` then learns its ports and volumes.
 */
export function describeImage(name: string, manifestBytes: Buffer, configuration?: Buffer): Draft<Image> {
  const digest = name.slice(name.indexOf("@") + 1);
  const manifest = parseDocument(manifestBytes, "manifest");
  const { created, author, architecture, config } = configuration
    ? parseDocument(configuration, "image configuration")
    : {};
  const typeOf = (descriptor: object): string => text((descriptor as JsonObject).mediaType) ?? "";
  const listed =
    manifest.manifests === undefined ? undefined : descriptorsIn(manifest.manifests, "entries of an index");
  const layers = descriptorsIn(manifest.layers ?? [], "layers of a manifest");
  const createdMs = Date.parse(text(created) ?? "");
  return {
    metadata: { name: digest, annotations: { "image.openshift.io/dockerLayersOrder": "ascending" } },
    dockerImageReference: name,
    dockerImageManifestMediaType: typeOf(manifest) || `${OCI}.${listed ? "index" : "manifest"}.v1+json`,
    dockerImageLayers: layers.map((layer) => ({ name: layer.digest, size: layer.size ?? 0, mediaType: typeOf(layer) })),
    dockerImageManifests: listed?.map((entry) => ({
      digest: entry.digest,
      mediaType: typeOf(entry),
      manifestSize: entry.size ?? 0,
      os: entry.platform?.os ?? "",
      architecture: entry.platform?.architecture ?? "",
      variant: entry.platform?.variant,
    })),
    dockerImageMetadataVersion: "1.0",
    dockerImageMetadata: {
      kind: "DockerImage",
      apiVersion: "image.openshift.io/1.0",
      Id: isJsonObject(manifest.config) ? manifest.config.digest : digest,
      Created: Number.isNaN(createdMs) ? undefined : new Date(createdMs).toISOString(),
      Author: text(author),
      Architecture: listed ? undefined : text(architecture),
      ContainerConfig: {},
      Config: settingsIn(config),
      Size: layers.reduce((sum, { size = 0 }) => sum + size, listed ? 0 : (configuration?.length ?? 0)),
    },
  };
}
