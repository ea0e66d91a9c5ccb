import { Image, ImageStream, type ImageStreamLayers } from "../../../../model/generated/openshift-image-v1.ts";
import { REPOSITORY_CHECK, repositoryOf } from "../../../../model/image-streams.ts";
import { isJsonObject, setOwn } from "../../../../model/json.ts";
import type { ApiContext } from "../../../context.ts";
import { json } from "../../../exchange.ts";
import { type Kind, withStatusOf } from "../../../kind.ts";
import { abridged } from "../../cells.ts";
import { ago } from "../../columns.ts";
import { optional } from "../../rules.ts";
import { giveDefaultStreams } from "./default-streams.ts";
import { importBeforeRead } from "./first-use.ts";
import { pullSecretsIn } from "./registry-access.ts";
import { defaultPolicies, prepareTags, repositoryName, validateTags } from "./spec-tags.ts";

/** The tags that have an image, the one that moved last first. */
function tagsByAge({ status }: ImageStream): { tag: string; created: string }[] {
  return (status?.tags ?? [])
    .flatMap(({ tag, items: [newest] = [] }) => (newest ? [{ tag, created: newest.created ?? "" }] : []))
    .toSorted((a, b) => b.created.localeCompare(a.created));
}

/** The blobs of every image in a stream's history, and of the images that those list. */
function layersOf({ apiVersion, metadata, status }: ImageStream, context: ApiContext): ImageStreamLayers {
  const blobs: ImageStreamLayers["blobs"] = {};
  const images: ImageStreamLayers["images"] = {};
  const digests = new Set(status?.tags?.flatMap(({ items = [] }) => items.map(({ image }) => image).filter(Boolean)));
  for (const digest of digests) {
    const image = context.table(Image).get(digest);
    setOwn(images, digest, { imageMissing: !image });
    if (!image) continue;
    const layers = image.dockerImageLayers ?? [];
    const manifests = image.dockerImageManifests?.map((manifest) => manifest.digest);
    const id = isJsonObject(image.dockerImageMetadata) ? image.dockerImageMetadata["Id"] : undefined;
    const config = !manifests && typeof id === "string" && id ? id : undefined;
    images[digest] = { imageMissing: false, layers: layers.map(({ name }) => name), config, manifests };
    blobs[digest] = { mediaType: image.dockerImageManifestMediaType ?? "" };
    if (config) setOwn(blobs, config, { mediaType: "application/octet-stream" });
    for (const { name, size, mediaType } of layers) setOwn(blobs, name, { size, mediaType });
    for (const listed of manifests ?? []) digests.add(listed);
  }
  return { apiVersion, kind: "ImageStreamLayers", metadata, blobs, images };
}

export const imageStreamKind: Kind<ImageStream> = {
  resource: ImageStream,
  shortNames: ["is"],
  categories: ["all"],
  nameRule: (name) =>
    /^[a-z\d]+(([._]|__|-+)[a-z\d]+)*$/.test(name) && name.length <= 190
      ? []
      : ["must be at most 190 lower case letters and digits, which '.', '_' or '-' may separate"],
  defaults: ({ spec }) => spec.tags?.forEach(defaultPolicies),
  prepare(stream, old, { context }) {
    if (old && old.spec.dockerImageRepository !== stream.spec.dockerImageRepository)
      delete stream.metadata.annotations?.[REPOSITORY_CHECK];
    prepareTags(stream, old, context);
  },
  validate(stream, at, old, call) {
    optional(at.child("spec", "dockerImageRepository"), stream.spec.dockerImageRepository, repositoryName);
    validateTags(stream, at.child("spec", "tags"), old, call);
  },
  beforeRead: importBeforeRead,
  start: giveDefaultStreams,
  generationOf: ({ spec }) => spec,
  columns: [
    { name: "Image Repository", cell: ({ status }) => status?.dockerImageRepository },
    {
      name: "Tags",
      cell: (stream) =>
        abridged(
          tagsByAge(stream).map(({ tag }) => tag),
          "",
        ),
    },
    { name: "Updated", cell: (stream, nowMs) => ago(tagsByAge(stream)[0]?.created, nowMs) },
  ],
  subresources: {
    status: {
      type: "part",
      merge: (sent, old) =>
        withStatusOf({ ...sent, status: { ...sent.status, dockerImageRepository: repositoryOf(old) } }, old),
    },
    layers: {
      type: "connect",
      kind: "ImageStreamLayers",
      verbs: ["get"],
      connect: (stream, _rest, { context }) => json(layersOf(stream, context)),
    },
    secrets: {
      type: "connect",
      kind: "SecretList",
      verbs: ["get"],
      connect: ({ apiVersion }, _rest, { context, namespace = "" }) =>
        json({ apiVersion, kind: "SecretList", metadata: {}, items: pullSecretsIn(context, namespace) }),
    },
  },
};
