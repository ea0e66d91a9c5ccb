import { Field, invalid } from "../../../../model/field.ts";
import { Image, ImageStream, ImageStreamMapping } from "../../../../model/generated/openshift-image-v1.ts";
import { pushedEventsIn, REGISTRY_HOST } from "../../../../model/image-streams.ts";
import { keyOf, type ObjectKey } from "../../../../model/object.ts";
import { forbidden, notFound, SUCCESS } from "../../../../model/status.ts";
import type { Index } from "../../../../model/table.ts";
import type { Call, Kind } from "../../../kind.ts";
import { layerAccess } from "../../../registry/access.ts";
import { required } from "../../rules.ts";
import { addToHistory } from "./history.ts";
import { digestName, storeImage, validateImage } from "./image.ts";
import { tagName } from "./spec-tags.ts";

const byPushedImage: Index<ImageStream> = (stream) => pushedEventsIn(stream).map(({ image }) => image);

/** A stream gives access to the layers of its pushed images, so knowing the digest of one must not be enough to add it. */
function requireMayPull({ metadata: { name: digest }, dockerImageReference }: Image, { context, request }: Call): void {
  const references = [dockerImageReference, context.table(Image).get(digest)?.dockerImageReference];
  if (!references.some((reference) => reference?.startsWith(`${REGISTRY_HOST}/`))) return;
  const mayPull = (key: ObjectKey): boolean => context.auth.authorize(request.user, layerAccess("get", key)).allowed;
  const holders = (): readonly ImageStream[] => context.table(ImageStream).lookup(byPushedImage, digest);
  // The registry itself maps what has just been pushed, and may pull from everywhere.
  if (!mayPull({ name: "" }) && !holders().some(({ metadata }) => mayPull(metadata)))
    throw forbidden(Image, digest, "it is in no image stream that you may pull from");
}

/** What a push ends with: it stores an image, and makes it the newest of a tag. */
export const imageStreamMappingKind: Kind<ImageStreamMapping> = {
  resource: ImageStreamMapping,
  computed: {
    async answer({ metadata, image, tag }, call) {
      const { context, dryRun } = call;
      const at = new Field();
      required(at.child("metadata", "name"), metadata.name);
      required(at.child("tag"), tag, tagName);
      required(at.child("image", "metadata", "name"), image.metadata?.name, digestName);
      validateImage(image, at.child("image"));
      if (at.errors.length > 0) throw invalid(ImageStreamMapping, metadata.name ?? "", at.errors);
      if (!context.table(ImageStream).get(keyOf(metadata))) throw notFound(ImageStream, metadata.name);
      requireMayPull(image, call);

      if (!dryRun) await storeImage(context, image);
      const tagged = { image: image.metadata.name, dockerImageReference: image.dockerImageReference ?? "" };
      const edit = (stream: ImageStream): void => {
        addToHistory(stream, tag, tagged, context.clock.nowMs());
      };
      await context.change(ImageStream, metadata, edit, dryRun);
      return SUCCESS;
    },
  },
};
