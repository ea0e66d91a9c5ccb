import type { LabelSelector } from "../model/generated/meta-v1.ts";
import { keyOf, type KubeObject, type Resource } from "../model/object.ts";
import { matchesSelector } from "../model/selectors.ts";
import type { Index } from "../model/table.ts";
import type { World } from "../reconcile/world.ts";
import { by } from "./lists.ts";

const byLabel: Index<KubeObject> = ({ metadata: { namespace = "", labels = {} } }) =>
  Object.entries(labels).map(([key, value]) => `${namespace}/${key}=${value}`);

/**
 * The objects of a namespace that a selector matches. One of the selector's labels is looked up in an index, so the
 * cost follows the size of the answer and not that of the namespace.
 */
export function selectedBy<T extends KubeObject>(
  world: World,
  resource: Resource<T>,
  namespace: string | undefined,
  selector: LabelSelector | undefined,
  where?: (item: T) => boolean,
): readonly T[] {
  if (!selector) return [];
  const matches = (item: T): boolean => (where?.(item) ?? true) && matchesSelector(selector, item.metadata.labels);
  const label = Object.entries(selector.matchLabels ?? {}).at(-1);
  if (!label || namespace === undefined) return world.list(resource, namespace, matches);
  return world.lookup(resource, byLabel, `${namespace}/${label[0]}=${label[1]}`, matches);
}

/** Reads, by name, the objects that pass a test. The test is an index, so the others are neither scanned nor followed. */
export function those<T extends KubeObject>(resource: Resource<T>, test: (item: T) => boolean): (world: World) => T[] {
  const index: Index<T> = (item) => (test(item) ? [""] : []);
  return (world) => world.lookup(resource, index, "").toSorted(by(({ metadata }) => keyOf(metadata)));
}
