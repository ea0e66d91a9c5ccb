// A volume's phase, and what becomes of it once its claim has gone.
import { timestamp } from "../../model/clock.ts";
import {
  Node,
  PersistentVolume,
  PersistentVolumeClaim,
  type PersistentVolumeStatus,
} from "../../model/generated/core-v1.ts";
import { isFakeNode } from "../../model/nodes.ts";
import { isBeingDeleted, keyOf, type ObjectKey } from "../../model/object.ts";
import { BOUND_BY_CONTROLLER, erasureOf, erasurePatch, erasuresOf, PROVISIONED_BY } from "../../model/storage.ts";
import { byUid } from "../../model/table.ts";
import { patch, remove, step, update } from "../../reconcile/actions.ts";
import type { Action, Controller, Decision, StepContext } from "../../reconcile/controller.ts";
import { awaiting } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import type { Driver } from "../../storage/driver.ts";
import { driverVolumeOf } from "../../storage/volume.ts";
import { attempt, type Call, callInProgress, type Storage } from "./calls.ts";
import { holdersOf } from "./holders.ts";
import { deletedMounterWait } from "./mounts.ts";
import { HOME_NODE, RECLAIM_FINALIZER } from "./provisioning.ts";

/** Asks the API itself whether the claim has gone: data is never deleted on the word of a cache that may be behind. */
export interface ConfirmGone {
  readonly claim: ObjectKey;
  readonly uid: string;
}

type VolumeDecision = Decision<PersistentVolume, Call | ConfirmGone>;

export async function confirmGone({ claim, uid }: ConfirmGone, { client }: StepContext<unknown>): Promise<void> {
  if ((await client.find(PersistentVolumeClaim, claim))?.metadata.uid === uid)
    throw new Error(`claim ${keyOf(claim)} exists, but has not been seen yet`);
}

export function volumeController(storage: Storage): Controller<PersistentVolume, Call | ConfirmGone> {
  return {
    name: "persistentvolume-controller",
    resource: PersistentVolume,
    decide(volume, world) {
      const running = callInProgress(volume, world, storage);
      if (running) return running;
      const { namespace, name = "", uid } = volume.spec.claimRef ?? {};
      const phase = volume.status?.phase;
      const isReleased = phase === "Released" || phase === "Failed";
      const enter = (next: typeof phase): VolumeDecision => ({
        actions: phase === next ? [] : [setPhase(volume, next, world)],
      });
      if (!uid) return phase === "Available" ? letGo(volume) : enter("Available");

      const claim = world.get(PersistentVolumeClaim, { namespace, name });
      if (claim?.metadata.uid !== uid) {
        if (isReleased) return reclaim(volume, world, storage);
        return { actions: [step({ claim: { namespace, name }, uid }), setPhase(volume, "Released", world)] };
      }
      if (!claim.spec.volumeName) return {};
      if (claim.spec.volumeName === volume.metadata.name) return enter("Bound");
      // The claim has taken another volume.
      if (volume.metadata.annotations?.[PROVISIONED_BY])
        return isReleased ? reclaim(volume, world, storage) : enter("Released");
      const claimRef = volume.metadata.annotations?.[BOUND_BY_CONTROLLER] ? null : { uid: null };
      const metadata = {
        resourceVersion: volume.metadata.resourceVersion,
        annotations: { [BOUND_BY_CONTROLLER]: null },
      };
      return { actions: [patch(PersistentVolume, volume, { metadata, spec: { claimRef } })] };
    },
  };
}

function setPhase(
  volume: PersistentVolume,
  phase: PersistentVolumeStatus["phase"],
  world: World,
  message?: string,
): Action {
  const status = { phase, message, lastPhaseTransitionTime: timestamp(world.nowMs) };
  return update(PersistentVolume, { ...volume, status }, "status");
}

function dropFinalizer(volume: PersistentVolume): Action[] {
  const { finalizers = [] } = volume.metadata;
  if (!finalizers.includes(RECLAIM_FINALIZER)) return [];
  const metadata = { ...volume.metadata, finalizers: finalizers.filter((name) => name !== RECLAIM_FINALIZER) };
  return [update(PersistentVolume, { ...volume, metadata })];
}

/** Its data stays, whatever becomes of the object. */
function letGo(volume: PersistentVolume): VolumeDecision {
  return { actions: isBeingDeleted(volume) ? dropFinalizer(volume) : [] };
}

