import type { ServedResource } from "../client/discovery.ts";
import type { KubeObject, ObjectKey, Resource } from "../model/object.ts";
import type { Profile } from "../model/profile.ts";
import type { Index, ReadonlyTable } from "../model/table.ts";
import type { Action } from "./controller.ts";

/**
 * All that a decision may know. Each read is a subscription: when its result would change, the subject is decided again.
 * `where` narrows both the result and the subscription. A kind is first watched when a decision first reads it; that
 * decision is abandoned by an exception, which must not be caught, and made again once the kind is loaded.
 */
export interface World {
  readonly nowMs: number;
  readonly profile: Profile;
  /**
   * Set when an action has just failed. The subject is then decided once more, only for its status and its wait, so that
   * it can report the failure and read what would clear it. Unless that decision has a wait, the failure becomes one.
   */
  readonly failure?: Failure;

  get<T extends KubeObject>(resource: Resource<T>, key: ObjectKey): T | undefined;
  /** The objects in one namespace, or with undefined in all. */
  list<T extends KubeObject>(resource: Resource<T>, namespace?: string, where?: (item: T) => boolean): readonly T[];
  /** The objects whose controller is `owner`. */
  controlled<T extends KubeObject>(resource: Resource<T>, owner: KubeObject): readonly T[];
  lookup<T extends KubeObject>(
    resource: Resource<T>,
    index: Index<NoInfer<T>>,
    value: string,
    where?: (item: T) => boolean,
  ): readonly T[];

  /** Every kind that the API serves now, in its preferred version. */
  kinds(): readonly ServedResource[];
  /** Why a kind cannot be read, such as its API being down. Ask before reading a kind that may be broken. */
  problemWith(resource: Resource): string | undefined;

  /** Reads from a table that is not the API's, such as what a node knows of its own containers. */
  read<V>(table: ReadonlyTable<V>, key: string): V | undefined;
  search<V>(table: ReadonlyTable<V>, index: Index<V>, value: string, where?: (item: V) => boolean): readonly V[];
}

export interface Failure {
  readonly action: Action<unknown>;
  readonly error: unknown;
  readonly message: string;
  readonly retryAtMs: number;
}
