// Sorting, summing and grouping. A decision must not depend on the order in which objects happen to be listed.
import type { KubeObject } from "../model/object.ts";

export type Order<T> = (a: T, b: T) => number;

/** Ascending by the first key, then by the second among equals, and so on. False comes before true. */
export function by<T>(...keys: ((item: T) => number | string | boolean)[]): Order<T> {
  return (a, b) => {
    for (const key of keys) {
      const [left, right] = [key(a), key(b)];
      if (left !== right) return left < right ? -1 : 1;
    }
    return 0;
  };
}

export const oldestFirst: Order<KubeObject> = by(
  ({ metadata }) => metadata.creationTimestamp,
  ({ metadata }) => metadata.name,
);

/** The item that sorting would put first. */
export function first<T>(items: readonly T[], order: Order<T>): T | undefined {
  return items.length === 0 ? undefined : items.reduce((best, item) => (order(item, best) < 0 ? item : best));
}

/** The first of the times that are given, if any is. */
export function earliest(times: readonly (number | undefined)[]): number | undefined {
  return first(
    times.filter((time) => time !== undefined),
    (a, b) => a - b,
  );
}

export function createdAtMs(object: KubeObject): number {
  return Date.parse(object.metadata.creationTimestamp);
}

export function sumOf<T>(items: readonly T[], amount: (item: T) => number | undefined): number {
  return items.reduce((sum, item) => sum + (amount(item) ?? 0), 0);
}

export function groupBy<T, K>(items: Iterable<T>, key: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) {
    const name = key(item);
    const group = groups.get(name);
    if (group) group.push(item);
    else groups.set(name, [item]);
  }
  return groups;
}
