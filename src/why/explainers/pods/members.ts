import type { Container, ContainerStatus, Event, Pod } from "../../../model/generated/core-v1.ts";
import { referenceTo } from "../../../model/object.ts";
import { isSidecar } from "../../../model/pod.ts";
import type { Snapshot } from "../../snapshot.ts";
import type { Evidence } from "../../trouble.ts";

/** One container of a pod, with its status. */
export interface Member {
  readonly pod: Pod;
  readonly spec: Container;
  readonly status?: ContainerStatus;
  /** It must end with success before the next starts. */
  readonly isStep: boolean;
  /** `container web`, or `init container migrate`. */
  readonly title: string;
  readonly specPath: string;
  readonly statusPath: string;
}

const SHOWN_LOG_LINES = 8;

/** In the order in which they start. */
export function membersOf(pod: Pod): Member[] {
  const of = (specs: readonly Container[], field: "initContainer" | "container"): Member[] =>
    specs.map((spec) => ({
      pod,
      spec,
      status: pod.status?.[`${field}Statuses`]?.find(({ name }) => name === spec.name),
      isStep: field === "initContainer" && !isSidecar(spec),
      title: `${field === "container" ? "" : "init "}container ${spec.name}`,
      specPath: `spec.${field}s[${spec.name}]`,
      statusPath: `status.${field}Statuses[${spec.name}]`,
    }));
  return [...of(pod.spec.initContainers ?? [], "initContainer"), ...of(pod.spec.containers, "container")];
}

export function hasStarted(pod: Pod): boolean {
  return membersOf(pod).some(
    ({ status }) => status?.state?.running ?? status?.state?.terminated ?? status?.lastState?.terminated,
  );
}

/** Oldest first. */
export function eventsOf({ pod, spec }: Member, snapshot: Snapshot, message: RegExp): Event[] {
  return snapshot
    .eventsAbout(referenceTo(pod))
    .filter((event) => event.involvedObject.fieldPath?.endsWith(`{${spec.name}}`) && message.test(event.message ?? ""));
}

/** The end of the log of its present run, or else of the run that last ended. */
export function citeLog({ pod, spec, status }: Member, snapshot: Snapshot, run: "present" | "ended"): Evidence[] {
  const order = run === "ended" && status?.state?.running ? [true] : run === "ended" ? [false, true] : [false];
  const log = order
    .map((isPrevious) => snapshot.logOf(pod.metadata, spec.name, isPrevious))
    .find((each) => each?.lastLines.length);
  return log ? [{ type: "log", source: `the log of ${spec.name}`, lines: log.lastLines.slice(-SHOWN_LOG_LINES) }] : [];
}
