import { Field, invalid } from "../../../../model/field.ts";
import { ImageStream, ImageStreamMapping } from "../../../../model/generated/openshift-image-v1.ts";
import { keyOf } from "../../../../model/object.ts";
import { notFound } from "../../../../model/status.ts";
import type { Kind } from "../../../kind.ts";
import { required } from "../../rules.ts";
import { addToHistory, followAliases } from "./history.ts";
import { digestName, storeImage, validateImage } from "./image.ts";
import { tagName } from "./spec-tags.ts";

/** What a push ends with: it stores an image, and makes it the newest of a tag. */
export const imageStreamMappingKind: Kind<ImageStreamMapping> = {
  resource: ImageStreamMapping,
  computed: {
    async answer({ metadata, image, tag }, { context, dryRun }) {
      const at = new Field();
      required(at.child("metadata", "name"), metadata.name);
      required(at.child("tag"), tag, tagName);
      required(at.child("image", "metadata", "name"), image.metadata?.name, digestName);
      validateImage(image, at.child("image"));
      if (at.errors.length > 0) throw invalid(ImageStreamMapping, metadata.name ?? "", at.errors);
      if (!context.table(ImageStream).get(keyOf(metadata))) throw notFound(ImageStream, metadata.name);

      if (!dryRun) await storeImage(context, image);
      const tagged = { image: image.metadata.name, dockerImageReference: image.dockerImageReference ?? "" };
      const edit = (stream: ImageStream): void => {
        addToHistory(stream, tag, tagged, context.clock.nowMs());
        followAliases(stream, context.clock.nowMs());
      };
      await context.change(ImageStream, metadata, edit, dryRun);
      return { kind: "Status", apiVersion: "v1", metadata: {}, status: "Success" };
    },
  },
};
