import type { Field } from "../../../model/field.ts";
import { Event, type ObjectReference } from "../../../model/generated/core-v1.ts";
import { pathSegment, qualifiedKey } from "../../../model/names.ts";
import type { Column, Deletion, Kind } from "../../kind.ts";
import { wide } from "../cells.ts";
import { timeSince } from "../columns.ts";
import { must, required } from "../rules.ts";

export const eventDeletion: Deletion<unknown> = { ownsNothing: true, unrecorded: true, expiresAfterMs: 60 * 60 * 1000 };

function atMost(length: number): (text: string) => readonly string[] {
  return must((text) => Buffer.byteLength(text) <= length, `can have at most ${length} characters`);
}

/** The rules that both of the Event APIs share. An event with an `eventTime` is of the newer, stricter sort. */
export function validateEvent(event: Event, at: Field, reporterField: string): void {
  const { metadata, involvedObject, eventTime } = event;
  const homes = involvedObject.namespace
    ? [involvedObject.namespace]
    : ["default", ...(eventTime ? ["kube-system"] : [])];
  if (!(eventTime && involvedObject.namespace) && !homes.includes(metadata.namespace ?? ""))
    at.child("involvedObject", "namespace").invalid(involvedObject.namespace ?? "", "does not match event.namespace");
  if (!eventTime) return;
  required(at.child(reporterField), event.reportingComponent);
  at.child(reporterField).check(event.reportingComponent ?? "", qualifiedKey);
  for (const name of ["reportingInstance", "action", "reason"] as const)
    required(at.child(name), event[name], atMost(128));
  at.child("message").check(event.message ?? "", atMost(1024));
}

export function referenceFields<T>(prefix: string, of: (event: T) => ObjectReference | undefined): Kind["fields"] {
  const names = ["kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath"] as const;
  return Object.fromEntries(names.map((name) => [`${prefix}.${name}`, (event: unknown) => of(event as T)?.[name]]));
}

function sourceCell({ source, reportingComponent, reportingInstance }: Event): string {
  const instance = source?.host || reportingInstance;
  return `${source?.component || reportingComponent || ""}${instance ? `, ${instance}` : ""}`;
}

export const eventColumns: readonly Column<Event>[] = [
  {
    name: "Last Seen",
    cell: ({ series, lastTimestamp, firstTimestamp, eventTime }, nowMs) =>
      timeSince(series?.lastObservedTime ?? lastTimestamp ?? firstTimestamp ?? eventTime, nowMs),
  },
  { name: "Type", cell: ({ type }) => type ?? "" },
  { name: "Reason", cell: ({ reason }) => reason ?? "" },
  { name: "Object", cell: ({ involvedObject: { kind = "", name } }) => kind.toLowerCase() + (name ? `/${name}` : "") },
  wide("Subobject", ({ involvedObject }) => involvedObject.fieldPath ?? ""),
  wide("Source", sourceCell),
  { name: "Message", cell: ({ message }) => message?.trim() ?? "" },
  wide("First Seen", ({ firstTimestamp, eventTime }, nowMs) => timeSince(firstTimestamp ?? eventTime, nowMs)),
  { name: "Count", type: "integer", priority: 1, cell: ({ series, count }) => series?.count ?? count ?? 1 },
  { name: "Name", format: "name", priority: 1, cell: ({ metadata }) => metadata.name },
];

export const eventKind: Kind<Event> = {
  resource: Event,
  shortNames: ["ev"],
  nameRule: pathSegment,
  createsOnUpdate: true,
  takesBareFinalizers: true,
  validate: (event, at) => validateEvent(event, at, "reportingComponent"),
  deletion: eventDeletion,
  columns: eventColumns,
  fields: {
    ...referenceFields<Event>("involvedObject", (event) => event.involvedObject),
    reason: ({ reason }) => reason,
    reportingComponent: ({ reportingComponent }) => reportingComponent,
    source: ({ source, reportingComponent }) => source?.component || reportingComponent,
    type: ({ type }) => type,
  },
};
