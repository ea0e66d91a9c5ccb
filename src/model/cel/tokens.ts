import { failAt } from "./errors.ts";
import { Box, UINT, type Value } from "./values.ts";

export interface Token {
  readonly kind: "literal" | "name" | "symbol" | "end";
  readonly text: string;
  readonly at: number;
  readonly value?: Value;
}

const BLANK = /(?:\s+|\/\/[^\n]*)*/y;
const QUOTE = /([bB]?)([rR]?)("""|'''|"|')/y;
const NUMBER = /(\d*\.\d+(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+)|(0x[\da-fA-F]+|\d+)([uU]?)/y;
const NAME = /[_a-zA-Z]\w*/y;
const SYMBOL = /&&|\|\||[=!<>]=|[-+*/%!<>?:.,()[\]{}]/y;
const ESCAPE = /\\(?:([abfnrtv\\?"'`])|[xX]([\da-fA-F]{2})|([0-3][0-7]{2})|u([\da-fA-F]{4})|U([\da-fA-F]{8}))/y;
const CONTROLS: Readonly<Record<string, string>> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };
const CONSTANTS = new Map<string, Value>(Object.entries({ true: true, false: false, null: null }));

function matchAt(pattern: RegExp, source: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(source);
}

/** The first token at or after an offset. */
export function tokenAt(source: string, offset: number): Token {
  const at = offset + (matchAt(BLANK, source, offset)?.[0].length ?? 0);
  if (at >= source.length) return { kind: "end", text: "<EOF>", at };
  const quote = matchAt(QUOTE, source, at);
  if (quote) return quoted(source, at, quote);
  const [digits, double, whole = "", unsigned] = matchAt(NUMBER, source, at) ?? [];
  if (digits) {
    if (unsigned && BigInt(whole) >= 2n ** 64n) failAt(source, at, "invalid uint literal");
    const value = double ? Number(double) : unsigned ? new Box(UINT, BigInt(whole)) : BigInt(whole);
    return { kind: "literal", text: digits, at, value };
  }
  const name = matchAt(NAME, source, at)?.[0];
  if (name && CONSTANTS.has(name)) return { kind: "literal", text: name, at, value: CONSTANTS.get(name) };
  if (name) return { kind: name === "in" ? "symbol" : "name", text: name, at };
  const symbol = matchAt(SYMBOL, source, at)?.[0];
  if (symbol) return { kind: "symbol", text: symbol, at };
  return failAt(source, at, `Syntax error: token recognition error at: '${source[at]}'`);
}

function quoted(source: string, at: number, [opening, bytes, raw, quote = ""]: RegExpExecArray): Token {
  const parts: Buffer[] = [];
  let start = at + opening.length;
  let end = start;
  while (!source.startsWith(quote, end)) {
    if (end >= source.length || (quote.length === 1 && source[end] === "\n"))
      failAt(source, at, "Syntax error: the string has no closing quote");
    if (raw || source[end] !== "\\") {
      end++;
      continue;
    }
    const escape = matchAt(ESCAPE, source, end);
    const meant = escape && unescaped(escape, bytes !== "");
    if (!meant) return failAt(source, end, "Syntax error: invalid escape sequence");
    parts.push(Buffer.from(source.slice(start, end)), meant);
    start = end += escape[0].length;
  }
  const content = Buffer.concat([...parts, Buffer.from(source.slice(start, end))]);
  return { kind: "literal", text: source.slice(at, end + quote.length), at, value: bytes ? content : String(content) };
}

function unescaped([, letter, hex, octal, short, long]: RegExpExecArray, inBytes: boolean): Buffer | undefined {
  if (letter) return Buffer.from(CONTROLS[letter] ?? letter);
  const code = octal ? parseInt(octal, 8) : parseInt(hex ?? short ?? long ?? "", 16);
  if (inBytes) return hex || octal ? Buffer.of(code) : undefined;
  return code <= 0x10ffff ? Buffer.from(String.fromCodePoint(code)) : undefined;
}
