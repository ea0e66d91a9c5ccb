// What is known of an object's deletion: from Underway's record, else from an audit log, else from events.
import { groupBy } from "../../../controllers/lists.ts";
import type { DeletionRecord } from "../../../model/deletion.ts";
import { Event, Node, Pod } from "../../../model/generated/core-v1.ts";
import { memoized } from "../../../model/memo.ts";
import { getOwn } from "../../../model/json.ts";
import { controllerOf, type Reference, referenceTo } from "../../../model/object.ts";
import type { Index } from "../../../model/table.ts";
import { type AuditEntry, type Capture, kindNameOf } from "../../capture.ts";
import { citeEvent } from "../../evidence.ts";
import { labelOf } from "../../inquiry.ts";
import { lastSeenMs, type Snapshot } from "../../snapshot.ts";
import type { Evidence } from "../../trouble.ts";
import { msOf } from "../../wording.ts";

export interface Departure {
  readonly object: Reference;
  /** As in a deletion record's cause. */
  readonly reason: string;
  readonly atMs: number;
  /** To follow "was deleted 5m ago". */
  readonly how: string;
  readonly evidence: readonly Evidence[];
  readonly causedBy?: Reference;
  /** Its controller. Undefined if that is not known. */
  readonly owner?: Reference | "none";
  readonly isRecorded?: boolean;
}

const recordsByLabel = memoized(({ deletions }: Capture) => groupBy(deletions, ({ object }) => labelOf(object)));

function recordsOf(about: Reference, capture: Capture): readonly DeletionRecord[] {
  const index = recordsByLabel(capture);
  return index.get(labelOf(about)) ?? index.get(labelOf({ ...about, namespace: undefined })) ?? [];
}

export function departureOf(about: Reference, snapshot: Snapshot): Departure | undefined {
  const record = recordsOf(about, snapshot.capture)
    .filter(({ object }) => !about.uid || object.uid === about.uid)
    .toSorted((a, b) => a.requestedAt.localeCompare(b.requestedAt))
    .at(-1);
  if (record) return fromRecord(record);
  if (snapshot.follow(about)) return undefined;
  const entries = snapshot.capture.audit.filter((each) => concerns(each, about));
  // Events alone do not show that an object has gone.
  if (entries.length === 0 && snapshot.presenceOf(kindNameOf(about), about) === "unknown") return undefined;
  const told = fromEvents(about, snapshot);
  // A node only completes a pod's deletion.
  const asked = entries.findLast(({ user }) => !user.startsWith("system:node:")) ?? entries.at(-1);
  return asked ? fromAudit(about, asked, told) : told;
}

function fromRecord({ object, cause, endedBy, requestedBy, requestedAt, lastState }: DeletionRecord): Departure {
  const owner = controllerOf(lastState);
  const lines = [`${requestedAt} ${requestedBy}: ${cause.reason}`];
  const why = cause.reason === "Requested" ? "" : `: ${cause.message}`;
  return {
    object,
    reason: endedBy?.reason ?? cause.reason,
    atMs: msOf(requestedAt) ?? 0,
    how: `by ${requestedBy}${endedBy ? `, after its node had ended it: ${endedBy.message}` : why}`,
    evidence: [{ type: "log", source: "its deletion record", lines }],
    causedBy: endedBy?.causedBy ?? cause.causedBy,
    owner: owner ? { ...owner, namespace: object.namespace } : "none",
    isRecorded: true,
  };
}

function concerns({ resource, namespace, name }: AuditEntry, about: Reference): boolean {
  const plural = resource.split(".")[0] ?? "";
  const kind = about.kind.toLowerCase();
  const isKind = [kind, `${kind}s`, `${kind}es`, kind.replace(/y$/, "ies")].includes(plural);
  return isKind && name === about.name && (namespace === about.namespace || kind === "namespace" || !namespace);
}

const CONTROLLERS: Readonly<Record<string, readonly [reason: string, why: string]>> = {
  "generic-garbage-collector": ["OwnerDeleted", "as its owner was gone"],
  "namespace-controller": ["NamespaceDeleted", "with its namespace"],
  "node-controller": ["TaintEviction", "for a taint on its node"],
  "pod-garbage-collector": ["NodeDeleted", "as it had ended, or its node was gone"],
  "replicaset-controller": ["ScaleDown", "in a scale-down or a rollout"],
  "kube-scheduler": ["Preempted", "to make room for a pod of higher priority"],
};

