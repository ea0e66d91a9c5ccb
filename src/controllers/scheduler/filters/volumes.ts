import type { PersistentVolumeClaim, Pod } from "../../../model/generated/core-v1.ts";
import { CSINode } from "../../../model/generated/storage-v1.ts";
import { isReachableFrom } from "../../../model/storage.ts";
import { podsUsing } from "../../volumes/holders.ts";
import { claimsUsedBy, classOf, volumeChooser, volumeOf } from "../volumes.ts";
import { crowded, type ResidentFilter, unsuited } from "./filter.ts";

export const soleUserOfClaims: ResidentFilter = (pod, { storage }) => {
  const users = claimsUsedBy(pod, storage)
    .filter(({ spec }) => spec.accessModes?.includes("ReadWriteOncePod"))
    .flatMap(({ metadata }) => podsUsing(metadata, storage).filter(({ spec }) => spec.nodeName));
  if (users.length === 0) return undefined;
  return ({ metadata }, residents) =>
    users.some((user) => user.spec.nodeName !== metadata.name || residents.includes(user))
      ? crowded(
          "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod",
        )
      : undefined;
};

export const withinAttachLimits: ResidentFilter = (pod, { storage }) => {
  const driverOf = (claim: PersistentVolumeClaim): string | undefined =>
    claim.spec.volumeName ? volumeOf(claim, storage)?.spec.csi?.driver : classOf(claim, storage)?.provisioner;
  const claimsAt = (driver: string, pods: readonly Pod[]): Set<PersistentVolumeClaim> =>
    new Set(pods.flatMap((each) => claimsUsedBy(each, storage)).filter((claim) => driverOf(claim) === driver));
  const drivers = new Set(claimsUsedBy(pod, storage).flatMap((claim) => driverOf(claim) ?? []));
  if (drivers.size === 0) return undefined;
  return ({ metadata }, residents) => {
    for (const { name, allocatable } of storage.get(CSINode, metadata)?.spec.drivers ?? []) {
      if (!drivers.has(name) || allocatable?.count === undefined) continue;
      const present = claimsAt(name, residents);
      const added = [...claimsAt(name, [pod])].filter((claim) => !present.has(claim)).length;
      if (added > 0 && present.size + added > allocatable.count) return crowded("node(s) exceed max volume count");
    }
    return undefined;
  };
};

export const volumesWithinReach: ResidentFilter = (pod, { storage }) => {
  const claims = claimsUsedBy(pod, storage);
  if (claims.length === 0) return undefined;
  const volumes = claims.flatMap((claim) => volumeOf(claim, storage) ?? []);
  const choose = volumeChooser(claims, storage);
  return (node) => {
    if (!volumes.every((volume) => isReachableFrom(volume, node)))
      return unsuited("node(s) didn't match PersistentVolume's node affinity");
    return choose(node) ? undefined : unsuited("node(s) didn't find available persistent volumes to bind");
  };
};
