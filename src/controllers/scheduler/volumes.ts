// A pod's claims as the scheduler sees them. A node and the volumes of all its unbound claims are chosen together.
import { type Node, PersistentVolume, PersistentVolumeClaim, type Pod } from "../../model/generated/core-v1.ts";
import { StorageClass } from "../../model/generated/storage-v1.ts";
import { controllerOf, isBeingDeleted, keyOf } from "../../model/object.ts";
import { claimsOf } from "../../model/pod.ts";
import { unitsOf } from "../../model/quantity.ts";
import {
  claimNameOf,
  classNameOf,
  isClaimBound,
  isOwnDriver,
  isReachableFrom,
  NO_PROVISIONER,
  SELECTED_NODE,
} from "../../model/storage.ts";
import { patch } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import { by } from "../lists.ts";
import { freeVolumes, isInTopology, type Reader, requestOf, reserve, reservedVolume } from "../volumes/matching.ts";

/** Why the pod can go on no node at all for now, in upstream's words. */
export function claimProblemOf(pod: Pod, world: Reader): string | undefined {
  for (const volume of pod.spec.volumes ?? []) {
    const name = claimNameOf(pod, volume);
    if (name === undefined) continue;
    const claim = world.get(PersistentVolumeClaim, { namespace: pod.metadata.namespace, name });
    const named = `persistentvolumeclaim "${name}"`;
    if (!claim)
      return volume.ephemeral ? `waiting for ephemeral volume controller to create the ${named}` : `${named} not found`;
    if (claim.status?.phase === "Lost")
      return `${named} bound to non-existent persistentvolume "${claim.spec.volumeName}"`;
    if (isBeingDeleted(claim)) return `${named} is being deleted`;
    if (volume.ephemeral && controllerOf(claim)?.uid !== pod.metadata.uid)
      return `PVC ${keyOf(claim.metadata)} was not created for pod ${keyOf(pod.metadata)} (pod is not owner)`;
    if (isClaimBound(claim)) continue;
    if (claim.spec.volumeName || classOf(claim, world)?.volumeBindingMode !== "WaitForFirstConsumer")
      return "pod has unbound immediate PersistentVolumeClaims";
  }
  return undefined;
}

export function claimsUsedBy(pod: Pod, world: Reader): PersistentVolumeClaim[] {
  const { namespace } = pod.metadata;
  return [...new Set(claimsOf(pod))].flatMap((name) => world.get(PersistentVolumeClaim, { namespace, name }) ?? []);
}

export function volumeOf({ spec }: PersistentVolumeClaim, world: Reader): PersistentVolume | undefined {
  return spec.volumeName ? world.get(PersistentVolume, { name: spec.volumeName }) : undefined;
}

export function classOf(claim: PersistentVolumeClaim, world: Reader): StorageClass | undefined {
  const name = classNameOf(claim);
  return name ? world.get(StorageClass, { name }) : undefined;
}

export interface VolumeChoice {
  /** They tie the claims to the node, and come before the pod's binding. */
  readonly actions: readonly Action[];
  /** The claims of other parties' provisioners, which may yet turn the node down. The pod is not bound before they are. */
  readonly awaited: readonly PersistentVolumeClaim[];
}

/** Returns a function that finds each unbound claim a volume on a node, or undefined if one of them can have none. */
export function volumeChooser(
  claims: readonly PersistentVolumeClaim[],
  world: Reader,
): (node: Node) => VolumeChoice | undefined {
  const wants = claims
    .filter((claim) => !isClaimBound(claim))
    .toSorted(by((claim) => unitsOf(requestOf(claim))))
    .map((claim) => {
      const selected = claim.metadata.annotations?.[SELECTED_NODE];
      const reserved = reservedVolume(claim, world);
      const free = reserved || selected ? [] : freeVolumes(claim, world);
      return { claim, selected, reserved, free, storageClass: classOf(claim, world) };
    });
  return (node) => {
    const { name } = node.metadata;
    const taken = new Set<PersistentVolume>();
    const actions: Action[] = [];
    const awaited: PersistentVolumeClaim[] = [];
    for (const { claim, selected, reserved, free, storageClass } of wants) {
      if (reserved && !isReachableFrom(reserved, node)) return undefined;
      if (reserved) continue;
      const volume = free.find((each) => !taken.has(each) && isReachableFrom(each, node));
      if (volume) {
        taken.add(volume);
        actions.push(reserve(volume, claim));
        continue;
      }
      if (!storageClass || storageClass.provisioner === NO_PROVISIONER) return undefined;
      if ((selected ?? name) !== name || !isInTopology(storageClass, node)) return undefined;
      const metadata = { resourceVersion: claim.metadata.resourceVersion, annotations: { [SELECTED_NODE]: name } };
      if (!selected) actions.push(patch(PersistentVolumeClaim, claim, { metadata }));
      if (!isOwnDriver(storageClass.provisioner)) awaited.push(claim);
    }
    return { actions, awaited };
  };
}
