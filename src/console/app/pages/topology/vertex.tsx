import { ExternalLinkAltIcon } from "@patternfly/react-icons/dist/esm/icons/external-link-alt-icon.js";
import type { CSSProperties, ReactNode } from "react";
import { numberOf, phaseOf } from "../../../../model/build-configs.ts";
import { PersistentVolumeClaim, Pod, Service } from "../../../../model/generated/core-v1.ts";
import { type Build, BuildConfig } from "../../../../model/generated/openshift-build-v1.ts";
import { Route } from "../../../../model/generated/openshift-route-v1.ts";
import { isIdled } from "../../../../model/idling.ts";
import { isKind, referenceTo } from "../../../../model/object.ts";
import { isPodFinished, isPodReady } from "../../../../model/pod.ts";
import { labelOf } from "../../../../why/inquiry.ts";
import { Link, ObjectLink, OutsideLink, urlOf } from "../../parts/link.tsx";
import { Status, toneOf } from "../../parts/status.tsx";
import { placeOf } from "../../shell/place.ts";
import { podState, type Workload } from "../../workloads.ts";
import type { Vertex } from "./graph.ts";

const MOST_DOTS = 8;

interface CardProps {
  readonly vertex: Vertex;
  readonly builds: readonly Build[];
  /** The labels of the objects that something stuck affects. */
  readonly troubled: ReadonlySet<string>;
  readonly style: CSSProperties;
}

export function VertexCard({ vertex, builds, troubled, style }: CardProps): ReactNode {
  const reference = referenceTo(vertex.object);
  const isStuck = [vertex.object, ...vertex.pods].some((each) => troubled.has(labelOf(referenceTo(each))));
  return (
    <div
      role="group"
      aria-label={`${reference.kind} ${reference.name}`}
      className={isStuck ? "vertex stuck" : "vertex"}
      style={style}
    >
      <ObjectLink to={reference} />
      <div className="gist">{gistOf(vertex, builds)}</div>
      {isStuck && <span className="flag">Stuck</span>}
    </div>
  );
}

function gistOf({ object, pods }: Vertex, builds: readonly Build[]): ReactNode {
  if (isKind(object, Route)) {
    const url = urlOf(object);
    if (!url) return <Status word="Not admitted" tone="warn" />;
    return (
      <OutsideLink href={url} title={url}>
        <ExternalLinkAltIcon /> {new URL(url).host}
      </OutsideLink>
    );
  }
  if (isKind(object, Service)) {
    if (isIdled(object)) return <Status word="Idled: wakes on traffic" tone="busy" />;
    const ports = object.spec.ports?.map(({ port, protocol }) => `${port}/${protocol}`).join(", ");
    return <span className="subtle">{ports ?? object.spec.externalName}</span>;
  }
  if (isKind(object, PersistentVolumeClaim)) {
    const [phase, size] = [object.status?.phase ?? "Pending", object.spec.resources?.requests?.["storage"]];
    return <Status word={`${phase}, ${size}`} />;
  }
  if (isKind(object, BuildConfig)) {
    const [last] = builds.toSorted((a, b) => numberOf(b) - numberOf(a));
    if (!last) return <Status word="No builds yet" />;
    const phase = phaseOf(last);
    return (
      <Link to={placeOf(referenceTo(last), "logs")}>
        <Status word={`Build ${numberOf(last)}: ${phase}`} tone={phase === "Running" ? "busy" : toneOf(phase)} />
      </Link>
    );
  }
  return isKind(object, Pod) ? <Status word={podState(object)} /> : <Pods workload={object} pods={pods} />;
}

function Pods({ workload, pods }: { workload: Workload; pods: readonly Pod[] }): ReactNode {
  const active = pods.filter((pod) => !isPodFinished(pod));
  const wanted = workload.spec?.replicas ?? active.length;
  const shown = (active.length > 0 ? active : pods).toSorted((a, b) => Number(isPodReady(a)) - Number(isPodReady(b)));
  return (
    <>
      <span className="subtle">
        {wanted > 0 ? `${active.filter(isPodReady).length} of ${wanted} ready` : "No pods running"}
      </span>
      {shown.slice(0, MOST_DOTS).map((pod) => {
        const label = `Pod ${pod.metadata.name}: ${podState(pod)}`;
        const className = `dot ${toneOf(podState(pod))}`;
        return (
          <Link
            key={pod.metadata.uid}
            to={placeOf(referenceTo(pod))}
            className={className}
            title={label}
            aria-label={label}
          />
        );
      })}
    </>
  );
}
