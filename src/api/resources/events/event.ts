// The events.k8s.io view of the core group's Events: the same objects under other field names, with stricter rules.
import type { Field } from "../../../model/field.ts";
import { Event as CoreEvent } from "../../../model/generated/core-v1.ts";
import { Event } from "../../../model/generated/events-v1.ts";
import { clone, equal } from "../../../model/json.ts";
import { dnsSubdomain, pathSegment } from "../../../model/names.ts";
import type { Kind } from "../../kind.ts";
import { eventColumns, eventDeletion, referenceFields, validateEvent } from "../core/event.ts";
import { optional } from "../rules.ts";

function toCore(event: Event): CoreEvent {
  const { regarding = {}, note, reportingController = "", reportingInstance = "", ...rest } = event;
  const { deprecatedSource, deprecatedFirstTimestamp, deprecatedLastTimestamp, deprecatedCount, ...shared } = rest;
  return clone({
    ...shared,
    apiVersion: "v1",
    involvedObject: regarding,
    message: note,
    reportingComponent: reportingController,
    reportingInstance,
    source: deprecatedSource,
    firstTimestamp: deprecatedFirstTimestamp,
    lastTimestamp: deprecatedLastTimestamp,
    count: deprecatedCount,
  });
}

function fromCore(event: CoreEvent): Event {
  const { involvedObject, message, reportingComponent, source, firstTimestamp, lastTimestamp, count, ...shared } =
    event;
  return clone({
    ...shared,
    apiVersion: "events.k8s.io/v1",
    series: event.series && { count: 0, ...event.series },
    regarding: involvedObject,
    note: message,
    reportingController: reportingComponent || undefined,
    reportingInstance: event.reportingInstance || undefined,
    deprecatedSource: source,
    deprecatedFirstTimestamp: firstTimestamp,
    deprecatedLastTimestamp: lastTimestamp,
    deprecatedCount: count,
  });
}

function validateSeries({ series }: CoreEvent, at: Field): void {
  if (!series) return;
  if ((series.count ?? 0) < 2) at.child("series", "count").invalid(series.count ?? 0, "should be at least 2");
  if (!series.lastObservedTime) at.child("series", "lastObservedTime").required();
}

function validateNew(event: CoreEvent, at: Field): void {
  optional(at.child("metadata", "name"), event.metadata.name || undefined, dnsSubdomain);
  optional(at.child("metadata", "generateName"), event.metadata.generateName?.replace(/-$/, "a"), dnsSubdomain);
  validateSeries(event, at);
  if (!event.eventTime) at.child("eventTime").required();
  if (event.type !== "Normal" && event.type !== "Warning")
    at.child("type").invalid(event.type ?? "", "must be Normal or Warning");
  for (const name of ["firstTimestamp", "lastTimestamp", "count", "source"] as const) {
    if (event[name] && !equal(event[name], {})) at.child(name).invalid(event[name], "needs to be unset");
  }
}

const IMMUTABLE = [
  "involvedObject",
  "reason",
  "message",
  "source",
  "firstTimestamp",
  "lastTimestamp",
  "count",
  "type",
  "eventTime",
  "action",
  "related",
  "reportingInstance",
] as const;

function validateChange(event: CoreEvent, at: Field, old: CoreEvent): void {
  if (!equal(event.series, old.series)) validateSeries(event, at);
  for (const name of IMMUTABLE) at.child(name).immutable(event[name], old[name]);
  at.child("reportingController").immutable(event.reportingComponent, old.reportingComponent);
}

export const eventKind: Kind<Event> = {
  resource: Event,
  shortNames: ["ev"],
  // The core group may have stored it under a name that this group would refuse to create.
  nameRule: pathSegment,
  createsOnUpdate: true,
  storedAs: {
    resource: CoreEvent,
    toStored: toCore,
    fromStored: (events) => events.map((event) => fromCore(event as CoreEvent)),
  },

  // Errors mostly name the core group's fields, as upstream's do.
  validate(sent, at, old) {
    const event = toCore(sent);
    validateEvent(event, at, "reportingController");
    if (old) validateChange(event, at, toCore(old));
    else validateNew(event, at);
  },

  deletion: eventDeletion,
  columns: eventColumns.map((column) => ({ ...column, cell: (event, nowMs) => column.cell(toCore(event), nowMs) })),
  fields: {
    ...referenceFields<Event>("regarding", (event) => event.regarding),
    reason: ({ reason }) => reason,
    reportingController: ({ reportingController }) => reportingController,
    type: ({ type }) => type,
  },
};
