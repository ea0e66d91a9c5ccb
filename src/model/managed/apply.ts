import { timestamp } from "../clock.ts";
import { asText, clone, equal, isJsonObject, type JsonObject } from "../json.ts";
import type { KubeObject } from "../object.ts";
import type { Schema } from "../schema.ts";
import { badRequest, StatusError } from "../status.ts";
import { problemsOf } from "./check.ts";
import { claimedPaths, compare } from "./compare.ts";
import { fieldsOf, isSameWriter, refuseConflicts, release, toStored, withEntry, type Entries } from "./entries.ts";
import { difference, setOfPath, union, type FieldSet } from "./field-set.ts";
import { mergeApplied, prune } from "./merge.ts";
import { rootSchema } from "./shape.ts";
import { changesByOwner, emptyObject, ownable, recordUpdate, type Write } from "./update.ts";

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
const MAX_ANNOTATION_BYTES = 256 * 1024;
const METADATA = setOfPath(["metadata"]);

/**
 * Merges an applied configuration into the live object, and records who owns what. The result is a fresh copy that has yet
 * to be normalized and defaulted.
 */
export function serverSideApply(write: Write & { readonly applied: unknown; readonly force?: boolean }): KubeObject {
  const { live, manager, subresource, ignores, nowMs } = write;
  const schema = rootSchema(write.schema);
  const applied = checked(write.applied, schema);
  const before = live ?? emptyObject(write.schema);
  const writer = { manager, operation: "Apply", apiVersion: applied.apiVersion, subresource };
  const entries = startingEntries(write);
  const previous = entries.find((entry) => isSameWriter(entry, writer));

  const claimed = difference(claimedPaths(ownable(applied, ignores), schema), METADATA);
  const others = entries.filter((entry) => entry !== previous);
  const owned = [applied.metadata ? METADATA : undefined, claimed, ...others.map(fieldsOf)].reduce(union);
  const merged = prune(mergeApplied(before, applied, schema), schema, fieldsOf(previous), owned) as KubeObject;
  const changes = compare(ownable(before, ignores), ownable(merged, ignores), schema) ?? {};
  const changesFor = changesByOwner(write, merged, changes);

  const lastApplied = manager === "kubectl" ? live?.metadata.annotations?.[LAST_APPLIED] : undefined;
  if (!write.force) {
    const inherited = live && lastApplied ? unchangedSince(lastApplied, live, schema) : undefined;
    refuseConflicts(others, writer, (owner) => difference(changesFor(owner).written, inherited));
  }

  const time = live && equal(live, merged) ? previous?.time : timestamp(nowMs);
  const managedFields = toStored(withEntry(release(others, changesFor), writer, claimed, time));
  const result = clone({ ...merged, metadata: { ...merged.metadata, managedFields } });
  if (lastApplied) rewriteLastApplied(result, applied);
  return result;
}

function checked(applied: unknown, schema: Schema): KubeObject {
  if (!isJsonObject(applied)) throw badRequest("an applied configuration must be an object");
  const { apiVersion, kind, metadata } = applied;
  if (typeof apiVersion !== "string" || typeof kind !== "string") {
    throw badRequest("an applied configuration must have an apiVersion and a kind");
  }
  const { namespace = "", name = "", managedFields }: JsonObject = isJsonObject(metadata) ? metadata : {};
  if (managedFields) throw badRequest("metadata.managedFields must be nil");
  const problems = problemsOf(applied, schema);
  if (problems.length === 0) return applied as unknown as KubeObject;
  const groupVersion = apiVersion.includes("/") ? apiVersion : `/${apiVersion}`;
  const subject = `${asText(namespace)}/${asText(name)}; ${groupVersion}, Kind=${kind}`;
  const summary = problems.length === 1 ? problems.join() : ["errors:", ...problems].join("\n  ");
  // Upstream answers with a 500 that has no reason.
  throw new StatusError({ message: `failed to create typed patch object (${subject}): ${summary}`, code: 500 });
}

/** The fields of an untracked object go to a stand-in, so that the first apply cannot overwrite them unawares. */
function startingEntries(write: Write): Entries {
  const { live } = write;
  if (!live || live.metadata.managedFields?.length) return live?.metadata.managedFields ?? [];
  return recordUpdate({ ...write, live: undefined, next: live, manager: "before-first-apply" }) ?? [];
}

/** The fields that still have the values of kubectl's last client-side apply. It takes those over without a conflict. */
function unchangedSince(lastApplied: string, live: KubeObject, schema: Schema): FieldSet | undefined {
  let configuration: unknown;
  try {
    configuration = JSON.parse(lastApplied);
  } catch {
    return undefined;
  }
  if (!isJsonObject(configuration) || configuration.apiVersion !== live.apiVersion) return undefined;
  const { written, removed } = compare(configuration, live, schema) ?? {};
  return difference(claimedPaths(configuration, schema), union(written, removed));
}

/** Keeps the annotation true, so that the user can go back to client-side apply. */
function rewriteLastApplied(object: KubeObject, applied: KubeObject): void {
  const configuration = clone(applied);
  delete configuration.metadata?.annotations?.[LAST_APPLIED];
  const annotations = (object.metadata.annotations ??= {});
  annotations[LAST_APPLIED] = `${JSON.stringify(configuration, withSortedKeys)}\n`;
  if (Buffer.byteLength(Object.entries(annotations).flat().join("")) > MAX_ANNOTATION_BYTES) {
    delete annotations[LAST_APPLIED];
  }
}

function withSortedKeys(_key: string, value: unknown): unknown {
  return isJsonObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
}
