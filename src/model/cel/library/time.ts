import { fail } from "../errors.ts";
import { INT, STRING } from "../types.ts";
import { Box, DURATION, int, TIMESTAMP } from "../values.ts";
import { func, method, type Overload } from "./overload.ts";

const MILLISECOND = 1_000_000n;
const SECOND = 1000n * MILLISECOND;
const MINUTE = 60n * SECOND;
const HOUR = 60n * MINUTE;
const UNITS = new Map(
  Object.entries({ ns: 1n, us: 1000n, µs: 1000n, μs: 1000n, ms: MILLISECOND, s: SECOND, m: MINUTE, h: HOUR }),
);
const CALENDAR_UNITS = new Map(Object.entries({ d: 24n * HOUR, w: 7n * 24n * HOUR }));
/** The years 1 to 9999. */
const [FIRST_SECOND, LAST_SECOND] = [-62_135_596_800n, 253_402_300_799n];
/** Looking a zone up takes about as long as this many simple steps. */
const ZONE_COST = 100;
const RFC_3339 = /^(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(?:\.(\d+))?(Z|[-+]\d\d:\d\d)$/;

function floorDivide(nanos: bigint, unit: bigint): bigint {
  return (nanos - (((nanos % unit) + unit) % unit)) / unit;
}

function duration(nanos: bigint): Box<bigint> {
  return new Box(DURATION, int(nanos));
}

function timestamp(nanos: bigint): Box<bigint> {
  const seconds = floorDivide(nanos, SECOND);
  return seconds < FIRST_SECOND || seconds > LAST_SECOND ? fail("timestamp overflow") : new Box(TIMESTAMP, nanos);
}

/** Such as `1h30m` or `-1.5s`. A field of the format `duration` may also count days and weeks. */
export function parseDuration(text: string, { calendarUnits = false } = {}): Box<bigint> {
  const invalid = (): never => fail("type conversion error from 'string' to 'google.protobuf.Duration'");
  const unsigned = text.replace(/^[-+]/, "");
  if (unsigned === "0") return duration(0n);
  let [nanos, length] = [0n, 0];
  for (const [term, whole = "", fraction = "", name = ""] of unsigned.matchAll(
    /(\d{0,20})(?:\.(\d{0,30}))?([^\d.]+)/gy,
  )) {
    const unit = UNITS.get(name) ?? (calendarUnits ? CALENDAR_UNITS.get(name) : undefined) ?? invalid();
    nanos += (BigInt(whole + fraction || invalid()) * unit) / 10n ** BigInt(fraction.length);
    length += term.length;
  }
  return length === 0 || length < unsigned.length ? invalid() : duration(text.startsWith("-") ? -nanos : nanos);
}

export function parseTimestamp(text: string): Box<bigint> {
  const [, date, time, fraction = "", zone] = RFC_3339.exec(text) ?? [];
  const ms = Date.parse(`${date}T${time}${zone}`);
  // `Date` takes the 30th of February for a day in March.
  if (!date || Number.isNaN(ms) || !new Date(date).toISOString().startsWith(date))
    fail("type conversion error from 'string' to 'google.protobuf.Timestamp'");
  return timestamp(BigInt(ms) * MILLISECOND + BigInt(fraction.padEnd(9, "0").slice(0, 9)));
}

function fractionOf(nanos: bigint): string {
  return `.${String(nanos).padStart(9, "0")}`.replace(/\.?0*$/, "");
}

export function formatDuration(nanos: bigint): string {
  return nanos < 0 ? `-${formatDuration(-nanos)}` : `${nanos / SECOND}${fractionOf(nanos % SECOND)}s`;
}

export function formatTimestamp(nanos: bigint): string {
  const seconds = floorDivide(nanos, SECOND);
  return `${new Date(Number(seconds) * 1000).toISOString().slice(0, 19)}${fractionOf(nanos - seconds * SECOND)}Z`;
}

/** The zone is a name such as `Europe/Paris`, or an offset such as `-08:00`. */
function offsetMs(zone: string, atMs: number): number {
  const [, sign, hours, minutes] = /^([-+]?)(\d+):(\d+)/.exec(zone) ?? [];
  if (hours) return (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
  let written: string;
  try {
    written = new Intl.DateTimeFormat("en", { timeZone: zone, timeZoneName: "longOffset" }).format(atMs);
  } catch {
    return fail(`unknown time zone ${zone}`);
  }
  return offsetMs(written.split("GMT")[1] || "0:0", atMs);
}

/** A date whose UTC fields show the time in the zone. */
function wallClock(nanos: bigint, zone: string): Date {
  const ms = Number(floorDivide(nanos, MILLISECOND));
  return new Date(ms + offsetMs(zone || "0:0", ms));
}

const TIMESTAMP_PARTS: Readonly<Record<string, (date: Date) => number>> = {
  getFullYear: (date) => date.getUTCFullYear(),
  getMonth: (date) => date.getUTCMonth(),
  getDayOfYear: (date) => Math.round((date.getTime() - new Date(date).setUTCMonth(0, 1)) / 86_400_000),
  getDate: (date) => date.getUTCDate(),
  getDayOfMonth: (date) => date.getUTCDate() - 1,
  getDayOfWeek: (date) => date.getUTCDay(),
  getHours: (date) => date.getUTCHours(),
  getMinutes: (date) => date.getUTCMinutes(),
  getSeconds: (date) => date.getUTCSeconds(),
  getMilliseconds: (date) => date.getUTCMilliseconds(),
};
const DURATION_PARTS = { getHours: HOUR, getMinutes: MINUTE, getSeconds: SECOND, getMilliseconds: MILLISECOND };

export const timeFunctions: readonly Overload[] = [
  func("duration", [STRING], DURATION, parseDuration, { literal: { index: 0, parse: parseDuration } }),
  func("timestamp", [STRING], TIMESTAMP, parseTimestamp, { literal: { index: 0, parse: parseTimestamp } }),
  func("timestamp", [INT], TIMESTAMP, (seconds) => timestamp(seconds * SECOND)),
  func("int", [TIMESTAMP], INT, ({ data }) => floorDivide(data, SECOND)),
  func("int", [DURATION], INT, ({ data }) => data),

  func("_+_", [DURATION, DURATION], DURATION, (a, b) => duration(a.data + b.data)),
  func("_+_", [TIMESTAMP, DURATION], TIMESTAMP, (a, b) => timestamp(a.data + b.data)),
  func("_+_", [DURATION, TIMESTAMP], TIMESTAMP, (a, b) => timestamp(a.data + b.data)),
  func("_-_", [DURATION, DURATION], DURATION, (a, b) => duration(a.data - b.data)),
  func("_-_", [TIMESTAMP, DURATION], TIMESTAMP, (a, b) => timestamp(a.data - b.data)),
  func("_-_", [TIMESTAMP, TIMESTAMP], DURATION, (a, b) => duration(a.data - b.data)),

  ...Object.entries(TIMESTAMP_PARTS).flatMap(([name, read]) => [
    method(name, [TIMESTAMP], INT, ({ data }) => BigInt(read(wallClock(data, "")))),
    method(name, [TIMESTAMP, STRING], INT, ({ data }, zone) => BigInt(read(wallClock(data, zone))), {
      charge: () => ZONE_COST,
    }),
  ]),
  ...Object.entries(DURATION_PARTS).map(([name, unit]) => method(name, [DURATION], INT, ({ data }) => data / unit)),
];
