import type { KubeObject, Reference, Resource } from "./object.ts";

export interface WaitFacts {
  /** What waits. */
  readonly object: Reference;
  /** Its plural name and group, such as `deployments.apps`. */
  readonly resource: string;
  /** `Waiting`, or one such as `VolumeWaiting` where several controllers decide about the object. */
  readonly condition: string;
  readonly reason: string;
  readonly message: string;
}

/** Its creation time is when the wait was first shown. */
export type ServedWait = KubeObject & WaitFacts;

/** Every wait that is shown at present: a view of the objects' conditions, and of the reports. */
export const Waits: Resource<ServedWait> = {
  group: "underway.dev",
  version: "v1",
  kind: "Wait",
  plural: "waits",
  namespaced: true,
};

/** Stands in for the condition of an object whose kind has none. It lies in no namespace, and so holds up none. */
export const WaitReport: Resource<ServedWait> = {
  group: "underway.dev",
  version: "v1",
  kind: "WaitReport",
  plural: "waitreports",
  namespaced: false,
};
