import { timestamp } from "../model/clock.ts";
import type { AnyCondition } from "../model/conditions.ts";
import type { Event } from "../model/generated/core-v1.ts";
import { type KubeObject, referenceTo } from "../model/object.ts";
import type { JournalLine } from "./capture.ts";
import { lastSeenMs } from "./snapshot.ts";
import type { Evidence } from "./trouble.ts";

export function citeField(object: KubeObject, path: string, value: unknown): Evidence {
  const text = typeof value === "string" ? value : (JSON.stringify(value) ?? "(not set)");
  return { type: "field", object: referenceTo(object), path, value: text };
}

export function citeCondition(object: KubeObject, { type, status, reason, message }: AnyCondition): Evidence {
  return citeField(object, `status.conditions[${type}]`, [status, reason, message].filter(Boolean).join(": "));
}

export function citeEvent(event: Event): Evidence {
  const { apiVersion = "v1", kind = "", namespace, name = "" } = event.involvedObject;
  return {
    type: "event",
    object: { apiVersion, kind, namespace, name },
    reason: event.reason ?? "",
    message: event.message ?? "",
    at: timestamp(lastSeenMs(event) || 0),
    count: event.series?.count ?? event.count ?? 1,
  };
}

export function citeJournal({ source, text }: JournalLine): Evidence {
  return { type: "log", source, lines: [text] };
}
