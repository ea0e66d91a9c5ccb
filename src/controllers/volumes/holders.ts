// Who has a claim or a volume: pods, attachments, and nodes that have not unmounted it.
import { Node, type PersistentVolume, Pod } from "../../model/generated/core-v1.ts";
import { VolumeAttachment } from "../../model/generated/storage-v1.ts";
import { isKnownDown } from "../../model/nodes.ts";
import { keyOf, type ObjectKey } from "../../model/object.ts";
import { claimsOf, isPodFinished } from "../../model/pod.ts";
import { attachmentsByVolume, uniqueNameOf } from "../../model/storage.ts";
import type { Index } from "../../model/table.ts";
import { type Awaited, awaiting } from "../../reconcile/wait.ts";
import type { Reader } from "./matching.ts";

const byClaim: Index<Pod> = (pod) =>
  isPodFinished(pod) ? [] : claimsOf(pod).map((name) => keyOf({ namespace: pod.metadata.namespace, name }));
const byVolumeInUse: Index<Node> = ({ status }) => status?.volumesInUse ?? [];

/** The unfinished pods that name the claim. */
export function podsUsing(claim: ObjectKey, world: Reader): readonly Pod[] {
  return world.lookup(Pod, byClaim, keyOf(claim));
}

export function attachmentsOf({ metadata }: PersistentVolume, world: Reader): readonly VolumeAttachment[] {
  return world.lookup(VolumeAttachment, attachmentsByVolume, metadata.name);
}

/** Of other volumes the attachments decide: a node that has been fenced off goes on reporting its mount. */
export function nodesSharing(volume: PersistentVolume, world: Reader): readonly Node[] {
  if (!volume.spec.accessModes?.some((mode) => mode.endsWith("Many"))) return [];
  return world.lookup(Node, byVolumeInUse, uniqueNameOf(volume), (node) => !isKnownDown(node));
}

/** What has yet to unmount or detach the volume. */
export function holdersOf(volume: PersistentVolume, world: Reader): Awaited[] {
  if (!volume.spec.csi) return [];
  return [
    ...attachmentsOf(volume, world).map(({ metadata }) => awaiting(VolumeAttachment, metadata)),
    ...nodesSharing(volume, world).map(({ metadata }) => awaiting(Node, metadata)),
  ];
}
