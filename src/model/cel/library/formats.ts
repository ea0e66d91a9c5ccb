import { dns1035Label, dnsLabel, dnsSubdomain, labelValue, qualifiedKey, type NameRule } from "../../names.ts";
import { STRING, type Type } from "../types.ts";
import { Box, listOf, Optional, optionalOf } from "../values.ts";
import { func, method, scan, succeeds, type Overload } from "./overload.ts";
import { parseTimestamp } from "./time.ts";
import { parseUrl } from "./url.ts";

const FORMAT: Type<Box<NameRule>> = { name: "kubernetes.NamedFormat", maxSize: 1 };
const UUID = /^[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}$/i;
const isTimestamp = succeeds(parseTimestamp);

/** A prefix may end with a dash. */
function asPrefix(rule: NameRule): NameRule {
  return (text) => rule(text.replace(/(?<=.)-$/, "a"));
}

function requiring(holds: (text: string) => boolean, problem: string): NameRule {
  return (text) => (holds(text) ? [] : [problem]);
}

const FORMATS = new Map<string, NameRule>([
  ["dns1123Label", dnsLabel],
  ["dns1123Subdomain", dnsSubdomain],
  ["dns1035Label", dns1035Label],
  ["dns1123LabelPrefix", asPrefix(dnsLabel)],
  ["dns1123SubdomainPrefix", asPrefix(dnsSubdomain)],
  ["dns1035LabelPrefix", asPrefix(dns1035Label)],
  ["qualifiedName", qualifiedKey],
  ["labelValue", labelValue],
  ["uri", requiring(succeeds(parseUrl), "invalid URI for request")],
  ["uuid", requiring((text) => UUID.test(text), "does not match the UUID format")],
  ["byte", requiring((text) => text.length % 4 === 0 && /^[\d+/a-z]+={0,2}$/i.test(text), "invalid base64")],
  ["date", requiring((text) => isTimestamp(`${text}T00:00:00Z`), "invalid date")],
  ["datetime", requiring((text) => isTimestamp(text.toUpperCase()), "invalid datetime")],
]);

function problemsWith(format: Box<NameRule>, text: string): Optional<string[]> {
  const problems = format.data(text);
  return new Optional(problems.length > 0 ? problems : undefined);
}

export const formatFunctions: readonly Overload[] = [
  ...[...FORMATS].map(([name, rule]) => func(`format.${name}`, [], FORMAT, () => new Box(FORMAT, rule))),
  func("format.named", [STRING], optionalOf(FORMAT), (name) => {
    const rule = FORMATS.get(name);
    return new Optional(rule && new Box(FORMAT, rule));
  }),
  method("validate", [FORMAT, STRING], optionalOf(listOf({ ...STRING, maxSize: 256 }, 4)), problemsWith, {
    cost: (_, text) => scan(text) * 8,
    estimate: (_, { maxSize = Infinity }) => scan(maxSize) * 32,
  }),
];
