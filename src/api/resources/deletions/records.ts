// Deletion records lie beside the objects in the store, not among them, so they can be read but not watched or written.
import { ClusterDeletionRecord, DeletionRecord, type ServedDeletionRecord } from "../../../model/deletion.ts";
import type { Reference, Resource } from "../../../model/object.ts";
import { OBJECT_META, type Schema } from "../../../model/schema.ts";
import type { Kind } from "../../kind.ts";
import { NONE, wide } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { getRecord, listRecords } from "./read.ts";

function text(description?: string): Schema {
  return { type: "string", description };
}

function reference(description: string): Schema {
  const properties = { apiVersion: text(), kind: text(), namespace: text(), name: text(), uid: text() };
  return { type: "object", description, properties };
}

function cause(description: string): Schema {
  const causedBy = reference("The object whose change or deletion led to this one.");
  return { type: "object", description, properties: { reason: text("One word."), message: text(), causedBy } };
}

const SCHEMA: Schema = {
  type: "object",
  description: "Who deleted an object, why, and what it last was. Reading it takes the right to read that object.",
  properties: {
    apiVersion: text(),
    kind: text(),
    metadata: OBJECT_META,
    object: reference("What was deleted."),
    resource: text("Its plural name and group, such as deployments.apps."),
    requestedBy: text("The user who first asked."),
    requestedAt: { type: "string", format: "date-time" },
    cause: cause("Why, in the words of whoever asked."),
    endedBy: cause("What had already ended it, as when a node under pressure fails a pod."),
    removedAt: { ...text("Absent while finalizers or a grace period keep the object."), format: "date-time" },
    removedBy: text("The user who completed the deletion."),
    removedFinalizers: { type: "array", description: "The last finalizers, which that user took away.", items: text() },
    namespaceUid: text("Tells its namespace from a later one of the same name."),
    namespaceWasTerminating: { type: "boolean" },
    lastState: { type: "object", description: "The object as it last was, without secrets.", preserveUnknown: true },
  },
};

function referenceCell(object: Reference | undefined): string {
  return object ? `${object.kind.toLowerCase()}/${object.name}` : NONE;
}

function recordKind(resource: Resource<ServedDeletionRecord>): Kind<ServedDeletionRecord> {
  return {
    resource,
    verbs: ["get", "list"],
    schema: SCHEMA,
    authorizesItself: true,
    handlers: { get: getRecord, list: listRecords },
    fields: {
      "object.kind": ({ object }) => object.kind,
      "object.name": ({ object }) => object.name,
      "object.uid": ({ object }) => object.uid,
      resource: (record) => record.resource,
      requestedBy: ({ requestedBy }) => requestedBy,
      "cause.reason": (record) => record.cause.reason,
      "cause.causedBy.uid": (record) => record.cause.causedBy?.uid,
    },
    columns: [
      { name: "Kind", cell: ({ object }) => object.kind },
      { name: "Reason", cell: (it) => (it.endedBy ? `${it.endedBy.reason},${it.cause.reason}` : it.cause.reason) },
      { name: "Caused By", cell: (it) => referenceCell(it.endedBy?.causedBy ?? it.cause.causedBy) },
      { name: "Requested By", cell: ({ requestedBy }) => requestedBy },
      { name: "State", cell: ({ removedAt }) => (removedAt ? "Gone" : "Terminating") },
      ageColumn,
      wide("Removed By", ({ removedBy }) => removedBy ?? NONE),
      wide("Message", (it) => (it.endedBy ?? it.cause).message),
    ],
  };
}

export const deletionRecordKinds = [DeletionRecord, ClusterDeletionRecord].map(recordKind);
