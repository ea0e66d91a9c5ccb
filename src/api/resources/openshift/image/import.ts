import { Field, invalid } from "../../../../model/field.ts";
import { ImageStreamImport } from "../../../../model/generated/openshift-image-v1.ts";
import { ANY_IMAGE } from "../../../../model/image-streams.ts";
import type { Kind } from "../../../kind.ts";
import { optional, required, requiredChoice } from "../../rules.ts";
import { defaultPolicies, imageName, repositoryName, tagName, validatePolicies } from "./spec-tags.ts";

const MOST_IMAGES = 500;

function validateImport({ metadata, spec: { images = [], repository } }: ImageStreamImport): void {
  const root = new Field();
  const at = root.child("spec");
  required(root.child("metadata", "name"), metadata.name);
  if (images.length === 0 && !repository)
    at.child("images").required("you must specify at least one image or a repository import");
  if (images.length > MOST_IMAGES) at.child("images").tooMany(images.length, MOST_IMAGES);
  at.child("images").each(images, (image, item) => {
    requiredChoice(item.child("from", "kind"), image.from.kind, ["DockerImage"]);
    required(item.child("from", "name"), image.from.name, (name) => (name === ANY_IMAGE ? [] : imageName(name)));
    optional(item.child("to", "name"), image.to?.name, tagName);
    validatePolicies(image, item);
  });
  if (repository) {
    requiredChoice(at.child("repository", "from", "kind"), repository.from.kind, ["DockerImage"]);
    required(at.child("repository", "from", "name"), repository.from.name, repositoryName);
    validatePolicies(repository, at.child("repository"));
  }
  if (root.errors.length > 0) throw invalid(ImageStreamImport, metadata.name ?? "", root.errors);
}

/** Looks images up in their registries and, with `spec.import`, adds them to the stream that it is named after. */
export const imageStreamImportKind: Kind<ImageStreamImport> = {
  resource: ImageStreamImport,
  defaults({ spec: { images = [], repository } }) {
    for (const item of [...images, ...(repository ? [repository] : [])]) defaultPolicies(item);
  },
  computed: {
    async answer(request, call) {
      validateImport(request);
      const { images = [], repository } = request.spec;
      if ([...images, repository].some((item) => item?.includeManifest))
        call.request.warn("includeManifest has no effect: manifests are described, and not returned");
      return (await import("./importer.ts")).runImport(request, call);
    },
  },
};
