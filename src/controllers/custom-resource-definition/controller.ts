import { isConditionTrue, withCondition } from "../../model/conditions.ts";
import { CLEANUP_FINALIZER } from "../../model/custom-resources.ts";
import type { DeletionCause } from "../../model/deletion.ts";
import { CustomResourceDefinition } from "../../model/generated/apiextensions-v1.ts";
import { isBeingDeleted, referenceTo, type Resource } from "../../model/object.ts";
import { remove, step, together, update } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { waitUntilGone } from "../deletion-wait.ts";

/** Deletes the objects of a definition that is being deleted, and then lets it go. */
export const definitionCleaner: Controller<CustomResourceDefinition, "confirm-empty"> = {
  name: "custom-resource-cleaner",
  resource: CustomResourceDefinition,
  selects: isBeingDeleted,

  decide(definition, world) {
    const { metadata } = definition;
    const { finalizers = [] } = metadata;
    const terminating = (status: string, reason: string, message: string): CustomResourceDefinition["status"] => ({
      ...definition.status,
      conditions: withCondition(
        definition.status?.conditions,
        { type: "Terminating", status, reason, message },
        world.nowMs,
      ),
    });
    if (!finalizers.includes(CLEANUP_FINALIZER)) {
      const message = `Its objects are gone, but it is held by the finalizer ${finalizers.join(", ")}`;
      return {
        status: terminating("False", "InstanceDeletionCompleted", "Its objects have been deleted"),
        wait: { reason: "FinalizerPending", message, on: [] },
      };
    }

    const resource = storedResourceOf(definition);
    const isEstablished = isConditionTrue(definition.status?.conditions, "Established");
    const objects = isEstablished && !world.problemWith(resource) ? world.list(resource) : [];
    if (objects.length === 0) {
      const released = { ...metadata, finalizers: finalizers.filter((it) => it !== CLEANUP_FINALIZER) };
      const release = update(CustomResourceDefinition, { ...definition, metadata: released });
      return { actions: isEstablished ? [step("confirm-empty"), release] : [release] };
    }
    const deletions = objects
      .filter((it) => !isBeingDeleted(it))
      .map((it) => remove(resource, it, causeOf(definition)));
    return {
      status: terminating("True", "InstanceDeletionInProgress", "Its objects are being deleted"),
      actions: [together(deletions)],
      wait: world.failure ? undefined : waitUntilGone(objects.map((object) => ({ resource, object }))),
    };
  },

  /** The cache may be behind, or unable to list the kind, so the API has the last word. */
  async perform(_step, { subject, client }) {
    const [left] = (await client.list(storedResourceOf(subject), { limit: 1 })).items;
    if (left) throw new Error(`${left.kind} ${left.metadata.name} is not gone yet`);
  },
};

/** The storage version is the one that is least likely to need a conversion webhook, which may be gone by now. */
function storedResourceOf({ spec: { group, names, scope, versions } }: CustomResourceDefinition): Resource {
  const version = versions.find(({ storage }) => storage)?.name ?? "";
  return { group, version, kind: names.kind, plural: names.plural, namespaced: scope === "Namespaced" };
}

function causeOf(definition: CustomResourceDefinition): DeletionCause {
  const message = `Its CustomResourceDefinition, ${definition.metadata.name}, was deleted`;
  return { reason: "DefinitionDeleted", message, causedBy: referenceTo(definition) };
}
