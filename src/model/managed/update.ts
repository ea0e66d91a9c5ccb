import { timestamp } from "../clock.ts";
import type { ManagedFieldsEntry } from "../generated/meta-v1.ts";
import { equal, isJsonObject, setOwn, type JsonObject, valueAt } from "../json.ts";
import { memoized } from "../memo.ts";
import { normalize } from "../normalize.ts";
import type { KubeObject } from "../object.ts";
import type { Schema } from "../schema.ts";
import { compare, type Changes } from "./compare.ts";
import {
  parseEntries,
  recordChanges,
  refuseConflicts,
  release,
  toStored,
  withEntry,
  type ChangesFor,
  type Entries,
  fieldsOf,
} from "./entries.ts";
import { intersection, setOfPath } from "./field-set.ts";
import { rootSchema } from "./shape.ts";

export interface OtherVersion {
  readonly schema: Schema;
  convert(object: KubeObject): KubeObject;
}

export interface Write {
  /** Undefined on creation. */
  readonly live: KubeObject | undefined;
  readonly schema: Schema;
  readonly manager: string;
  readonly subresource?: string;
  /** The top-level fields that this write cannot change, and so cannot come to own: `status`, on the main resource. */
  readonly ignores?: (topLevelField: string) => boolean;
  /** Undefined for a version that has the same fields as the one written. */
  readonly otherVersion?: (apiVersion: string) => OtherVersion | undefined;
  readonly nowMs: number;
}

/** A write's changes as each owner sees them, in the version that it wrote. */
export function changesByOwner({ live, ignores, otherVersion }: Write, next: KubeObject, changes: Changes): ChangesFor {
  return ({ apiVersion = "" }) => {
    const other = live && otherVersion?.(apiVersion);
    if (!other) return changes;
    const view = (object: KubeObject): JsonObject => ownable(other.convert(object), ignores);
    return compare(view(live), view(next), rootSchema(other.schema)) ?? {};
  };
}

/** The managed fields after a write that is no apply. They share frozen values with `live`. */
export function recordUpdate(write: Write & { readonly next: KubeObject }): ManagedFieldsEntry[] | undefined {
  const { live, next, schema, manager, subresource, ignores, nowMs } = write;
  const entries = startingEntries(live, subresource ? undefined : next.metadata.managedFields);
  // An object whose entries were cleared stays untracked until someone applies to it.
  if (live && entries.length === 0) return undefined;
  const changes = compare(ownable(live ?? emptyObject(schema), ignores), ownable(next, ignores), rootSchema(schema));
  if (!changes) return toStored(entries);
  const writer = { manager, operation: "Update", apiVersion: next.apiVersion, subresource };
  return toStored(recordChanges(entries, writer, changesByOwner(write, next, changes), timestamp(nowMs)));
}

/** A client may replace the entries, or clear them by sending one that is empty. Malformed ones are passed over. */
function startingEntries(live: KubeObject | undefined, sent: Entries | undefined): Entries {
  const stored = live?.metadata.managedFields ?? [];
  if (!sent?.length || equal(sent, stored)) return stored;
  return equal(sent, [{}]) ? [] : (parseEntries(sent) ?? stored);
}

/** What a creation is compared with. Nobody owns the structs that are always there. */
export const emptyObject = memoized((schema: Schema): object => normalize({}, schema).value as object);

const UNOWNED_METADATA = new Set([
  "name",
  "namespace",
  "uid",
  "selfLink",
  "resourceVersion",
  "generation",
  "creationTimestamp",
  "managedFields",
]);

/** The part of an object that can have owners. It always has `metadata`, so that nobody owns that field itself. */
export function ownable(object: object, ignores: Write["ignores"]): JsonObject {
  const part = pick(object, (name) => name !== "apiVersion" && name !== "kind" && !ignores?.(name));
  part.metadata = isJsonObject(part.metadata) ? pick(part.metadata, (name) => !UNOWNED_METADATA.has(name)) : {};
  return part;
}

function pick(object: object, keeps: (name: string) => boolean): JsonObject {
  const picked: JsonObject = {};
  for (const name of Object.keys(object)) if (keeps(name)) setOwn(picked, name, (object as JsonObject)[name]);
  return picked;
}

export interface ScaleWrite {
  /** The scaled object, not its Scale, before and after. */
  readonly live: KubeObject;
  readonly next: KubeObject;
  readonly replicasPath: readonly string[];
  readonly manager: string;
  readonly apply: boolean;
  readonly force?: boolean;
  readonly nowMs?: number;
}

/** The scaled object's managed fields after a write to its `scale` subresource. An apply can conflict. */
export function recordScale(write: ScaleWrite): ManagedFieldsEntry[] | undefined {
  const { live, next, replicasPath, manager, apply, force } = write;
  const replicasOf = (object: unknown): unknown => valueAt(object, replicasPath);
  const entries = live.metadata.managedFields ?? [];
  const replicas = setOfPath(replicasPath);
  const written = replicasOf(live) === replicasOf(next) ? undefined : replicas;
  const writer = { manager, operation: apply ? "Apply" : "Update", apiVersion: live.apiVersion, subresource: "scale" };
  // A Scale leaves out a zero, so scaling to zero leaves the field without an owner.
  const changes = replicasOf(next) === 0 ? { removed: written } : { written };
  // A Scale that has no owners is untracked, like any such object, until someone applies to it.
  const isTracked = entries.some((entry) => intersection(fieldsOf(entry), replicas));
  if (!apply) return toStored(isTracked ? recordChanges(entries, writer, () => changes) : entries);
  const standIn = { ...writer, manager: "before-first-apply", operation: "Update" };
  const owners = isTracked || !replicasOf(live) ? entries : withEntry(entries, standIn, replicas);
  if (!force) refuseConflicts(owners, writer, () => written);
  return toStored(
    withEntry(
      release(owners, () => ({ written })),
      writer,
      replicas,
    ),
  );
}

/**
 * Whether a write changes nothing but the times in the managed fields, as when a default or a canonical form undoes what
 * was sent. Such a write is not stored.
 */
export function changesOnlyTimes(live: KubeObject, next: KubeObject): boolean {
  if (!equal({ ...live, metadata: undefined }, { ...next, metadata: undefined })) return false;
  const withoutTimes = ({ metadata }: KubeObject): unknown => {
    const entries = metadata.managedFields?.map((entry) => ({ ...entry, time: undefined }));
    return { ...metadata, managedFields: toStored(entries ?? []) };
  };
  return equal(withoutTimes(live), withoutTimes(next));
}
