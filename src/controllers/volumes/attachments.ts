// A VolumeAttachment's life: the right of one node to one volume. It ends only when that node can write no more.
//
// A node adds the volume to its `volumesInUse`, and mounts only once it has seen that beside `volumesAttached`. The
// volume leaves `volumesAttached` by a write that fails if the Node has changed. So no mount slips past a detachment.
import { Node, PersistentVolume, Pod } from "../../model/generated/core-v1.ts";
import { VolumeAttachment } from "../../model/generated/storage-v1.ts";
import { isKnownDown, UNREACHABLE } from "../../model/nodes.ts";
import { isBeingDeleted, keyOf, referenceTo } from "../../model/object.ts";
import { isAttachedTo, isInUseOn, uniqueNameOf } from "../../model/storage.ts";
import { patch, remove, update } from "../../reconcile/actions.ts";
import type { Action, Controller, Decision } from "../../reconcile/controller.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import type { DeletionCause } from "../../model/deletion.ts";
import type { Driver } from "../../storage/driver.ts";
import { driverVolumeOf } from "../../storage/volume.ts";
import { attempt, type Call, callInProgress, type Storage } from "./calls.ts";
import { podsUsing } from "./holders.ts";

export const DETACH_FINALIZER = "underway.dev/detach";

export interface Attached {
  readonly attachment: VolumeAttachment;
  readonly volume: PersistentVolume;
  readonly driver: Driver;
}

/** Whether an attachment is needed by a pod, has to be waited for, or may end. */
export type Hold =
  | { readonly state: "needed"; readonly pod: Pod }
  | { readonly state: "held"; readonly wait: Wait }
  | { readonly state: "free"; readonly cause: DeletionCause };

export function holdOf({ attachment, volume, driver }: Attached, world: World): Hold {
  const { nodeName: name } = attachment.spec;
  const { claimRef } = volume.spec;
  const node = world.get(Node, { name });
  const pods = claimRef ? podsUsing({ name: "", ...claimRef }, world).filter(({ spec }) => spec.nodeName === name) : [];
  const needer = pods.find((pod) => !isBeingDeleted(pod));
  if (needer) return { state: "needed", pod: needer };

  const free = (reason: string, message: string): Hold => ({
    state: "free",
    cause: { reason, message, causedBy: node && referenceTo(node) },
  });
  if (node && !isInUseOn(node, uniqueNameOf(volume)))
    return free("Unmounted", `Node ${name} does not have the volume mounted`);
  if (isKnownDown(node)) return free("NodeOutOfService", `Node ${name} is out of service`);
  const fences = driver.capabilities.unpublishFences;
  if (isBeingDeleted(attachment) && (fences || !node)) return free("Deleted", "It was deleted");
  if (fences && node && mayFence(node, world))
    return free(
      "Fenced",
      `Node ${name} is unreachable and its pods are being deleted, so it is cut off from the volume`,
    );

  const [leaving] = pods;
  const cutOff = `kubectl delete volumeattachment ${attachment.metadata.name}`;
  const fact = !node
    ? `Node ${name} was deleted without confirming that it has unmounted volume ${volume.metadata.name}.`
    : leaving
      ? `Volume ${volume.metadata.name} is mounted on node ${name} for pod ${keyOf(leaving.metadata)}, which is being deleted.`
      : `Node ${name} has not confirmed that it has unmounted volume ${volume.metadata.name}.`;
  const remedy = fences
    ? `To cut that node off from it, run: ${cutOff}`
    : `If that node is off, say so with: ${node ? `underway node fence ${name}` : cutOff}`;
  const on = [awaiting(Node, { name }), ...pods.map((pod) => awaiting(Pod, pod.metadata))];
  return { state: "held", wait: { reason: "UnmountUnconfirmed", message: `${fact} ${remedy}`, on } };
}

/** The taint that evicts is withheld while many nodes are silent together, and so is the fence. */
function mayFence({ spec }: Node, world: World): boolean {
  const isEvicting = spec.taints?.some(({ key, effect }) => key === UNREACHABLE && effect === "NoExecute") ?? false;
  return isEvicting && world.profile === "default";
}

