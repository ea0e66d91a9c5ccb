import { RE2JS } from "re2js";
import { fail } from "../errors.ts";
import { BOOL, INT, maxSizeOf, paramOf, STRING, type Type } from "../types.ts";
import { listOf } from "../values.ts";
import { interpolate, quote } from "./interpolate.ts";
import { ANY, func, limitResult, method, scan, SCANS, times, type Overload, type Traits } from "./overload.ts";

const STRINGS = listOf(STRING);
const CACHED_PATTERNS = 256;
const patterns = new Map<string, RE2JS>();

/** RE2 takes time in proportion to the text, whatever the pattern. */
function patternOf(source: string): RE2JS {
  let pattern = patterns.get(source);
  if (pattern) return pattern;
  try {
    pattern = RE2JS.compile(source);
  } catch (error) {
    return fail((error as Error).message);
  }
  if (patterns.size >= CACHED_PATTERNS) patterns.clear();
  patterns.set(source, pattern);
  return pattern;
}

function findAll(text: string, pattern: string, limit: bigint = -1n): string[] {
  const matcher = patternOf(pattern).matcher(text);
  const found: string[] = [];
  for (let end = -1; (limit < 0 || found.length < limit) && matcher.find(); end = matcher.end()) {
    // An empty match right after another does not count.
    if (matcher.end() > end) found.push(matcher.group() ?? "");
  }
  return found;
}

// Positions count code points, where JavaScript's count UTF-16 units.

function offsetOf(text: string, position: bigint): number {
  const points = Array.from(text);
  if (position < 0 || position > points.length) fail(`index out of range: ${position}`);
  return points.slice(0, Number(position)).join("").length;
}

function positionOf(text: string, offset: number): bigint {
  return BigInt(offset < 0 ? -1 : Array.from(text.slice(0, offset)).length);
}

function substring(text: string, start: bigint, end?: bigint): string {
  if (end !== undefined && start > end) fail(`invalid substring range. start: ${start}, end: ${end}`);
  return text.slice(offsetOf(text, start), end === undefined ? undefined : offsetOf(text, end));
}

function indexOf(text: string, part: string, from: bigint = 0n): bigint {
  return positionOf(text, text.indexOf(part, offsetOf(text, from)));
}

function lastIndexOf(text: string, part: string, from?: bigint): bigint {
  return positionOf(text, text.lastIndexOf(part, from === undefined ? undefined : offsetOf(text, from)));
}

/** With a limit, the last part is the rest of the text. */
function limited(parts: string[], separator: string, limit: bigint): string[] {
  if (limit < 0 || parts.length <= limit) return parts;
  const kept = Number(limit) - 1;
  return kept < 0 ? [] : [...parts.slice(0, kept), parts.slice(kept).join(separator)];
}

function split(text: string, separator: string, limit: bigint = -1n): string[] {
  return limited(separator ? text.split(separator) : Array.from(text), separator, limit);
}

function join(parts: readonly string[], separator: string = ""): string {
  if (parts.some((part) => typeof part !== "string")) fail("join: invalid input");
  limitResult(parts.reduce((size, part) => size + part.length + separator.length, 0));
  return parts.join(separator);
}

function replace(text: string, old: string, replacement: string, limit: bigint = -1n): string {
  const parts = old ? text.split(old) : ["", ...Array.from(text), ""];
  return join(limited(parts, old, limit < 0 ? limit : limit + 1n), replacement);
}

function trim(text: string): string {
  const blank = /\p{White_Space}/u;
  let [start, end] = [0, text.length];
  while (start < end && blank.test(text.charAt(start))) start++;
  while (start < end && blank.test(text.charAt(end - 1))) end--;
  return text.slice(start, end);
}

function joinedSize(list: Type, separator?: Type): number {
  return times(maxSizeOf(list), maxSizeOf(paramOf(list)) + (separator ? maxSizeOf(separator) : 0));
}

const COPIES: Traits = { cost: scan, size: maxSizeOf };
const AFFIX: Traits = { cost: (_, affix) => scan(affix) };
const SPLITS: Traits = { cost: (text) => scan(text * 2), size: maxSizeOf };
const JOINS: Traits = {
  cost: scan,
  estimate: (list, separator) => scan(joinedSize(list, separator)),
  size: joinedSize,
};
const REPLACES: Traits = {
  cost: (text) => scan(text * 2),
  size: (text, old, replacement) =>
    times(maxSizeOf(text), Math.max(1, maxSizeOf(replacement) / (maxSizeOf(old) || 1) || 1)),
};
const SEARCHES: Traits = {
  cost: (text, pattern) => times(scan(text + 1), Math.ceil(pattern / 4)),
  literal: { index: 1, parse: patternOf },
};
const FINDS: Traits = { ...SEARCHES, size: maxSizeOf };

export const stringFunctions: readonly Overload[] = [
  method("contains", [STRING, STRING], BOOL, (text, part) => text.includes(part), {
    cost: (text, part) => times(scan(text), scan(part)),
  }),
  method("startsWith", [STRING, STRING], BOOL, (text, prefix) => text.startsWith(prefix), AFFIX),
  method("endsWith", [STRING, STRING], BOOL, (text, suffix) => text.endsWith(suffix), AFFIX),
  ...[func, method].map((declare) =>
    declare("matches", [STRING, STRING], BOOL, (text, pattern) => patternOf(pattern).test(text), SEARCHES),
  ),
  method("find", [STRING, STRING], STRING, (text, pattern) => findAll(text, pattern, 1n)[0] ?? "", FINDS),
  method("findAll", [STRING, STRING], STRINGS, findAll, FINDS),
  method("findAll", [STRING, STRING, INT], STRINGS, findAll, FINDS),

  method("charAt", [STRING, INT], STRING, (text, at) => Array.from(substring(text, at).slice(0, 2))[0] ?? "", {
    cost: scan,
    estimate: () => 1,
    size: () => 1,
  }),
  method("indexOf", [STRING, STRING], INT, indexOf, SCANS),
  method("indexOf", [STRING, STRING, INT], INT, indexOf, SCANS),
  method("lastIndexOf", [STRING, STRING], INT, lastIndexOf, SCANS),
  method("lastIndexOf", [STRING, STRING, INT], INT, lastIndexOf, SCANS),
  method("substring", [STRING, INT], STRING, substring, COPIES),
  method("substring", [STRING, INT, INT], STRING, substring, COPIES),
  method("lowerAscii", [STRING], STRING, (text) => text.replace(/[A-Z]+/g, (run) => run.toLowerCase()), COPIES),
  method("upperAscii", [STRING], STRING, (text) => text.replace(/[a-z]+/g, (run) => run.toUpperCase()), COPIES),
  method("trim", [STRING], STRING, trim, COPIES),
  method("replace", [STRING, STRING, STRING], STRING, replace, REPLACES),
  method("replace", [STRING, STRING, STRING, INT], STRING, replace, REPLACES),
  method("split", [STRING, STRING], STRINGS, split, SPLITS),
  method("split", [STRING, STRING, INT], STRINGS, split, {
    ...SPLITS,
    size: (text, _, limit) => limit.constant ?? maxSizeOf(text),
  }),
  method("join", [STRINGS], STRING, join, JOINS),
  method("join", [STRINGS, STRING], STRING, join, JOINS),
  method("format", [STRING, listOf(ANY)], STRING, interpolate, SCANS),
  func("strings.quote", [STRING], STRING, quote, { cost: scan, size: (text) => maxSizeOf(text) * 2 + 2 }),
];
