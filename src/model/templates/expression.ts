// The expressions from which a template's parameters are generated, such as `user[A-Z0-9]{3}`.
import { randomInt } from "node:crypto";

const LONGEST_RUN = 255;
const DIGITS = span("0", "9");
const ALPHANUMERIC = span("a", "z") + span("A", "Z") + DIGITS;
const CLASSES: Readonly<Record<string, string>> = {
  "\\w": `${ALPHANUMERIC}_`,
  "\\d": DIGITS,
  "\\a": ALPHANUMERIC,
  "\\A": span("!", "/") + span(":", "@") + span("[", "`") + span("{", "~"),
};

/** Replaces each `[characters]{count}` by so many random ones. Other text stays. Throws a RangeError for a bad run. */
export function generateValue(expression: string): string {
  return expression.replaceAll(/\[([a-zA-Z0-9\\-]+)\]\{(\w+)\}/g, (run, set: string, count: string) => {
    const length = /^\d+$/.test(count) ? Number(count) : 0;
    if (length < 1 || length > LONGEST_RUN) throw new RangeError(`the count in ${run} must be 1 to ${LONGEST_RUN}`);
    const alphabet = alphabetOf(set);
    return Array.from({ length }, () => alphabet[randomInt(alphabet.length)]).join("");
  });
}

function alphabetOf(set: string): string[] {
  const parts = [...set.matchAll(/\\.?|(\w)-(\w)|./g)].map(([part, from, to]) => {
    const characters = from && to ? span(from, to) : part.startsWith("\\") ? CLASSES[part] : part;
    if (!characters) throw new RangeError(`${part} in [${set}] is neither a range nor one of \\w, \\d, \\a and \\A`);
    return characters;
  });
  return [...new Set(parts.join(""))];
}

function span(from: string, to: string): string {
  const [first, last] = [from.charCodeAt(0), to.charCodeAt(0)];
  return Array.from({ length: Math.max(0, last - first + 1) }, (_, i) => String.fromCharCode(first + i)).join("");
}
