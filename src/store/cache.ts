import type { Clock } from "../model/clock.ts";
import type { Log } from "../model/log.ts";
import type { KubeObject } from "../model/object.ts";
import { Sharing } from "../model/sharing.ts";
import { everything, type Index, type ReadonlyTable, type Scope, Table } from "../model/table.ts";
import type { Change, Store } from "./store.ts";

/** How far back a watch can resume and a paged list can continue. Whichever bound is met first applies. */
export const HISTORY_BOUNDS = { ageMs: 5 * 60_000, bytes: 24 * 2 ** 20 } as const;

/** A change, with the object as it was before. */
export interface Transition extends Change {
  readonly old: KubeObject | undefined;
  readonly atMs: number;
}

type Listener = (transition: Transition) => void;

const WHOLE: Scope<KubeObject> = { index: everything, value: "" };

interface Collection {
  readonly table: Table<KubeObject>;
  readonly sharing: Sharing;
  /** By scope, so that a change costs nothing for the watchers of other nodes and namespaces. */
  readonly listeners: Map<Index<KubeObject>, Map<string, Set<Listener>>>;
  /** Every change to this collection after this revision is still in the history. */
  completeAfter: number;
}

/** All stored objects in memory, frozen and shared by every reader, and the recent history of their changes. */
export class WatchCache {
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #collections = new Map<string, Collection>();
  /** By rising revision. */
  #history: Transition[] = [];
  #historyBytes = 0;
  #loadedRevision = 0;
  #revision = 0;

  private constructor(clock: Clock, log: Log) {
    this.#clock = clock;
    this.#log = log;
  }

  static async load(store: Store, { clock, log }: { clock: Clock; log: Log }): Promise<WatchCache> {
    const cache = new WatchCache(clock, log);
    const { revision, objects } = await store.follow((changes) => cache.#apply(changes));
    cache.#loadedRevision = cache.#revision = revision;
    for (const { collection, key, object } of objects) {
      const { table, sharing } = cache.#collection(collection);
      table.set(key, sharing.freeze(object));
    }
    return cache;
  }

  get revision(): number {
    return this.#revision;
  }

  table(collection: string): ReadonlyTable<KubeObject> {
    return this.#collection(collection).table;
  }

  /** The changes to a collection after a revision, or undefined if some of them have been compacted away. */
  since(collection: string, revision: number): Transition[] | undefined {
    if (revision < this.#collection(collection).completeAfter) return undefined;
    const first = this.#history.findLastIndex((transition) => transition.revision <= revision) + 1;
    return this.#history.slice(first).filter((transition) => transition.collection === collection);
  }

  /** The oldest revision from which `since` can answer. */
  oldestRevision(collection: string): number {
    return this.#collection(collection).completeAfter;
  }

  /**
   * Calls back with each change from now on to an object that is, or was until then, within the scope. Returns a function
   * that ends the subscription.
   */
  subscribe(collection: string, listener: Listener, { index, value }: Scope<KubeObject> = WHOLE): () => void {
    const { listeners } = this.#collection(collection);
    const byValue = listeners.get(index) ?? new Map<string, Set<Listener>>();
    const peers = byValue.get(value) ?? new Set<Listener>();
    listeners.set(index, byValue.set(value, peers.add(listener)));
    return () => void (peers.delete(listener) && peers.size === 0 && byValue.delete(value));
  }

  #collection(name: string): Collection {
    let collection = this.#collections.get(name);
    if (!collection) {
      collection = {
        table: new Table(),
        sharing: new Sharing(),
        listeners: new Map(),
        completeAfter: this.#loadedRevision,
      };
      this.#collections.set(name, collection);
    }
    return collection;
  }

  #apply(changes: readonly Change[]): void {
    const atMs = this.#clock.nowMs();
    for (const change of changes) {
      const { table, sharing, listeners } = this.#collection(change.collection);
      const transition = { ...change, old: table.get(change.key), atMs };
      this.#revision = change.revision;
      this.#history.push(transition);
      this.#historyBytes += change.sizeBytes;
      try {
        table.set(change.key, change.object && sharing.freeze(change.object, transition.old));
      } catch (error) {
        // The object is in the table by now. A subscriber's bug must not keep the change from the watchers too.
        this.#log.error("a subscriber to the cache failed", {
          collection: change.collection,
          error: error instanceof Error ? error.stack : error,
        });
      }
      tell(listeners, transition);
    }
    this.#compact(atMs);
  }

  /** Cuts back to three quarters of the bounds, so that the array is not copied for every change. */
  #compact(nowMs: number): void {
    const exceeds = ({ atMs }: Transition, share: number): boolean =>
      this.#historyBytes > HISTORY_BOUNDS.bytes * share || nowMs - atMs > HISTORY_BOUNDS.ageMs * share;
    if (!this.#history[0] || !exceeds(this.#history[0], 1)) return;
    let dropped = 0;
    for (const oldest of this.#history) {
      if (!exceeds(oldest, 0.75)) break;
      this.#collection(oldest.collection).completeAfter = oldest.revision;
      this.#historyBytes -= oldest.sizeBytes;
      dropped++;
    }
    this.#history = this.#history.slice(dropped);
  }
}

function tell(listeners: Collection["listeners"], transition: Transition): void {
  const { object, old } = transition;
  for (const [index, byValue] of listeners) {
    const values = new Set([...(object ? index(object) : []), ...(old ? index(old) : [])]);
    for (const value of values) for (const listener of byValue.get(value) ?? []) listener(transition);
  }
}