export function attachmentController(storage: Storage): Controller<VolumeAttachment, Call> {
  return {
    name: "attachdetach-controller",
    resource: VolumeAttachment,
    selects: ({ metadata }) => metadata.finalizers?.includes(DETACH_FINALIZER) ?? false,
    decide(attachment, world) {
      const running = callInProgress(attachment, world, storage);
      if (running) return running;
      const name = attachment.spec.source.persistentVolumeName ?? "";
      const volume = world.get(PersistentVolume, { name });
      const driver = storage.drivers.named(attachment.spec.attacher);
      if (!volume || !driver) {
        if (isBeingDeleted(attachment)) return { actions: [dropFinalizer(attachment)] };
        const message = `PersistentVolume ${name} does not exist. Run: kubectl delete volumeattachment ${attachment.metadata.name}`;
        return { wait: { reason: "VolumeMissing", message, on: [awaiting(PersistentVolume, { name })] } };
      }
      const attached = { attachment, volume, driver };
      const hold = holdOf(attached, world);
      if (hold.state === "held") return { wait: hold.wait };
      if (hold.state === "free") return detach(attached, hold.cause, world, storage);
      if (!isBeingDeleted(attachment)) return attach(attached, world, storage);
      const node = world.get(Node, { name: attachment.spec.nodeName });
      // A pod that has come since the detachment began gets a new attachment.
      if (node && !isAttachedTo(node, uniqueNameOf(volume))) return unpublish(attached, world, storage);
      const message = `It ends once the volume is no longer used by pod ${keyOf(hold.pod.metadata)}.`;
      return { wait: { reason: "InUse", message, on: [awaiting(Pod, hold.pod.metadata)] } };
    },
  };
}

type AttachmentDecision = Decision<VolumeAttachment, Call>;

function attach({ attachment, volume, driver }: Attached, world: World, storage: Storage): AttachmentDecision {
  const { nodeName } = attachment.spec;
  if (attachment.status?.attached) {
    const node = world.get(Node, { name: nodeName });
    return { actions: node ? listOn(node, uniqueNameOf(volume), true) : [] };
  }
  const call: Call = {
    driver,
    volumeName: volume.metadata.name,
    reasons: ["Attaching", "FailedAttachVolume"],
    doing: `Attaching volume ${volume.metadata.name} to node ${nodeName}`,
    async work(controller, signal) {
      const attachmentMetadata = await controller.publish?.(driverVolumeOf(volume), nodeName, signal);
      const change = { metadata: { uid: attachment.metadata.uid }, status: { attached: true, attachmentMetadata } };
      return [patch(VolumeAttachment, attachment, change, { subresource: "status" })];
    },
  };
  return attempt(call, attachment, world, storage);
}

function detach(attached: Attached, cause: DeletionCause, world: World, storage: Storage): AttachmentDecision {
  const { attachment, volume } = attached;
  const node = world.get(Node, { name: attachment.spec.nodeName });
  const actions = [
    ...(node ? listOn(node, uniqueNameOf(volume), false) : []),
    ...(isBeingDeleted(attachment) ? [] : [remove(VolumeAttachment, attachment, cause)]),
  ];
  return actions.length > 0 ? { actions } : unpublish(attached, world, storage);
}

function unpublish({ attachment, volume, driver }: Attached, world: World, storage: Storage): AttachmentDecision {
  const { nodeName } = attachment.spec;
  const call: Call = {
    driver,
    volumeName: volume.metadata.name,
    reasons: ["Detaching", "FailedDetachVolume"],
    doing: `Detaching volume ${volume.metadata.name} from node ${nodeName}`,
    async work(controller, signal) {
      await controller.unpublish?.(driverVolumeOf(volume), nodeName, signal);
      return [dropFinalizer(attachment)];
    },
  };
  return attempt(call, attachment, world, storage);
}

function listOn(node: Node, name: string, isAttached: boolean): Action[] {
  if (isAttachedTo(node, name) === isAttached) return [];
  const others = node.status?.volumesAttached?.filter((other) => other.name !== name) ?? [];
  const volumesAttached = isAttached ? [...others, { name, devicePath: "" }] : others;
  return [update(Node, { ...node, status: { ...node.status, volumesAttached } }, "status")];
}

function dropFinalizer(attachment: VolumeAttachment): Action {
  const finalizers = attachment.metadata.finalizers?.filter((name) => name !== DETACH_FINALIZER);
  return update(VolumeAttachment, { ...attachment, metadata: { ...attachment.metadata, finalizers } });
}
