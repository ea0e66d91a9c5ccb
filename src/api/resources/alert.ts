import { Alert } from "../../model/alerts.ts";
import { OBJECT_META, type Schema } from "../../model/schema.ts";
import type { Kind } from "../kind.ts";
import { NONE, wide } from "./cells.ts";
import { ageColumn } from "./columns.ts";
import { requiredChoice } from "./rules.ts";

const TEXT: Schema = { type: "string" };

const SCHEMA: Schema = {
  type: "object",
  description: "Something about the cluster that needs a person's attention. It exists while it fires.",
  properties: {
    apiVersion: TEXT,
    kind: TEXT,
    metadata: OBJECT_META,
    rule: { ...TEXT, description: "The rule that fired." },
    severity: { ...TEXT, description: "critical or warning." },
    message: TEXT,
    objects: {
      type: "array",
      description: "The first few of the objects concerned.",
      items: { type: "object", properties: { apiVersion: TEXT, kind: TEXT, namespace: TEXT, name: TEXT, uid: TEXT } },
    },
    operator: { ...TEXT, description: "The ClusterOperator that is Degraded meanwhile." },
    endsAt: { ...TEXT, format: "date-time", description: "When an alert about a past event is withdrawn." },
  },
};

export const alertKind: Kind<Alert> = {
  resource: Alert,
  schema: SCHEMA,
  validate({ rule, severity, message }, at) {
    if (!rule) at.child("rule").required();
    if (!message) at.child("message").required();
    requiredChoice(at.child("severity"), severity, ["critical", "warning"]);
  },
  fields: { rule: ({ rule }) => rule, severity: ({ severity }) => severity },
  columns: [
    { name: "Severity", cell: ({ severity }) => severity },
    ageColumn,
    { name: "Message", cell: ({ message }) => message },
    wide("Operator", ({ operator }) => operator ?? NONE),
  ],
};
