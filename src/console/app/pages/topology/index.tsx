// A project as a drawing, from its Routes to what its workloads are built from.
import { type ReactNode, useMemo } from "react";
import { groupBy } from "../../../../controllers/lists.ts";
import { buildsByConfig } from "../../../../model/build-configs.ts";
import { DaemonSet, Deployment, ReplicaSet, StatefulSet } from "../../../../model/generated/apps-v1.ts";
import { CronJob, Job } from "../../../../model/generated/batch-v1.ts";
import { PersistentVolumeClaim, Pod, ReplicationController, Service } from "../../../../model/generated/core-v1.ts";
import { DeploymentConfig } from "../../../../model/generated/openshift-apps-v1.ts";
import { Build, BuildConfig } from "../../../../model/generated/openshift-build-v1.ts";
import { Route } from "../../../../model/generated/openshift-route-v1.ts";
import { isBeingDeleted, keyOf, referenceTo } from "../../../../model/object.ts";
import { DISPLAY_NAME } from "../../../../model/projects.ts";
import { labelOf } from "../../../../why/inquiry.ts";
import { actionsOn } from "../../actions/index.tsx";
import { useLive } from "../../api/live.ts";
import { LinkButton } from "../../parts/link.tsx";
import { ActionMenu } from "../../parts/menu.tsx";
import { PageFrame } from "../../parts/page.tsx";
import { Empty, standIn } from "../../parts/states.tsx";
import { Status } from "../../parts/status.tsx";
import { navigate, placeOf } from "../../shell/place.ts";
import { useProjects } from "../../shell/projects.ts";
import { useWhy } from "../../why/answers.ts";
import { Findings } from "../../why/finding.tsx";
import { type Graph, graphOf, type Vertex } from "./graph.ts";
import { VertexCard } from "./vertex.tsx";

const HEADS = ["Routes", "Services", "Workloads", "Builds and volumes"];
const ROW_HEIGHT = 100;
/** Across, the drawing is 100 units wide, whatever the window's width. */
const [MARGIN, CARD_WIDTH, PITCH] = [1.5, 21.25, 25.25];

function useGraph(namespace: string): { graph: Graph; isLoading: boolean; error: unknown } {
  const here = { namespace };
  const lists = [
    useLive(Route, here),
    useLive(Service, here),
    useLive(BuildConfig, here),
    useLive(PersistentVolumeClaim, here),
    useLive(Pod, here),
    useLive(Deployment, here),
    useLive(DeploymentConfig, here),
    useLive(StatefulSet, here),
    useLive(DaemonSet, here),
    useLive(CronJob, here),
    useLive(Job, here),
    useLive(ReplicaSet, here),
    useLive(ReplicationController, here),
  ] as const;
  const [routes, services, buildConfigs, claims, pods, ...controllers] = lists;
  const graph = graphOf({
    routes: routes.items,
    services: services.items,
    buildConfigs: buildConfigs.items,
    claims: claims.items,
    workloads: [...controllers, pods].flatMap(({ items }) => [...items]),
  });
  return { graph, isLoading: lists.some(({ isLoading }) => isLoading), error: pods.error };
}

export function Topology({ project: name }: { project: string }): ReactNode {
  const projects = useProjects();
  const project = projects.items.find(({ metadata }) => metadata.name === name);
  const { graph, ...state } = useGraph(name);
  const { findings } = useWhy([{ namespace: name }]);
  const add = <LinkButton to={{ project: name, page: "add" }}>Add</LinkButton>;
  const details = { label: "Details", run: () => project && navigate(placeOf(referenceTo(project))) };
  const troubled = new Set(findings.flatMap(({ affected }) => affected.map(labelOf)));
  const empty =
    project || projects.isLoading ? (
      <Empty title="Nothing runs here yet" actions={add}>
        Deploy from a git repository, an image or a template.
      </Empty>
    ) : (
      <Empty title="There is no such project" />
    );
  return (
    <PageFrame
      title={name}
      lead={project?.metadata.annotations?.[DISPLAY_NAME]}
      status={project && isBeingDeleted(project) && <Status word="Terminating" />}
      actions={
        project && (
          <>
            {graph.vertices.length > 0 && add}
            <ActionMenu label="Actions" actions={[details, ...actionsOn(project)]} />
          </>
        )
      }
    >
      {standIn(state) ??
        (graph.vertices.length > 0 ? <Drawing project={name} graph={graph} troubled={troubled} /> : empty)}
      <Findings findings={findings} />
    </PageFrame>
  );
}

function Drawing(props: { project: string; graph: Graph; troubled: ReadonlySet<string> }): ReactNode {
  const { vertices, edges, bands } = props.graph;
  const { items } = useLive(Build, { namespace: props.project });
  const builds = useMemo(() => groupBy(items, (build) => buildsByConfig(build)[0]), [items]);
  const height = Math.max(...bands.map(({ row, rows }) => row + rows)) * ROW_HEIGHT;
  const across = (column: number): { left: string; width: string } => ({
    left: `${MARGIN + column * PITCH}%`,
    width: `${CARD_WIDTH}%`,
  });
  return (
    <section className="topology" aria-label="Topology">
      <div className="heads">
        {HEADS.map((head, column) => (
          <span key={head} style={across(column)}>
            {head}
          </span>
        ))}
      </div>
      <div style={{ height }}>
        {bands.map(({ row, rows }) => (
          <div key={row} className="band" style={{ top: row * ROW_HEIGHT, height: rows * ROW_HEIGHT }} />
        ))}
        <svg aria-hidden viewBox={`0 0 100 ${height}`} preserveAspectRatio="none">
          {edges.map(([from, to]) => (
            <path key={from.object.metadata.uid + to.object.metadata.uid} d={curveBetween(from, to)} />
          ))}
        </svg>
        {vertices.map((vertex) => (
          <VertexCard
            key={vertex.object.metadata.uid}
            vertex={vertex}
            builds={builds.get(keyOf(vertex.object.metadata)) ?? []}
            troubled={props.troubled}
            style={{ ...across(vertex.column), top: (vertex.row + 0.5) * ROW_HEIGHT }}
          />
        ))}
      </div>
    </section>
  );
}

function curveBetween(from: Vertex, to: Vertex): string {
  const [x1, x2] = [MARGIN + from.column * PITCH + CARD_WIDTH, MARGIN + to.column * PITCH];
  const [y1, y2] = [(from.row + 0.5) * ROW_HEIGHT, (to.row + 0.5) * ROW_HEIGHT];
  const middle = (x1 + x2) / 2;
  return `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}`;
}
