import type { DeletionRecord, ServedDeletionRecord } from "../../../model/deletion.ts";
import { apiVersionOf, type Resource } from "../../../model/object.ts";
import { notFound } from "../../../model/status.ts";
import type { ApiResponse } from "../../exchange.ts";
import type { Operation } from "../../pipeline/operation.ts";
import { present, presentList } from "../../pipeline/present.ts";
import { decodeToken, encodeToken } from "../../pipeline/read.ts";
import { integerParameter, selectionOf } from "../../pipeline/selection.ts";
import { readerOf } from "./rights.ts";

/** A record that the user may not read is not found, since even its name tells what there was. */
export async function getRecord(operation: Operation): Promise<ApiResponse> {
  for await (const record of selected(operation, "")) return present(operation, record);
  throw notFound(operation.kind.resource, operation.name ?? "");
}

/** Pages show no single revision, but a record never changes its place, so none is repeated or passed over. */
export async function listRecords(operation: Operation): Promise<ApiResponse> {
  const { query } = operation.request;
  const limit = integerParameter(query, "limit") ?? 0;
  const token = query.get("continue");
  const items: ServedDeletionRecord[] = [];
  for await (const record of selected(operation, (token && decodeToken(token).after) || "")) {
    const last = items.at(-1);
    if (last && items.length === limit)
      return presentList(operation, { metadata: { continue: encodeToken({ after: placeOf(last) }) }, items });
    items.push(record);
  }
  return presentList(operation, { metadata: {}, items });
}

/** By namespace, and then oldest first. A space sorts before all that a namespace's name can hold. */
function placeOf({ object: { namespace = "", uid }, requestedAt }: DeletionRecord): string {
  return `${namespace} ${requestedAt} ${uid}`;
}

/** Loads one namespace's records at a time, which are bounded. */
async function* selected(operation: Operation, after: string): AsyncGenerator<ServedDeletionRecord> {
  const { matches } = selectionOf(operation);
  const mayRead = readerOf(operation);
  const [firstNamespace = ""] = after.split(" ");
  for (const namespace of await namespacesOf(operation)) {
    if (namespace < firstNamespace) continue;
    const records = (await operation.storage.deletionRecords({ namespace }))
      .map((record) => ({ place: placeOf(record), record: served(record, operation.kind.resource) }))
      .filter(({ place, record }) => place > after && matches(record))
      .toSorted((a, b) => (a.place < b.place ? -1 : 1));
    for (const { record } of records) if (await mayRead(record)) yield record;
  }
}

async function namespacesOf({ kind, namespace, storage }: Operation): Promise<string[]> {
  if (!kind.resource.namespaced) return [""];
  return namespace ? [namespace] : (await storage.recordedNamespaces()).filter((name) => name !== "").toSorted();
}

function served(record: DeletionRecord, resource: Resource): ServedDeletionRecord {
  const { namespace, name, uid } = record.object;
  const metadata = {
    namespace,
    name: `${name}.${uid.slice(0, 8)}`,
    // Nothing that goes by uids may take the record for the object.
    uid: `record-${uid}`,
    resourceVersion: "",
    creationTimestamp: record.requestedAt,
    labels: record.lastState.metadata.labels,
  };
  return { apiVersion: apiVersionOf(resource), kind: resource.kind, metadata, ...record };
}
