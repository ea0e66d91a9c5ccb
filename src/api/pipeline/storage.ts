import type { DeletionRecord } from "../../model/deletion.ts";
import { keyOf, qualifiedName, type KubeObject, type ObjectKey } from "../../model/object.ts";
import { statusError, storeUnavailable } from "../../model/status.ts";
import type { WatchCache } from "../../store/cache.ts";
import {
  ObjectTooLarge,
  Overtaken,
  RevisionConflict,
  StoreUnavailable,
  type Guards,
  type RecordQuery,
  type Store,
  type Write,
} from "../../store/store.ts";
import type { ApiContext } from "../context.ts";
import type { Call, Derived, Kind } from "../kind.ts";

/** The store and its cache, in terms of kinds. */
export class Storage {
  readonly cache: WatchCache;
  readonly #store: Store;
  readonly #context: ApiContext;

  constructor(store: Store, cache: WatchCache, context: ApiContext) {
    this.#store = store;
    this.cache = cache;
    this.#context = context;
  }

  /** The storage through which one request sees a derived kind. */
  derived(derived: Derived<KubeObject>, call: Call): Storage {
    const overrides: Pick<Storage, "get" | "put" | "preview" | "remove"> = {
      get: async (_kind, key) => derived.get(key, call),
      put: async (_kind, object, old) => derived.put?.(object, old, call),
      preview: async (_kind, object) => derived.put?.(object, derived.get(object.metadata, call), call),
      remove: async (_kind, old) => derived.remove?.(old, call),
    };
    return Object.assign(new Storage(this.#store, this.cache, this.#context), overrides);
  }

  /** Calls back when the cache can no longer be kept current. Returns a function that ends the subscription. */
  onOutage(listener: () => void): () => void {
    return this.#store.sharing?.onOutage(listener) ?? (() => {});
  }

  async get(kind: Kind, key: ObjectKey): Promise<KubeObject | undefined> {
    const stored = this.cache.table(collectionOf(kind)).get(keyOf(key));
    return stored && (await this.view(kind, [stored]))[0];
  }

  deletionRecords(query: RecordQuery): Promise<DeletionRecord[]> {
    return this.#store.deletionRecords(query).catch((error: unknown) => Promise.reject(asRefusal(error)));
  }

  recordedNamespaces(): Promise<string[]> {
    return this.#store.recordedNamespaces().catch((error: unknown) => Promise.reject(asRefusal(error)));
  }

  isOutdated(kind: Kind, key: ObjectKey): boolean {
    const stored = this.cache.table(collectionOf(kind)).get(keyOf(key));
    return stored !== undefined && kind.storedAs?.isOutdated?.(stored) === true;
  }

  /** Stored objects as this kind shows them. */
  view(kind: Kind, stored: readonly KubeObject[]): readonly KubeObject[] | Promise<readonly KubeObject[]> {
    return kind.storedAs && stored.length > 0 ? kind.storedAs.fromStored(stored, this.#context) : stored;
  }

  /** Stores an object in place of `old`. Resolves to it with its new version, or to undefined if `old` is no longer there. */
  async put(
    kind: Kind,
    object: KubeObject,
    old: KubeObject | undefined,
    record?: DeletionRecord,
    guards?: Guards,
  ): Promise<KubeObject | undefined> {
    const stored = kind.storedAs ? await kind.storedAs.toStored(object, this.#context) : object;
    const revision = await this.#write(kind, object.metadata, stored, old, { record, guards });
    if (revision === undefined) return undefined;
    // The answer is what a later read gives, which for a converted object need not be what was sent.
    const written = { ...stored, metadata: { ...stored.metadata, resourceVersion: String(revision) } };
    return (await this.view(kind, [written]))[0];
  }

  /** What `put` would resolve to, for a dry run. */
  async preview(kind: Kind, object: KubeObject): Promise<KubeObject | undefined> {
    return kind.storedAs ? (await this.view(kind, [await kind.storedAs.toStored(object, this.#context)]))[0] : object;
  }

  /** Resolves to the revision of the removal, or to undefined if `old` is no longer what is stored. */
  remove(kind: Kind, old: KubeObject, record: DeletionRecord | undefined): Promise<number | undefined> {
    return this.#write(kind, old.metadata, undefined, old, { record });
  }

  async #write(
    kind: Kind,
    key: ObjectKey,
    object: KubeObject | undefined,
    old: KubeObject | undefined,
    extras: Pick<Write, "record" | "guards">,
  ): Promise<number | undefined> {
    const expectedRevision = Number(old?.metadata.resourceVersion ?? 0);
    try {
      return await this.#store.write({
        collection: collectionOf(kind),
        key: keyOf(key),
        expectedRevision,
        object,
        ...extras,
      });
    } catch (error) {
      if (error instanceof RevisionConflict) return undefined;
      throw asRefusal(error);
    }
  }
}

/** A failure of the store as the API reports it. */
export function asRefusal(error: unknown): unknown {
  if (error instanceof ObjectTooLarge) return statusError("RequestEntityTooLarge", error.message);
  return error instanceof StoreUnavailable ? storeUnavailable(error.message) : error;
}

export function collectionOf(kind: Kind): string {
  return qualifiedName(kind.storedAs?.resource ?? kind.resource);
}

/** Each lost race means that another write won, so this is reached only by hundreds of writers to one object at once. */
const MOST_ATTEMPTS = 1000;

/** Repeats a read, change and write until it does not lose to another writer, which it reports by returning undefined. */
export async function untilWritten<V>(attempt: () => Promise<V | undefined>): Promise<V> {
  for (let attempts = 0; attempts < MOST_ATTEMPTS; attempts++) {
    try {
      const result = await attempt();
      if (result !== undefined) return result;
    } catch (error) {
      if (!(error instanceof Overtaken)) throw error;
    }
  }
  throw statusError("TooManyRequests", "the object is being changed by too many writers at once", {
    retryAfterSeconds: 1,
  });
}
