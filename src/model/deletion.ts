import type { KubeObject, Reference, Resource } from "./object.ts";

/** Why an object is being deleted, in the words of whoever asks. */
export interface DeletionCause {
  /** One word, such as `ScaleDown` or `OwnerDeleted`. */
  readonly reason: string;
  readonly message: string;
  /** The object whose change or deletion led to this one. */
  readonly causedBy?: Reference;
}

/** The request header that carries a DeletionCause, as URI-encoded JSON. Other API servers ignore it. */
export const DELETION_CAUSE_HEADER = "underway-deletion-cause";

/** What remains of an object after its deletion. It is stored in the same transaction. */
export interface DeletionRecord {
  readonly object: Reference & { readonly uid: string };
  /** The group and plural name, such as `deployments.apps`. The right to read that is the right to read this. */
  readonly resource: string;
  /** Who first asked. Whoever merely completes the deletion, such as a node, does not replace them. */
  readonly requestedBy: string;
  readonly requestedAt: string;
  readonly cause: DeletionCause;
  /** What had already ended it before anybody deleted it, as when a node under pressure fails a pod. */
  readonly endedBy?: DeletionCause;
  /** Absent while finalizers or a grace period keep the object. */
  readonly removedAt?: string;
  readonly removedBy?: string;
  /** The last finalizers, if `removedBy` let the object go by taking them away. */
  readonly removedFinalizers?: readonly string[];
  /** Tells its namespace from a later one of the same name, whose members have no right to the record. */
  readonly namespaceUid?: string;
  /** Set if its namespace was being deleted by then. */
  readonly namespaceWasTerminating?: true;
  /** The object as it last was, without secrets. */
  readonly lastState: KubeObject;
}

/** A record as the API serves it. Its labels are those of the deleted object. */
export type ServedDeletionRecord = KubeObject & DeletionRecord;

export const DeletionRecord: Resource<ServedDeletionRecord> = {
  group: "underway.dev",
  version: "v1",
  kind: "DeletionRecord",
  plural: "deletionrecords",
  namespaced: true,
};

/** The records of objects outside any namespace, and of Namespaces themselves. */
export const ClusterDeletionRecord: Resource<ServedDeletionRecord> = {
  ...DeletionRecord,
  kind: "ClusterDeletionRecord",
  plural: "clusterdeletionrecords",
  namespaced: false,
};
