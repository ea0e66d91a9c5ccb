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
  readonly guards?: Guards;
}

/**
 * For a write that was decided from other objects, such as which addresses are free. Under each name stands the revision
 * that the decision saw. The write is Overtaken if another server has since written under the same name. A server
 * keeps its own writes apart by itself, so a store with one server has nothing to check.
 */
export type Guards = ReadonlyMap<string, number>;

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
  /** Only of a store that other servers write to as well, whose followers can therefore be behind. */
  readonly sharing?: Sharing;
  /** Gives all objects at one revision. The listener then gets each later change once, in order, in batches. */
  follow(listener: (changes: readonly Change[]) => void): Promise<Snapshot>;
  /**
   * Resolves to the write's revision only once the write would survive a power cut, and every follower has had it.
   * Rejects with a RevisionConflict, having changed nothing, if the expected revision is not the stored one; every
   * follower has then had the stored one. After any other failure the write may or may not have happened.
   */
  write(write: Write): Promise<number>;
  /** The records that are within `RECORD_BOUNDS`, newest first. */
  deletionRecords(query: RecordQuery): Promise<DeletionRecord[]>;
  /** The namespaces that may have records, in no order, whether or not they still exist. */
  recordedNamespaces(): Promise<string[]>;
  /** Finishes the writes that were begun. */
  close(): Promise<void>;
}

export interface Sharing {
  /** Resolves once every follower has had each write that any server acknowledged before the call. */
  catchUp(): Promise<void>;
  /** Calls back when followers can no longer be kept current. Returns a function that ends the subscription. */
  onOutage(listener: () => void): () => void;
}

/** Nothing was changed, and every follower has had the other server's write. See Guards. */
export class Overtaken extends Error {
  override readonly name = "Overtaken";
}

export class StoreUnavailable extends Error {
  override readonly name = "StoreUnavailable";
}

export class ObjectTooLarge extends Error {
  override readonly name = "ObjectTooLarge";
}

export class RevisionConflict extends Error {
  override readonly name = "RevisionConflict";
}

export function atRevision(object: KubeObject, revision: number): KubeObject {
  return { ...object, metadata: { ...object.metadata, resourceVersion: String(revision) } };
}

/** An object as it is stored: its version is kept beside it. */
export function serialized(object: KubeObject): string {
  return JSON.stringify({ ...object, metadata: { ...object.metadata, resourceVersion: undefined } });
}
