// From a pod's claim to what its node has to mount, or to the reason why it cannot yet.
import { findCondition } from "../../model/conditions.ts";
import {
  type HostPathVolumeSource,
  PersistentVolume,
  PersistentVolumeClaim,
  type Pod,
  type Volume,
} from "../../model/generated/core-v1.ts";
import { VolumeAttachment } from "../../model/generated/storage-v1.ts";
import { controllerOf } from "../../model/object.ts";
import {
  attachmentNameOf,
  claimNameOf,
  isAttachedTo,
  isReachableFrom,
  isReservedFor,
  uniqueNameOf,
  VOLUME_WAITING,
} from "../../model/storage.ts";
import { awaiting, WAITING } from "../../reconcile/wait.ts";
import { driverVolumeOf, needsAttaching } from "../../storage/volume.ts";
import { Blocked, type Input, LOADING, present } from "../environment/inputs.ts";
import type { ClaimContent, FileType, HostContent } from "../volumes/volumes.ts";
import type { ClaimInputs, StageRequest } from "./claims.ts";

type PlanHostPath = (source: HostPathVolumeSource, found: Input<FileType>) => HostContent;

export function claimContent(pod: Pod, source: Volume, inputs: ClaimInputs, planHostPath: PlanHostPath): ClaimContent {
  const key = { namespace: pod.metadata.namespace, name: claimNameOf(pod, source) ?? "" };
  const on = [awaiting(PersistentVolumeClaim, key)];
  const { claim, volume: input, found = LOADING } = present(PersistentVolumeClaim, key, inputs.claim(key.name));
  if (source.ephemeral && controllerOf(claim)?.uid !== pod.metadata.uid)
    throw new Blocked("ClaimNotOwned", `claim ${key.name} exists already, and was not created for this pod`, on);
  if (!input) {
    // Binding mostly takes a moment, which is no failure. One that lasts has a reason to pass on.
    const cause = findCondition(claim.status?.conditions, WAITING)?.message;
    if (cause) throw new Blocked("ClaimUnbound", `claim ${key.name} is not bound: ${cause}`, on);
    throw new Blocked("ClaimLoading", `claim ${key.name} is not bound yet`, on);
  }
  const volume = present(PersistentVolume, { name: claim.spec.volumeName ?? "" }, input);
  const { name } = volume.metadata;
  const { csi, hostPath, local, volumeMode } = volume.spec;
  const node = inputs.ownNode();
  if (!node) throw new Blocked("NodeLoading", "the node has not read its own object yet");
  if (!isReservedFor(volume, claim)) throw new Blocked("VolumeTaken", `volume ${name} is another claim's`, on);
  if (!isReachableFrom(volume, node))
    throw new Blocked("VolumeNodeAffinity", `the node affinity of volume ${name} excludes node ${node.metadata.name}`);
  if (volumeMode === "Block") throw new Blocked("VolumeTypeUnsupported", "this node cannot use raw block volumes");

  const readOnly = !!source.persistentVolumeClaim?.readOnly || !!csi?.readOnly;
  const { fsGroup, fsGroupChangePolicy } = pod.spec.securityContext ?? {};
  // As upstream, the host's own directories keep their owners.
  const changesGroup = fsGroup !== undefined && !readOnly && !hostPath;
  const common = {
    type: "claim",
    readOnly,
    groupChange: changesGroup ? (fsGroupChangePolicy ?? "Always") : undefined,
  } as const;
  if (hostPath) return { ...common, source: planHostPath(hostPath, found) };
  if (local) return { ...common, source: planHostPath({ path: local.path, type: "Directory" }, found) };
  return { ...common, source: stageRequest(pod, claim, volume, node.metadata.name, inputs) };
}

function stageRequest(
  pod: Pod,
  claim: PersistentVolumeClaim,
  volume: PersistentVolume,
  nodeName: string,
  inputs: ClaimInputs,
): StageRequest {
  const { metadata, spec } = volume;
  const driver = spec.csi && inputs.driver(spec.csi.driver);
  if (!driver) {
    const kind = spec.csi ? `the driver ${spec.csi.driver}` : "its type";
    throw new Blocked(
      "VolumeTypeUnsupported",
      `this node cannot mount volume ${metadata.name}: it does not have ${kind}`,
    );
  }
  const uniqueName = uniqueNameOf(volume);
  const attachment = needsAttaching(volume, driver) ? attachmentNameOf(volume, nodeName) : undefined;
  if (attachment && !isAttachedTo(inputs.ownNode(), uniqueName)) {
    const on = [awaiting(VolumeAttachment, { name: attachment })];
    const cause = findCondition(pod.status?.conditions, VOLUME_WAITING);
    if (cause?.reason && cause.message) throw new Blocked(cause.reason, cause.message, on);
    throw new Blocked("AttachmentLoading", `volume ${metadata.name} is not attached to this node yet`, on);
  }
  const isSolePod = claim.spec.accessModes?.includes("ReadWriteOncePod") ?? false;
  const other = isSolePod && inputs.usersOf(uniqueName).find((uid) => uid !== pod.metadata.uid);
  if (other)
    throw new Blocked(
      "VolumeInUse",
      `volume ${metadata.name} is ReadWriteOncePod, and the pod with UID ${other} uses it`,
    );
  const { namespace, name, uid } = claim.metadata;
  const size = spec.capacity?.["storage"];
  const isToGrow = size && claim.status?.allocatedResourceStatuses?.["storage"] === "NodeResizePending";
  return {
    claim: { namespace, name },
    volumeName: metadata.name,
    uniqueName,
    driver: driver.name,
    volume: driverVolumeOf(volume),
    attachment,
    isSolePod,
    expansion: isToGrow ? { claim: { namespace, name }, uid, size } : undefined,
  };
}
