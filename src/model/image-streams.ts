// What image streams mean: their names, what a tag stands for, and when it is yet to be imported.
import type { Secret } from "./generated/core-v1.ts";
import type { ImageStream, TagEvent, TagEventCondition, TagReference } from "./generated/openshift-image-v1.ts";
import { fullName, isDigest, parseReference } from "./image-reference.ts";

/** The integrated registry, as pods and nodes name it. */
export const REGISTRY_HOST = "image-registry.openshift-image-registry.svc:5000";
/** What `oc new-app --list` looks up. It gives up if the request is refused. */
export const ANY_IMAGE = "*";

/** On a tag: it is imported only once something uses it. */
export const ON_FIRST_USE = "underway.dev/import-on-first-use";
/** On a stream: when `spec.dockerImageRepository` was imported, or why it could not be. */
export const REPOSITORY_CHECK = "openshift.io/image.dockerRepositoryCheck";
/** On an ImageStreamImport: it only brings a stream's status up to date, and a failure is tried again at this time. */
export const NEXT_TRY = "underway.dev/next-try";
/** The one condition of a tag, which is there only while it is false. */
export const IMPORT_SUCCESS = "ImportSuccess";

/** `stream:tag`. Without a tag, it is `latest`. */
export function parseStreamTag(text: string): { stream: string; tag: string } | undefined {
  const [, stream, tag = "latest"] = /^([^:@/]+)(?::([^:@/]+))?$/.exec(text) ?? [];
  return stream ? { stream, tag } : undefined;
}

/** `stream@digest`. The digest may be only the start of one. */
export function parseStreamImage(text: string): { stream: string; digest: string } | undefined {
  const [, stream, digest] = /^([^:@/]+)@([^@/]+)$/.exec(text) ?? [];
  return stream && digest ? { stream, digest } : undefined;
}

/** The stream of a `stream:tag` or a `stream@digest`, well formed or not. */
export function streamNameIn(text: string = ""): string {
  return text.split(/[:@]/)[0] ?? "";
}

/** Where the integrated registry serves a stream. */
export function repositoryOf({ metadata }: { metadata: { namespace?: string; name: string } }): string {
  return `${REGISTRY_HOST}/${metadata.namespace}/${metadata.name}`;
}

/** An image's name with a digest in place of its tag. */
export function pinned(name: string, digest: string): string {
  return fullName({ ...parseReference(name), digest });
}

export function specTag(stream: ImageStream | undefined, tag: string): TagReference | undefined {
  return stream?.spec.tags?.find(({ name }) => name === tag);
}

/** The images that a tag has stood for, the newest first. */
export function historyOf(stream: ImageStream | undefined, tag: string): readonly TagEvent[] {
  return stream?.status?.tags?.find((entry) => entry.tag === tag)?.items ?? [];
}

export function importFailure(stream: ImageStream, tag: string): TagEventCondition | undefined {
  const conditions = stream.status?.tags?.find((entry) => entry.tag === tag)?.conditions;
  return conditions?.find(({ type, status }) => type === IMPORT_SUCCESS && status === "False");
}

export interface ResolvedImage {
  /** What to pull. */
  readonly image: string;
  /** Empty for a tag that only refers to an image, and is never imported. */
  readonly digest: string;
}

/** A tag's newest image. Under the reference policy `Local` it is pulled through the integrated registry. */
export function resolveTag(stream: ImageStream, tag: string): ResolvedImage | undefined {
  const [newest] = historyOf(stream, tag);
  return newest && resolveEvent(stream, tag, newest);
}

function resolveEvent(stream: ImageStream, tag: string, { image, dockerImageReference }: TagEvent): ResolvedImage {
  const isLocal = specTag(stream, tag)?.referencePolicy?.type === "Local" && isDigest(image);
  return { image: isLocal ? `${repositoryOf(stream)}@${image}` : dockerImageReference, digest: image };
}

/** The history of all of a stream's tags. */
export function eventsIn(stream: ImageStream | undefined): TagEvent[] {
  return (stream?.status?.tags ?? []).flatMap(({ items = [] }) => items);
}

/** The entries of the images that were pushed to the integrated registry, or tagged from there. */
export function pushedEventsIn(stream: ImageStream | undefined): TagEvent[] {
  return eventsIn(stream).filter(({ dockerImageReference }) => dockerImageReference.startsWith(`${REGISTRY_HOST}/`));
}

/** An image in the history of any tag, by its digest, or by a start of it that only one image has. */
export function resolveDigest(stream: ImageStream, digest: string): ResolvedImage | undefined {
  const found = (stream.status?.tags ?? []).flatMap(({ tag, items = [] }) =>
    items
      .filter(({ image }) => image.startsWith(digest) || image.split(":")[1]?.startsWith(digest))
      .map((event) => resolveEvent(stream, tag, event)),
  );
  return found.every((other) => other.digest === found[0]?.digest) ? found[0] : undefined;
}

/** The stream and tag that a tag follows. A name without a colon is a tag of the same stream. */
export function trackedBy(
  { metadata }: ImageStream,
  { from }: TagReference,
): { namespace?: string; name: string; tag: string; isOwn: boolean } | undefined {
  if (from?.kind !== "ImageStreamTag" || !from.name) return undefined;
  const parsed = parseStreamTag(from.name.includes(":") ? from.name : `${metadata.name}:${from.name}`);
  if (!parsed) return undefined;
  const namespace = from.namespace || metadata.namespace;
  const isOwn = namespace === metadata.namespace && parsed.stream === metadata.name;
  return { namespace, name: parsed.stream, tag: parsed.tag, isOwn };
}

/** The tag at the end of a chain of aliases within one stream. Undefined if the chain is a circle. */
export function originOf(stream: ImageStream, tag: string): string | undefined {
  const seen = new Set<string>();
  for (let name = tag; !seen.has(name);) {
    seen.add(name);
    const reference = specTag(stream, name);
    const tracked = reference && trackedBy(stream, reference);
    if (!tracked?.isOwn) return name;
    name = tracked.tag;
  }
  return undefined;
}

export function isImported({ from, reference }: TagReference): boolean {
  return from?.kind === "DockerImage" && !reference;
}

export function awaitsFirstUse(reference: TagReference | undefined): boolean {
  return reference?.annotations?.[ON_FIRST_USE] !== undefined;
}

/** Whether a tag will have no image until somebody asks for it, with `importRequest`. */
export function needsImport(stream: ImageStream, tag: string): boolean {
  return historyOf(stream, tag).length === 0 && awaitsFirstUse(specTag(stream, originOf(stream, tag) ?? tag));
}

/** A strategic merge patch of the stream. */
export function importRequest(stream: ImageStream, tag: string): unknown {
  const name = originOf(stream, tag) ?? tag;
  const { resourceVersion } = stream.metadata;
  return { metadata: { resourceVersion }, spec: { tags: [{ name, annotations: { [ON_FIRST_USE]: null } }] } };
}

/** The name under which a tag is imported. One that follows another stream is imported from the integrated registry. */
export function importSourceOf(stream: ImageStream, reference: TagReference): string | undefined {
  if (isImported(reference)) return reference.from?.name;
  const tracked = trackedBy(stream, reference);
  return tracked && !tracked.isOwn ? `${repositoryOf({ metadata: tracked })}:${tracked.tag}` : undefined;
}

export function isPullSecret({ type }: Secret): boolean {
  return type === "kubernetes.io/dockercfg" || type === "kubernetes.io/dockerconfigjson";
}
