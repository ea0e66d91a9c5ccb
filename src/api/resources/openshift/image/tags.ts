// ImageStreamTag, ImageTag and ImageStreamImage: views of a stream, with the Image that a tag or a digest stands for.
import {
  Image,
  ImageStream,
  ImageStreamImage,
  ImageStreamTag,
  ImageTag,
} from "../../../../model/generated/openshift-image-v1.ts";
import {
  historyOf,
  parseStreamImage,
  resolveDigest,
  type ResolvedImage,
  resolveTag,
  specTag,
} from "../../../../model/image-streams.ts";
import { equal } from "../../../../model/json.ts";
import { keyOf, type Metadata } from "../../../../model/object.ts";
import { badRequest } from "../../../../model/status.ts";
import type { ApiContext } from "../../../context.ts";
import type { Kind } from "../../../kind.ts";
import { ago } from "../../columns.ts";
import { importBeforeRead } from "./first-use.ts";
import { derivedTags } from "./tag-storage.ts";

const TAG_VERBS = ["create", "delete", "get", "list", "patch", "update"] as const;

const tagObjectName = (name: string): string[] => (/^[^:@]+:[^:@]+$/.test(name) ? [] : ["must be <stream>:<tag>"]);

function metadataIn({ metadata }: ImageStream, name: string, created: string | undefined): Metadata {
  const { namespace, uid, resourceVersion, labels, creationTimestamp } = metadata;
  return { name, namespace, uid, resourceVersion, labels, creationTimestamp: created ?? creationTimestamp };
}

/** Images are shared between projects, so each is shown under the name by which this stream has it. */
function imageAs(resolved: ResolvedImage | undefined, context: ApiContext): Image | undefined {
  const image = resolved && context.table(Image).get(resolved.digest);
  if (!image) return undefined;
  return {
    ...image,
    metadata: { ...image.metadata, managedFields: undefined },
    dockerImageReference: resolved.image,
    dockerImageManifest: undefined,
    dockerImageConfig: undefined,
  };
}

export const imageStreamTagKind: Kind<ImageStreamTag> = {
  resource: ImageStreamTag,
  shortNames: ["istag"],
  beforeRead: importBeforeRead,
  verbs: TAG_VERBS,
  nameRule: tagObjectName,
  createsOnUpdate: true,
  // The object's annotations are the tag's, and a client may have changed either.
  prepare(object, old) {
    const { annotations } = object.metadata;
    object.tag ??= old?.tag;
    if (equal(annotations, old?.metadata.annotations)) return;
    object.tag = { name: "", ...object.tag, annotations };
  },
  derived: derivedTags<ImageStreamTag>({
    isVisible: (stream, tag) => historyOf(stream, tag).length > 0,
    specOf: ({ tag }) => tag,
    show(stream, name, context) {
      const [newest] = historyOf(stream, name);
      const [tag, resolved] = [specTag(stream, name), resolveTag(stream, name)];
      const unknown = { metadata: { name: resolved?.digest }, dockerImageReference: resolved?.image } as Image;
      const metadata = metadataIn(stream, `${stream.metadata.name}:${name}`, newest?.created);
      return {
        apiVersion: stream.apiVersion,
        kind: ImageStreamTag.kind,
        metadata: { ...metadata, annotations: tag?.annotations },
        tag,
        generation: newest?.generation ?? 0,
        lookupPolicy: { local: !!stream.spec.lookupPolicy?.local },
        conditions: stream.status?.tags?.find((entry) => entry.tag === name)?.conditions,
        image: imageAs(resolved, context) ?? unknown,
      };
    },
  }),
  columns: [
    { name: "Image Reference", cell: ({ image }) => image.dockerImageReference },
    { name: "Updated", cell: ({ metadata }, nowMs) => ago(metadata.creationTimestamp, nowMs) },
    { name: "Image Name", priority: 1, cell: ({ image }) => image.metadata.name },
  ],
};

function sourceOf({ spec, status }: ImageTag): string {
  if (!spec?.from) return status?.items?.length ? "Push" : "";
  if (spec.from.kind !== "DockerImage") return spec.from.kind === "ImageStreamTag" ? "Track" : "Tag";
  return spec.reference ? "Ref" : spec.importPolicy?.scheduled ? "Scheduled" : "Tag";
}

function stateOf({ status }: ImageTag): string {
  const [[failure] = [], [newest] = []] = [status?.conditions, status?.items];
  if (failure) return `ImportFailed (${failure.reason})`;
  return newest?.image ? `image/${newest.image}` : (newest?.dockerImageReference ?? "");
}

export const imageTagKind: Kind<ImageTag> = {
  resource: ImageTag,
  shortNames: ["itag"],
  verbs: TAG_VERBS,
  nameRule: tagObjectName,
  createsOnUpdate: true,
  validate({ spec }, at, old) {
    if (!spec && !old) at.child("spec").required("a new tag needs a spec");
  },
  derived: derivedTags<ImageTag>({
    isVisible: () => true,
    specOf: ({ spec }) => spec,
    show: (stream, name, context) => ({
      apiVersion: stream.apiVersion,
      kind: ImageTag.kind,
      metadata: metadataIn(stream, `${stream.metadata.name}:${name}`, historyOf(stream, name)[0]?.created),
      spec: specTag(stream, name),
      status: stream.status?.tags?.find(({ tag }) => tag === name),
      image: imageAs(resolveTag(stream, name), context),
    }),
  }),
  columns: [
    { name: "Spec", cell: sourceOf },
    { name: "Status", cell: stateOf },
    { name: "History", type: "integer", cell: ({ status }) => status?.items?.length ?? 0 },
    { name: "Updated", cell: ({ status }, nowMs) => ago(status?.items?.[0]?.created, nowMs) },
  ],
};

/** An image that a manifest list in the stream names. */
function resolveListed(stream: ImageStream, digest: string, context: ApiContext): ResolvedImage | undefined {
  const list = stream.status?.tags
    ?.flatMap(({ items = [] }) => items)
    .find(({ image }) =>
      context
        .table(Image)
        .get(image)
        ?.dockerImageManifests?.some((listed) => listed.digest === digest),
    );
  return list && { digest, image: list.dockerImageReference.replace(list.image, digest) };
}

export const imageStreamImageKind: Kind<ImageStreamImage> = {
  resource: ImageStreamImage,
  shortNames: ["isimage"],
  verbs: ["get"],
  derived: {
    get({ namespace, name }, { context }) {
      const parsed = parseStreamImage(name);
      if (!parsed) throw badRequest(`the name "${name}" must be of the form <stream>@<digest>`);
      const stream = context.table(ImageStream).get(keyOf({ namespace, name: parsed.stream }));
      if (!stream) return undefined;
      const image = imageAs(
        resolveDigest(stream, parsed.digest) ?? resolveListed(stream, parsed.digest, context),
        context,
      );
      const metadata = metadataIn(stream, name, image?.metadata.creationTimestamp);
      return image && { apiVersion: stream.apiVersion, kind: ImageStreamImage.kind, metadata, image };
    },
  },
  columns: [{ name: "Updated", cell: ({ metadata }, nowMs) => ago(metadata.creationTimestamp, nowMs) }],
};
