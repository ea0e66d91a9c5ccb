import { controllerOf, type KubeObject } from "./object.ts";

/** The values under which an item can be looked up. The function itself names the index, so define it once. */
export type Index<T> = (item: T) => readonly string[];

/** Told of each change after it is made. `item` is undefined for a removal, and `old` for an addition. */
export type TableListener<T> = (key: string, item: T | undefined, old: T | undefined) => void;

/** Items by key, with indexes that are built on first use. Items are shared: never change one in place. */
export interface ReadonlyTable<T> {
  readonly size: number;
  get(key: string): T | undefined;
  keys(): Iterable<string>;
  /** Like `lookup`, returns the same array until its content changes, so that results can be memoized on it. */
  all(): readonly T[];
  lookup(index: Index<T>, value: string): readonly T[];
  /** Returns a function that ends the subscription. */
  subscribe(listener: TableListener<T>): () => void;
}

/** The items under one value of an index. */
export interface Scope<T> {
  readonly index: Index<T>;
  readonly value: string;
}

interface Bucket<T> {
  readonly items: Map<string, T>;
  snapshot?: readonly T[];
}

const NOTHING: readonly never[] = [];

export class Table<T> implements ReadonlyTable<T> {
  readonly #all: Bucket<T> = { items: new Map() };
  readonly #indexes = new Map<Index<never>, Map<string, Bucket<T>>>();
  readonly #listeners = new Set<TableListener<never>>();

  get size(): number {
    return this.#all.items.size;
  }

  get(key: string): T | undefined {
    return this.#all.items.get(key);
  }

  keys(): Iterable<string> {
    return this.#all.items.keys();
  }

  all(): readonly T[] {
    return snapshotOf(this.#all);
  }

  lookup(index: Index<T>, value: string): readonly T[] {
    let buckets = this.#indexes.get(index);
    if (!buckets) {
      buckets = new Map();
      this.#indexes.set(index, buckets);
      for (const [key, item] of this.#all.items) refile(buckets, index, key, item, undefined);
    }
    const bucket = buckets.get(value);
    return bucket ? snapshotOf(bucket) : NOTHING;
  }

  subscribe(listener: TableListener<T>): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Stores an item, or with undefined removes it. */
  set(key: string, item: T | undefined): void {
    const old = this.get(key);
    if (item === old) return;
    if (item === undefined) this.#all.items.delete(key);
    else this.#all.items.set(key, item);
    this.#all.snapshot = undefined;
    for (const [index, buckets] of this.#indexes) refile(buckets, index as Index<T>, key, item, old);
    for (const listener of this.#listeners) (listener as TableListener<T>)(key, item, old);
  }
}

function snapshotOf<T>(bucket: Bucket<T>): readonly T[] {
  return (bucket.snapshot ??= [...bucket.items.values()]);
}

function refile<T>(
  buckets: Map<string, Bucket<T>>,
  index: Index<T>,
  key: string,
  item: T | undefined,
  old: T | undefined,
): void {
  const values = item === undefined ? NOTHING : index(item);
  for (const value of old === undefined ? NOTHING : index(old)) {
    const bucket = buckets.get(value);
    if (!bucket || values.some((kept) => kept === value)) continue;
    bucket.items.delete(key);
    bucket.snapshot = undefined;
    if (bucket.items.size === 0) buckets.delete(value);
  }
  for (const value of values) {
    const items = buckets.get(value)?.items ?? new Map<string, T>();
    buckets.set(value, { items: items.set(key, item as T) });
  }
}

/** Files every item under the empty string. */
export const everything: Index<unknown> = () => [""];

export const byNamespace: Index<KubeObject> = (object) => [object.metadata.namespace ?? ""];

export const byControllerUid: Index<KubeObject> = (object) => {
  const owner = controllerOf(object);
  return owner ? [owner.uid] : NOTHING;
};

export const byUid: Index<KubeObject> = (object) => [object.metadata.uid];
