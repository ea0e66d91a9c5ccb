// The tags in a stream's spec: their defaults, their rules, and what a change to them does to the status.
import type { Field } from "../../../../model/field.ts";
import { ImageStream, type TagReference } from "../../../../model/generated/openshift-image-v1.ts";
import { parseReference } from "../../../../model/image-reference.ts";
import {
  eventsIn,
  historyOf,
  isImported,
  ON_FIRST_USE,
  originOf,
  parseStreamImage,
  parseStreamTag,
  REGISTRY_HOST,
  repositoryOf,
  resolveDigest,
  specTag,
  trackedBy,
} from "../../../../model/image-streams.ts";
import { equal } from "../../../../model/json.ts";
import { messageOf } from "../../../../model/log.ts";
import { keyOf, type ObjectKey } from "../../../../model/object.ts";
import type { ApiContext } from "../../../context.ts";
import { publicRepositoryOf } from "../../../registry/service.ts";
import type { Call } from "../../../kind.ts";
import { must, required, requiredChoice, type Rule, uniqueness } from "../../rules.ts";
import { addToHistory, forgetTag, type Tagged } from "./history.ts";

export type Policies = Pick<TagReference, "importPolicy" | "referencePolicy">;

export function defaultPolicies(tag: Policies): void {
  tag.importPolicy = { ...tag.importPolicy, importMode: tag.importPolicy?.importMode || "Legacy" };
  tag.referencePolicy = { type: tag.referencePolicy?.type || "Source" };
}

export function validatePolicies({ importPolicy, referencePolicy }: Policies, at: Field): void {
  at.child("importPolicy", "importMode").oneOf(importPolicy?.importMode, ["Legacy", "PreserveOriginal"]);
  at.child("referencePolicy", "type").oneOf(referencePolicy?.type, ["Source", "Local"]);
}

export const tagName = must<string>((name) => /^\w[\w.-]{0,127}$/.test(name), "must match [\\w][\\w.-]{0,127}");

export const imageName: Rule<string> = (name) => {
  try {
    parseReference(name);
    return [];
  } catch (error) {
    return [messageOf(error)];
  }
};

export const repositoryName: Rule<string> = (name) =>
  /@|:[^/]*$/.test(name) ? ["the repository name may not contain a tag or a digest"] : imageName(name);

/** Whether a tag must be imported or resolved again. A client asks for that with the generation 0. */
function hasChanged(tag: TagReference, old: TagReference | undefined): boolean {
  const sourceOf = ({ from, reference, importPolicy }: TagReference): unknown => [
    [from?.kind, from?.namespace, from?.name],
    [!!reference, !!importPolicy?.insecure, importPolicy?.importMode],
  ];
  return !old || tag.generation === 0 || !equal(sourceOf(tag), sourceOf(old));
}

/** The other stream, or the stream itself, from which a tag takes its image. */
function sourceStreamOf(stream: ImageStream, tag: TagReference): ObjectKey | undefined {
  if (tag.from?.kind !== "ImageStreamImage") return trackedBy(stream, tag);
  const name = imageSourceOf(stream, tag)?.stream;
  return name ? { namespace: tag.from.namespace || stream.metadata.namespace, name } : undefined;
}

function imageSourceOf({ metadata }: ImageStream, { from }: TagReference): ReturnType<typeof parseStreamImage> {
  return parseStreamImage(from?.name?.includes("@") ? from.name : `${metadata.name}@${from?.name}`);
}

/** The image that a tag names, if no registry need be asked for it. */
function knownImage(stream: ImageStream, tag: TagReference, context: ApiContext): Tagged | undefined {
  if (tag.from?.kind === "DockerImage")
    return tag.reference ? { image: "", dockerImageReference: tag.from.name ?? "" } : undefined;
  const key = sourceStreamOf(stream, tag);
  if (!key) return undefined;
  const source = keyOf(key) === keyOf(stream.metadata) ? stream : context.table(ImageStream).get(keyOf(key));
  const tracked = trackedBy(stream, tag);
  if (tracked) return historyOf(source, tracked.tag)[0];
  const digest = source && resolveDigest(source, imageSourceOf(stream, tag)?.digest ?? "")?.digest;
  return eventsIn(source).find(({ image }) => image === digest);
}

