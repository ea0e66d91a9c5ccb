// The cron dialect that Kubernetes accepts. Cron libraries take more (seconds, `L`, `#`) and less (`@every`).

/** Times on the clock and the calendar. */
export interface Calendar {
  readonly minutes: ReadonlySet<number>;
  readonly hours: ReadonlySet<number>;
  readonly days: ReadonlySet<number>;
  readonly months: ReadonlySet<number>;
  readonly weekdays: ReadonlySet<number>;
  /** When both the day of the month and that of the week are restricted, a day need match only one. */
  readonly eitherDay: boolean;
}

/** `@every 90m`: whole seconds, counted from the run before. */
export interface Interval {
  readonly everyMs: number;
}

export type Schedule = Calendar | Interval;

export class ScheduleError extends Error {}

interface Part {
  readonly name: string;
  readonly min: number;
  readonly max: number;
  /** Words for the values, from `min` on. */
  readonly words?: string;
}

const MINUTE: Part = { name: "minute", min: 0, max: 59 };
const HOUR: Part = { name: "hour", min: 0, max: 23 };
const DAY: Part = { name: "day of month", min: 1, max: 31 };
const MONTH: Part = { name: "month", min: 1, max: 12, words: "jan feb mar apr may jun jul aug sep oct nov dec" };
const WEEKDAY: Part = { name: "day of week", min: 0, max: 6, words: "sun mon tue wed thu fri sat" };

const DESCRIPTORS: Readonly<Record<string, string>> = {
  "@yearly": "0 0 1 1 *",
  "@annually": "0 0 1 1 *",
  "@monthly": "0 0 1 * *",
  "@weekly": "0 0 * * 0",
  "@daily": "0 0 * * *",
  "@midnight": "0 0 * * *",
  "@hourly": "0 * * * *",
};

const EVERY = /^@every [-+]?(0|((\d+(\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h))+)$/;
const SECONDS_IN: Readonly<Record<string, number>> = { ns: 1e-9, us: 1e-6, µs: 1e-6, ms: 1e-3, s: 1, m: 60, h: 3600 };

/** Throws a ScheduleError that says what is wrong. */
export function parseSchedule(text: string): Schedule {
  if (!text.startsWith("@")) return parseCalendar(text);
  if (EVERY.test(text)) return parseInterval(text);
  const meaning = DESCRIPTORS[text];
  if (!meaning) throw new ScheduleError(`unrecognized descriptor: ${text}`);
  return parseCalendar(meaning);
}

function parseInterval(text: string): Interval {
  const terms = text.includes("-") ? [] : [...text.matchAll(/([\d.]+)([^\d.]+)/g)];
  const seconds = terms.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (SECONDS_IN[unit] ?? 0), 0);
  return { everyMs: Math.max(1, Math.floor(seconds)) * 1000 };
}

function parseCalendar(text: string): Calendar {
  const fields = text.trim().split(/\s+/);
  if (fields.length !== 5) throw new ScheduleError(`expected exactly 5 fields, found ${fields.length}`);
  const [minutes = [], hours = [], days = [], months = [], weekdays = []] = fields.map((field) =>
    field.split(",").filter(Boolean),
  );
  const valuesOf = (ranges: string[], part: Part): Set<number> => new Set(ranges.flatMap((it) => parseRange(it, part)));
  const isOpen = (ranges: string[]): boolean => ranges.some((range) => /^[*?](\/0*1)?$/.test(range));
  return {
    minutes: valuesOf(minutes, MINUTE),
    hours: valuesOf(hours, HOUR),
    days: valuesOf(days, DAY),
    months: valuesOf(months, MONTH),
    weekdays: valuesOf(weekdays, WEEKDAY),
    eitherDay: !isOpen(days) && !isOpen(weekdays),
  };
}

/** `*`, `5`, `1-5` or `mon-fri`, with or without a step. `5/10` goes on to the end. */
function parseRange(range: string, { name, min, max, words }: Part): number[] {
  const [whole, from, to, stride] = /^(?:[*?]|(\w+)(?:-(\w+))?)(?:\/(\d+))?$/.exec(range) ?? [];
  const valueOf = (text: string): number => {
    const place = words?.split(" ").indexOf(text.toLowerCase()) ?? -1;
    return place >= 0 ? min + place : /^\d+$/.test(text) ? Number(text) : NaN;
  };
  const first = from ? valueOf(from) : min;
  const last = to ? valueOf(to) : from && !stride ? first : max;
  const step = Math.min(Number(stride ?? 1), max + 1);
  if (whole === undefined || !(step > 0 && min <= first && first <= last && last <= max))
    throw new ScheduleError(`"${range}" is not a ${name} (${min}-${max}), a range or a step`);
  return Array.from({ length: Math.floor((last - first) / step) + 1 }, (_, index) => first + index * step);
}
