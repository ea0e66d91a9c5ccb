// What the checkers are shown of a cluster, simulated or real. They do no I/O, and share no code with what they check.
import type { DeletionRecord } from "../../src/model/deletion.ts";
import type { KubeObject } from "../../src/model/object.ts";

export interface View {
  /** By the observer's clock. No checker compares it with a time in an object. */
  readonly nowMs: number;
  /** The API's objects of a collection, such as `pods` or `deployments.apps`. */
  list(collection: string): readonly KubeObject[];
  /** The containers whose processes exist, whatever the API says. */
  readonly containers: readonly { node: string; podUid: string }[];
  /** The nodes that can write to a volume now, by its CSI handle. */
  readonly writers: readonly { node: string; handle: string }[];
  /** For how long no fault has touched the server, its watches, or the node if one is named. Hangs do not count. */
  calmMs(node?: string): number;
}

/** A stored write. `record` is the object's deletion record after it. */
export interface Change {
  readonly collection: string;
  readonly old?: KubeObject;
  readonly object?: KubeObject;
  readonly record?: DeletionRecord;
}

/** Each call returns the violations that it finds, as sentences. A checker may remember earlier calls. */
export interface Checker {
  readonly promise: string;
  /** At every step, or as often as the observer can look. */
  look?(view: View): string[];
  /** For every write, in order. */
  changed?(change: Change, view: View): string[];
}

export const nameOf = ({ kind, metadata }) =>
  `${kind} ${[metadata.namespace, metadata.name].filter(Boolean).join("/")}`;
export const isLeaving = ({ metadata }) => !!metadata.deletionTimestamp;
export const isFinished = (pod) => ["Succeeded", "Failed"].includes(pod.status?.phase);
export const conditionsOf = (object) => object.status?.conditions ?? [];
export const isReady = (object) =>
  conditionsOf(object).some(({ type, status }) => type === "Ready" && status === "True");
export const claimsOf = (pod) =>
  (pod.spec.volumes ?? []).flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []);
export const ownerOf = ({ metadata }) => metadata.ownerReferences?.find(({ controller }) => controller);

export function find(view: View, collection: string, name: string, namespace: string | undefined = undefined) {
  return view.list(collection).find(({ metadata }) => metadata.name === name && metadata.namespace === namespace);
}

/** Something that may be so for a while, but no longer than its limit. */
export interface Suspect {
  readonly key: string;
  readonly limitMs: number;
  /** Time counts only while this node is calm too. */
  readonly node?: string;
  readonly complaint: string;
}

/** A `look` that reports what has been suspect at every look for longer than its limit. */
export function outlasting(suspects: (view: View) => Iterable<Suspect>): Checker["look"] {
  let sinceMs = new Map<string, number>();
  return (view) => {
    const current = [...suspects(view)];
    sinceMs = new Map(current.map(({ key }) => [key, sinceMs.get(key) ?? view.nowMs]));
    return current
      .filter(({ key, node, limitMs }) => Math.min(view.nowMs - sinceMs.get(key), view.calmMs(node)) > limitMs)
      .map(({ complaint, limitMs }) => `${complaint}, for over ${limitMs / 1000} s`);
  };
}
