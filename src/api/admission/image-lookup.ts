// Lets a container name an image stream of its project as if it were an image.
import { ImageStream } from "../../model/generated/openshift-image-v1.ts";
import { parseStreamImage, parseStreamTag, resolveDigest, resolveTag } from "../../model/image-streams.ts";
import { containersIn, TEMPLATE_PATHS, templateAt, TRIGGERS, triggersOf } from "../../model/image-triggers.ts";
import { getOwn } from "../../model/json.ts";
import { controllerOf, keyOf, qualifiedName } from "../../model/object.ts";
import type { AdmissionPlugin } from "./admission.ts";

/** With the value `*`, on a workload or its template: every stream counts as if its lookup policy were local. */
const RESOLVE_NAMES = "alpha.image.policy.openshift.io/resolve-names";

export const imageLookup: AdmissionPlugin = {
  name: "image.openshift.io/ImagePolicy",

  mutate({ resource, subresource, namespace, object, oldObject }, context) {
    const path = getOwn(TEMPLATE_PATHS, qualifiedName(resource));
    // A Deployment would not know its ReplicaSet again if that had another template.
    if (!path || !object || subresource || (path.length > 0 && controllerOf(object))) return;
    const template = templateAt(object, path);
    const resolvesAll = [object, template].some((holder) => holder?.metadata?.annotations?.[RESOLVE_NAMES] === "*");
    const before = containersIn(templateAt(oldObject, path)?.spec);
    for (const container of containersIn(template?.spec)) {
      const { name, image = "" } = container;
      const parsed = parseStreamTag(image) ?? parseStreamImage(image);
      const stream = parsed && context.table(ImageStream).get(keyOf({ namespace, name: parsed.stream }));
      if (!stream || !(resolvesAll || stream.spec.lookupPolicy?.local)) continue;
      // Whoever labels a pod does not mean to restart it, and a Job's template cannot change.
      const isKept = before.some((old) => old.name === name && old.image === image);
      if (isKept && (resource.kind === "Pod" || resource.kind === "Job")) continue;
      const found = "tag" in parsed ? resolveTag(stream, parsed.tag) : resolveDigest(stream, parsed.digest);
      if (found) container.image = found.image;
    }
  },

  validate({ resource, subresource, object, warn }) {
    const path = getOwn(TEMPLATE_PATHS, qualifiedName(resource));
    if (!path || subresource || !object?.metadata.annotations?.[TRIGGERS] || controllerOf(object)) return;
    for (const problem of triggersOf(object, path).problems) warn(`metadata.annotations[${TRIGGERS}]: ${problem}`);
  },
};
