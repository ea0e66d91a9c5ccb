// Changes to a stream's status. Each function changes the stream in place.
import { timestamp } from "../../../../model/clock.ts";
import type { ImageStream, NamedTagEventList, TagEvent } from "../../../../model/generated/openshift-image-v1.ts";
import { IMPORT_SUCCESS, importFailure, repositoryOf, specTag, trackedBy } from "../../../../model/image-streams.ts";

/** Older entries are dropped, so that a tag that is pushed to all day cannot outgrow the store. */
export const LONGEST_HISTORY = 100;

export type Tagged = Pick<TagEvent, "image" | "dockerImageReference">;

function entryFor(stream: ImageStream, tag: string): NamedTagEventList {
  const status = (stream.status ??= { dockerImageRepository: repositoryOf(stream) });
  let entry = status.tags?.find((other) => other.tag === tag);
  if (!entry) {
    entry = { tag };
    status.tags = [...(status.tags ?? []), entry].toSorted((a, b) => (a.tag < b.tag ? -1 : 1));
  }
  return entry;
}

/** Makes an image the newest of a tag and its aliases. If it already is, that now answers the tag's current generation. */
export function addToHistory(stream: ImageStream, tag: string, tagged: Tagged, nowMs: number): void {
  const { image, dockerImageReference } = tagged;
  const entry = entryFor(stream, tag);
  const [newest, ...older] = entry.items ?? [];
  delete entry.conditions;
  if (newest?.image === image && (image || newest.dockerImageReference === dockerImageReference)) {
    const generation = Math.max(newest.generation, specTag(stream, tag)?.generation ?? 0);
    entry.items = [{ ...newest, dockerImageReference, generation }, ...older];
    return;
  }
  const event = { created: timestamp(nowMs), dockerImageReference, image, generation: generationFor(stream, tag) };
  entry.items = [event, ...(entry.items ?? [])].slice(0, LONGEST_HISTORY);
  for (const alias of stream.spec.tags ?? []) {
    const tracked = trackedBy(stream, alias);
    if (tracked?.isOwn && tracked.tag === tag) addToHistory(stream, alias.name, tagged, nowMs);
  }
}

function generationFor(stream: ImageStream, tag: string): number {
  return Math.max(stream.metadata.generation ?? 1, specTag(stream, tag)?.generation ?? 0);
}

export function recordFailure(stream: ImageStream, tag: string, reason: string, message: string, nowMs: number): void {
  const lastTransitionTime = importFailure(stream, tag)?.lastTransitionTime ?? timestamp(nowMs);
  const generation = generationFor(stream, tag);
  entryFor(stream, tag).conditions = [
    { type: IMPORT_SUCCESS, status: "False", lastTransitionTime, reason, message, generation },
  ];
}

export function forgetTag({ status }: ImageStream, tag: string): void {
  if (status) status.tags = status.tags?.filter((entry) => entry.tag !== tag);
}
