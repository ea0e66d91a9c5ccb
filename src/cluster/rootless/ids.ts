// The ids that the machine lends an ordinary user, in /etc/subuid and /etc/subgid.
import { userInfo } from "node:os";
import type { IdRange } from "../../linux/user-namespaces.ts";
import { parseIdPool } from "../../model/id-ranges.ts";
import { readIfPresent } from "../files.ts";

/** Images use ids up to 65535, and `useradd` lends this many. */
export const FEWEST_IDS = 65_536;
const FIRST_PROJECT_ID = 10_000;
const IDS_PER_PROJECT = 100;

export interface SubordinateIds {
  readonly firstUid: number;
  readonly firstGid: number;
  readonly count: number;
}

/** The user's number, if they have no account. */
export function userName(): string {
  try {
    return userInfo().username;
  } catch {
    return String(process.getuid?.());
  }
}

/** Undefined unless there are enough of both kinds. */
export function subordinateIds(): SubordinateIds | undefined {
  const [users, groups] = ["/etc/subuid", "/etc/subgid"].map(largestRangeIn);
  const count = Math.min(users?.count ?? 0, groups?.count ?? 0, 2 ** 31 - 1);
  return users && groups && count >= FEWEST_IDS ? { firstUid: users.first, firstGid: groups.first, count } : undefined;
}

function largestRangeIn(file: string): IdRange | undefined {
  const owners = [userName(), String(process.getuid?.())];
  return [...(readIfPresent(file) ?? "").matchAll(/^([^:\n]+):(\d+):(\d+)\s*$/gm)]
    .filter(([, owner = ""]) => owners.includes(owner))
    .map(([, , first, count]) => ({ first: Number(first), count: Number(count) }))
    .toSorted((a, b) => b.count - a.count)[0];
}

/** The ids for projects: those wished for, which must exist, or else all that are above the usual accounts of images. */
export function fittingUidRange(wished: string | undefined, highestId: number): string {
  if (wished === undefined) return `${FIRST_PROJECT_ID}-${highestId}/${IDS_PER_PROJECT}`;
  if (parseIdPool(wished).max <= highestId) return wished;
  throw new Error(`The uid range ${wished} does not fit: without root, the ids end at ${highestId}; see --uid-range.`);
}
