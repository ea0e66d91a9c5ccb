// Health at a glance: of the cluster for those who may see it, and otherwise of the user's projects.
import type { ReactNode } from "react";
import { Alert } from "../../../../model/alerts.ts";
import { isConditionTrue } from "../../../../model/conditions.ts";
import { Node, Pod } from "../../../../model/generated/core-v1.ts";
import { ClusterOperator } from "../../../../model/generated/openshift-config-v1.ts";
import { messageOf } from "../../../../model/log.ts";
import { isNodeReady } from "../../../../model/nodes.ts";
import { qualifiedName } from "../../../../model/object.ts";
import { isPodFinished, isPodReady } from "../../../../model/pod.ts";
import { count } from "../../../../why/wording.ts";
import { useLive } from "../../api/live.ts";
import { useViewer } from "../../api/viewer.ts";
import { Link, ObjectLink } from "../../parts/link.tsx";
import { PageFrame, Section } from "../../parts/page.tsx";
import { Loading, standIn } from "../../parts/states.tsx";
import { Age, type Tone } from "../../parts/status.tsx";
import { Alert as Notice } from "../../patternfly.ts";
import type { Place } from "../../shell/place.ts";
import { useProjects } from "../../shell/projects.ts";
import { PROJECTS } from "../../shell/sidebar.tsx";
import { type Answers, useWhy } from "../../why/answers.ts";
import { Findings } from "../../why/finding.tsx";
import { NoProjects } from "../projects.tsx";
import { NodeUsage, ProjectUsage } from "./usage.tsx";

/** Each costs a question and a watch. */
const MOST_PROJECTS = 20;

export function Overview(): ReactNode {
  return useViewer().seesCluster ? <OfCluster /> : <OfProjects />;
}

function OfCluster(): ReactNode {
  const answers = useWhy([{}]);
  const [nodes, operators, alerts, pods] = [useLive(Node), useLive(ClusterOperator), useLive(Alert), useLive(Pod)];
  const active = pods.items.filter((pod) => !isPodFinished(pod));
  const isHealthy = ({ status }: ClusterOperator): boolean =>
    isConditionTrue(status?.conditions, "Available") && !isConditionTrue(status?.conditions, "Degraded");
  const tile = <T,>(
    listed: { isLoading?: boolean; error?: unknown },
    all: readonly T[],
    isWell: (item: T) => boolean,
  ): Figure => {
    const well = all.filter(isWell).length;
    if (listed.isLoading || listed.error) return UNKNOWN;
    return { value: `${well} of ${all.length}`, tone: well < all.length ? "warn" : "good" };
  };
  const firing: Figure = { value: String(alerts.items.length), tone: alerts.items.length > 0 ? "bad" : "good" };
  return (
    <PageFrame title="Overview" lead={`The cluster at ${location.host}`}>
      <div className="tiles">
        <Tile label="Causes of trouble" {...troubleIn(answers)} />
        <Tile label="Alerts firing" to={{ page: qualifiedName(Alert) }} {...(standIn(alerts) ? UNKNOWN : firing)} />
        <Tile
          label="Operators healthy"
          to={{ page: qualifiedName(ClusterOperator) }}
          {...tile(operators, operators.items, isHealthy)}
        />
        <Tile label="Nodes ready" to={{ page: "nodes" }} {...tile(nodes, nodes.items, isNodeReady)} />
        <Tile label="Pods ready" to={{ page: "pods" }} {...tile(pods, active, isPodReady)} />
      </div>
      {alerts.items.length > 0 && (
        <Section title="Alerts">
          {alerts.items.map((alert) => (
            <Firing key={alert.metadata.uid} alert={alert} />
          ))}
        </Section>
      )}
      <Stuck answers={answers} />
      <Section title="Nodes">{standIn(nodes) ?? <NodeUsage nodes={nodes.items} pods={active} />}</Section>
    </PageFrame>
  );
}

function OfProjects(): ReactNode {
  const projects = useProjects();
  const shown = projects.items.slice(0, MOST_PROJECTS);
  const answers = useWhy(projects.isLoading ? undefined : shown.map(({ metadata }) => ({ namespace: metadata.name })));
  const all = shown.length < projects.items.length && (
    <Link to={{ page: PROJECTS }}>The first {shown.length}; see all</Link>
  );
  return (
    <PageFrame title="Overview" lead={`Your projects at ${location.host}`}>
      {shown.length === 0 ? (
        (standIn(projects) ?? <NoProjects />)
      ) : (
        <>
          <Stuck answers={answers} />
          <Section title="Projects" aside={all}>
            <div className="cards">
              {shown.map((project) => (
                <ProjectUsage key={project.metadata.uid} project={project} />
              ))}
            </div>
          </Section>
        </>
      )}
    </PageFrame>
  );
}

interface Figure {
  readonly value: string;
  readonly tone: Tone;
}

const UNKNOWN: Figure = { value: "–", tone: "quiet" };

function troubleIn({ findings, isLoading, error }: Answers): Figure {
  return isLoading || error ? UNKNOWN : { value: String(findings.length), tone: findings.length > 0 ? "bad" : "good" };
}

function Tile({ label, value, tone, to }: Figure & { label: string; to?: Place }): ReactNode {
  return (
    <Link to={to} className={`tile ${tone}`}>
      <span className="status">{label}</span> <b>{value}</b>
    </Link>
  );
}

function Firing({ alert: { rule, severity, message, objects = [], metadata } }: { alert: Alert }): ReactNode {
  return (
    <Notice isInline variant={severity === "critical" ? "danger" : "warning"} title={rule} component="h3">
      <p>{message}</p>
      <div className="row">
        {objects.map((object, index) => (
          <ObjectLink key={index} to={object} />
        ))}
        <span className="subtle">
          Firing for <Age since={metadata.creationTimestamp} />
        </span>
      </div>
    </Notice>
  );
}

function Stuck({ answers: { findings, examined, answeredAt, isLoading, error } }: { answers: Answers }): ReactNode {
  const aside = answeredAt && (
    <span className="subtle">
      {count(examined, "object")} examined <Age since={answeredAt} suffix=" ago" />
    </span>
  );
  return (
    <Section title="What is stuck" aside={aside}>
      {isLoading && <Loading />}
      {Boolean(error) && <Notice isInline variant="warning" title={`Cannot tell: ${messageOf(error)}`} />}
      {!isLoading && !error && findings.length === 0 && (
        <Notice isInline variant="success" title="Nothing is stuck" component="h3" />
      )}
      <Findings findings={findings} />
    </Section>
  );
}
