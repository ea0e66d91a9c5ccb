// Any kind's list, with the columns that `oc get` has.
import { type ReactNode, useMemo, useState } from "react";
import type { Selection } from "../../../client/client.ts";
import type { ServedResource } from "../../../client/discovery.ts";
import { keyOf, qualifiedName, type Resource } from "../../../model/object.ts";
import { NewProject } from "../actions/new-project.tsx";
import type { Row, ServerColumn } from "../api/follow.ts";
import { pluralTitle } from "../api/kinds.ts";
import { useRows } from "../api/live.ts";
import { type Column, DataTable } from "../parts/data-table.tsx";
import { dialog } from "../parts/dialog.tsx";
import { Link, LinkButton } from "../parts/link.tsx";
import { PageFrame, scopeOf } from "../parts/page.tsx";
import { Empty, standIn } from "../parts/states.tsx";
import { Age, Status } from "../parts/status.tsx";
import { Button, Switch } from "../patternfly.ts";
import { PROJECTS } from "../shell/sidebar.tsx";

export function List({ kind, project }: { kind: ServedResource; project?: string }): ReactNode {
  const create =
    qualifiedName(kind) === PROJECTS ? (
      <Button onClick={() => dialog.set(<NewProject />)}>New project</Button>
    ) : (
      kind.verbs.includes("create") && (
        <LinkButton variant="secondary" to={{ project, page: "add", name: "yaml" }}>
          Create from YAML
        </LinkButton>
      )
    );
  return (
    <PageFrame title={pluralTitle(kind)} lead={kind.namespaced && scopeOf(project)} actions={create}>
      <ObjectTable kind={kind} selection={{ namespace: project }} />
    </PageFrame>
  );
}

export function cellText(cell: unknown): string {
  if (cell === null || cell === undefined || cell === "<none>") return "";
  return typeof cell === "object" ? JSON.stringify(cell) : String(cell);
}

function columnOf({ name: title }: ServerColumn, index: number, page: string): Column<Row> {
  const text = ({ cells }: Row): string => cellText(cells[index]);
  if (title === "Name") {
    const render = ({ metadata: { namespace: project, name } }: Row): ReactNode => (
      <Link to={page === PROJECTS ? { project: name, page: "topology" } : { project, page, name }}>{name}</Link>
    );
    return { title, text, render };
  }
  if (title === "Age" || title === "Created At") {
    const rank = ({ metadata }: Row): number => -Date.parse(metadata.creationTimestamp);
    const render = ({ metadata }: Row): ReactNode => <Age since={metadata.creationTimestamp} />;
    return { title: "Age", text: () => "", rank, render, width: "6rem" };
  }
  if (title === "Available" || title === "Degraded") {
    const isIll = (row: Row): boolean => text(row) === (title === "Available" ? "False" : "True");
    return { title, text, render: (row) => (isIll(row) ? <Status word={text(row)} tone="bad" /> : text(row)) };
  }
  const isStatus = ["Status", "Phase", "Severity"].includes(title);
  return { title, text, ...(isStatus && { render: (row) => text(row) && <Status word={text(row)} /> }) };
}

const PROJECT_COLUMN: Column<Row> = { title: "Project", text: ({ metadata }) => metadata.namespace ?? "" };

export function ObjectTable({ kind, selection }: { kind: Resource; selection: Selection }): ReactNode {
  const listed = useRows(kind, selection);
  const [isWide, setWide] = useState(false);
  const [page, title] = [qualifiedName(kind), pluralTitle(kind)];
  const spansProjects = kind.namespaced && !selection.namespace;
  const definitions = listed.columns;
  const columns = useMemo(() => {
    const own = (definitions ?? []).flatMap((each, index) =>
      isWide || !each.priority ? columnOf(each, index, page) : [],
    );
    return spansProjects ? own.toSpliced(1, 0, PROJECT_COLUMN) : own;
  }, [definitions, isWide, page, spansProjects]);
  if (listed.items.length === 0)
    return standIn(listed) ?? <Empty title={`No ${title}`}>Any that are made will appear here.</Empty>;
  const tools = definitions?.some(({ priority }) => priority) && (
    <Switch label="More columns" isChecked={isWide} onChange={(_event, value) => setWide(value)} />
  );
  return (
    <DataTable
      label={title}
      rows={listed.items}
      columns={columns}
      order={{ by: "Name" }}
      tools={tools}
      keyOf={({ metadata }) => keyOf(metadata)}
    />
  );
}
