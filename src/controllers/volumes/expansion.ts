// Growing a bound claim: first its volume, by the driver, and then, if need be, its file system, by a node.
import { withCondition, withoutCondition } from "../../model/conditions.ts";
import { PersistentVolume, type PersistentVolumeClaim } from "../../model/generated/core-v1.ts";
import { compareQuantities, unitsOf } from "../../model/quantity.ts";
import { event, patch } from "../../reconcile/actions.ts";
import { awaiting } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { driverVolumeOf } from "../../storage/volume.ts";
import { attempt, type Call, type Storage } from "./calls.ts";
import type { ClaimDecision } from "./claims.ts";
import { capacityOf, requestOf } from "./matching.ts";
import { sizeOf } from "./provisioning.ts";

const NODE_PENDING = "FileSystemResizePending";

/** The claim comes with the status that it is to have, but for its size. */
export function withExpansion(
  claim: PersistentVolumeClaim,
  volume: PersistentVolume,
  world: World,
  storage: Storage,
): ClaimDecision {
  const { status } = claim;
  const { name, uid } = volume.metadata;
  const [wanted = "0", size = "0"] = [requestOf(claim), capacityOf(volume)];
  const driver = storage.drivers.named(volume.spec.csi?.driver);
  const isShort = (amount: string | undefined): boolean => compareQuantities(amount, wanted) < 0;
  const grown = { ...status, conditions: withoutCondition(status?.conditions, NODE_PENDING) };
  if (!isShort(status?.capacity?.["storage"]))
    return { status: driver ? { ...grown, allocatedResourceStatuses: undefined } : status };

  if (!driver) {
    const message = `PersistentVolume ${name} has to grow to ${wanted}, and its driver is not part of Underway.`;
    return { status, wait: { reason: "ExternalExpanding", message, on: [awaiting(PersistentVolume, { name })] } };
  }
  if (isShort(size)) {
    const call: Call = {
      driver,
      volumeName: name,
      reasons: ["Resizing", "VolumeResizeFailed"],
      doing: `Growing volume ${name} to ${wanted}`,
      async work(controller, signal) {
        const capacity = {
          storage: sizeOf(await controller.expand(driverVolumeOf(volume), unitsOf(wanted), signal), claim),
        };
        return [
          patch(PersistentVolume, volume, { metadata: { uid }, spec: { capacity } }),
          event({
            type: "Normal",
            reason: "VolumeResizeSuccessful",
            message: `Volume ${name} has ${capacity.storage}`,
          }),
        ];
      },
    };
    return { status, ...attempt(call, claim, world, storage) };
  }
  if (!driver.capabilities.expandsOnNode) return { status: { ...grown, capacity: volume.spec.capacity } };

  const message = `Volume ${name} has ${size}. Its file system grows when a pod next mounts it, unless its node can do so at once.`;
  return {
    status: {
      ...status,
      allocatedResources: { storage: size },
      allocatedResourceStatuses: { storage: "NodeResizePending" },
      conditions: withCondition(status?.conditions, { type: NODE_PENDING, status: "True", message }, world.nowMs),
    },
    wait: { reason: NODE_PENDING, message, on: [] },
  };
}
