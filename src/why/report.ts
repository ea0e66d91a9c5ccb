// A question, and its answer. The answer is what `-o json` prints: see docs/why.md before changing its shape.
import { timestamp } from "../model/clock.ts";
import type { Reference } from "../model/object.ts";
import type { Capture, Skipped } from "./capture.ts";
import { EXPLAINERS, explainBursts, explainMissing } from "./explainers/index.ts";
import { type Finding, fold, type Verdict } from "./findings.ts";
import { inquire } from "./inquiry.ts";
import { Snapshot } from "./snapshot.ts";
import type { Evidence, Fix, Inquiry, Link, Trouble, Waiting } from "./trouble.ts";

/** About one object, one namespace, or with neither the whole cluster. */
export interface Question {
  readonly object?: Reference;
  readonly namespace?: string;
}

export interface Report {
  readonly version: 1;
  readonly capturedAt: string;
  readonly question: Question;
  /** That of the worst finding. */
  readonly verdict: Verdict | "healthy";
  /** How many objects were looked at. */
  readonly examined: number;
  readonly findings: readonly ReportedFinding[];
  readonly skipped: readonly Skipped[];
}

export interface ReportedFinding {
  readonly verdict: Verdict;
  readonly chain: readonly ReportedLink[];
  readonly affected: readonly Reference[];
  readonly waiting: Waiting;
  readonly fixes: readonly Fix[];
  readonly collect: readonly string[];
}

export interface ReportedLink {
  readonly object: Reference;
  readonly reason: string;
  readonly says: string;
  readonly since?: string;
  readonly evidence: readonly Evidence[];
}

export const EXIT_CODES: Readonly<Record<Report["verdict"], number>> = {
  healthy: 0,
  settling: 0,
  stuck: 1,
  deleted: 1,
  unknown: 3,
};

export function answer(capture: Capture, question: Question): Report {
  return answerFrom(new Snapshot(capture), question);
}

export function answerFrom(snapshot: Snapshot, question: Question): Report {
  const { capture } = snapshot;
  const failures = new Map<string, Skipped>();
  const inquiry = inquire(snapshot, EXPLAINERS, (failure) => failures.set(failure.source, failure));
  const { examined, findings: found } = question.object
    ? aboutOne(question.object, inquiry)
    : aboutAll(question.namespace, inquiry);
  // What lacks a deleted object is stuck.
  const isStuck = ({ verdict, chain: [first] }: Finding): boolean =>
    verdict === "deleted" && first !== undefined && snapshot.follow(first.about) !== undefined;
  const findings = found.map((finding): Finding => (isStuck(finding) ? { ...finding, verdict: "stuck" } : finding));
  return {
    version: 1,
    capturedAt: timestamp(capture.capturedAtMs),
    question,
    verdict: findings[0]?.verdict ?? (question.object && failures.size > 0 ? "unknown" : "healthy"),
    examined,
    findings: findings.map((finding) => ({ ...finding, chain: finding.chain.map(reported) })),
    skipped: [...failures.values(), ...capture.skipped],
  };
}

interface Outcome {
  readonly examined: number;
  readonly findings: readonly Finding[];
}

function aboutOne(reference: Reference, inquiry: Inquiry): Outcome {
  const object = inquiry.snapshot.follow(reference);
  const trouble = object ? inquiry.troubleOf(object) : explainMissing(reference, inquiry);
  return { examined: object ? 1 : 0, findings: fold(trouble ? [trouble] : []) };
}

function aboutAll(namespace: string | undefined, inquiry: Inquiry): Outcome {
  const { snapshot, troubleOf } = inquiry;
  const itself =
    namespace === undefined ? undefined : snapshot.get({ group: "", kind: "Namespace" }, { name: namespace });
  const objects = [...(itself ? [itself] : []), ...snapshot.everything(namespace)].filter(
    ({ kind }) => kind !== "Event",
  );
  if (namespace !== undefined && objects.length === 0)
    return aboutOne({ apiVersion: "v1", kind: "Namespace", name: namespace }, inquiry);
  const isPresent = (trouble: Trouble | undefined): trouble is Trouble => trouble !== undefined && !trouble.isPast;
  const troubles = objects.map((object) => troubleOf(object)).filter(isPresent);
  const findings = fold([...troubles, ...explainBursts(namespace, snapshot)]);
  return { examined: objects.length, findings: findings.filter(({ verdict }) => verdict !== "settling") };
}

function reported({ about, reason, says, sinceMs, evidence }: Link): ReportedLink {
  return { object: about, reason, says, since: sinceMs === undefined ? undefined : timestamp(sinceMs), evidence };
}
