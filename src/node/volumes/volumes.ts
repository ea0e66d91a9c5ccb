import type { ServiceAccountTokenProjection, VolumeMount } from "../../model/generated/core-v1.ts";
import type { Profile } from "../../model/profile.ts";
import type { ReadonlyTable } from "../../model/table.ts";
import type { ClaimInputs, StageRequest } from "../claims/claims.ts";
import type { EnvironmentInputs, Input } from "../environment/inputs.ts";

export type FileType = "Directory" | "File" | "Socket" | "CharDevice" | "BlockDevice" | "Other";

/** All that a pod's volumes depend on. `readInputs` gives one. */
export interface VolumeInputs extends EnvironmentInputs, ClaimInputs {
  readonly profile: Profile;
  token(source: ServiceAccountTokenProjection): Input<string>;
  hostPath(path: string): Input<FileType>;
}

export interface ProjectedFile {
  /** Relative, clean, and unique in its volume. */
  readonly path: string;
  readonly content: Buffer;
  readonly mode: number;
  readonly uid?: number;
}

export interface HostContent {
  readonly type: "host";
  readonly path: string;
  readonly create?: "Directory" | "File";
}

export interface ClaimContent {
  readonly type: "claim";
  readonly source: HostContent | StageRequest;
  readonly readOnly: boolean;
  /** Set if the pod's `fsGroup` is to get the files. */
  readonly groupChange?: "Always" | "OnRootMismatch";
}

export type VolumeContent =
  | { readonly type: "disk" }
  | { readonly type: "memory"; readonly sizeBytes?: number }
  | { readonly type: "files"; readonly files: readonly ProjectedFile[] }
  | HostContent
  | ClaimContent
  /** An empty directory of the pod's own, in place of a host path that is missing. */
  | { readonly type: "standIn" };

export type PlannedVolume = VolumeContent & { readonly name: string; readonly digest: string };

export interface VolumePlan {
  readonly podUid: string;
  readonly fsGroup?: number;
  readonly volumes: readonly PlannedVolume[];
  /** Changes when, and only when, applying the plan would change something. */
  readonly digest: string;
}

/** One of a container's volume mounts, with its sub-path expanded and checked. */
export interface MountRequest {
  readonly volume: string;
  /** Set if the volume is a host path. */
  readonly hostPath?: string;
  readonly subPath?: string;
  readonly destination: string;
  readonly readOnly: boolean;
  readonly recursiveReadOnly: boolean;
  readonly propagation: NonNullable<VolumeMount["mountPropagation"]>;
}

/** A bind mount for the runtime to make. */
export interface ContainerMount extends MountRequest {
  readonly source: string;
}

/** The volumes of one node's pods. Every call is safe to repeat, after a crash too. One pod's calls must not overlap. */
export interface Volumes {
  /** By pod UID, the digest of the plan last applied by this process. A decision applies a plan whose digest differs. */
  readonly applied: ReadonlyTable<string>;
  /** Makes or updates the volumes in the plan. Those that it omits stay as they are. */
  apply(plan: VolumePlan, signal?: AbortSignal): Promise<void>;
  /** For a container about to be created. Parents come before what is mounted below them. */
  mounts(podUid: string, containerName: string, requests: readonly MountRequest[]): Promise<ContainerMount[]>;
  /** Where an emptyDir on disk is kept, for measuring it. */
  directoryOf(podUid: string, volumeName: string): string;
  /** The UIDs of the pods that have volumes here, for finding leftovers after a start. */
  podUids(): Promise<string[]>;
  /** The unmounting of persistent volumes goes on afterwards, as the Stager shows. */
  tearDown(podUid: string): Promise<void>;
}
