import type { ObjectReference } from "../../../../model/generated/core-v1.ts";
import { ImageStream } from "../../../../model/generated/openshift-image-v1.ts";
import { parseStreamImage, parseStreamTag, resolveDigest, resolveTag } from "../../../../model/image-streams.ts";
import { keyOf } from "../../../../model/object.ts";
import type { Call } from "../../../kind.ts";

/** What an ImageStreamTag or an ImageStreamImage stands for now, if anything. */
export function currentImage({ kind, namespace, name = "" }: ObjectReference, call: Call): string | undefined {
  const parsed = kind === "ImageStreamImage" ? parseStreamImage(name) : parseStreamTag(name);
  const stream =
    parsed &&
    call.context.table(ImageStream).get(keyOf({ namespace: namespace || call.namespace, name: parsed.stream }));
  if (!parsed || !stream) return undefined;
  return ("tag" in parsed ? resolveTag(stream, parsed.tag) : resolveDigest(stream, parsed.digest))?.image;
}
