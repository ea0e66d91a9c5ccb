// What a storage driver is. The calls are CSI's: a controller side in the server's process, a node side in each agent's.
//
// Every call is idempotent, after a crash at any point too, and calls about one volume do not overlap on one side. A
// failed call is made again, and its error's message is shown on the object that waits. The signal aborts at the call's
// deadline. Whatever can hang on a lost server runs in a child process, since Node's thread pool has four threads.
import type { Client } from "../client/client.ts";
import type { Clock } from "../model/clock.ts";
import type { Log } from "../model/log.ts";

export type AccessMode = "ReadWriteOnce" | "ReadWriteOncePod" | "ReadOnlyMany" | "ReadWriteMany";
export type Attributes = Readonly<Record<string, string>>;

/** A PersistentVolume as its driver sees it. Plain data: the node keeps it on disk for as long as it is staged. */
export interface DriverVolume {
  /** `spec.csi.volumeHandle`. An administrator can write any text there. */
  readonly handle: string;
  /** `spec.csi.volumeAttributes`. */
  readonly attributes: Attributes;
  readonly capacityBytes: number;
  readonly mountOptions: readonly string[];
}

export interface VolumeRequest {
  /** `pvc-<the claim's UID>`. The same name gives the same volume. */
  readonly name: string;
  readonly capacityBytes: number;
  /** Only modes that the driver has. */
  readonly accessModes: readonly AccessMode[];
  /** The StorageClass's. One that the driver does not know is an error. */
  readonly parameters: Attributes;
}

export interface ControllerDriver {
  create(request: VolumeRequest, signal: AbortSignal): Promise<Omit<DriverVolume, "mountOptions">>;
  /** Called once the volume is published to no node. */
  delete(volume: DriverVolume, signal: AbortSignal): Promise<void>;
  /** Grows the volume, published or not, to at least that size, and resolves to its new size. */
  expand(volume: DriverVolume, capacityBytes: number, signal: AbortSignal): Promise<number>;
  /** With `needsAttachment`: lets the node use the volume, and resolves to what its `stage` needs. */
  publish?(volume: DriverVolume, nodeName: string, signal: AbortSignal): Promise<Attributes>;
  /** With `unpublishFences`, once this resolves no write of that node reaches the volume, whatever the node does. */
  unpublish?(volume: DriverVolume, nodeName: string, signal: AbortSignal): Promise<void>;
}

/** One volume on one node, shared by the node's pods. */
export interface Staging {
  readonly volume: DriverVolume;
  /** An existing directory to mount on. Its parent is the driver's too, for sockets and the like, until `unstage`. */
  readonly path: string;
  /** What `publish` gave, or nothing. */
  readonly publishContext: Attributes;
}

export interface NodeDriver {
  /**
   * Makes the volume's files available for writing, and resolves to their directory: `path`, unless it needs no mount.
   * What it starts outlives the agent. A new agent calls it again, with the mount there or, after a reboot, gone.
   */
  stage(staging: Staging, signal: AbortSignal): Promise<string>;
  /**
   * Resolves only once this node can write no more and nothing of the staging is left. Needs no API and no server: if
   * the server has frozen it ends the volume's client, which also frees the killed processes that hang on the volume.
   */
  unstage(staging: Staging, signal: AbortSignal): Promise<void>;
  /**
   * With `expandsOnNode`: grows the staged file system to the volume's size. Resolves to false if that cannot be done
   * while it is mounted. Then the next `stage` does it, and this resolves to true afterwards.
   */
  expand?(staging: Staging, signal: AbortSignal): Promise<boolean>;
  /** With `boundToNode`: removes the data of a volume that is not staged. */
  delete?(handle: string, signal: AbortSignal): Promise<void>;
}

export interface Capabilities {
  readonly accessModes: readonly AccessMode[];
  /** A node uses a volume only through a VolumeAttachment, that is between `publish` and `unpublish`. */
  readonly needsAttachment: boolean;
  /** `unpublish` is a true fence, so a volume may be taken from a silent node. */
  readonly unpublishFences: boolean;
  /** The data is on the node of the first pod, which makes it in `stage`, and deletes it. */
  readonly boundToNode: boolean;
  readonly expandsOnNode: boolean;
  /** How many volumes one node can have attached. */
  readonly attachLimit?: number;
}

interface DriverEnvironment {
  /** The driver's own directory on this machine, which exists. `underway delete` removes it. */
  readonly dir: string;
  /** The address of this server or node, at which the others reach it. */
  readonly address: string;
  readonly client: Client;
  readonly clock: Clock;
  readonly log: Log;
  /** Aborts when the process stops. */
  readonly signal: AbortSignal;
}

export interface ControllerEnvironment extends DriverEnvironment {
  /** The path of the network namespace that has `address`, if this process is in another. */
  readonly networkNamespace?: string;
  /** Moves a process that serves volumes out of the server's cgroup, so that it does not end with that. */
  readonly adopt?: (pid: number) => Promise<void>;
}

export interface NodeEnvironment extends DriverEnvironment {
  readonly nodeName: string;
}

/** Each side is opened on its first use, and imports its code then: a cluster with no claims pays nothing. */
export interface Driver {
  /** As in `spec.csi.driver` and a StorageClass's `provisioner`. */
  readonly name: string;
  /** The StorageClass that every cluster starts with, if the driver needs no parameters. */
  readonly className?: string;
  readonly capabilities: Capabilities;
  openController(environment: ControllerEnvironment): Promise<ControllerDriver>;
  openNode(environment: NodeEnvironment): Promise<NodeDriver>;
}