function isToBeErased(volume: PersistentVolume): boolean {
  const { spec, status, metadata } = volume;
  const isDone = isBeingDeleted(volume) && !metadata.finalizers?.includes(RECLAIM_FINALIZER);
  return (
    spec.persistentVolumeReclaimPolicy === "Delete" && !!spec.claimRef?.uid && status?.phase === "Released" && !isDone
  );
}

function reclaim(volume: PersistentVolume, world: World, storage: Storage): VolumeDecision {
  const { metadata, spec, status } = volume;
  const policy = spec.persistentVolumeReclaimPolicy;
  const driver = storage.drivers.named(spec.csi?.driver);
  const external = spec.csi?.driver ?? metadata.annotations?.[PROVISIONED_BY];
  if (policy === "Recycle" || (policy === "Delete" && !external)) {
    const message = `Underway cannot carry out the reclaim policy ${policy} on this volume. Its data is untouched.`;
    return status?.phase === "Failed" ? letGo(volume) : { actions: [setPhase(volume, "Failed", world, message)] };
  }
  if (status?.phase === "Failed" && driver) return { actions: [setPhase(volume, "Released", world)] };
  if (!isToBeErased(volume)) return letGo(volume);
  if (!driver) {
    const message = `It is left to ${external}, which is not part of Underway, to delete the volume.`;
    return { wait: { reason: "ExternalDeleting", message, on: [] } };
  }
  const on = holdersOf(volume, world);
  if (on.length > 0) {
    const holders = on.map(({ resource, name }) => `${resource.kind} ${name}`).join(", ");
    return { wait: { reason: "StillMounted", message: `It is deleted once it is released by ${holders}.`, on } };
  }
  const wait = deletedMounterWait(volume, world);
  if (wait) return { wait };
  const onNode = driver.capabilities.boundToNode && eraseOnNode(volume, driver, world);
  if (onNode) return onNode;

  const { namespace, name = "", uid } = spec.claimRef ?? {};
  const cause = {
    reason: "Reclaimed",
    message: `Its claim, ${keyOf({ namespace, name })}, no longer uses it, and its reclaim policy is Delete`,
    causedBy: { apiVersion: "v1", kind: PersistentVolumeClaim.kind, namespace, name, uid },
  };
  const call: Call = {
    driver,
    volumeName: metadata.name,
    reasons: ["Deleting", "VolumeFailedDelete"],
    doing: `Deleting the data of volume ${metadata.name}`,
    async work(controller, signal) {
      await controller.delete(driverVolumeOf(volume), signal);
      return [...dropFinalizer(volume), remove(PersistentVolume, volume, cause)];
    },
  };
  return attempt(call, volume, world, storage);
}

/** Undefined once the volume's node has deleted the data. */
function eraseOnNode(volume: PersistentVolume, driver: Driver, world: World): VolumeDecision | undefined {
  const { handle, attributes } = driverVolumeOf(volume);
  const { name: volumeName, uid } = volume.metadata;
  const name = attributes[HOME_NODE] ?? "";
  const node = world.get(Node, { name });
  const erasure = node && erasureOf(node, uid);
  if (erasure?.isDone || (node && isFakeNode(node))) return undefined;
  if (node && !erasure) return { actions: [patch(Node, node, erasurePatch(uid, { driver: driver.name, handle }))] };
  const state = node ? (erasure?.problem ?? "it has not done so yet") : "there is no such node";
  const message =
    `Only node "${name}" can delete the data: ${state}. To give that up, set the reclaim policy to Retain ` +
    `and run: kubectl delete pv ${volumeName}`;
  return { wait: { reason: "NodeDeleting", message, on: [awaiting(Node, { name })] } };
}

/** Withdraws what a node was asked to delete, once the volume has gone or is to be kept after all. */
export const erasureCollector: Controller<Node> = {
  name: "persistentvolume-controller",
  resource: Node,
  waitCondition: "ErasureWaiting",
  selects: (node) => erasuresOf(node).size > 0,
  decide: (node, world) => ({
    actions: [...erasuresOf(node).keys()]
      .filter((uid) => !world.lookup(PersistentVolume, byUid, uid).some(isToBeErased))
      .map((uid) => patch(Node, node, erasurePatch(uid))),
  }),
};
