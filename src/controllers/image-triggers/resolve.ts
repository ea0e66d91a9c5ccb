import type { ObjectReference } from "../../model/generated/core-v1.ts";
import { ImageStream } from "../../model/generated/openshift-image-v1.ts";
import {
  importFailure,
  importRequest,
  isImported,
  needsImport,
  originOf,
  parseStreamImage,
  parseStreamTag,
  resolveDigest,
  resolveTag,
  specTag,
} from "../../model/image-streams.ts";
import { keyOf } from "../../model/object.ts";
import { patch } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";

export type Resolution = { readonly image: string } | { readonly wait: Wait; readonly actions?: Action[] };

/**
 * What to pull for a DockerImage, an ImageStreamTag or an ImageStreamImage. `namespace` is that of a reference that
 * names none. Carry out the actions that come with a wait: they ask for the import of a tag that awaits its first use.
 */
export function resolveImage(from: ObjectReference, namespace: string | undefined, world: World): Resolution {
  const { kind = "ImageStreamTag", name = "" } = from;
  if (kind === "DockerImage") return { image: name };
  const parsed =
    kind === "ImageStreamTag" ? parseStreamTag(name) : kind === "ImageStreamImage" ? parseStreamImage(name) : undefined;
  if (!parsed) {
    return { wait: { reason: "InvalidImageReference", message: `${kind} "${name}" names no image`, on: [] } };
  }

  const key = { namespace: from.namespace || namespace, name: parsed.stream };
  const waitFor = (reason: string, what: string): Wait => ({
    reason,
    message: `${kind} ${keyOf({ ...key, name })} ${what}`,
    on: [awaiting(ImageStream, key)],
  });
  const stream = world.get(ImageStream, key);
  if (!stream) return { wait: waitFor("ImageStreamMissing", "has no image: its image stream does not exist") };
  const found = "tag" in parsed ? resolveTag(stream, parsed.tag) : resolveDigest(stream, parsed.digest);
  if (found) return { image: found.image };
  if (!("tag" in parsed)) return { wait: waitFor("ImageMissing", "is not in its image stream") };

  const { tag } = parsed;
  const origin = originOf(stream, tag) ?? tag;
  const source = specTag(stream, origin);
  if (!source || !isImported(source)) {
    return { wait: waitFor("ImageStreamTagMissing", "has no image yet: build, push or tag one") };
  }
  const failure = importFailure(stream, origin);
  const wait = failure
    ? waitFor("ImageImportFailed", `could not be imported: ${failure.message}`)
    : waitFor("ImageImportPending", `is being imported from ${source.from?.name}`);
  if (!needsImport(stream, tag)) return { wait };
  return { wait, actions: [patch(ImageStream, stream, importRequest(stream, tag), { type: "strategic" })] };
}
