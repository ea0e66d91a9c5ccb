import type { Node, PersistentVolume, PersistentVolumeClaim } from "../../model/generated/core-v1.ts";
import type { ObjectKey } from "../../model/object.ts";
import type { Index, ReadonlyTable } from "../../model/table.ts";
import type { Driver, DriverVolume, Staging } from "../../storage/driver.ts";
import type { Input } from "../environment/inputs.ts";
import type { FileType } from "../volumes/volumes.ts";

/** A claim, with its volume once it is bound, and with what is at the volume's path if it has one. */
export interface Claimed {
  readonly claim: PersistentVolumeClaim;
  readonly volume?: Input<PersistentVolume>;
  readonly found?: Input<FileType>;
}

/** What a pod's claims depend on. */
export interface ClaimInputs {
  claim(name: string): Input<Claimed>;
  ownNode(): Node | undefined;
  driver(name: string): Driver | undefined;
  /** The UIDs of the pods that have the volume here. */
  usersOf(uniqueName: string): readonly string[];
}

/** A driver's volume, as a pod asks for it. */
export interface StageRequest {
  readonly claim?: ObjectKey;
  readonly volumeName: string;
  readonly uniqueName: string;
  readonly driver: string;
  readonly volume: DriverVolume;
  /** The name of its VolumeAttachment, if it needs one. */
  readonly attachment?: string;
  readonly isSolePod: boolean;
  /** Set while the claim waits for a node to grow the file system. */
  readonly expansion?: { readonly claim: ObjectKey; readonly uid: string; readonly size: string };
}

/** A volume that may be mounted on this node. It is on disk, with all that an unmount needs, until it surely is not. */
export interface Staged {
  /** Names it in metrics. */
  readonly claim?: ObjectKey;
  readonly volumeName: string;
  readonly uniqueName: string;
  readonly driver: string;
  /** Set before the driver is first called. */
  readonly staging?: Staging;
  /** Pod UIDs. With none, the volume is being unmounted. */
  readonly users: readonly string[];
  readonly lastUser?: string;
  /** Why the latest unmount failed. */
  readonly problem?: string;
}

/** Finds the volumes that a pod has left and that are not unmounted yet. */
export const byLeaver: Index<Staged> = ({ users, lastUser }) => (users.length === 0 && lastUser ? [lastUser] : []);

/** The drivers' volumes on one node. */
export interface Stager {
  /** By unique name. */
  readonly staged: ReadonlyTable<Staged>;
  /** Resolves to the directory of the volume's files. */
  acquire(podUid: string, request: StageRequest, signal: AbortSignal): Promise<string>;
  /**
   * For a pod that cannot be killed: unmounts those of its volumes that hang and that only such pods use, and resolves
   * to their names. They stay in use until `release`.
   */
  cutOff(podUid: string, signal: AbortSignal): Promise<string[]>;
  /** Begins to unmount what no other pod uses. */
  release(podUid: string): void;
}
