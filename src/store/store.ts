import type { DeletionRecord } from "../model/deletion.ts";
import type { KubeObject } from "../model/object.ts";

export interface Location {
  /** A resource's qualified name, such as `deployments.apps`. */
  readonly collection: string;
  /** From `keyOf`. */
  readonly key: string;
}

export interface Write extends Location {
  /** The write happens only if this is the revision of the stored object, or with 0 only if there is none. */
  readonly expectedRevision: number;
  /** What to store, or undefined to remove the object. Its own resource version is ignored. */
  readonly object: KubeObject | undefined;
  /** Stored in the same transaction, or not at all. See `mergeRecords` for a second record about the same object. */
  readonly record?: DeletionRecord;
}

export interface Change extends Location {
  readonly revision: number;
  /** With the revision as its resource version. Undefined for a removal. */
  readonly object: KubeObject | undefined;
  /** About how large the object is, or was, as JSON. */
  readonly sizeBytes: number;
}

export interface Snapshot {
  readonly revision: number;
  readonly objects: Iterable<Location & { readonly object: KubeObject }>;
}

export interface RecordQuery {
  /** The empty string for objects outside any namespace. */
  readonly namespace: string;
  readonly resource?: string;
  readonly name?: string;
}

/**
 * Durable objects under one rising revision. Reads are served from memory by the WatchCache, which follows the store.
 * `store.suite.ts` holds every implementation to these guarantees.
 */
export interface Store {
  /** Gives all objects at one revision. The listener then gets each later change once, in order, in batches. */
  follow(listener: (changes: readonly Change[]) => void): Promise<Snapshot>;
  /**
   * Resolves to the write's revision only once the write would survive a power cut, and every follower has had it.
   * Rejects with a RevisionConflict, having changed nothing, if the expected revision is not the stored one.
   */
  write(write: Write): Promise<number>;
  /** The records that are within `RECORD_BOUNDS`, newest first. */
  deletionRecords(query: RecordQuery): Promise<DeletionRecord[]>;
  /** Finishes the writes that were begun. */
  close(): Promise<void>;
}

export class RevisionConflict extends Error {
  override readonly name = "RevisionConflict";
}

export function atRevision(object: KubeObject, revision: number): KubeObject {
  return { ...object, metadata: { ...object.metadata, resourceVersion: String(revision) } };
}
