// When a schedule fires. The search walks real time and reads the zone's clock as it goes, so a time that the clocks
// skip does not fire, and one that they repeat fires twice, as upstream.
import { timestamp } from "../../model/clock.ts";
import type { Calendar, Schedule } from "../../model/schedule.ts";

const MINUTE_MS = 60_000;
/** The longest time between two leap days. A calendar that does not fire within it never does. */
const HORIZON_MS = 8 * 366 * 24 * 60 * MINUTE_MS;
/** No zone moves its clocks by more than two hours, so a leap to this hour cannot land past midnight. */
const LATE_HOUR = 22;

/** One for each zone in use. They are slow to make. */
const offsetFormats = new Map<string, Intl.DateTimeFormat>();

/** `+05:30`, or `Z`. With no zone, times are in UTC. */
function offsetAt(atMs: number, timeZone: string | undefined): string {
  if (!timeZone) return "Z";
  const format = offsetFormats.get(timeZone) ?? new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  offsetFormats.set(timeZone, format);
  return /[-+](?!00:00)\d\d:\d\d/.exec(format.format(atMs))?.[0] ?? "Z";
}

/** A Date whose UTC fields are what the zone's clocks show. */
function wallClock(atMs: number, timeZone: string | undefined): Date {
  return new Date(atMs - Date.parse(`1970-01-01T00:00:00${offsetAt(atMs, timeZone)}`));
}

/** RFC 3339, with the zone's offset. */
export function zonedTimestamp(atMs: number, timeZone: string | undefined): string {
  return timestamp(wallClock(atMs, timeZone).getTime()).replace("Z", offsetAt(atMs, timeZone));
}

/** The first run after `afterMs`, if there is any. */
export function nextRun(schedule: Schedule, timeZone: string | undefined, afterMs: number): number | undefined {
  if ("everyMs" in schedule) return afterMs + schedule.everyMs;
  for (let atMs = (Math.floor(afterMs / MINUTE_MS) + 1) * MINUTE_MS; atMs <= afterMs + HORIZON_MS;) {
    const minutes = minutesToSkip(schedule, wallClock(atMs, timeZone));
    if (minutes === 0) return atMs;
    atMs += minutes * MINUTE_MS;
  }
  return undefined;
}

/** For how long from this time the calendar surely does not fire. */
function minutesToSkip({ minutes, hours, days, months, weekdays, eitherDay }: Calendar, clock: Date): number {
  const [hour, minute] = [clock.getUTCHours(), clock.getUTCMinutes()];
  const [isDay, isWeekday] = [days.has(clock.getUTCDate()), weekdays.has(clock.getUTCDay())];
  const isToday = months.has(clock.getUTCMonth() + 1) && (eitherDay ? isDay || isWeekday : isDay && isWeekday);
  if (!isToday) return Math.max(1, LATE_HOUR - hour) * 60 - minute;
  const later = hours.has(hour) ? [...minutes].filter((each) => each >= minute) : [];
  return Math.min(60, ...later) - minute;
}

/** The last run after `sinceMs` whose time has come. Its cost does not grow with the number of runs that were missed. */
export function latestRun(
  schedule: Schedule,
  timeZone: string | undefined,
  sinceMs: number,
  nowMs: number,
): number | undefined {
  const isDue = (atMs: number | undefined): atMs is number => atMs !== undefined && atMs <= nowMs;
  if (!isDue(nextRun(schedule, timeZone, sinceMs))) return undefined;
  if ("everyMs" in schedule) return nowMs - ((nowMs - sinceMs) % schedule.everyMs);
  // Some run follows `early` and none follows `late`. Once they are a minute apart, there is room for only one.
  let [early, late] = [sinceMs, nowMs];
  while (late - early > MINUTE_MS) {
    const middle = Math.floor((early + late) / 2);
    if (isDue(nextRun(schedule, timeZone, middle))) early = middle;
    else late = middle;
  }
  return nextRun(schedule, timeZone, early);
}
