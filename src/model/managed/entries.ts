// The list in `metadata.managedFields`. Stored entries are trusted; those that a client sends pass `parseEntries`.
import type { ManagedFieldsEntry } from "../generated/meta-v1.ts";
import { StatusError } from "../status.ts";
import type { Changes } from "./compare.ts";
import { difference, intersection, parseFieldSet, pathsOf, union, type FieldSet } from "./field-set.ts";

export type Entries = readonly ManagedFieldsEntry[];

/** An entry without its fields: who wrote, and how. */
export type Writer = Pick<ManagedFieldsEntry, "manager" | "operation" | "apiVersion" | "subresource">;

export type ChangesFor = (owner: Writer) => Changes;

const MAX_UPDATERS = 10;

export function fieldsOf(entry: ManagedFieldsEntry | undefined): FieldSet | undefined {
  return entry?.fieldsV1 as FieldSet | undefined;
}

/** An applier keeps one entry across API versions; an updater has one for each. */
export function isSameWriter(a: Writer, b: Writer): boolean {
  return (
    (a.manager ?? "") === (b.manager ?? "") &&
    a.operation === b.operation &&
    (a.subresource ?? "") === (b.subresource ?? "") &&
    (a.operation === "Apply" || a.apiVersion === b.apiVersion)
  );
}

/** Replaces a writer's entry. One that would own nothing is left out. */
export function withEntry(entries: Entries, writer: Writer, fields: FieldSet | undefined, time?: string): Entries {
  const others = entries.filter((entry) => !isSameWriter(entry, writer));
  if (!fields) return others;
  const { manager, operation, apiVersion, subresource } = writer;
  const entry = {
    ...(manager && { manager }),
    operation,
    apiVersion,
    ...(time && { time }),
    fieldsType: "FieldsV1",
    fieldsV1: fields,
    ...(subresource && { subresource }),
  };
  return [...others, entry];
}

/** Takes the changed fields away from all who own them. */
export function release(entries: Entries, changesFor: ChangesFor): Entries {
  return entries.flatMap((entry) => {
    const { written, removed } = changesFor(entry);
    const fields = difference(difference(fieldsOf(entry), written), removed);
    if (!fields) return [];
    return fields === entry.fieldsV1 ? entry : { ...entry, fieldsV1: fields };
  });
}

/** Gives the written fields to an updater, in addition to those that it has. */
export function recordChanges(entries: Entries, writer: Writer, changesFor: ChangesFor, time?: string): Entries {
  const released = release(entries, changesFor);
  const { written } = changesFor(writer);
  if (!written) return released;
  const previous = released.find((entry) => isSameWriter(entry, writer));
  return capUpdaters(withEntry(released, writer, union(fieldsOf(previous), written), time));
}

/** Folds the oldest updaters of each API version into one entry, until few enough are left. */
function capUpdaters(entries: Entries): Entries {
  if (entries.length <= MAX_UPDATERS) return entries;
  let result = entries;
  const oldest = new Map<string | undefined, ManagedFieldsEntry>();
  const isUpdater = (entry: ManagedFieldsEntry): boolean => entry.operation === "Update";
  for (const entry of entries.filter(isUpdater).sort(inStoredOrder)) {
    if (result.filter(isUpdater).length <= MAX_UPDATERS) break;
    const first = oldest.get(entry.apiVersion);
    if (!first) {
      oldest.set(entry.apiVersion, entry);
      continue;
    }
    const bucket = { manager: "ancient-changes", operation: "Update", apiVersion: entry.apiVersion };
    const folded = result.filter((other) => other === first || other === entry || isSameWriter(other, bucket));
    const rest = result.filter((other) => !folded.includes(other));
    result = withEntry(rest, bucket, folded.map(fieldsOf).reduce(union), entry.time);
  }
  return result;
}

function inStoredOrder(a: ManagedFieldsEntry, b: ManagedFieldsEntry): number {
  for (const key of ["operation", "time", "manager", "apiVersion", "subresource"] as const) {
    const [first, second] = [a[key] ?? "", b[key] ?? ""];
    if (first !== second) return first < second ? -1 : 1;
  }
  return 0;
}

export function toStored(entries: Entries): ManagedFieldsEntry[] | undefined {
  return entries.length > 0 ? entries.toSorted(inStoredOrder) : undefined;
}

/** Undefined if any entry is malformed. */
export function parseEntries(sent: Entries): Entries | undefined {
  let entries: Entries = [];
  for (const entry of sent) {
    const isKnownOperation = entry.operation === "Apply" || entry.operation === "Update";
    if (!isKnownOperation || !entry.apiVersion || entry.fieldsType !== "FieldsV1") return undefined;
    try {
      entries = withEntry(entries, entry, difference(parseFieldSet(entry.fieldsV1 ?? {}), {}), entry.time);
    } catch (error) {
      if (error instanceof SyntaxError) return undefined;
      throw error;
    }
  }
  return entries;
}

/** Throws the 409 for an apply that would change what other writers own. */
export function refuseConflicts(
  entries: Entries,
  applier: Writer,
  writtenFor: (owner: Writer) => FieldSet | undefined,
): void {
  const conflicts = entries
    .filter((entry) => !isSameWriter(entry, applier))
    .map((entry) => ({ owner: showWriter(entry), paths: pathsOf(intersection(fieldsOf(entry), writtenFor(entry))) }))
    .filter(({ paths }) => paths.length > 0)
    .sort((a, b) => (a.owner < b.owner ? -1 : 1));
  const causes = conflicts.flatMap(({ owner, paths }) =>
    paths.map((field) => ({ reason: "FieldManagerConflict", message: `conflict with ${owner}`, field })),
  );
  const [first] = causes;
  if (!first) return;
  const lists = conflicts.map(({ owner, paths }) => [`conflicts with ${owner}:`, ...paths].join("\n- "));
  const message =
    causes.length === 1
      ? `Apply failed with 1 conflict: ${first.message}: ${first.field}`
      : `Apply failed with ${causes.length} conflicts: ${lists.join("\n")}`;
  throw new StatusError({ message, reason: "Conflict", details: { causes }, code: 409 });
}

function showWriter({ manager = "", operation, apiVersion, subresource }: Writer): string {
  const name = JSON.stringify(manager) + (subresource ? ` with subresource "${subresource}"` : "");
  return operation === "Update" ? `${name} using ${apiVersion}` : name;
}
