// The history of deletions: who asked, why, and what the object last was.
import { type ReactNode, useMemo } from "react";
import { ClusterDeletionRecord, DeletionRecord, type ServedDeletionRecord } from "../../../model/deletion.ts";
import { labelOf } from "../../../why/inquiry.ts";
import { useLive } from "../api/live.ts";
import { type Column, DataTable } from "../parts/data-table.tsx";
import { closeDialog, dialog } from "../parts/dialog.tsx";
import { Editor } from "../parts/editor.tsx";
import { KindBadge, Link, ObjectLink } from "../parts/link.tsx";
import { Facts, PageFrame, scopeOf } from "../parts/page.tsx";
import { Empty, standIn } from "../parts/states.tsx";
import { Age } from "../parts/status.tsx";
import { Button, Modal, ModalBody, ModalHeader } from "../patternfly.ts";
import { placeOf } from "../shell/place.ts";
import { toYaml } from "../yaml.ts";

const COLUMNS: readonly Column<ServedDeletionRecord>[] = [
  {
    title: "When",
    text: () => "",
    rank: ({ requestedAt }) => -Date.parse(requestedAt),
    render: ({ requestedAt }) => <Age since={requestedAt} suffix=" ago" />,
    width: "7.5rem",
  },
  {
    title: "Object",
    text: ({ object }) => labelOf(object),
    render: (record) => (
      <span className="object-link">
        <KindBadge kind={record.object.kind} />
        <Button variant="link" isInline onClick={() => dialog.set(<RecordDialog record={record} />)}>
          {record.object.name}
        </Button>
      </span>
    ),
  },
  {
    title: "By",
    text: ({ requestedBy }) => requestedBy,
    render: ({ requestedBy }) => requestedBy.replace(/^system:(serviceaccount:kube-system:)?/, ""),
    width: "minmax(10rem, 26fr)",
  },
  { title: "Reason", text: ({ endedBy, cause }) => (endedBy ?? cause).reason },
  { title: "Because", text: ({ endedBy, cause }) => (endedBy ?? cause).message },
];

export function Deletions({ project }: { project?: string }): ReactNode {
  const inProjects = useLive(DeletionRecord, { namespace: project });
  const outside = useLive(project ? undefined : ClusterDeletionRecord);
  const rows = useMemo(() => [...inProjects.items, ...outside.items], [inProjects.items, outside.items]);
  const wider = project && <Link to={{ page: "deletions" }}>Search everywhere, deleted projects too</Link>;
  return (
    <PageFrame title="Deletions" lead={`What has gone ${scopeOf(project)}, who asked, and why`} actions={wider}>
      {rows.length > 0 ? (
        <DataTable
          label="deletions"
          rows={rows}
          columns={COLUMNS}
          order={{ by: "When" }}
          keyOf={({ object }) => object.uid}
        />
      ) : (
        (standIn(inProjects) ?? <Empty title="Nothing has been deleted">Every deletion leaves a record here.</Empty>)
      )}
    </PageFrame>
  );
}

function RecordDialog({ record }: { record: ServedDeletionRecord }): ReactNode {
  const { object, cause, endedBy, requestedAt, requestedBy, removedAt, removedBy, removedFinalizers } = record;
  const causedBy = endedBy?.causedBy ?? cause.causedBy;
  const byAt = (user: string | undefined, time: string): string => `${user}, at ${new Date(time).toLocaleString()}`;
  return (
    <Modal isOpen variant="medium" aria-label={labelOf(object)} onClose={closeDialog}>
      <ModalHeader title={labelOf(object)} description={<Link to={placeOf(object)}>Follow the chain of causes</Link>} />
      <ModalBody className="record">
        <Facts
          facts={[
            ["Asked for by", byAt(requestedBy, requestedAt)],
            ["Because", `${cause.reason}: ${cause.message}`],
            ["Already ended", endedBy && `${endedBy.reason}: ${endedBy.message}`],
            ["Led to by", causedBy && <ObjectLink key="cause" to={causedBy} />],
            ["Removed by", removedAt ? byAt(removedBy, removedAt) : "Nobody yet: it is still terminating"],
            ["Finalizers taken off", removedFinalizers?.join(", ")],
          ]}
        />
        <Editor label="Its last state" value={toYaml(record.lastState)} />
      </ModalBody>
    </Modal>
  );
}
