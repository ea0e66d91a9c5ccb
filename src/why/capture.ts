// What a reader takes from a live cluster or a dump. It holds no Secret values: readers drop those as they go.
import type { DeletionRecord } from "../model/deletion.ts";
import { type KubeObject, parseApiVersion, type Reference, type Resource } from "../model/object.ts";

/** Names a kind, in any version. Every `Resource` is one. */
export type KindName<T extends KubeObject = KubeObject> = Pick<Resource<T>, "group" | "kind" | "type">;

export interface Capture {
  /** Ages count from here. */
  readonly capturedAtMs: number;
  /** Each has its `apiVersion` and `kind`, and objects of built-in kinds fit their schemas. Events are core Events. */
  readonly objects: readonly KubeObject[];
  /** The lists that were read to their end. Only in those does a missing object prove that the cluster lacked it. */
  readonly listed: readonly Listing[];
  readonly containerLogs: readonly ContainerLog[];
  readonly journal: readonly JournalLine[];
  readonly audit: readonly AuditEntry[];
  readonly deletions: readonly DeletionRecord[];
  readonly skipped: readonly Skipped[];
}

export interface Listing extends KindName {
  /** Absent: all of them. */
  readonly namespace?: string;
}

export interface ContainerLog {
  readonly namespace: string;
  readonly pod: string;
  readonly container: string;
  /** Whether it is of the run before the present one. */
  readonly isPrevious: boolean;
  /** Without timestamps. */
  readonly lastLines: readonly string[];
}

/** A line of a node's own log that tells of something which never reaches the API. */
export interface JournalLine {
  readonly topic: "unmount" | "dns" | "hostname" | "connection" | "certificate" | "sandbox";
  readonly node: string;
  readonly atMs?: number;
  readonly text: string;
  /** The file and the line number. */
  readonly source: string;
}

/** A deletion or an eviction that an audit log shows to have succeeded. */
export interface AuditEntry {
  readonly verb: "delete" | "deletecollection" | "evict";
  /** The group and plural name, such as `deployments.apps`. */
  readonly resource: string;
  readonly namespace?: string;
  /** Absent for a whole collection. */
  readonly name?: string;
  readonly user: string;
  readonly userAgent?: string;
  readonly atMs: number;
  readonly source: string;
}

/** What could not be read, and why. */
export interface Skipped {
  readonly source: string;
  readonly reason: string;
}

export function kindNameOf({ apiVersion, kind }: Pick<Reference, "apiVersion" | "kind">): KindName {
  return { group: parseApiVersion(apiVersion).group, kind };
}

export function emptyCapture(capturedAtMs: number): Capture {
  return {
    capturedAtMs,
    objects: [],
    listed: [],
    containerLogs: [],
    journal: [],
    audit: [],
    deletions: [],
    skipped: [],
  };
}

/** A later whole list has the last word on which objects exist. Events tell of the past, so they stay. */
function notListedIn(later: readonly Capture[], objects: readonly KubeObject[]): KubeObject[] {
  const keyOf = ({ group, kind }: KindName, namespace: string = ""): string => `${kind}.${group}/${namespace}`;
  const lists = new Set(later.flatMap(({ listed }) => listed.map((listing) => keyOf(listing, listing.namespace))));
  return objects.filter((object) => {
    const kind = kindNameOf(object);
    return kind.kind === "Event" || !(lists.has(keyOf(kind)) || lists.has(keyOf(kind, object.metadata.namespace)));
  });
}

/** Several captures as one, at the time of the latest. Where they hold the same object, the later one's stands. */
export function mergeCaptures(captures: readonly Capture[]): Capture {
  const inOrder = captures.toSorted((a, b) => a.capturedAtMs - b.capturedAtMs);
  return {
    capturedAtMs: inOrder.at(-1)?.capturedAtMs ?? 0,
    objects: inOrder.flatMap(({ objects }, i) => notListedIn(inOrder.slice(i + 1), objects)),
    listed: inOrder.flatMap(({ listed }) => listed),
    containerLogs: inOrder.flatMap(({ containerLogs }) => containerLogs),
    journal: inOrder.flatMap(({ journal }) => journal),
    audit: inOrder.flatMap(({ audit }) => audit),
    deletions: inOrder.flatMap(({ deletions }) => deletions),
    skipped: inOrder.flatMap(({ skipped }) => skipped),
  };
}
