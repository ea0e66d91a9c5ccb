// Objects that no longer exist: who deleted them, when, because of what, and whether anything will replace them.
import { shortDuration } from "../../../model/duration.ts";
import { Event, Node } from "../../../model/generated/core-v1.ts";
import { isBeingDeleted, type Reference } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import { kindNameOf } from "../../capture.ts";
import { labelOf } from "../../inquiry.ts";
import type { Snapshot } from "../../snapshot.ts";
import type { Fix, Trouble, Waiting } from "../../trouble.ts";
import { inNamespace, target } from "../../wording.ts";
import { explainSilence } from "../nodes/silence.ts";
import { type Departure, departureOf } from "./departures.ts";

const LONGEST_CHAIN = 10;
const MEANT = new Set(["ScaleDown", "Rollout", "RevisionHistoryLimit", "HistoryLimit", "TTLExpired"]);
/** Nobody asked for these. */
const UNASKED = new Set([
  "TaintEviction",
  "NodeOutOfService",
  "NodeDeleted",
  "Preempted",
  "OwnerInOtherNamespace",
  "OwnerRefInvalidNamespace",
]);
const BURST = { size: 5, withinMs: 24 * 3_600_000 };

export function explainDeparture(about: Reference, snapshot: Snapshot): Trouble | undefined {
  const departure = departureOf(about, snapshot);
  return departure && tell(departure, outlookOf(departure, snapshot), snapshot, 1);
}

function tell(departure: Departure, waiting: Waiting, snapshot: Snapshot, depth: number): Trouble {
  const { object, reason, atMs, how, evidence, causedBy } = departure;
  const link = {
    about: object,
    reason: "Deleted",
    says: `was deleted ${shortDuration(Math.max(0, snapshot.nowMs - atMs))} ago ${how}`,
    evidence,
    fixes: depth === 1 && waiting.helps !== "yes" && !MEANT.has(reason) ? fixesOf(departure) : [],
  };
  const earlier = causedBy && depth < LONGEST_CHAIN ? departureOf(causedBy, snapshot) : undefined;
  // What was deleted afterwards, such as a workload that had scaled down, is no cause.
  if (earlier && earlier.atMs <= atMs + (departure.isRecorded ? 0 : BURST.withinMs))
    return { ...link, because: [tell(earlier, waiting, snapshot, depth + 1)] };
  const end = { waiting, verdict: "deleted", shared: UNASKED.has(reason) ? reason : undefined } as const;
  if (!causedBy) return { ...link, ...end };
  const silence = causedBy.kind === "Node" && explainSilence(snapshot.get(Node, causedBy), snapshot);
  if (silence && (silence.sinceMs ?? 0) <= atMs + 1000)
    return {
      ...link,
      says: `${link.says}${waiting.helps === "no" ? ". Nothing will replace it" : ""}`,
      because: [silence],
    };
  if (reason !== "Preempted") return { ...link, ...end };
  const says = "had a higher priority, and needed the room";
  return { ...link, because: [{ about: causedBy, reason, says, evidence: [], ...end }] };
}

function outlookOf({ owner, reason }: Departure, snapshot: Snapshot): Waiting {
  if (MEANT.has(reason)) return { helps: "no", note: "Its owner no longer wanted it." };
  if (reason.startsWith("Owner") && reason.endsWith("Namespace"))
    return { helps: "no", note: "Made again with that owner, it is deleted again." };
  if (owner === "none") return { helps: "no", note: "It had no controller, so nothing will replace it." };
  if (!owner) return { helps: "perhaps", note: "Nothing here shows whether it had a controller to replace it." };
  const name = labelOf({ ...owner, namespace: undefined });
  const now = snapshot.follow(owner);
  if (now && !isBeingDeleted(now)) return { helps: "yes", note: `Its ${name} replaces it.` };
  if (!now && !departureOf(owner, snapshot) && snapshot.presenceOf(kindNameOf(owner), owner) === "unknown")
    return { helps: "perhaps", note: `Its ${name} replaces it, if that still exists.` };
  return { helps: "no", note: `Its ${name} was deleted too, so nothing will replace it.` };
}

function fixesOf({ object, isRecorded, reason }: Departure): Fix[] {
  if (isRecorded) {
    const records = object.namespace ? "deletionrecords" : "clusterdeletionrecords";
    const command = shell`kubectl get ${records} ${inNamespace(object)} --field-selector object.uid=${object.uid ?? ""} -o yaml`;
    return [{ summary: "Take its last state from the record, to create it again", command, risk: "none" }];
  }
  if (reason !== "Untold") return [{ summary: "Create it again", command: "kubectl apply -f FILE", risk: "none" }];
  const command = shell`underway why ${target(object)} --from AUDIT_LOG`;
  return [{ summary: "Ask the API server's audit log who it was", command, risk: "none" }];
}

/** Many objects that nobody meant to delete, and that nothing replaces, in the last day. */
export function explainBursts(namespace: string | undefined, snapshot: Snapshot): Trouble[] {
  const recorded = snapshot.capture.deletions
    .filter(({ cause }) => UNASKED.has(cause.reason))
    .map(({ object }) => object);
  const announced = snapshot
    .list(Event)
    .filter(({ reason = "" }) => reason === "TaintManagerEviction" || UNASKED.has(reason))
    .map(({ involvedObject: { apiVersion = "v1", kind = "", name = "", namespace: where } }) => ({
      apiVersion,
      kind,
      name,
      namespace: where,
    }));
  const lost = [...new Map([...announced, ...recorded].map((each) => [labelOf(each), each])).values()]
    .filter(
      (each) => (namespace === undefined || each.namespace === namespace) && !snapshot.get(kindNameOf(each), each),
    )
    .toSorted((a, b) => labelOf(a).localeCompare(labelOf(b)))
    .flatMap((each) => departureOf(each, snapshot) ?? [])
    .filter((each) => snapshot.nowMs - each.atMs < BURST.withinMs && typeof each.owner !== "object");
  return lost.length < BURST.size ? [] : lost.map((each) => tell(each, outlookOf(each, snapshot), snapshot, 1));
}
