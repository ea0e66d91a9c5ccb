import type { ServedResource } from "../client/discovery.ts";
import { STATE } from "../client/informer.ts";
import { KINDS, type Informers } from "../client/informers.ts";
import { keyOf, type KubeObject, type Resource } from "../model/object.ts";
import type { Profile } from "../model/profile.ts";
import type { ReadonlyTable } from "../model/table.ts";
import { TableWorld } from "./table-world.ts";
import type { Awaited } from "./wait.ts";
import type { Failure } from "./world.ts";

/** Abandons a decision that read a kind which is not loaded yet. That read is noted, so its loading wakes the subject. */
export const NOT_LOADED = new Error("a kind that the decision reads is not loaded yet");

/** The world as the shared informers show it. */
export class LiveWorld extends TableWorld {
  readonly #informers: Informers;

  constructor(informers: Informers, nowMs: number, profile: Profile, failure: Failure | undefined) {
    super(nowMs, profile, failure);
    this.#informers = informers;
  }

  protected tableOf<T extends KubeObject>(resource: Resource<T>): ReadonlyTable<T> {
    const informer = this.#informers.of(resource);
    if (informer.isKnown) return informer.table;
    this.read(informer.states, STATE);
    throw NOT_LOADED;
  }

  kinds(): readonly ServedResource[] {
    const kinds = this.read(this.#informers.kinds, KINDS);
    if (!kinds) throw NOT_LOADED;
    return kinds;
  }

  problemWith(resource: Resource): string | undefined {
    const state = this.read(this.#informers.of(resource).states, STATE);
    if (!state?.loaded && !state?.problem) throw NOT_LOADED;
    return state.problem;
  }

  /** Depends on an awaited object. A controller with subjects of its own may not watch whole kinds, and starts no informer. */
  await({ resource, ...key }: Awaited, mayStartInformer: boolean): void {
    const informer = mayStartInformer ? this.#informers.of(resource) : this.#informers.started(resource);
    if (informer) this.read(informer.table, resource.namespaced ? keyOf(key) : key.name);
  }
}
