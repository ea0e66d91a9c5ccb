// Which existing volume suits a claim. The binder and the scheduler choose alike.
import { type Node, PersistentVolume, type PersistentVolumeClaim } from "../../model/generated/core-v1.ts";
import type { StorageClass } from "../../model/generated/storage-v1.ts";
import { isBeingDeleted, keyOf, referenceTo } from "../../model/object.ts";
import { compareQuantities, unitsOf } from "../../model/quantity.ts";
import { matchesRequirement, matchesSelector } from "../../model/selectors.ts";
import { BOUND_BY_CONTROLLER, classNameOf, isReservedFor } from "../../model/storage.ts";
import type { Index } from "../../model/table.ts";
import { update } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import { by, first } from "../lists.ts";

export type Reader = Pick<World, "get" | "list" | "lookup">;

const byReservation: Index<PersistentVolume> = (volume) => {
  const { claimRef } = volume.spec;
  return [claimRef ? `claim ${keyOf({ name: "", ...claimRef })}` : `free ${classNameOf(volume) ?? ""}`];
};

export function requestOf({ spec }: PersistentVolumeClaim): string | undefined {
  return spec.resources?.requests?.["storage"];
}

export function capacityOf({ spec }: PersistentVolume): string | undefined {
  return spec.capacity?.["storage"];
}

/** Why the volume cannot serve the claim, if it cannot. */
export function mismatchOf(volume: PersistentVolume, claim: PersistentVolumeClaim): string | undefined {
  const { spec } = volume;
  if (isBeingDeleted(volume)) return "the volume is marked for deletion";
  if (compareQuantities(capacityOf(volume), requestOf(claim)) < 0) return "requested PV is too small";
  if (spec.volumeMode !== claim.spec.volumeMode) return "incompatible volumeMode";
  if (claim.spec.accessModes?.some((mode) => !spec.accessModes?.includes(mode))) return "incompatible accessMode";
  if ((spec.volumeAttributesClassName ?? "") !== (claim.spec.volumeAttributesClassName ?? ""))
    return "volumeAttributesClassName does not match";
  // A volume that names its claim is that claim's, whatever their classes.
  if (!spec.claimRef && (classNameOf(volume) ?? "") !== (classNameOf(claim) ?? ""))
    return "storageClassName does not match";
  return undefined;
}

/** The volume that already names the claim. */
export function reservedVolume(claim: PersistentVolumeClaim, world: Reader): PersistentVolume | undefined {
  const volumes = world.lookup(PersistentVolume, byReservation, `claim ${keyOf(claim.metadata)}`);
  return first(
    volumes.filter((volume) => isReservedFor(volume, claim) && !mismatchOf(volume, claim)),
    tightestFirst,
  );
}

const tightestFirst = by<PersistentVolume>(
  ({ spec }) => spec.accessModes?.length ?? 0,
  (volume) => unitsOf(capacityOf(volume)),
  ({ metadata }) => metadata.name,
);

/** The unreserved volumes that suit the claim, the one that wastes least first. */
export function freeVolumes(claim: PersistentVolumeClaim, world: Reader): PersistentVolume[] {
  const { selector } = claim.spec;
  const suits = (volume: PersistentVolume): boolean =>
    !mismatchOf(volume, claim) && (!selector || matchesSelector(selector, volume.metadata.labels));
  return world
    .lookup(PersistentVolume, byReservation, `free ${classNameOf(claim) ?? ""}`, suits)
    .toSorted(tightestFirst);
}

/** The first half of a binding, and the one that settles it: of two claims that race for a volume, one gets a conflict. */
export function reserve(volume: PersistentVolume, claim: PersistentVolumeClaim): Action {
  const { metadata, spec } = volume;
  const annotations = spec.claimRef ? metadata.annotations : { ...metadata.annotations, [BOUND_BY_CONTROLLER]: "yes" };
  return update(PersistentVolume, {
    ...volume,
    metadata: { ...metadata, annotations },
    spec: { ...spec, claimRef: referenceTo(claim) },
  });
}

export function isInTopology({ allowedTopologies = [] }: StorageClass, { metadata }: Node): boolean {
  return (
    allowedTopologies.length === 0 ||
    allowedTopologies.some(({ matchLabelExpressions = [] }) =>
      matchLabelExpressions.every((term) => matchesRequirement({ ...term, operator: "In" }, metadata.labels)),
    )
  );
}
