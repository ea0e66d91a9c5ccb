// Most of an object is the same in its next version, and in its siblings. Those that are kept share these parts, which
// makes a large cluster's heap a fraction of the size, and leaves less to be copied by each garbage collection.
import { getOwn, type JsonObject } from "./json.ts";

/** Freezes the objects of one kind as they come. */
export class Sharing {
  #latest: unknown;

  /**
   * Freezes an object, after replacing each of its parts with the equal part of its `old` version or of the object
   * before it, if there is one. Its JSON stays the same. `old` must be frozen.
   */
  freeze<T extends object>(object: T, old?: T): T {
    if (!Object.isFrozen(object)) withSharedParts(object as JsonObject, old as JsonObject, this.#latest as JsonObject);
    return (this.#latest = object);
  }
}

const isContainer = (value: unknown): value is JsonObject => typeof value === "object" && value !== null;

/** The frozen equal of a value: one of the two likenesses, or else the value with parts of theirs. */
function shared(value: unknown, first: unknown, second: unknown): unknown {
  if (value === first) return first;
  if (value === second) return second;
  if (!isContainer(value)) return value;
  const one = isContainer(first) ? first : undefined;
  const other = isContainer(second) ? second : undefined;
  if (!one && !other && Object.isFrozen(value)) return value;
  const result = withSharedParts(value, one, other);
  return one && hasSameParts(result, one) ? one : other && hasSameParts(result, other) ? other : result;
}

/** Changes the value in place, unless it is frozen. */
function withSharedParts(value: JsonObject, one: JsonObject | undefined, other: JsonObject | undefined): JsonObject {
  let result = value;
  for (const key of Object.keys(value)) {
    const part = value[key];
    if (!isContainer(part)) continue;
    const replacement = shared(part, getOwn(one, key), getOwn(other, key));
    if (replacement === part) continue;
    if (Object.isFrozen(result)) result = (Array.isArray(value) ? [...value] : { ...value }) as JsonObject;
    result[key] = replacement;
  }
  return Object.freeze(result);
}

/** The order of keys counts, since it shows in the JSON. */
function hasSameParts(a: JsonObject, b: JsonObject): boolean {
  if (Array.isArray(a) || Array.isArray(b))
    return Array.isArray(a) && Array.isArray(b) && a.length === b.length && a.every((item, n) => item === b[n]);
  const [keys, others] = [Object.keys(a), Object.keys(b)];
  return keys.length === others.length && keys.every((key, n) => key === others[n] && a[key] === b[key]);
}
