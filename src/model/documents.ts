// The text of a request body, as a JSON value. Every failure is a 400.
import { formatPath } from "./normalize.ts";
import { badRequest } from "./status.ts";

export interface ParsedDocument {
  readonly value: unknown;
  /** The paths of the keys that an object has twice. The last one's value stands. */
  readonly duplicateFields: string[];
  /** The same, in the words of upstream's strict decoding, which differ between JSON and YAML. */
  readonly duplicateMessages: string[];
}

/** Far beyond any real object, and well within the stack that the recursive walks over one need. */
export const MAX_DEPTH = 500;
/** Three bytes make an empty object, which defaults, managed fields and validation turn into a thousand. */
export const MAX_VALUES = 250_000;
/** The parser takes some hundred bytes for each word, mark, space and line end. */
const MAX_YAML_TOKENS = 400_000;

export function parseJson(text: string, findsDuplicates: boolean = false): ParsedDocument {
  let value: unknown;
  try {
    value = JSON.parse(text.charCodeAt(0) === 0xfeff ? text.slice(1) : text);
  } catch (error) {
    throw badRequest(`the body is not valid JSON: ${(error as Error).message}`);
  }
  return describe(text, value, findsDuplicates);
}

/** Reads YAML 1.1 as upstream does. Timestamps stay strings. */
export async function parseYaml(text: string, findsDuplicates: boolean = true): Promise<ParsedDocument> {
  const value = /^\s*\{\s*"/.test(text) ? tryJson(text) : undefined;
  if (value !== undefined) return describe(text, value, findsDuplicates);
  const document = (await import("./yaml.ts")).readYaml(text, MAX_DEPTH, MAX_YAML_TOKENS);
  requireBounded(document.value);
  return document;
}

function tryJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function describe(text: string, value: unknown, findsDuplicates: boolean): ParsedDocument {
  const keys = requireBounded(value);
  const duplicateFields = findsDuplicates && countKeysAtMost(text) > keys ? findDuplicates(text) : [];
  const duplicateMessages = duplicateFields.map((path) => `duplicate field ${JSON.stringify(path)}`);
  return { value, duplicateFields, duplicateMessages };
}

/** Refuses a value that is too deep or has too many parts. Returns the number of its keys. */
export function requireBounded(whole: unknown, what: string = "the body"): number {
  let [keys, values] = [0, 0];
  const visit = (value: unknown, depth: number): void => {
    if (typeof value !== "object" || value === null) {
      if (value === Infinity || value === -Infinity) throw badRequest(`${what} holds a number that is too large`);
      return;
    }
    if (depth > MAX_DEPTH) throw badRequest(`${what} is nested more than ${MAX_DEPTH} levels deep`);
    const children: unknown[] = Array.isArray(value) ? value : Object.values(value);
    if (children !== value) keys += children.length;
    if ((values += children.length) > MAX_VALUES) throw badRequest(`${what} holds more than ${MAX_VALUES} values`);
    for (const child of children) visit(child, depth + 1);
  };
  visit(whole, 0);
  return keys;
}

/** Counts the colons that follow a quote or white space. Every key has one, and few strings do. */
function countKeysAtMost(text: string): number {
  let count = 0;
  for (let at = text.indexOf(":"); at >= 0; at = text.indexOf(":", at + 1)) {
    if (text.charCodeAt(at - 1) <= 0x22) count++;
  }
  return count;
}

/** `text` is valid JSON. */
function findDuplicates(text: string): string[] {
  const duplicates = new Set<string>();
  const open: { step: string | number; keys: Set<string> }[] = [];
  let lastString = "";
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    const inner = open.at(-1);
    if (character === '"') {
      const start = at++;
      while (text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
      lastString = text.slice(start, at + 1);
    } else if (character === "{" || character === "[") open.push({ step: character === "[" ? 0 : "", keys: new Set() });
    else if (character === "}" || character === "]") open.pop();
    else if (character === "," && typeof inner?.step === "number") inner.step++;
    else if (character === ":" && inner) {
      const key = (inner.step = JSON.parse(lastString) as string);
      if (inner.keys.has(key)) duplicates.add(formatPath(open.map(({ step }) => step)));
      inner.keys.add(key);
    }
  }
  return [...duplicates];
}
