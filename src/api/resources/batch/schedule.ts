// The cron dialect that Kubernetes accepts. Cron libraries take more (seconds, `L`, `#`) and less (`@every`).
import type { Rule } from "../rules.ts";

interface Part {
  readonly name: string;
  readonly min: number;
  readonly max: number;
  /** Words for the values, from `min` on. */
  readonly words?: string;
}

const PARTS: readonly Part[] = [
  { name: "minute", min: 0, max: 59 },
  { name: "hour", min: 0, max: 23 },
  { name: "day of month", min: 1, max: 31 },
  { name: "month", min: 1, max: 12, words: "jan feb mar apr may jun jul aug sep oct nov dec" },
  { name: "day of week", min: 0, max: 6, words: "sun mon tue wed thu fri sat" },
];

const DESCRIPTOR =
  /^@(yearly|annually|monthly|weekly|daily|midnight|hourly|every [-+]?(0|((\d+(\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h))+))$/;

function isValidRange(range: string, { min, max, words }: Part): boolean {
  const [whole, first, last, step = "1"] = /^(?:[*?]|(\w+)(?:-(\w+))?)(?:\/(\d+))?$/.exec(range) ?? [];
  const valueOf = (text: string): number => {
    const place = words?.split(" ").indexOf(text.toLowerCase()) ?? -1;
    return place >= 0 ? min + place : /^\d+$/.test(text) ? Number(text) : NaN;
  };
  if (whole === undefined || Number(step) === 0) return false;
  return (
    first === undefined ||
    (min <= valueOf(first) && valueOf(first) <= valueOf(last ?? first) && valueOf(last ?? first) <= max)
  );
}

export const cronSchedule: Rule<string> = (schedule) => {
  if (schedule.includes("TZ")) return ["cannot use TZ or CRON_TZ in schedule, use timeZone field instead"];
  if (schedule.startsWith("@")) return DESCRIPTOR.test(schedule) ? [] : [`unrecognized descriptor: ${schedule}`];
  const fields = schedule.trim().split(/\s+/);
  if (fields.length !== PARTS.length) return [`expected exactly 5 fields, found ${fields.length}`];
  return PARTS.flatMap((part, index) => {
    const wrong = fields[index]?.split(",").find((range) => range && !isValidRange(range, part));
    return wrong === undefined ? [] : [`"${wrong}" is not a ${part.name} (${part.min}-${part.max}), a range or a step`];
  });
};

export const timeZoneName: Rule<string> = (timeZone) => {
  const unknown = [`unknown time zone ${timeZone}; use a name from the IANA database, such as Europe/Paris`];
  // Intl also takes offsets, and names in lower case.
  if (!/^[A-Z][\w+-]*(\/[A-Z][\w+-]*)*$/.test(timeZone)) return unknown;
  try {
    Intl.DateTimeFormat("en", { timeZone });
    return [];
  } catch {
    return unknown;
  }
};
