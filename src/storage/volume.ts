import type { PersistentVolume } from "../model/generated/core-v1.ts";
import { unitsOf } from "../model/quantity.ts";
import type { Driver, DriverVolume } from "./driver.ts";

export function driverVolumeOf({ spec }: PersistentVolume): DriverVolume {
  return {
    handle: spec.csi?.volumeHandle ?? "",
    attributes: spec.csi?.volumeAttributes ?? {},
    capacityBytes: unitsOf(spec.capacity?.["storage"]),
    mountOptions: spec.mountOptions ?? [],
  };
}

/** Whether several nodes may have the volume at once. Its saying so is not enough: the driver must be able to. */
export function isShareable({ spec }: PersistentVolume, { capabilities }: Driver): boolean {
  const modes = ["ReadWriteMany", "ReadOnlyMany"] as const;
  return modes.some((mode) => spec.accessModes?.includes(mode) && capabilities.accessModes.includes(mode));
}

/** Whether a node needs a VolumeAttachment: for the driver's sake, or to keep a volume that any node could mount to one. */
export function needsAttaching(volume: PersistentVolume, driver: Driver): boolean {
  const { needsAttachment, boundToNode } = driver.capabilities;
  return needsAttachment || (!boundToNode && !isShareable(volume, driver));
}
