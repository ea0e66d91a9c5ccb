// Splits a file as people save it into documents and logs, and saves what it can of a broken document.
// A problem never quotes the text, which may be a Secret's.
import { isJsonObject } from "../../model/json.ts";
import { readYaml } from "../../model/yaml.ts";
import { readGoYaml } from "./go-yaml.ts";
import { LOG_TAIL_BYTES, MAX_DEPTH, MAX_UNUSUAL_YAML_BYTES, MIB } from "./limits.ts";

export type Part =
  | { readonly type: "document"; readonly value: unknown; readonly problem?: string }
  | {
      readonly type: "log";
      readonly namespace: string;
      readonly pod: string;
      readonly container: string;
      readonly end: string;
    };

type Parsed = { readonly value: unknown; readonly problem?: string };

const UNINDENTED_LINE = /^[^ \t\n][^\n]{0,999}/gm;
const YAML_KEY = /^(?!error:)"?([a-z][\w.-]*)"?:(?: |$)/;
const JSON_START = /^(?:\{|\[\s*(?:[{\]]|$))/;
const COMMENT = /^#(?! ?(?:oc|kubectl) )/;
/** As `kubectl cluster-info dump` marks them. */
const LOG_START = /^==== START logs for container (\S+) of pod ([^/\s]+)\/(\S+) ====/;

/** Prompts, warnings and whatever else stands between documents are passed over. */
export function* partsOf(saved: string): Generator<Part> {
  const json = /^\s*[[{]/.test(saved) ? tryJson(saved) : undefined;
  if (json !== undefined) return yield { type: "document", value: json };
  const text = tidy(saved);
  const lines = new RegExp(UNINDENTED_LINE);
  const keys = new Set<string>();
  let start: number | undefined;
  for (let match = lines.exec(text); match; match = lines.exec(text)) {
    const [line] = match;
    const key = YAML_KEY.exec(line)?.[1];
    if (COMMENT.test(line)) continue;
    const isYaml = key !== undefined || /^-( |$)/.test(line);
    // A key that comes again starts the output of another command.
    if (start !== undefined && (!isYaml || keys.has(key ?? ""))) {
      yield { type: "document", ...parseYaml(text.slice(start, match.index)) };
      start = undefined;
      keys.clear();
    }
    const [, container, namespace = "", pod = ""] = LOG_START.exec(line) ?? [];
    if (isYaml) {
      start ??= match.index;
      if (key) keys.add(key);
    } else if (container) {
      const end = text.indexOf(`==== END logs for container ${container} of pod ${namespace}/${pod}`, match.index);
      lines.lastIndex = end < 0 ? text.length : end;
      const from = Math.max(match.index + line.length + 1, lines.lastIndex - LOG_TAIL_BYTES);
      yield { type: "log", namespace, pod, container, end: text.slice(from, lines.lastIndex) };
    } else if (JSON_START.test(line)) {
      lines.lastIndex = endOfJson(text, match.index);
      yield { type: "document", ...parseJson(text.slice(match.index, lines.lastIndex)) };
    }
  }
  if (start !== undefined) yield { type: "document", ...parseYaml(text.slice(start)) };
}

function tidy(saved: string): string {
  let text = saved.includes("\r") ? saved.replaceAll(/\r+\n?/g, "\n") : saved;
  // The mark of a second file that was appended.
  if (text.includes("\uFEFF")) text = text.replaceAll("\uFEFF", "");
  const [, margin] = /^\n*( {1,16})\S/.exec(text) ?? [];
  if (margin) text = text.replaceAll(new RegExp(`^${margin}`, "gm"), "");
  // To YAML, a value that starts with the stars of a redaction is an alias.
  return text.includes("***") ? text.replaceAll(/(?<= )\*{3,}(?:[A-Z]+\*{3,})?/gi, "HIDDEN") : text;
}

function tryJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Where the object or list that opens at `start` ends. A string ends with its line, so one lost quote does no harm. */
function endOfJson(text: string, start: number): number {
  let depth = 0;
  let isInString = false;
  for (let at = start; at < text.length; at++) {
    const character = text[at];
    if (isInString) {
      if (character === "\\") at++;
      else isInString = character !== '"' && character !== "\n";
    } else if (character === '"') isInString = true;
    else if (character === "{" || character === "[") depth++;
    else if ((character === "}" || character === "]") && --depth === 0) return at + 1;
  }
  return text.length;
}

function parseJson(source: string): Parsed {
  const value = tryJson(source);
  if (value !== undefined) return { value };
  const text = source.replaceAll(/(?<=": )HIDDEN[^,\n]*/g, "null");
  const repaired = tryJson(text);
  if (repaired !== undefined) return { value: repaired };
  const opening = /^\[|^\{[^[]*"items":\s*\[/.exec(text)?.[0];
  if (!opening) return { value: undefined, problem: "it is cut off, or not valid JSON" };
  const items: Parsed[] = [];
  const nextItem = /[\s,]*(?=\{)/y;
  for (nextItem.lastIndex = opening.length; nextItem.test(text);) {
    const start = nextItem.lastIndex;
    const item = tryJson(text.slice(start, (nextItem.lastIndex = endOfJson(text, start))));
    items.push(item === undefined ? { value: item, problem: "cut off, or not valid JSON" } : { value: item });
  }
  const saved = listOf(tryJson(`${opening}]}`), items);
  return { ...saved, problem: saved.problem ?? `it is cut off or broken after ${items.length} items` };
}

function listOf(head: unknown, items: readonly Parsed[]): Parsed {
  const good = items.filter(({ problem }) => !problem).map(({ value }) => value);
  const value = { ...(isJsonObject(head) ? head : {}), items: good };
  const first = items.findIndex(({ problem }) => problem);
  if (first < 0) return { value };
  const lost = `${items.length - good.length} of ${items.length} items could not be read`;
  return { value, problem: `${lost} (item ${first + 1}: ${items[first]?.problem})` };
}

function parseYaml(text: string): Parsed {
  const value = readGoYaml(text);
  // Go sorts keys, so a list's kind comes after its items. Without it, the last item may be half of one.
  const isCutOff = /^apiVersion: .*\nitems:\n/.test(text) && !/^(kind|metadata):/m.test(text);
  if (value !== undefined && !isCutOff) {
    const endsInItem = !text.endsWith("\n") && Object.keys(value ?? {}).at(-1) === "items";
    return { value, problem: endsInItem ? "it may be cut off: its last line has no end" : undefined };
  }
  const list = /^(?:items: *\n( *)- |- )/m.exec(text);
  if (!list || (!list[0].startsWith("items") && list.index > 0)) return parseAnyYaml(text);
  const dash = `${list[1] ?? ""}- `;
  const start = list.index + list[0].length - dash.length;
  const length = text.slice(start).search(/^[a-z]/m);
  const end = length < 0 ? text.length : start + length;
  const items = text
    .slice(start, end)
    .split(new RegExp(`^(?=${dash})`, "m"))
    .map((item) => parseAnyYaml(" ".repeat(dash.length) + item.slice(dash.length)));
  if (isCutOff) items.splice(-1, 1, { value: undefined, problem: "cut off" });
  return listOf(parseAnyYaml(text.slice(0, list.index) + text.slice(end)).value, items);
}

function parseAnyYaml(text: string): Parsed {
  const value = readGoYaml(text);
  if (value !== undefined) return { value };
  if (text.length > MAX_UNUSUAL_YAML_BYTES) {
    return { value, problem: `over ${MAX_UNUSUAL_YAML_BYTES / MIB} MiB of YAML that is not as kubectl writes it` };
  }
  try {
    return { value: readYaml(text, MAX_DEPTH).value };
  } catch (error) {
    const { message } = error as Error;
    const limit = /nested more than \d+ levels deep|excessive aliasing/.exec(message)?.[0];
    const line = /line (\d+):/.exec(message)?.[1];
    return { value, problem: limit ?? `cut off, or not valid YAML${line ? ` at its line ${line}` : ""}` };
  }
}
