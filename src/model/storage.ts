// What the controllers, the scheduler and the nodes all need to know of claims and volumes.
import { createHash } from "node:crypto";
import type { Node, PersistentVolume, PersistentVolumeClaim, Pod, Volume } from "./generated/core-v1.ts";
import type { VolumeAttachment } from "./generated/storage-v1.ts";
import type { KubeObject } from "./object.ts";
import { matchesNodeTerm } from "./placement.ts";
import type { Index } from "./table.ts";

export const DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class";
export const DEFAULT_CLASS_MARKS = [DEFAULT_CLASS, "storageclass.beta.kubernetes.io/is-default-class"];
export const CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class";
export const BIND_COMPLETED = "pv.kubernetes.io/bind-completed";
export const BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller";
export const PROVISIONED_BY = "pv.kubernetes.io/provisioned-by";
export const SELECTED_NODE = "volume.kubernetes.io/selected-node";
export const NO_PROVISIONER = "kubernetes.io/no-provisioner";
/** The condition of a pod that says why a volume is not attached to its node. */
export const VOLUME_WAITING = "VolumeWaiting";
/** The condition of a pod for which the claim of an ephemeral volume cannot be made. */
export const CLAIM_WAITING = "ClaimWaiting";

export function isOwnDriver(name: string | undefined): boolean {
  return name?.endsWith(".underway.dev") ?? false;
}

/** Undefined if the object says nothing of a class, and empty if it asks for none. */
export function classNameOf({ metadata, spec }: PersistentVolume | PersistentVolumeClaim): string | undefined {
  return metadata.annotations?.[CLASS_ANNOTATION] ?? spec.storageClassName;
}

/** Of several classes marked as the default, the newest; of those, the first by name. */
export function defaultAmong(classes: readonly KubeObject[], marks: readonly string[]): string | undefined {
  return classes
    .map(({ metadata }) => metadata)
    .filter(({ annotations }) => marks.some((mark) => annotations?.[mark] === "true"))
    .toSorted(
      (a, b) => Date.parse(b.creationTimestamp) - Date.parse(a.creationTimestamp) || (a.name < b.name ? -1 : 1),
    )[0]?.name;
}

export function claimNameOf(pod: Pod, { name, ephemeral, persistentVolumeClaim }: Volume): string | undefined {
  return ephemeral ? `${pod.metadata.name}-${name}` : persistentVolumeClaim?.claimName;
}

export function isClaimBound({ metadata, spec }: PersistentVolumeClaim): boolean {
  return !!spec.volumeName && metadata.annotations?.[BIND_COMPLETED] !== undefined;
}

/** A reference with no UID is an administrator's, and reserves the volume for whichever claim has that name. */
export function isReservedFor({ spec: { claimRef } }: PersistentVolume, { metadata }: PersistentVolumeClaim): boolean {
  if (claimRef?.name !== metadata.name || claimRef.namespace !== metadata.namespace) return false;
  return !claimRef.uid || claimRef.uid === metadata.uid;
}

export function isReachableFrom(volume: PersistentVolume, node: Node): boolean {
  return volume.spec.nodeAffinity?.required?.nodeSelectorTerms.some((term) => matchesNodeTerm(term, node)) ?? true;
}

/** A CSI volume's name in a Node's `volumesInUse` and `volumesAttached`. */
export function uniqueNameOf({ spec: { csi } }: PersistentVolume): string {
  return `kubernetes.io/csi/${csi?.driver}^${csi?.volumeHandle}`;
}

/** The same as upstream's. */
export function attachmentNameOf({ spec: { csi } }: PersistentVolume, nodeName: string): string {
  return `csi-${createHash("sha256").update(`${csi?.volumeHandle}${csi?.driver}${nodeName}`).digest("hex")}`;
}

export function isAttachedTo(node: Node | undefined, uniqueName: string): boolean {
  return node?.status?.volumesAttached?.some(({ name }) => name === uniqueName) ?? false;
}

export function isInUseOn(node: Node | undefined, uniqueName: string): boolean {
  return node?.status?.volumesInUse?.includes(uniqueName) ?? false;
}

/**
 * How a node is asked to delete a volume's data, and how it answers: in an annotation of its Node, whose key ends in the
 * volume's UID. A node watches that object anyway, and so needs no further rights.
 */
export interface Erasure {
  readonly driver: string;
  readonly handle: string;
  readonly isDone?: boolean;
  readonly problem?: string;
}

const ERASURE_PREFIX = "erase.underway.dev/";

/** By the volume's UID. */
export function erasuresOf(node: Node): Map<string, Erasure> {
  const erasures = new Map<string, Erasure>();
  for (const [key, text] of Object.entries(node.metadata.annotations ?? {})) {
    const erasure = key.startsWith(ERASURE_PREFIX) && parseErasure(text);
    if (erasure) erasures.set(key.slice(ERASURE_PREFIX.length), erasure);
  }
  return erasures;
}

export function erasureOf(node: Node, volumeUid: string): Erasure | undefined {
  const text = node.metadata.annotations?.[ERASURE_PREFIX + volumeUid];
  return text === undefined ? undefined : parseErasure(text);
}

function parseErasure(text: string): Erasure | undefined {
  try {
    const erasure = JSON.parse(text) as Erasure;
    return typeof erasure.driver === "string" && typeof erasure.handle === "string" ? erasure : undefined;
  } catch {
    return undefined;
  }
}

/** A merge patch for the Node. Without an erasure it withdraws one. */
export function erasurePatch(volumeUid: string, erasure?: Erasure): object {
  return { metadata: { annotations: { [ERASURE_PREFIX + volumeUid]: erasure ? JSON.stringify(erasure) : null } } };
}

/** By the name of their PersistentVolume. */
export const attachmentsByVolume: Index<VolumeAttachment> = ({ spec }) => [spec.source.persistentVolumeName ?? ""];
