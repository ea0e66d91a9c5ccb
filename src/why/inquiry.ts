import { messageOf } from "../model/log.ts";
import { isKind, keyOf, type KubeObject, type Reference, referenceTo, type Resource } from "../model/object.ts";
import type { Skipped } from "./capture.ts";
import type { Snapshot } from "./snapshot.ts";
import type { Cause, Explainer, Inquiry, Trouble } from "./trouble.ts";

export const CYCLE = "CycleOfWaits";

export function labelOf(reference: Pick<Reference, "kind" | "namespace" | "name">): string {
  return `${reference.kind} ${keyOf(reference)}`;
}

/**
 * Asks the explainers about each object once. The first that has something to say is the one.
 * With `onFailure`, an explainer that throws costs only its say about that object.
 */
export function inquire(
  snapshot: Snapshot,
  explainers: readonly Explainer[],
  onFailure?: (failure: Skipped) => void,
): Inquiry {
  const answers = new Map<KubeObject, Trouble | undefined>();
  /** The objects being explained, each waiting for the answer about the next. */
  const path: KubeObject[] = [];
  /** The first place on the path to which a cycle has come back. The answers after it hold only for this path. */
  let cycleStart = Infinity;

  function troubleOf(object: KubeObject): Trouble | undefined {
    if (answers.has(object)) return answers.get(object);
    const place = path.indexOf(object);
    if (place >= 0) {
      cycleStart = Math.min(cycleStart, place);
      return cycleThrough(object, path.slice(place));
    }
    path.push(object);
    const answer = ask(object);
    path.pop();
    if (cycleStart >= path.length) {
      cycleStart = Infinity;
      answers.set(object, answer);
    }
    return answer;
  }

  function ask(object: KubeObject): Trouble | undefined {
    for (const explainer of explainers) {
      if (explainer.kind && !isKind(object, explainer.kind as Resource)) continue;
      try {
        const trouble = explainer.explain(object, inquiry);
        if (trouble) return trouble;
      } catch (error) {
        if (!onFailure) throw error;
        onFailure({ source: labelOf(referenceTo(object)), reason: `it could not be examined: ${messageOf(error)}` });
      }
    }
    return undefined;
  }

  const inquiry: Inquiry = { snapshot, troubleOf };
  return inquiry;
}

function cycleThrough(first: KubeObject, members: readonly KubeObject[]): Cause {
  const labels = members.map((member) => labelOf(referenceTo(member)));
  return {
    about: referenceTo(first),
    reason: CYCLE,
    says: `is where this began: ${labels.length === 1 ? "it waits for itself" : "these wait for each other"}`,
    evidence: [],
    waiting: { helps: "no", note: "None of them can go first." },
    shared: labels.toSorted().join(", "),
  };
}