/** An image of the integrated registry is pulled from the stream that took it, whose users may have no right to its source. */
function asOwn(stream: ImageStream, tagged: Tagged): Tagged {
  const { image, dockerImageReference } = tagged;
  const isIntegrated = image && dockerImageReference.startsWith(`${REGISTRY_HOST}/`);
  return isIntegrated ? { image, dockerImageReference: `${repositoryOf(stream)}@${image}` } : tagged;
}

/** Gives each changed tag the stream's next generation and, where it is known, its image. Forgets removed tags. */
export function prepareTags(stream: ImageStream, old: ImageStream | undefined, context: ApiContext): void {
  const nowMs = context.clock.nowMs();
  stream.status = {
    ...stream.status,
    dockerImageRepository: repositoryOf(stream),
    publicDockerImageRepository: publicRepositoryOf(stream, context),
  };
  for (const tag of stream.spec.tags ?? []) {
    const before = specTag(old, tag.name);
    if (tag.importPolicy?.scheduled) delete tag.annotations?.[ON_FIRST_USE];
    if (!hasChanged(tag, before)) {
      tag.generation = before?.generation;
      continue;
    }
    tag.generation = (old?.metadata.generation ?? 0) + 1;
    if (before) delete tag.annotations?.[ON_FIRST_USE];
    const image = knownImage(stream, tag, context);
    if (image) addToHistory(stream, tag.name, tag.reference ? image : asOwn(stream, image), nowMs);
  }
  for (const { name, from } of old?.spec.tags ?? []) if (from && !specTag(stream, name)) forgetTag(stream, name);
}

export function validateTag(stream: ImageStream, tag: TagReference, at: Field): void {
  const { from, name, importPolicy } = tag;
  required(at.child("name"), name, tagName);
  validatePolicies(tag, at);
  if (importPolicy?.scheduled && !isImported(tag))
    at.child("importPolicy", "scheduled").invalid(true, "only tags pointing to Docker repositories may be scheduled");
  if (!from) return;
  requiredChoice(at.child("from", "kind"), from.kind, ["DockerImage", "ImageStreamImage", "ImageStreamTag"]);
  required(at.child("from", "name"), from.name, (text) => {
    if (from.kind === "DockerImage") return imageName(text);
    if (from.kind === "ImageStreamImage")
      return imageSourceOf(stream, tag) ? [] : ["must be of the form <stream>@<digest>"];
    if (!parseStreamTag(text)) return ["must be of the form <tag> or <stream>:<tag>"];
    return originOf(stream, name) ? [] : ["tags may not follow each other in a circle"];
  });
}

/** After `prepareTags`. Whoever takes an image from another project must be allowed to pull it. */
export function validateTags(stream: ImageStream, at: Field, old: ImageStream | undefined, call: Call): void {
  const unique = uniqueness();
  at.each(stream.spec.tags, (tag, item) => {
    unique(item.child("name"), tag.name);
    validateTag(stream, tag, item);
    const source = sourceStreamOf(stream, tag);
    if (!source || tag.generation === specTag(old, tag.name)?.generation) return;
    const { group, version, plural: resource } = ImageStream;
    const { namespace, name } = source;
    const pulling = { verb: "get", group, version, resource, subresource: "layers", namespace, name };
    if (namespace !== stream.metadata.namespace && !call.context.auth.authorize(call.request.user, pulling).allowed)
      item.child("from").forbidden(`you may not pull from the image stream ${keyOf(source)}`);
    else if (tag.from?.kind === "ImageStreamImage" && !knownImage(stream, tag, call.context))
      item.child("from", "name").notFound(tag.from.name);
  });
}
