// A Service that has nowhere to send its traffic. Healthy clusters have empty ones, so those are told only when led to.
import { timestamp } from "../../../model/clock.ts";
import { DaemonSet, Deployment, ReplicaSet, StatefulSet } from "../../../model/generated/apps-v1.ts";
import { Pod, ReplicationController, Service } from "../../../model/generated/core-v1.ts";
import { idledAt, NEED_PODS, WOKEN_AT } from "../../../model/idling.ts";
import { type ObjectKey, referenceTo } from "../../../model/object.ts";
import { allContainers, isPodActive, isPodReady } from "../../../model/pod.ts";
import { formatSelector, hasLabels } from "../../../model/selectors.ts";
import { shell } from "../../../model/shell.ts";
import type { KindName } from "../../capture.ts";
import { citeEvent, citeField } from "../../evidence.ts";
import { lastSeenMs, type Snapshot } from "../../snapshot.ts";
import type { Cause, Explainer, Fix, Inquiry, Trouble } from "../../trouble.ts";
import { ageMs, count, notCaptured, settling, target, topOwnerOf, WILL_NOT_HELP } from "../../wording.ts";
import { explainAbsence } from "../missing.ts";
import type { Workload } from "../workloads/shortfall.ts";

const WAKING_MS = 45_000;

/** For whatever sends requests to the Service. */
export function explainBackend(key: ObjectKey, inquiry: Inquiry): Trouble | undefined {
  const service = inquiry.snapshot.get(Service, key);
  if (service) return inquiry.troubleOf(service);
  const about = { apiVersion: "v1", kind: "Service", namespace: key.namespace, name: key.name };
  return explainAbsence(about, inquiry, { summary: "Create it", command: "kubectl apply -f MANIFEST", risk: "none" });
}

export const serviceExplainer: Explainer<Service> = {
  kind: Service,
  explain(service, inquiry) {
    const { snapshot, troubleOf } = inquiry;
    const { selector, type, publishNotReadyAddresses } = service.spec;
    const { namespace } = service.metadata;
    if (!selector || type === "ExternalName") return undefined;
    const about = referenceTo(service);
    const pods = snapshot
      .list(Pod, namespace)
      .filter((pod) => isPodActive(pod) && hasLabels(selector, pod.metadata.labels));
    if (pods.some(isPodReady) || (publishNotReadyAddresses && pods.length > 0)) return explainPorts(service, pods);
    if (pods.length === 0 && !snapshot.hasAll(Pod, namespace))
      return { ...notCaptured(about, "has pods that were not captured", "pods", namespace), isPast: true };

    const makers = pods.length > 0 ? [] : workloadsBehind(service, snapshot);
    const because = [...pods, ...makers].flatMap((each) => troubleOf(each) ?? []);
    const waking = wakingOf(service, snapshot);
    if (because.length === 0)
      return idledAt(service) ? explainSleep(service, waking, snapshot) : explainEmpty(service, makers, snapshot);
    const says = pods.length > 0 ? `has no endpoint: 0 of ${count(pods.length, "pod")} ready` : "has no pod";
    const evidence = [citeField(service, "spec.selector", formatSelector({ matchLabels: selector }))];
    if (!waking) return { about, reason: "NoEndpoints", says, evidence, because };
    const idled = idledAt(service) ? `idled at ${idledAt(service)} and ` : "";
    return {
      about,
      reason: "NotAwake",
      says: `was ${idled}woken at ${waking.at}, and still ${says}`,
      evidence: waking.evidence,
      because,
    };
  },
};

type Waking = Pick<Cause, "evidence"> & { readonly at: string };

function wakingOf(service: Service, snapshot: Snapshot): Waking | undefined {
  const call = snapshot
    .eventsAbout({ ...referenceTo(service), uid: undefined })
    .findLast(({ reason }) => reason === NEED_PODS);
  const noted = idledAt(service) && service.metadata.annotations?.[WOKEN_AT];
  const waking = noted
    ? { at: noted, evidence: [citeField(service, `metadata.annotations[${WOKEN_AT}]`, noted)] }
    : call && { at: timestamp(lastSeenMs(call)), evidence: [citeEvent(call)] };
  return waking && waking.at >= (idledAt(service) ?? "") ? waking : undefined;
}

