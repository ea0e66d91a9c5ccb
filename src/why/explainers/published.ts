// The waits that Underway's controllers and nodes publish. They are told where no explainer knows more.
import type { AnyCondition } from "../../model/conditions.ts";
import { type KubeObject, referenceTo } from "../../model/object.ts";
import { shell } from "../../model/shell.ts";
import { statusOf } from "../../reconcile/publish.ts";
import { WAITING } from "../../reconcile/wait.ts";
import { citeCondition } from "../evidence.ts";
import type { Snapshot } from "../snapshot.ts";
import type { Cause, Evidence, Explainer } from "../trouble.ts";
import { ageMs, msOf, target, topOwnerOf } from "../wording.ts";

const ORDINARY_MS = 30_000;

function waitsOf(object: KubeObject): AnyCondition[] {
  const conditions: unknown = statusOf(object)?.conditions;
  if (!Array.isArray(conditions)) return [];
  return (conditions as (AnyCondition | null)[]).flatMap((each) =>
    each?.status === "True" && String(each.type).endsWith(WAITING) && each.reason && each.message ? each : [],
  );
}

/** With reasons, only the waits that have one of them. */
export function citeWaits(object: KubeObject, ...reasons: string[]): Evidence[] {
  return waitsOf(object)
    .filter(({ reason = "" }) => reasons.length === 0 || reasons.includes(reason))
    .map((wait) => citeCondition(object, wait));
}

export function explainPublishedWait(object: KubeObject, snapshot: Snapshot): Cause | undefined {
  const waits = waitsOf(object);
  const wait = waits.find(({ type }) => type !== WAITING) ?? waits[0];
  if (!wait) return undefined;
  const about = referenceTo(object);
  const isNew = ageMs(wait.lastTransitionTime, snapshot) < ORDINARY_MS;
  return {
    about,
    reason: String(wait.reason),
    says: "is waiting, and says for what",
    evidence: [citeCondition(object, wait)],
    sinceMs: msOf(wait.lastTransitionTime),
    verdict: isNew ? "settling" : undefined,
    waiting: { helps: "perhaps", note: "It goes on as soon as that clears." },
    fixes: [{ summary: "See its events too", command: shell`kubectl describe ${target(about)}`, risk: "none" }],
    shared: topOwnerOf(object, snapshot).uid,
  };
}

export const publishedWaitExplainer: Explainer = {
  explain: (object, { snapshot }) => explainPublishedWait(object, snapshot),
};
