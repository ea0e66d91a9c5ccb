import type { ContainerStateTerminated, Probe } from "../../../model/generated/core-v1.ts";
import { referenceTo } from "../../../model/object.ts";
import { citeEvent, citeField } from "../../evidence.ts";
import { lastSeenMs, type Snapshot } from "../../snapshot.ts";
import type { Cause, Inquiry, Trouble } from "../../trouble.ts";
import { editCommand, msOf, settling, topOwnerOf } from "../../wording.ts";
import { blameRevision } from "../workloads/revisions.ts";
import { citeLog, eventsOf, type Member } from "./members.ts";

type ProbeName = "Liveness" | "Readiness" | "Startup";
type Reading = Pick<Cause, "reason" | "says" | "evidence" | "fixes">;

const FIELDS = { Liveness: "livenessProbe", Readiness: "readinessProbe", Startup: "startupProbe" } as const;
/** The exit codes of a program that heeds SIGTERM, that it ends, and that is killed after it. */
const STOPPED = new Set([0, 143, 137]);

/** The time that a probe's own settings allow a container. */
function patienceMs({ initialDelaySeconds = 0, periodSeconds = 10, failureThreshold = 3 }: Probe = {}): number {
  return (initialDelaySeconds + periodSeconds * failureThreshold) * 1000;
}

function checkOf({ httpGet, tcpSocket, grpc, exec }: Probe = {}): string {
  if (httpGet) return `GET ${httpGet.path ?? "/"} at port ${httpGet.port}`;
  if (exec) return `the command ${JSON.stringify(exec.command)}`;
  return `${grpc ? "gRPC" : "a connection"} at port ${(grpc ?? tcpSocket)?.port}`;
}

function reading(member: Member, name: ProbeName, consequence: string, snapshot: Snapshot): Reading {
  const { pod, spec, specPath, title } = member;
  const check = checkOf(spec[FIELDS[name]]);
  const failure = eventsOf(member, snapshot, new RegExp(`^${name} probe (failed|errored)`)).slice(-1);
  const command = editCommand(topOwnerOf(pod, snapshot));
  const summary = "Make the probe match what the program serves, or give it more time";
  return {
    reason: `${name}ProbeFails`,
    says: `${consequence}: its ${title} fails the ${name.toLowerCase()} probe, ${check}`,
    evidence: [citeField(pod, `${specPath}.${FIELDS[name]}`, check), ...failure.map(citeEvent)],
    fixes: [{ summary, command, risk: "low", caution: "its pods are replaced" }],
  };
}

/** Whether it was the node that ended the container, for failing a probe. */
export function explainProbeKill(
  member: Member,
  exit: ContainerStateTerminated,
  snapshot: Snapshot,
): Reading | undefined {
  const kill = eventsOf(member, snapshot, /failed (liveness|startup) probe/).at(-1);
  if (!kill || exit.reason === "OOMKilled") return undefined;
  // Repeats of an event are held back, so an old one counts too, if the exit looks like a stop.
  if (lastSeenMs(kill) < (msOf(exit.startedAt) ?? 0) && !STOPPED.has(exit.exitCode)) return undefined;
  return reading(
    member,
    kill.message?.includes("liveness") ? "Liveness" : "Startup",
    "is restarted by its node",
    snapshot,
  );
}

export function explainUnready(member: Member, ranMs: number, { snapshot }: Inquiry): Trouble | undefined {
  const { pod, spec, status, title } = member;
  const name = spec.startupProbe && !status?.started ? "Startup" : "Readiness";
  const probe = spec[FIELDS[name]];
  if (!probe) return undefined;
  if (ranMs < patienceMs(probe)) return settling(pod, "Starting", `waits for its ${title} to pass its first probe`);
  const read = reading(member, name, "is not Ready", snapshot);
  const cause: Cause = {
    ...read,
    about: referenceTo(pod),
    evidence: [...read.evidence, ...citeLog(member, snapshot, "present")],
    waiting: { helps: "perhaps", note: "Only if the program is still starting, or what it needs comes back." },
    shared: `${topOwnerOf(pod, snapshot).uid} ${spec.name}`,
  };
  return blameRevision(pod, cause, snapshot);
}
