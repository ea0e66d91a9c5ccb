// The `format` method of strings.
import { fail } from "../errors.ts";
import { DURATION, isList, Mapping, numberOf, TIMESTAMP, typeNameOf, type List, type Value } from "../values.ts";
import { exponential, textOf } from "./conversions.ts";
import { limitResult } from "./overload.ts";

const RADIXES: Readonly<Record<string, number>> = { b: 2, o: 8, d: 10, x: 16, X: 16 };
const MAX_PRECISION = 100;
const ESCAPED = '\x07\b\f\n\r\t\v\\"';
const ESCAPE_LETTERS = 'abfnrtv\\"';

export function quote(text: string): string {
  const escaped = Array.from(text, (character) => {
    const index = ESCAPED.indexOf(character);
    return index < 0 ? character : `\\${ESCAPE_LETTERS[index]}`;
  });
  return `"${escaped.join("")}"`;
}

export function interpolate(template: string, args: List): string {
  let [next, size] = [0, 0];
  return template.replace(/%(?:\.(\d+))?(.?)/gs, (_, precision: string | undefined, verb: string) => {
    if (verb === "%") return verb;
    const value = args[next++];
    if (value === undefined) fail(`index ${next - 1} out of range`);
    const text = clause(verb, value, Math.min(Number(precision ?? 6), MAX_PRECISION));
    limitResult((size += text.length));
    return text;
  });
}

function clause(verb: string, value: Value, precision: number): string {
  if (verb === "s") return isList(value) || value instanceof Mapping ? asLiteral(value) : textOf(value);
  if (verb === "f" && typeof value === "number") return value.toFixed(precision);
  if (verb === "e" && typeof value === "number") return exponential(value, precision);
  const number = verb === "b" && typeof value === "boolean" ? BigInt(value) : numberOf(value);
  const radix = RADIXES[verb];
  let text: string;
  if (radix && typeof number === "bigint") text = number.toString(radix);
  else if (radix === 16 && (typeof value === "string" || value instanceof Uint8Array))
    text = Buffer.from(value).toString("hex");
  else return fail(`error during formatting: %${verb} cannot format a value of type ${typeNameOf(value)}`);
  return verb === "X" ? text.toUpperCase() : text;
}

/** Within a list or a map, values are written as an expression would write them. */
function asLiteral(value: Value): string {
  if (typeof value === "string") return quote(value);
  if (typeof value === "number") return value.toFixed(6);
  if (value instanceof Uint8Array) return `b${quote(textOf(value))}`;
  if (isList(value)) return `[${value.map(asLiteral).join(", ")}]`;
  if (value instanceof Mapping) {
    const entries = value.entries().map((entry) => entry.map(asLiteral).join(":"));
    return `{${entries.sort().join(", ")}}`;
  }
  if (typeNameOf(value) === TIMESTAMP.name) return `timestamp("${textOf(value)}")`;
  return typeNameOf(value) === DURATION.name ? `duration("${textOf(value)}")` : textOf(value);
}
