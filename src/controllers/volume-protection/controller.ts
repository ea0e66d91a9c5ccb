// Lets a deleted claim, volume or attributes class go once nothing uses it, and until then says what does.
import { PersistentVolume, PersistentVolumeClaim, Pod } from "../../model/generated/core-v1.ts";
import { VolumeAttributesClass } from "../../model/generated/storage-v1.ts";
import { controllerOf, isBeingDeleted, keyOf, type KubeObject, type Resource } from "../../model/object.ts";
import { claimsOf } from "../../model/pod.ts";
import { ATTRIBUTES_CLASS_PROTECTION, CLAIM_PROTECTION, VOLUME_PROTECTION } from "../../model/storage-protection.ts";
import { isReservedFor } from "../../model/storage.ts";
import { update } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { type Awaited, awaiting, WAITING } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { holdersOf } from "../volumes/holders.ts";

const MOST_NAMED = 3;

function protection<T extends KubeObject>(
  resource: Resource<T>,
  finalizer: string,
  usersOf: (subject: T, world: World) => readonly Awaited[],
): Controller<T> {
  return {
    name: `${resource.kind.toLowerCase()}-protection`,
    resource,
    // A volume is reclaimed meanwhile, and that has waits of its own.
    waitCondition: resource.kind === PersistentVolume.kind ? "ProtectionWaiting" : WAITING,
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

/** A pod that has no node cannot start with a deleted claim. One that has stopped may be waiting for its own claim to go. */
function keeps(pod: Pod, claim: PersistentVolumeClaim): boolean {
  const hasLetGo = pod.metadata.deletionGracePeriodSeconds === 0 && controllerOf(claim)?.uid === pod.metadata.uid;
  return Boolean(pod.spec?.nodeName) && claimsOf(pod).includes(claim.metadata.name) && !hasLetGo;
}

/** The order is: stop, unmount, detach, claim, volume. */
export const claimProtection = protection(PersistentVolumeClaim, CLAIM_PROTECTION, (claim, world) => {
  const pods = world.list(Pod, claim.metadata.namespace, (pod) => keeps(pod, claim));
  const name = claim.spec?.volumeName;
  if (pods.length > 0 || !name || world.profile === "upstream") return pods.map((pod) => awaiting(Pod, pod.metadata));
  const volume = world.get(PersistentVolume, { name });
  return volume && isReservedFor(volume, claim) ? holdersOf(volume, world) : [];
});

export const volumeProtection = protection(PersistentVolume, VOLUME_PROTECTION, (volume, world) => {
  const { namespace, name } = volume.spec?.claimRef ?? {};
  const isBound = volume.status?.phase === "Bound" && name;
  return isBound ? [awaiting(PersistentVolumeClaim, { namespace, name })] : holdersOf(volume, world);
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
