import { type ReactNode, useMemo, useState } from "react";
import type { Selection } from "../../../client/client.ts";
import { Event } from "../../../model/generated/core-v1.ts";
import { keyOf } from "../../../model/object.ts";
import { useLive } from "../api/live.ts";
import { type Column, DataTable } from "../parts/data-table.tsx";
import { ObjectLink } from "../parts/link.tsx";
import { PageFrame, scopeOf } from "../parts/page.tsx";
import { Empty, standIn } from "../parts/states.tsx";
import { Age, Status } from "../parts/status.tsx";
import { Switch } from "../patternfly.ts";

function lastSeenOf({ series, lastTimestamp, eventTime, metadata }: Event): string {
  return series?.lastObservedTime ?? lastTimestamp ?? eventTime ?? metadata.creationTimestamp;
}

const WHEN: Column<Event> = {
  title: "Last seen",
  text: () => "",
  // Within one second, by the order of their writes.
  rank: (event) => -Date.parse(lastSeenOf(event)) - (Number(event.metadata.resourceVersion) % 1e5) / 1e3,
  render: (event) => <Age since={lastSeenOf(event)} suffix=" ago" />,
  width: "7.5rem",
};
const SUBJECT: Column<Event> = {
  title: "Object",
  text: ({ involvedObject: { kind, name = "", namespace } }) => `${kind} ${keyOf({ namespace, name })}`,
  render: ({ involvedObject: { apiVersion = "v1", kind = "", name = "", namespace } }) => (
    <ObjectLink to={{ apiVersion, kind, name, namespace }} />
  ),
  width: "minmax(12rem, 26fr)",
};
const TELLING: readonly Column<Event>[] = [
  {
    title: "Reason",
    text: ({ reason = "" }) => reason,
    render: ({ reason = "", type }) => <Status word={reason} tone={type === "Warning" ? "warn" : "quiet"} />,
  },
  {
    title: "Message",
    text: ({ message = "" }) => message,
    render: ({ message }) => <span className="two-lines">{message}</span>,
    width: "minmax(20rem, 60fr)",
  },
  { title: "Times", text: ({ series, count = 1 }) => String(series?.count ?? count), width: "5.5rem" },
];
const OF_MANY = [WHEN, SUBJECT, ...TELLING];
const OF_ONE = [WHEN, ...TELLING];

export function Events({ project }: { project?: string }): ReactNode {
  return (
    <PageFrame title="Events" lead={scopeOf(project)}>
      <EventTable selection={{ namespace: project }} />
    </PageFrame>
  );
}

export function EventTable({ selection }: { selection: Selection }): ReactNode {
  const listed = useLive(Event, selection);
  const [onlyWarnings, setOnlyWarnings] = useState(false);
  const rows = useMemo(
    () => listed.items.filter(({ type }) => !onlyWarnings || type === "Warning"),
    [listed.items, onlyWarnings],
  );
  if (listed.items.length === 0)
    return standIn(listed) ?? <Empty title="No events">Events are kept for an hour.</Empty>;
  return (
    <DataTable
      label="events"
      rows={rows}
      columns={selection.fieldSelector ? OF_ONE : OF_MANY}
      order={{ by: WHEN.title }}
      rowHeight={52}
      tools={<Switch label="Only warnings" isChecked={onlyWarnings} onChange={(_event, on) => setOnlyWarnings(on)} />}
      keyOf={({ metadata }) => metadata.uid}
    />
  );
}
