import type { Field } from "../../../../model/field.ts";
import { Image } from "../../../../model/generated/openshift-image-v1.ts";
import { isDigest } from "../../../../model/image-reference.ts";
import { isJsonObject } from "../../../../model/json.ts";
import type { Draft } from "../../../../model/object.ts";
import type { ApiContext } from "../../../context.ts";
import { ensure } from "../../../ensure.ts";
import type { Kind } from "../../../kind.ts";
import { startRegistry } from "../../../registry/index.ts";
import { must, required } from "../../rules.ts";
import { imageName } from "./spec-tags.ts";

export const digestName = must<string>(isDigest, "must be a sha256 or sha512 digest");

export function validateImage({ dockerImageReference }: Image, at: Field): void {
  required(at.child("dockerImageReference"), dockerImageReference, imageName);
}

export const imageKind: Kind<Image> = {
  resource: Image,
  nameRule: (name) => [...digestName(name)],
  defaults(image) {
    image.dockerImageMetadataVersion ||= "1.0";
    const metadata = isJsonObject(image.dockerImageMetadata) ? image.dockerImageMetadata : {};
    image.dockerImageMetadata = { kind: "DockerImage", apiVersion: "image.openshift.io/1.0", ...metadata };
  },
  validate: validateImage,
  warnings: ({ signatures }) => (signatures?.length ? ["signatures: stored, but never verified"] : []),
  start: startRegistry,
  columns: [{ name: "Image Reference", cell: (image) => image.dockerImageReference }],
};

/** An image is named by its content, so one that is already there stays as it is. */
export function storeImage(context: ApiContext, image: Draft<Image>): Promise<Image> {
  const { name = "", labels, annotations } = image.metadata;
  return ensure(Image, { ...image, metadata: { name, labels, annotations } }, context);
}