function fromAudit(object: Reference, entry: AuditEntry, told: Departure | undefined): Departure {
  const { user, userAgent, verb, atMs, source } = entry;
  const [reason, why] =
    getOwn(CONTROLLERS, user.split(":").at(-1) ?? "") ??
    (verb === "evict" ? ["Evicted", "by eviction, as in a drain"] : []);
  const lines = [[user, verb, userAgent].filter(Boolean).join(" ")];
  return {
    ...told,
    object,
    reason: reason ?? "Requested",
    atMs,
    how: `by ${user}${why ? `, ${why}` : ""}`,
    evidence: [{ type: "log", source, lines }, ...(told?.evidence ?? [])],
  };
}

/** The events in which a controller says that it made or deleted a pod. */
const byPodNamed: Index<Event> = ({ reason, message = "", metadata }) => {
  const name = /^(?:Created pod:|Deleted pod:|create Pod|delete Pod) (\S+)/i.exec(message)?.[1];
  return name ? [`${metadata.namespace}/${name} ${reason}`] : [];
};

const subjectOf = ({
  involvedObject: { apiVersion = "v1", kind = "", namespace, name = "", uid },
}: Event): Reference => ({
  apiVersion,
  kind,
  namespace,
  name,
  uid,
});

const TELLING: Readonly<Record<string, string>> = {
  Preempted: "by the scheduler, to make room for a pod of higher priority",
  TaintManagerEviction: "for a taint on its node, as when that is not Ready for too long",
  Evicted: "after its node had evicted it",
  OwnerRefInvalidNamespace: "by the garbage collector, since its owner is in another namespace, which counts as none",
  RemovingNode: "by a person or by a cloud's controller; only an audit log says which",
  SuccessfulDelete: "by its controller, in a scale-down or a rollout",
};

function fromEvents(object: Reference, snapshot: Snapshot): Departure | undefined {
  const ofOwner = (reason: string): readonly Event[] =>
    object.kind === "Pod" ? snapshot.lookup(Event, byPodNamed, `${object.namespace}/${object.name} ${reason}`) : [];
  const events = [...snapshot.eventsAbout(object), ...ofOwner("SuccessfulDelete")];
  const telling = events.findLast(
    ({ reason = "", message }) => Object.hasOwn(TELLING, reason) && !message?.startsWith("Cancelling"),
  );
  const last = telling ?? events.findLast(({ reason }) => reason === "Killing") ?? events.at(-1);
  if (!last) return undefined;
  const [made] = ofOwner("SuccessfulCreate");
  const placed = events.findLast(({ reason }) => reason === "Scheduled");
  const nodeName =
    / to (\S+)$/.exec(placed?.message ?? "")?.[1] ?? events.find(({ source }) => source?.host)?.source?.host;
  const node = nodeName ? { apiVersion: "v1", kind: "Node", name: nodeName } : undefined;
  const isNodeGone = !telling && object.kind === "Pod" && node && snapshot.presenceOf(Node, node) === "absent";
  const uid = /by (?:pod )?([0-9a-f-]{36})/.exec(last.message ?? "")?.[1];
  const preemptor = uid && snapshot.list(Pod).find(({ metadata }) => metadata.uid === uid);
  const reason = isNodeGone ? "NodeDeleted" : (telling?.reason ?? "Untold");
  return {
    object,
    reason: reason === "TaintManagerEviction" ? "TaintEviction" : reason === "SuccessfulDelete" ? "ScaleDown" : reason,
    atMs: lastSeenMs(last),
    how: TELLING[reason] ?? (isNodeGone ? "or later, most likely with its node" : "or later; no event says by whom"),
    evidence: [citeEvent(last)],
    causedBy: preemptor ? referenceTo(preemptor) : isNodeGone || reason === "TaintManagerEviction" ? node : undefined,
    // A controller's event is as old as the scheduler's, so where only that one is left there was none.
    owner: made ? subjectOf(made) : placed && "none",
  };
}