function workloadsBehind({ metadata: { namespace }, spec }: Service, snapshot: Snapshot): Workload[] {
  const matching = (...kinds: KindName<Workload>[]): Workload[] =>
    kinds
      .flatMap((kind) => snapshot.list(kind, namespace))
      .filter((workload) => hasLabels(spec.selector, workload.spec.template?.metadata?.labels));
  const makers = matching(ReplicaSet, ReplicationController, StatefulSet, DaemonSet);
  return makers.length > 0 ? makers : matching(Deployment);
}

function scaleUp(workload: Workload | undefined, snapshot: Snapshot): Fix[] {
  const command = workload && shell`kubectl scale ${target(topOwnerOf(workload, snapshot))} --replicas=1`;
  return command
    ? [{ summary: "Scale it up", command, risk: "low", caution: "someone may have stopped it on purpose" }]
    : [];
}

function explainSleep(service: Service, waking: Waking | undefined, snapshot: Snapshot): Trouble {
  if (!waking) return settling(service, "Idled", `was idled at ${idledAt(service)}, and traffic will wake it`);
  if (ageMs(waking.at, snapshot) < WAKING_MS) return settling(service, "Waking", "is being woken");
  return {
    about: referenceTo(service),
    reason: "NotWoken",
    says: `was idled at ${idledAt(service)} and called at ${waking.at}, but nothing has scaled up its workload`,
    evidence: waking.evidence,
    waiting: WILL_NOT_HELP,
    fixes: scaleUp(workloadsBehind(service, snapshot)[0], snapshot),
  };
}

function explainEmpty(service: Service, [maker]: readonly Workload[], snapshot: Snapshot): Cause {
  const about = referenceTo(service);
  const { selector = {} } = service.spec;
  const evidence = [citeField(service, "spec.selector", formatSelector({ matchLabels: selector }))];
  const cause = { about, evidence, waiting: WILL_NOT_HELP, isPast: true };
  if (maker) {
    const { kind, name } = topOwnerOf(maker, snapshot);
    return {
      ...cause,
      reason: "ScaledToZero",
      says: `has no pod, as ${kind} ${name} wants none`,
      fixes: scaleUp(maker, snapshot),
    };
  }
  const likeness = ({ metadata: { labels = {} } }: Pod): number =>
    Object.entries(selector).reduce(
      (sum, [key, value]) => sum + (labels[key] === value ? 2 : Number(Object.hasOwn(labels, key))),
      0,
    );
  const [nearest] = snapshot
    .list(Pod, about.namespace)
    .filter((pod) => isPodActive(pod) && likeness(pod) > 0)
    .toSorted((a, b) => likeness(b) - likeness(a));
  const labels = Object.fromEntries(
    Object.entries(nearest?.metadata.labels ?? {}).filter(([key]) => Object.hasOwn(selector, key)),
  );
  const near = formatSelector({ matchLabels: labels });
  const command = nearest ? shell`kubectl set selector ${target(about)} ${near}` : shell`kubectl edit ${target(about)}`;
  return {
    ...cause,
    reason: "SelectorMatchesNothing",
    says: `selects no pod${nearest ? `; the nearest has ${near}` : ""}`,
    evidence: nearest ? [...evidence, citeField(nearest, "metadata.labels", near)] : evidence,
    fixes: [{ summary: "Correct the selector", command, risk: "low", caution: "those pods get its traffic" }],
  };
}

/** Only a named port can be known to be missing: a container need not declare those at which it listens. */
function explainPorts(service: Service, pods: readonly Pod[]): Cause | undefined {
  const names = pods
    .flatMap(({ spec }) => allContainers(spec))
    .flatMap(({ ports = [] }) => ports.flatMap(({ name }) => name ?? []));
  const ports = service.spec.ports ?? [];
  const lost = ports.filter(({ targetPort }) => typeof targetPort === "string" && !names.includes(targetPort));
  if (!lost[0]) return undefined;
  const about = referenceTo(service);
  return {
    about,
    reason: "TargetPortMissing",
    says: `sends port ${lost[0].port} to the port named ${lost[0].targetPort}, which none of its pods has`,
    evidence: [
      citeField(service, `spec.ports[${lost[0].port}].targetPort`, lost[0].targetPort),
      ...pods.slice(0, 1).map((pod) => citeField(pod, "spec.containers[*].ports[*].name", [...new Set(names)])),
    ],
    waiting: WILL_NOT_HELP,
    fixes: [{ summary: "Name a port that the pods have", command: shell`kubectl edit ${target(about)}`, risk: "none" }],
    // Charts often declare a port for a feature that is off.
    isPast: lost.length < ports.length,
  };
}
