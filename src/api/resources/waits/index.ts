import { OBJECT_META, type Schema } from "../../../model/schema.ts";
import { type ServedWait, WaitReport, Waits } from "../../../model/waits.ts";
import type { Kind } from "../../kind.ts";
import { wide } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { getWait, listWaits, watchWaits } from "./read.ts";

const TEXT: Schema = { type: "string" };

const PROPERTIES: Schema["properties"] = {
  apiVersion: TEXT,
  kind: TEXT,
  metadata: OBJECT_META,
  object: {
    type: "object",
    description: "What waits.",
    properties: { apiVersion: TEXT, kind: TEXT, namespace: TEXT, name: TEXT, uid: TEXT },
  },
  resource: { ...TEXT, description: "Its plural name and group, such as deployments.apps." },
  condition: { ...TEXT, description: "Waiting, or one such as VolumeWaiting: an object can have several waits." },
  reason: { ...TEXT, description: "One word." },
  message: { ...TEXT, description: "What is awaited." },
};

const COLUMNS: Kind<ServedWait>["columns"] = [
  { name: "Reason", cell: ({ reason }) => reason },
  ageColumn,
  { name: "Message", cell: ({ message }) => message },
  wide("Condition", ({ condition }) => condition),
];

const waitKind: Kind<ServedWait> = {
  resource: Waits,
  verbs: ["get", "list", "watch"],
  schema: {
    type: "object",
    description: "What keeps an object from its spec. Reading it takes the right to read that object.",
    properties: PROPERTIES,
  },
  authorizesItself: true,
  handlers: { get: getWait, list: listWaits, watch: watchWaits },
  fields: {
    "object.kind": ({ object }) => object.kind,
    "object.name": ({ object }) => object.name,
    "object.uid": ({ object }) => object.uid,
    resource: ({ resource }) => resource,
    condition: ({ condition }) => condition,
    reason: ({ reason }) => reason,
  },
  columns: COLUMNS,
};

const reportKind: Kind<ServedWait> = {
  resource: WaitReport,
  schema: {
    type: "object",
    description: "Where Underway's controllers keep the wait of an object that has no conditions. Read waits instead.",
    properties: PROPERTIES,
  },
  validate(report, at) {
    for (const field of ["resource", "condition", "reason"] as const) if (!report[field]) at.child(field).required();
    const object: Partial<ServedWait["object"]> | undefined = report.object;
    for (const field of ["apiVersion", "kind", "name", "uid"] as const)
      if (!object?.[field]) at.child("object", field).required();
  },
  deletion: { unrecorded: true, ownsNothing: true },
  columns: COLUMNS,
};

export const waitKinds = [waitKind, reportKind];
