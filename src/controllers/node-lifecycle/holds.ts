// Nodes seldom fail together. When many fall silent at once, the likely fault is between them and the server.
import type { Profile } from "../../model/profile.ts";

const TOGETHER_MS = 60_000;
const MOST_NAMED = 5;

export interface Lapse {
  readonly name: string;
  /** When the node was last heard. */
  readonly sinceMs: number;
}

/** For each node that is not to be acted on, the cause that it shares. Upstream holds back only if all are silent. */
export function sharedCauses(lapses: readonly Lapse[], nodeCount: number, profile: Profile): Map<string, string> {
  if (profile === "upstream") {
    return new Map(lapses.length >= nodeCount ? lapses.map(({ name }) => [name, "All nodes are silent"]) : []);
  }
  const sorted = lapses.toSorted((a, b) => a.sinceMs - b.sinceMs);
  const least = Math.max(2, Math.ceil(nodeCount / 3));
  const names: string[] = [];
  let heldThrough = -1;
  for (const [position, { name, sinceMs }] of sorted.entries()) {
    const last = position + least - 1;
    if ((sorted[last]?.sinceMs ?? Infinity) - sinceMs <= TOGETHER_MS) heldThrough = last;
    if (position <= heldThrough) names.push(name);
  }
  // Each new wording costs a write for every node, so a large number is not given.
  const who = names.length > MOST_NAMED ? `More than ${MOST_NAMED} nodes` : `Nodes ${names.toSorted().join(", ")}`;
  const cause = `${who}, at least a third of all, fell silent within ${TOGETHER_MS / 1000} s`;
  return new Map(names.map((name) => [name, cause]));
}
