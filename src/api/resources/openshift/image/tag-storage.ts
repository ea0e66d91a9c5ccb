// Tags as objects of their own. They are kept in their stream, so a write to one is a write to the stream.
import { Field, invalid } from "../../../../model/field.ts";
import { ImageStream, type TagReference } from "../../../../model/generated/openshift-image-v1.ts";
import { parseStreamTag, specTag } from "../../../../model/image-streams.ts";
import { clone, equal } from "../../../../model/json.ts";
import { keyOf, type KubeObject, type ObjectKey } from "../../../../model/object.ts";
import { badRequest } from "../../../../model/status.ts";
import { byNamespace } from "../../../../model/table.ts";
import { Overtaken } from "../../../../store/store.ts";
import type { ApiContext } from "../../../context.ts";
import type { Call, Derived } from "../../../kind.ts";
import { forgetTag } from "./history.ts";
import { defaultPolicies, prepareTags, validateTags } from "./spec-tags.ts";

/** Changes a stream's spec as an update would, for a caller whose right is to something else, such as a tag. */
export async function changeStream(
  call: Call,
  key: ObjectKey,
  edit: (stream: ImageStream) => void,
  afterwards?: (stream: ImageStream) => void,
): Promise<ImageStream> {
  const { context, dryRun } = call;
  const revise = (stream: ImageStream): void => {
    const old = clone(stream);
    edit(stream);
    stream.spec.tags?.forEach(defaultPolicies);
    prepareTags(stream, old, context);
    const at = new Field();
    validateTags(stream, at.child("spec", "tags"), old, call);
    if (at.errors.length > 0) throw invalid(ImageStream, key.name, at.errors);
    if (!equal(stream.spec, old.spec)) stream.metadata.generation = (old.metadata.generation ?? 0) + 1;
    afterwards?.(stream);
  };
  if (!context.table(ImageStream).get(keyOf(key))) {
    const draft = { metadata: { namespace: key.namespace, name: key.name }, spec: {} };
    // A change that is refused must leave no empty stream behind.
    const preview = clone(
      await context.client.create(ImageStream, draft, { dryRun: "All" }).catch(unlessTaken(context, key)),
    );
    revise(preview);
    if (dryRun) return preview;
    await context.client.create(ImageStream, draft).catch(unlessTaken(context, key));
  }
  return context.change(ImageStream, key, revise, dryRun);
}

function unlessTaken(context: ApiContext, key: ObjectKey): (error: unknown) => ImageStream {
  return (error) => {
    const stream = context.table(ImageStream).get(keyOf(key));
    if (!stream) throw error;
    return stream;
  };
}

export function setSpecTag({ spec }: ImageStream, tag: TagReference): void {
  const tags = spec.tags ?? [];
  const position = tags.findIndex(({ name }) => name === tag.name);
  spec.tags = position < 0 ? [...tags, clone(tag)] : tags.with(position, clone(tag));
}

export interface TagView<T> {
  /** Whether reads find the tag. Writes find every tag of the spec and the status. */
  isVisible(stream: ImageStream, tag: string): boolean;
  show(stream: ImageStream, tag: string, context: ApiContext): T;
  /** What the object asks to have in the stream's spec. */
  specOf(object: T): TagReference | undefined;
}

function tagsOf({ spec, status }: ImageStream): string[] {
  const names = [...(spec.tags ?? []).map(({ name }) => name), ...(status?.tags ?? []).map(({ tag }) => tag)];
  return [...new Set(names)].toSorted();
}

function locate({ namespace, name }: ObjectKey): { key: ObjectKey; tag: string } {
  const parsed = name.includes(":") ? parseStreamTag(name) : undefined;
  if (!parsed) throw badRequest(`the name "${name}" must be of the form <stream>:<tag>`);
  return { key: { namespace, name: parsed.stream }, tag: parsed.tag };
}

export function derivedTags<T extends KubeObject>({ isVisible, show, specOf }: TagView<T>): Derived<T> {
  return {
    get(named, { context, request }) {
      const { key, tag } = locate(named);
      const stream = context.table(ImageStream).get(keyOf(key));
      if (!stream || !tagsOf(stream).includes(tag)) return undefined;
      return request.method !== "GET" || isVisible(stream, tag) ? show(stream, tag, context) : undefined;
    },
    list({ context, namespace }) {
      const table = context.table(ImageStream);
      return (namespace ? table.lookup(byNamespace, namespace) : table.all())
        .toSorted((a, b) => keyOf(a.metadata).localeCompare(keyOf(b.metadata)))
        .flatMap((stream) =>
          tagsOf(stream)
            .filter((tag) => isVisible(stream, tag))
            .map((tag) => show(stream, tag, context)),
        );
    },
    async put(object, old, call) {
      const { key, tag } = locate(object.metadata);
      const before = call.context.table(ImageStream).get(keyOf(key));
      // A tag that was only ever pushed to may still be given a spec by a create.
      if (!old && specTag(before, tag)) return undefined;
      const wanted = specOf(object);
      const stream = await changeStream(call, key, (draft) => {
        if (old && draft.metadata.resourceVersion !== old.metadata.resourceVersion) throw new Overtaken();
        if (wanted) setSpecTag(draft, { ...wanted, name: tag });
        else draft.spec.tags = draft.spec.tags?.filter(({ name }) => name !== tag);
      });
      return show(stream, tag, call.context);
    },
    async remove(old, call) {
      const { key, tag } = locate(old.metadata);
      const stream = await changeStream(call, key, (draft) => {
        draft.spec.tags = draft.spec.tags?.filter(({ name }) => name !== tag);
        forgetTag(draft, tag);
      });
      return Number(stream.metadata.resourceVersion);
    },
  };
}
