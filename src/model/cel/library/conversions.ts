import { isUtf8 } from "node:buffer";
import { fail } from "../errors.ts";
import { BOOL, BYTES, DOUBLE, INT, maxSizeOf, STRING } from "../types.ts";
import { Box, DURATION, int, TIMESTAMP, TYPE, typeNameOf, uint, UINT, type Value } from "../values.ts";
import { A, ANY, func, NUMBERS, ORDERED, scan, type Overload } from "./overload.ts";
import { formatDuration, formatTimestamp } from "./time.ts";

const LONGEST_SCALAR = 35;

function cannotConvert(to: string): never {
  return fail(`type conversion error from 'string' to '${to}'`);
}

function truncate(value: number): bigint {
  return Number.isFinite(value) ? BigInt(Math.trunc(value)) : fail("integer overflow");
}

function parseDouble(text: string): number {
  if (/^[-+]?inf(inity)?$/i.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
  return /^([-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan)$/i.test(text) ? Number(text) : cannotConvert("double");
}

function parseBool(text: string): boolean {
  if (/^(1|t|T|true|True|TRUE)$/.test(text)) return true;
  return /^(0|f|F|false|False|FALSE)$/.test(text) ? false : cannotConvert("bool");
}

function parseWhole(text: string, to: "int" | "uint"): bigint {
  const value = (to === "int" ? /^[-+]?\d{1,30}$/ : /^\d{1,30}$/).test(text) ? BigInt(text) : cannotConvert(to);
  return (to === "int" ? BigInt.asIntN(64, value) : BigInt.asUintN(64, value)) === value ? value : cannotConvert(to);
}

/** The exponent has two digits at least. */
export function exponential(value: number, digits?: number): string {
  return value.toExponential(digits).replace(/e([-+])(\d)$/, "e$10$2");
}

function formatDouble(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "NaN" : value > 0 ? "+Inf" : "-Inf";
  const size = Math.abs(value);
  return size >= 1e6 || (size < 1e-4 && size > 0) ? exponential(value) : String(value);
}

/** What `string()` makes of a scalar. */
export function textOf(value: Value): string {
  if (typeof value === "number") return formatDouble(value);
  if (value instanceof Uint8Array)
    return isUtf8(value) ? Buffer.from(value).toString() : fail("invalid UTF-8 in bytes, cannot convert to string");
  if (!(value instanceof Box)) return String(value);
  if (value.typeName === TIMESTAMP.name) return formatTimestamp(value.data as bigint);
  return value.typeName === DURATION.name ? formatDuration(value.data as bigint) : String(value.data);
}

export const conversions: readonly Overload[] = [
  ...ORDERED.map((type) => {
    const name = type === DURATION ? "duration" : type === TIMESTAMP ? "timestamp" : type.name;
    return func(name, [type], type, (value) => value, { size: maxSizeOf });
  }),
  func("dyn", [A], ANY, (value) => value, { size: maxSizeOf }),
  func("type", [A], TYPE, (value) => new Box(TYPE, typeNameOf(value))),

  func("int", [UINT], INT, ({ data }) => int(data)),
  func("int", [DOUBLE], INT, (value) => int(truncate(value))),
  func("int", [STRING], INT, (text) => parseWhole(text, "int")),
  func("uint", [INT], UINT, uint),
  func("uint", [DOUBLE], UINT, (value) => uint(value < 0 ? -1n : truncate(value))),
  func("uint", [STRING], UINT, (text) => uint(parseWhole(text, "uint"))),
  func("double", [INT], DOUBLE, Number),
  func("double", [UINT], DOUBLE, ({ data }) => Number(data)),
  func("double", [STRING], DOUBLE, parseDouble),
  func("bool", [STRING], BOOL, parseBool),
  func("bytes", [STRING], BYTES, (text) => Buffer.from(text), { cost: scan, size: (text) => maxSizeOf(text) * 4 }),
  func("string", [BYTES], STRING, textOf, { cost: scan, size: maxSizeOf }),
  ...[...NUMBERS, BOOL, DURATION, TIMESTAMP].map((type) =>
    func("string", [type as typeof ANY], STRING, textOf, { size: () => LONGEST_SCALAR }),
  ),
];
