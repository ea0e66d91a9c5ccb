// Reads the YAML that Go's emitter writes, far faster than a full parser: block collections, and scalars that are
// plain, quoted or literal. It gives up on anything else, such as comments, anchors, tags and flow collections.
import { type JsonObject, setOwn } from "../../model/json.ts";
import { readPlainScalar } from "../../model/yaml.ts";
import { detached, MAX_DEPTH } from "./limits.ts";

/** No explainer reads these, and they are most of a dump's YAML. */
const UNREAD = new Set(["managedFields", "openAPIV3Schema"]);

const KEY =
  /(?:"(?:[^"\\\n]|\\.){0,999}"|'(?:[^'\n]|''){0,999}'|(?![-?:]\s)[^\s"'[\]{}#&*!|>%@`,](?:[^:#\n\t]|:(?=\S)){0,999}(?<! )):(?=[ \n])/y;
const NOT_PLAIN = /^(?:[-?:](?: |$)|[[\]{}#&*!|>%@`,])|:(?: |$)| #|\t/;
const ESCAPE_OR_FOLD = /\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|\n *|[^])|(?<! ) *\n[ \n]*|\n[ \n]*/g;
const ESCAPES = new Map(
  [...'0abtnvfre "/\\N_LP'].map((letter, i) => [letter, '\0\x07\b\t\n\v\f\r\x1b "/\\\x85\xa0\u2028\u2029'[i]]),
);
const [SPACE, NEWLINE, DASH] = [32, 10, 45];

/** One document whose lines end in LF. Undefined if it takes a full parser, to read it or to say what is wrong. */
export function readGoYaml(text: string): unknown {
  try {
    return new Reader(text.endsWith("\n") ? text : `${text}\n`).document();
  } catch {
    return undefined;
  }
}

function giveUp(): never {
  throw new SyntaxError("not YAML as Go writes it");
}

/** A line break in a scalar is a space, unless empty lines follow it. */
function fold(gap: string): string {
  return gap.replaceAll(" ", "").slice(1) || " ";
}

function unquote(quoted: string): string {
  const body = quoted.slice(1, -1);
  if (body.includes("\t")) giveUp();
  if (quoted[0] === "'") return body.replaceAll(/(?<! ) *\n[ \n]*/g, fold).replaceAll("''", "'");
  return body.replaceAll(ESCAPE_OR_FOLD, (all, escape: string | undefined) => {
    if (escape === undefined) return fold(all);
    if (escape[0] === "\n") return "";
    return escape.length > 1 ? String.fromCodePoint(parseInt(escape.slice(1), 16)) : (ESCAPES.get(escape) ?? giveUp());
  });
}

class Reader {
  readonly #text: string;
  readonly #keys = new Map<string, string>();
  readonly #strings = new Map<string, string>();
  /** The next thing to read, and its column: -1 at the end of the text. */
  #at = 0;
  #column = 0;

  constructor(text: string) {
    this.#text = text;
  }

  document(): unknown {
    this.#moveToLine(0);
    const value = this.#column < 0 ? null : this.#node(-1, 0);
    return this.#column < 0 ? value : giveUp();
  }

  #afterSpaces(from: number): number {
    let at = from;
    while (this.#text.charCodeAt(at) === SPACE) at++;
    return at;
  }

  /** Moves to the first line from `start` on that is not empty. */
  #moveToLine(start: number): void {
    let line = start;
    while (this.#text.charCodeAt((this.#at = this.#afterSpaces(line))) === NEWLINE) line = this.#at + 1;
    this.#column = this.#at < this.#text.length ? this.#at - line : -1;
  }

  #endOfLine(): number {
    return this.#text.indexOf("\n", this.#at);
  }

  #isItemAt(column: number): boolean {
    if (this.#column !== column || this.#text.charCodeAt(this.#at) !== DASH) return false;
    const next = this.#text.charCodeAt(this.#at + 1);
    return next === SPACE || next === NEWLINE;
  }

  #isKey(): boolean {
    KEY.lastIndex = this.#at;
    return KEY.test(this.#text);
  }

  #node(parent: number, depth: number): unknown {
    if (depth > MAX_DEPTH) giveUp();
    if (this.#isItemAt(this.#column)) return this.#sequence(this.#column, depth);
    return this.#isKey() ? this.#mapping(this.#column, depth) : this.#scalar(parent);
  }

  #sequence(column: number, depth: number): unknown[] {
    const items: unknown[] = [];
    while (this.#isItemAt(column)) {
      const start = this.#afterSpaces(this.#at + 1);
      if (this.#text.charCodeAt(start) === NEWLINE) giveUp();
      this.#column += start - this.#at;
      this.#at = start;
      items.push(this.#node(column, depth + 1));
    }
    return items;
  }

  #mapping(column: number, depth: number): JsonObject {
    const result: JsonObject = {};
    while (this.#column === column) {
      const key = this.#key();
      if (UNREAD.has(key)) {
        do this.#moveToLine(this.#endOfLine() + 1);
        while (this.#column > column || this.#isItemAt(column));
      } else if (this.#text.charCodeAt(this.#at) === NEWLINE) {
        this.#moveToLine(this.#at + 1);
        const hasValue = this.#column > column || this.#isItemAt(column);
        setOwn(result, key, hasValue ? this.#node(column, depth + 1) : null);
      } else setOwn(result, key, this.#scalar(column));
    }
    return this.#column > column ? giveUp() : result;
  }

  #key(): string {
    if (!this.#isKey()) giveUp();
    const source = this.#text.slice(this.#at, KEY.lastIndex - 1);
    this.#at = this.#afterSpaces(KEY.lastIndex);
    let key = this.#keys.get(source);
    if (key === undefined) {
      const value = /^["']/.test(source) ? unquote(source) : readPlainScalar(source);
      this.#keys.set(source, (key = value === null || source === "<<" ? giveUp() : String(value)));
    }
    return key;
  }

  /** A slice would keep the whole text alive, and most values come many times, so each is copied once. */
  #scalar(parent: number): unknown {
    const first = this.#text[this.#at];
    const isQuoted = first === '"' || first === "'";
    const value = isQuoted ? this.#quoted(first, parent) : first === "|" ? this.#literal(parent) : this.#plain(parent);
    if (typeof value !== "string") return value;
    let copy = this.#strings.get(value);
    if (copy === undefined) this.#strings.set(value, (copy = detached(value)));
    return copy;
  }

  #plain(parent: number): unknown {
    let end = this.#endOfLine();
    let value = this.#text.slice(this.#at, end);
    this.#moveToLine(end + 1);
    if (value === "{}") return {};
    if (value === "[]") return [];
    while (this.#column > parent) {
      if (value.endsWith(" ")) giveUp();
      value += fold(this.#text.slice(end, this.#at)) + this.#text.slice(this.#at, (end = this.#endOfLine()));
      if (this.#text[this.#at] === "#") giveUp();
      this.#moveToLine(end + 1);
    }
    if (NOT_PLAIN.test(value) || value.endsWith(" ") || value.includes(":\n")) giveUp();
    // Only short words and what starts like a number can be anything but a string.
    return value.length <= "false".length || value.charAt(0) <= "9" ? readPlainScalar(value) : value;
  }

  #quoted(quote: string, parent: number): string {
    const text = this.#text;
    let end = this.#at + 1;
    for (; text[end] !== quote || (quote === "'" && text[end + 1] === "'"); end++) {
      if (end >= text.length) giveUp();
      if (text[end] === quote || (quote === '"' && text[end] === "\\" && text[end + 1] !== "\n")) end++;
      else if (text[end] === "\n") {
        const next = this.#afterSpaces(end + 1);
        if (text[next] !== "\n" && next - end - 1 <= parent) giveUp();
      }
    }
    if (text[end + 1] !== "\n") giveUp();
    const value = unquote(text.slice(this.#at, end + 1));
    this.#moveToLine(end + 2);
    return value;
  }

  #literal(parent: number): string {
    const text = this.#text;
    let start = this.#endOfLine() + 1;
    const [, width, chomping] = /^\|([1-9]?)([-+]?)$/.exec(text.slice(this.#at, start - 1)) ?? giveUp();
    this.#moveToLine(start);
    const indent = width ? parent + Number(width) : this.#column;
    if (parent < 0 || this.#column <= parent || this.#column < indent) giveUp();
    const lines: string[] = [];
    while (start < text.length) {
      const end = text.indexOf("\n", start);
      const content = this.#afterSpaces(start);
      if (content < end && content - start < indent) break;
      // Parsers differ over lines of nothing but spaces.
      if (content === end && end - start > indent) giveUp();
      lines.push(text.slice(start + indent, end));
      start = end + 1;
    }
    this.#moveToLine(start);
    if (chomping !== "+") while (lines.at(-1) === "") lines.pop();
    return lines.join("\n") + (chomping === "-" ? "" : "\n");
  }
}
