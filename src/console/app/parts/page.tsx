import { type ReactNode, useEffect } from "react";
import { Title } from "../patternfly.ts";

interface PageProps {
  readonly title: string;
  /** What stands before and after the title. */
  readonly badge?: ReactNode;
  readonly status?: ReactNode;
  readonly lead?: ReactNode;
  readonly actions?: ReactNode;
  readonly children: ReactNode;
}

export function PageFrame({ title, badge, status, lead, actions, children }: PageProps): ReactNode {
  useEffect(() => void (document.title = `${title} · Underway`), [title]);
  return (
    <div className="page">
      <header className="page-head">
        <div>
          <div className="row">
            {badge}
            <Title headingLevel="h1">{title}</Title>
            {status}
          </div>
          {lead && <p className="subtle">{lead}</p>}
        </div>
        <div className="row">{actions}</div>
      </header>
      {children}
    </div>
  );
}

export function Section(props: { title: string; aside?: ReactNode; children: ReactNode }): ReactNode {
  return (
    <section aria-label={props.title} className="section">
      <header>
        <Title headingLevel="h2" size="lg">
          {props.title}
        </Title>
        {props.aside}
      </header>
      {props.children}
    </section>
  );
}

/** Names and their values. One without a value is left out. */
export function Facts({ facts }: { facts: readonly (readonly [string, ReactNode])[] }): ReactNode {
  return (
    <dl className="facts">
      {facts.map(([name, value], index) =>
        value ? (
          <div key={index}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ) : undefined,
      )}
    </dl>
  );
}

/** For a few rows whose text may wrap. `DataTable` is for many. */
export function SmallTable(props: { heads: readonly string[]; rows: readonly (readonly ReactNode[])[] }): ReactNode {
  return (
    <table className="small-table">
      <thead>
        <tr>
          {props.heads.map((head) => (
            <th key={head}>{head}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {props.rows.map((cells, index) => (
          <tr key={index}>
            {cells.map((cell, column) => (
              <td key={column}>{cell}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function scopeOf(project: string | undefined): string {
  return project ? `in ${project}` : "in all projects";
}
