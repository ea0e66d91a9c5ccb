import { type ReactNode, useEffect, useMemo } from "react";
import type { ServedResource } from "../../../client/discovery.ts";
import { apiVersionOf, qualifiedName } from "../../../model/object.ts";
import { kinds, pluralTitle, refreshKinds } from "../api/kinds.ts";
import { type Column, DataTable } from "../parts/data-table.tsx";
import { KindBadge, Link } from "../parts/link.tsx";
import { PageFrame } from "../parts/page.tsx";
import { useProjects } from "../shell/projects.ts";
import { within } from "../shell/sidebar.tsx";
import { useStore } from "../store.ts";

function KindLink({ kind }: { kind: ServedResource }): ReactNode {
  return (
    <span className="object-link">
      <KindBadge kind={kind.kind} />
      <Link to={within(useProjects().current, qualifiedName(kind))}>{pluralTitle(kind)}</Link>
    </span>
  );
}

const COLUMNS: readonly Column<ServedResource>[] = [
  { title: "Kind", text: pluralTitle, render: (kind) => <KindLink kind={kind} /> },
  { title: "API", text: apiVersionOf },
  { title: "Short names", text: ({ shortNames = [] }) => shortNames.join(", ") },
  { title: "Lives in", text: ({ namespaced }) => (namespaced ? "a project" : "the cluster") },
];

export function Kinds(): ReactNode {
  const served = useStore(kinds);
  const rows = useMemo(() => served.filter(({ verbs }) => verbs.includes("list")), [served]);
  useEffect(refreshKinds, []);
  return (
    <PageFrame title="All kinds" lead="Everything that the cluster can list, custom kinds included">
      <DataTable label="kinds" rows={rows} columns={COLUMNS} order={{ by: "Kind" }} keyOf={qualifiedName} />
    </PageFrame>
  );
}
