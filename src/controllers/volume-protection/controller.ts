// Lets a deleted claim, volume or attributes class go once nothing uses it, and until then says what does.
import { PersistentVolume, PersistentVolumeClaim, Pod } from "../../model/generated/core-v1.ts";
import { VolumeAttributesClass } from "../../model/generated/storage-v1.ts";
import { isBeingDeleted, keyOf, type KubeObject, type Resource } from "../../model/object.ts";
import { claimsOf } from "../../model/pod.ts";
import { ATTRIBUTES_CLASS_PROTECTION, CLAIM_PROTECTION, VOLUME_PROTECTION } from "../../model/storage-protection.ts";
import { update } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { type Awaited, awaiting } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";

const MOST_NAMED = 3;

function protection<T extends KubeObject>(
  resource: Resource<T>,
  finalizer: string,
  usersOf: (subject: T, world: World) => readonly Awaited[],
): Controller<T> {
  return {
    name: `${resource.kind.toLowerCase()}-protection`,
    resource,
    selects: (subject) => isBeingDeleted(subject) && (subject.metadata.finalizers?.includes(finalizer) ?? false),
    decide(subject, world) {
      const users = usersOf(subject, world);
      if (users.length === 0) {
        const finalizers = subject.metadata.finalizers?.filter((name) => name !== finalizer);
        return { actions: [update(resource, { ...subject, metadata: { ...subject.metadata, finalizers } })] };
      }
      const on = users.slice(0, MOST_NAMED);
      const names = on.map((user) => `${user.resource.kind} ${keyOf(user)}`).join(", ");
      const more = users.length > on.length ? ` and ${users.length - on.length} more` : "";
      return { wait: { reason: "InUse", message: `It is deleted once it is no longer used by ${names}${more}.`, on } };
    },
  };
}

/** A pod that has no node cannot start with a deleted claim, so it does not count. */
export const claimProtection = protection(PersistentVolumeClaim, CLAIM_PROTECTION, ({ metadata }, world) =>
  world
    .list(Pod, metadata.namespace, (pod) => Boolean(pod.spec?.nodeName) && claimsOf(pod).includes(metadata.name))
    .map((pod) => awaiting(Pod, pod.metadata)),
);

export const volumeProtection = protection(PersistentVolume, VOLUME_PROTECTION, ({ spec, status }) => {
  const { namespace, name } = spec?.claimRef ?? {};
  return status?.phase === "Bound" && name ? [awaiting(PersistentVolumeClaim, { namespace, name })] : [];
});

export const attributesClassProtection = protection(
  VolumeAttributesClass,
  ATTRIBUTES_CLASS_PROTECTION,
  ({ metadata: { name } }, world) => [
    ...world
      .list(PersistentVolumeClaim, undefined, ({ spec, status }) =>
        [spec?.volumeAttributesClassName, status?.currentVolumeAttributesClassName].includes(name),
      )
      .map(({ metadata }) => awaiting(PersistentVolumeClaim, metadata)),
    ...world
      .list(PersistentVolume, undefined, ({ spec }) => spec?.volumeAttributesClassName === name)
      .map(({ metadata }) => awaiting(PersistentVolume, metadata)),
  ],
);
