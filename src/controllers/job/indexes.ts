type Range = readonly [first: number, last: number];

/** A set of completion indexes, as a Job's status writes it: `1,3-5`. It is kept as ranges, since it may hold millions. */
export class Indexes {
  /** Rising, and with gaps between them. */
  readonly #ranges: Range[] = [];

  private constructor(ranges: readonly Range[]) {
    for (const [first, last] of ranges.toSorted(([a], [b]) => a - b)) {
      const previous = this.#ranges.at(-1);
      if (previous && first <= previous[1] + 1) this.#ranges.splice(-1, 1, [previous[0], Math.max(previous[1], last)]);
      else this.#ranges.push([first, last]);
    }
  }

  /** Leaves out what is not below `completions`, which may have shrunk. */
  static parse(text: string | undefined, completions: number): Indexes {
    const ranges = (text ? text.split(",") : []).map((range): Range => {
      const [first = NaN, last = first] = range.split("-").map(Number);
      return [first, Math.min(last, completions - 1)];
    });
    return new Indexes(ranges.filter(([first, last]) => first <= last));
  }

  with(indexes: readonly number[]): Indexes {
    return new Indexes([...this.#ranges, ...indexes.map((index): Range => [index, index])]);
  }

  union(other: Indexes): Indexes {
    return new Indexes([...this.#ranges, ...other.#ranges]);
  }

  has(index: number): boolean {
    return this.#ranges.some(([first, last]) => first <= index && index <= last);
  }

  get size(): number {
    return this.#ranges.reduce((sum, [first, last]) => sum + last - first + 1, 0);
  }

  /** The indexes below `completions` that are not in the set, lowest first. */
  *missing(completions: number): Generator<number> {
    let index = 0;
    for (const [first, last] of this.#ranges) {
      while (index < first) yield index++;
      index = last + 1;
    }
    while (index < completions) yield index++;
  }

  toString(): string {
    return this.#ranges
      .map(([first, last]) => (first === last ? first : `${first}${last === first + 1 ? "," : "-"}${last}`))
      .join(",");
  }
}
