const MINUTE = 60;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const YEAR = 365 * DAY;

type Unit = readonly [suffix: string, seconds: number];

/** Up to each bound, in seconds, the units that a duration is shown in. The longer it is, the coarser they get. */
const SCALES: readonly (readonly [below: number, major: Unit, minor?: Unit])[] = [
  [2 * MINUTE, ["s", 1]],
  [10 * MINUTE, ["m", MINUTE], ["s", 1]],
  [3 * HOUR, ["m", MINUTE]],
  [8 * HOUR, ["h", HOUR], ["m", MINUTE]],
  [2 * DAY, ["h", HOUR]],
  [8 * DAY, ["d", DAY], ["h", HOUR]],
  [2 * YEAR, ["d", DAY]],
  [8 * YEAR, ["y", YEAR], ["d", DAY]],
  [Infinity, ["y", YEAR]],
];

/** A duration as kubectl shows it, such as `3m20s`. */
export function shortDuration(ms: number): string {
  const seconds = Math.max(0, Math.trunc(ms / 1000));
  const [, major, minor] = SCALES.find(([below]) => seconds < below) ?? [];
  if (!major || ms <= -2000) return "<invalid>";
  const rest = minor ? Math.floor((seconds % major[1]) / minor[1]) : 0;
  return `${Math.floor(seconds / major[1])}${major[0]}${minor && rest ? `${rest}${minor[0]}` : ""}`;
}

const UNIT_MS: Readonly<Record<string, number>> = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/** Reads a duration such as `1m30s`. Undefined if it is none. */
export function durationMs(text: string): number | undefined {
  if (!/^(\d+(\.\d+)?(h|ms|m|s))+$/.test(text)) return undefined;
  const parts = [...text.matchAll(/([\d.]+)([a-z]+)/g)];
  return parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
}
