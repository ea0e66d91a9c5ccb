/** A number of pods that may be given as a percentage of a total, such as `25%`. */
export function podCount(amount: number | string | undefined, total: number, round: (exact: number) => number): number {
  return typeof amount === "string" ? round((Number.parseInt(amount, 10) * total) / 100) : (amount ?? 0);
}
