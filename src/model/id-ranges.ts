// Ranges of user and group ids, as OpenShift writes them.

/** Both ends are included. */
export interface IdRange {
  readonly min: number;
  readonly max: number;
}

/** The ids that a cluster hands out, and how many each project gets. */
export interface IdPool extends IdRange {
  readonly blockSize: number;
}

export const DEFAULT_UID_POOL = "1000000000-1999999999/10000";
const LARGEST_ID = 2 ** 31 - 1;

/** Reads `first/count` or `first-last`, or several with commas. Undefined if any is malformed. */
export function parseIdRanges(text: string | undefined): IdRange[] | undefined {
  const ranges = (text ?? "").split(",").map((part) => {
    const [, first, form, second] = /^(\d+)([/-])(\d+)$/.exec(part.trim()) ?? [];
    return { min: Number(first), max: form === "/" ? Number(first) + Number(second) - 1 : Number(second) };
  });
  return ranges.every(({ min, max }) => min <= max && max <= LARGEST_ID) ? ranges : undefined;
}

/** Reads `first-last/count`. Throws an error that says what is wrong. */
export function parseIdPool(text: string): IdPool {
  const [min, max, blockSize] = /^(\d+)-(\d+)\/(\d+)$/.exec(text)?.slice(1).map(Number) ?? [];
  const problem = (what: string): Error => new Error(`The uid range "${text}" ${what}.`);
  if (min === undefined || max === undefined || blockSize === undefined)
    throw problem(`is not of the form FIRST-LAST/SIZE, such as ${DEFAULT_UID_POOL}`);
  if (min < 1 || max > LARGEST_ID) throw problem(`must lie between 1 and ${LARGEST_ID}`);
  if (blockSize < 1 || min + blockSize - 1 > max) throw problem("has no room for one block");
  return { min, max, blockSize };
}

/** The first id of the lowest block that overlaps none of the ranges. */
export function firstFreeBlock({ min, max, blockSize }: IdPool, taken: readonly IdRange[]): number | undefined {
  let first = min;
  for (const range of taken.toSorted((a, b) => a.min - b.min)) {
    if (range.min >= first + blockSize) break;
    if (range.max >= first) first += Math.ceil((range.max + 1 - first) / blockSize) * blockSize;
  }
  return first + blockSize - 1 <= max ? first : undefined;
}

/** The SELinux level of a pool's nth block: the nth pair of categories, `s0:c1,c0`, `s0:c2,c0`, `s0:c2,c1` and so on. */
export function levelOfBlock(index: number): string {
  const high = Math.floor((1 + Math.sqrt(1 + 8 * index)) / 2);
  return `s0:c${high},c${index - (high * (high - 1)) / 2}`;
}
