import type { KubeObject, Resource } from "../../model/object.ts";
import type { ApiContext } from "../context.ts";
import type { User } from "../user.ts";

export interface AdmissionRequest {
  readonly operation: "CREATE" | "UPDATE" | "DELETE" | "CONNECT";
  readonly resource: Resource;
  readonly subresource?: string;
  readonly namespace?: string;
  /** Empty while an object with only a `generateName` is being mutated. */
  readonly name: string;
  /**
   * What was sent, with its defaults: for a subresource that may be a Scale or an Eviction, for CONNECT the options, and
   * for DELETE nothing. `mutate` may change it in place or replace it.
   */
  object?: KubeObject;
  /** Set by a `mutate` whose change the others must see, as when a webhook adds a container. They all run once more. */
  needsSecondRound?: boolean;
  readonly oldObject?: KubeObject;
  /** CreateOptions, UpdateOptions or DeleteOptions. */
  readonly options: Readonly<Record<string, unknown>>;
  readonly user: User;
  readonly dryRun: boolean;
  readonly signal: AbortSignal;
  warn(message: string): void;
  /** Adds a note to the request's entry in the audit log. */
  annotate(key: string, value: string): void;
  /** Runs once the request has been stored or has failed, for a plugin that holds something back meanwhile. */
  whenSettled(callback: (stored: boolean) => void): void;
  /** For a plugin that has counted stored objects: if another server writes under this name first, the attempt starts again. */
  guard(name: string): void;
}

/** Every `mutate` runs before the kind's own validation, and every `validate` after it. Either refuses by throwing. */
export interface AdmissionPlugin {
  readonly name: string;
  mutate?(request: AdmissionRequest, context: ApiContext): void | Promise<void>;
  validate?(request: AdmissionRequest, context: ApiContext): void | Promise<void>;
}
