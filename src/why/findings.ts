// From the troubles of many objects to the few causes behind them.
import type { Reference } from "../model/object.ts";
import { labelOf } from "./inquiry.ts";
import type { Cause, Fix, Link, Trouble, Unknown, Waiting } from "./trouble.ts";

export type Verdict = "stuck" | "deleted" | "unknown" | "settling";

export interface Finding {
  readonly verdict: Verdict;
  /** From a symptom to the cause. Of all the chains that end at this cause, the longest. */
  readonly chain: readonly Link[];
  /** Every object that suffers from it. */
  readonly affected: readonly Reference[];
  readonly waiting: Waiting;
  /** The safest first. */
  readonly fixes: readonly Fix[];
  readonly collect: readonly string[];
}

const VERDICTS: readonly Verdict[] = ["stuck", "deleted", "unknown", "settling"];
const RISKS: readonly Fix["risk"][] = ["none", "low", "high"];

interface Path {
  readonly links: readonly Link[];
  readonly end: Cause | Unknown;
}

/** The longest way from a trouble to each cause behind it, by the cause's identity. */
type Paths = ReadonlyMap<string, Path>;

function pathsFrom(trouble: Trouble, known: Map<Trouble, Paths>): Paths {
  if (!("because" in trouble)) {
    return new Map([
      [`${trouble.reason} ${trouble.shared ?? labelOf(trouble.about)}`, { links: [trouble], end: trouble }],
    ]);
  }
  const remembered = known.get(trouble);
  if (remembered) return remembered;
  const paths = new Map<string, Path>();
  for (const next of trouble.because) {
    for (const [identity, { links, end }] of pathsFrom(next, known)) {
      if (links.length >= (paths.get(identity)?.links.length ?? 0))
        paths.set(identity, { links: [trouble, ...links], end });
    }
  }
  known.set(trouble, paths);
  return paths;
}

/** One finding for each cause, worst first: what is stuck, then what affects the most, then the oldest. */
export function fold(troubles: readonly Trouble[]): Finding[] {
  const known = new Map<Trouble, Paths>();
  const groups = new Map<string, { longest: Path; affected: Map<string, Reference> }>();
  for (const trouble of troubles) {
    for (const [identity, path] of pathsFrom(trouble, known)) {
      const group = groups.get(identity) ?? { longest: path, affected: new Map() };
      if (path.links.length > group.longest.links.length) group.longest = path;
      groups.set(identity, group);
      group.affected.set(labelOf(trouble.about), trouble.about);
    }
  }
  const beganMs = ({ chain }: Finding): number => Math.min(...chain.map(({ sinceMs }) => sinceMs ?? Number.MAX_VALUE));
  return [...groups.values()]
    .map(({ longest, affected }) => findingOf(longest, [...affected.values()]))
    .toSorted(
      (a, b) =>
        VERDICTS.indexOf(a.verdict) - VERDICTS.indexOf(b.verdict) ||
        b.affected.length - a.affected.length ||
        beganMs(a) - beganMs(b),
    );
}

function findingOf({ links, end }: Path, affected: readonly Reference[]): Finding {
  // Among fixes of equal risk, the one nearest to the cause comes first.
  const offered = links.toReversed().flatMap(({ fixes = [] }) => fixes);
  const fixes = [...new Map(offered.map((fix) => [fix.command, fix])).values()].toSorted(
    (a, b) => RISKS.indexOf(a.risk) - RISKS.indexOf(b.risk),
  );
  if ("collect" in end)
    return { verdict: "unknown", chain: links, affected, waiting: { helps: "perhaps" }, fixes, collect: end.collect };
  return { verdict: end.verdict ?? "stuck", chain: links, affected, waiting: end.waiting, fixes, collect: [] };
}
