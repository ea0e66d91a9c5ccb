// A collection as it was at one revision, in the order of its keys.
import { memoized } from "../../model/memo.ts";
import { keyOf, type KubeObject } from "../../model/object.ts";
import { everything, type ReadonlyTable, type Scope } from "../../model/table.ts";
import type { WatchCache } from "../../store/cache.ts";
import { inScope, type Selection } from "./selection.ts";

interface Snapshot extends Scope<KubeObject> {
  readonly revision: number;
  readonly objects: WeakRef<readonly KubeObject[]>;
}

/** A list of more objects than this is likely to be read in pages. */
const LONG_LIST = 500;

/** The latest long list of each table. Without it, every page of a changing kind would sort all of its objects. */
const longLists = new WeakMap<ReadonlyTable<KubeObject>, Snapshot>();

/** The objects in the selection's scope. Undefined if the revision is no longer in the history. */
export function storedAt(
  cache: WatchCache,
  collection: string,
  selection: Selection,
  revision: number,
): readonly KubeObject[] | undefined {
  if (revision < cache.oldestRevision(collection)) return undefined;
  const table = cache.table(collection);
  const { index, value } = selection.scope ?? { index: everything, value: "" };
  const last = longLists.get(table);
  const known = last?.revision === revision && last.index === index && last.value === value && last.objects.deref();
  if (known) return known;

  // It is the present, with the later changes undone.
  let objects = inScope(table, selection);
  const later = cache.since(collection, revision) ?? [];
  if (later.length > 0) {
    const byKey = new Map(objects.map((object) => [keyOf(object.metadata), object]));
    for (const { key, old } of later.toReversed()) {
      if (old && index(old).includes(value)) byKey.set(key, old);
      else byKey.delete(key);
    }
    objects = [...byKey.values()];
  }
  objects = sorted(objects);
  if (objects.length > LONG_LIST) longLists.set(table, { index, value, revision, objects: new WeakRef(objects) });
  return objects;
}

const sorted = memoized((objects: readonly KubeObject[]): readonly KubeObject[] => {
  const keyed = objects.map((object) => ({ key: keyOf(object.metadata), object }));
  return keyed.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ object }) => object);
});

/** How many objects of a snapshot have this key or an earlier one. */
export function positionAfter(objects: readonly KubeObject[], key: string): number {
  let [low, high] = [0, objects.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (keyOf((objects[middle] as KubeObject).metadata) <= key) low = middle + 1;
    else high = middle;
  }
  return low;
}
