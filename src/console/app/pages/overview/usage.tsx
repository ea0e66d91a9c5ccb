import type { ReactNode } from "react";
import { groupBy } from "../../../../controllers/lists.ts";
import { type Node, Pod } from "../../../../model/generated/core-v1.ts";
import type { Project } from "../../../../model/generated/openshift-project-v1.ts";
import { NodeMetrics, PodMetrics } from "../../../../model/metrics.ts";
import { isNodeReady } from "../../../../model/nodes.ts";
import { isBeingDeleted, referenceTo } from "../../../../model/object.ts";
import { isPodFinished, isPodReady } from "../../../../model/pod.ts";
import { DESCRIPTION, DISPLAY_NAME } from "../../../../model/projects.ts";
import { millisOf, unitsOf } from "../../../../model/quantity.ts";
import { useLive } from "../../api/live.ts";
import { Link, ObjectLink } from "../../parts/link.tsx";
import { SmallTable } from "../../parts/page.tsx";
import { Status } from "../../parts/status.tsx";

const MOST_NODES = 12;
const POLL = { pollMs: 15_000 };

function cores(millis: number): string {
  return millis < 1000 ? `${millis}m` : `${Number((millis / 1000).toFixed(1))} cores`;
}

function bytes(amount: number): string {
  return amount < 2 ** 30 ? `${Math.round(amount / 2 ** 20)} MiB` : `${(amount / 2 ** 30).toFixed(1)} GiB`;
}

function Meter({ used, of, format }: { used?: number; of: number; format(amount: number): string }): ReactNode {
  if (used === undefined) return <span className="subtle">Not measured</span>;
  const share = Math.min(1, used / (of || 1));
  return (
    <div className={`meter ${share > 0.9 ? "bad" : share > 0.75 ? "warn" : "busy"}`}>
      <span>
        {format(used)} <span className="subtle">of {format(of)}</span>
      </span>
      <div>
        <div style={{ width: `${share * 100}%` }} />
      </div>
    </div>
  );
}

export function nodeState(node: Node): string {
  return !isNodeReady(node) ? "NotReady" : node.spec?.unschedulable ? "SchedulingDisabled" : "Ready";
}

/** Those that are not simply Ready come first. */
export function NodeUsage({ nodes, pods }: { nodes: readonly Node[]; pods: readonly Pod[] }): ReactNode {
  const metrics = new Map(useLive(NodeMetrics, POLL).items.map(({ metadata, usage }) => [metadata.name, usage]));
  const podsOn = groupBy(pods, ({ spec }) => spec.nodeName);
  const rank = (node: Node): number => Number(nodeState(node) === "Ready");
  const shown = nodes.toSorted((a, b) => rank(a) - rank(b)).slice(0, MOST_NODES);
  const rows = shown.map((node) => {
    const { name } = node.metadata;
    const [usage, room] = [metrics.get(name), node.status?.allocatable];
    return [
      <ObjectLink key="name" to={referenceTo(node)} />,
      <Status key="status" word={nodeState(node)} />,
      <Meter key="cpu" used={usage && millisOf(usage.cpu)} of={millisOf(room?.["cpu"])} format={cores} />,
      <Meter key="memory" used={usage && unitsOf(usage.memory)} of={unitsOf(room?.["memory"])} format={bytes} />,
      <Meter key="pods" used={podsOn.get(name)?.length ?? 0} of={unitsOf(room?.["pods"])} format={String} />,
    ];
  });
  return (
    <>
      <SmallTable heads={["Name", "Status", "CPU", "Memory", "Pods"]} rows={rows} />
      {nodes.length > shown.length && <Link to={{ page: "nodes" }}>All {nodes.length} nodes</Link>}
    </>
  );
}

export function ProjectUsage({ project }: { project: Project }): ReactNode {
  const { name, annotations } = project.metadata;
  const pods = useLive(Pod, { namespace: name }).items.filter((pod) => !isPodFinished(pod));
  const usages = useLive(PodMetrics, { ...POLL, namespace: name }).items.flatMap(({ containers }) => containers);
  const ready = pods.filter(isPodReady).length;
  const cpu = usages.reduce((sum, { usage }) => sum + millisOf(usage.cpu), 0);
  const memory = usages.reduce((sum, { usage }) => sum + unitsOf(usage.memory), 0);
  return (
    <Link to={{ project: name, page: "topology" }} className="card">
      <h3>{name}</h3>
      <p className="subtle two-lines">{annotations?.[DISPLAY_NAME] || annotations?.[DESCRIPTION]}</p>
      <span className="spacer" />
      {isBeingDeleted(project) ? (
        <Status word="Terminating" />
      ) : (
        <Status
          word={pods.length > 0 ? `${ready} of ${pods.length} pods ready` : "No pods"}
          tone={pods.length === 0 ? "quiet" : ready < pods.length ? "warn" : "good"}
        />
      )}
      {usages.length > 0 && (
        <small className="subtle">
          {cores(cpu)} of CPU, {bytes(memory)} of memory
        </small>
      )}
    </Link>
  );
}
