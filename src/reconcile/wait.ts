import type { ObjectKey, Resource } from "../model/object.ts";
import type { Notice } from "./controller.ts";

/** Why an object has not reached its spec. */
export interface Wait {
  /** One word, such as `ConfigMapMissing`. */
  readonly reason: string;
  /** A sentence that names what is awaited. Each new wording costs a write, so give times, not countdowns. */
  readonly message: string;
  /** The objects awaited, which need not exist yet. A change to any of them ends the wait's sleep. */
  readonly on: readonly Awaited[];
  /** When the wait ends by itself, in a retry, a time-out or a forced step. The subject is decided again then. */
  readonly deadlineMs?: number;
  /** It may well end by itself, so its Event is no Warning even where the kind has no conditions. */
  readonly isRoutine?: boolean;
  /** In a wait that answers `world.failure`: an Event to record for that failure. */
  readonly failureEvent?: Notice;
}

export interface Awaited extends ObjectKey {
  readonly resource: Resource;
}

export function awaiting(resource: Resource, { namespace, name }: ObjectKey): Awaited {
  return { resource, namespace, name };
}

/** The condition that says what an object waits for. An object that waits for nothing does not have it. */
export const WAITING = "Waiting";

/** Most waits end sooner than this and are never published. The rest are, well within the promised 5 s. */
export const PUBLISH_WAIT_AFTER_MS = 2000;
