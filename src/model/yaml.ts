// The library parses; the types of plain scalars are decided here, since upstream's YAML 1.1 is none of its schemas.
import {
  Composer,
  type CST,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  Parser,
  type Scalar,
  type YAMLMap,
} from "yaml";
import { clone, isJsonObject, setOwn, type JsonObject } from "./json.ts";
import { formatPath } from "./normalize.ts";
import { badRequest } from "./status.ts";

/** The size that aliases may add to a document, counting a value as one and a string by its length. */
const MAX_ALIASED_SIZE = 3 * 1024 * 1024;

interface Reading {
  readonly lines: LineCounter;
  readonly maxDepth: number;
  readonly path: (string | number)[];
  readonly anchors: Map<string, { value: unknown; size: number; height: number }>;
  readonly duplicateFields: string[];
  readonly duplicateMessages: string[];
  size: number;
  /** The greatest depth so far within the node that is being read. */
  deepest: number;
  readonly maxSize: number;
}

export function readYaml(
  text: string,
  maxDepth: number,
  maxTokens: number = Infinity,
): { value: unknown; duplicateFields: string[]; duplicateMessages: string[] } {
  const lines = new LineCounter();
  const options = { schema: "failsafe", uniqueKeys: false } as const;
  const reading: Reading = {
    lines,
    maxDepth,
    path: [],
    anchors: new Map(),
    duplicateFields: [],
    duplicateMessages: [],
    size: 0,
    deepest: 0,
    maxSize: 2 * text.length + MAX_ALIASED_SIZE,
  };
  const documents = new Composer(options).compose(parseWithin(text.replace(/\r\n?/g, "\n"), maxTokens, reading));
  const values = Array.from(withoutStacks(documents), ({ errors: [error], contents }) =>
    error ? refuse(`line ${lines.linePos(error.pos[0]).line}: ${error.message}`) : readNode(contents, reading),
  );
  const [value = null, ...more] = values.filter((document) => document !== null);
  if (more.length > 0) refuse(`it holds ${more.length + 1} documents, and a request takes one`);
  return { value, duplicateFields: reading.duplicateFields, duplicateMessages: reading.duplicateMessages };
}

/** Feeds the parser by hand, so that a text is refused before its tree has filled the memory. */
function* parseWithin(text: string, maxTokens: number, { lines, maxDepth }: Reading): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let count = 0;
  for (const token of new Lexer().lex(text)) {
    if (++count > maxTokens) refuse(`it has more than ${maxTokens} tokens; send it as JSON`);
    yield* parser.next(token);
    // The stack also holds the document and a scalar.
    if (parser.stack.length > maxDepth + 3) refuseDepth(maxDepth);
  }
  yield* parser.end();
}

/** The library makes an Error of each fault in a document. With stack traces, those of a damaged text take gigabytes. */
function* withoutStacks<V>(source: Iterator<V>): Generator<V> {
  for (;;) {
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    let next: IteratorResult<V>;
    try {
      next = source.next();
    } finally {
      Error.stackTraceLimit = stackTraceLimit;
    }
    if (next.done) return;
    yield next.value;
  }
}

function readNode(node: unknown, reading: Reading): unknown {
  if (reading.path.length > reading.maxDepth) refuseDepth(reading.maxDepth);
  if (isAlias(node)) {
    const { value, size, height } =
      reading.anchors.get(node.source) ?? refuse(`unknown anchor '${node.source}' referenced`);
    reading.size += size;
    if (reading.size > reading.maxSize)
      refuse(`document contains excessive aliasing: aliases may add ${MAX_ALIASED_SIZE} bytes`);
    if (reading.path.length + height > reading.maxDepth) refuseDepth(reading.maxDepth);
    reading.deepest = Math.max(reading.deepest, reading.path.length + height);
    return clone(value);
  }
  if (!isMap(node) && !isSeq(node) && !isScalar(node)) return null;
  const { size: sizeBefore, deepest: deepestBefore } = reading;
  reading.deepest = reading.path.length;
  reading.size += isScalar(node) ? 1 + String(node.source).length : 4;
  let value: unknown;
  if (isScalar(node)) value = readScalar(node);
  else if (isMap(node)) value = readMap(node, reading);
  else value = node.items.map((item, index) => readChild(item, index, reading));
  const height = reading.deepest - reading.path.length;
  if (node.anchor) reading.anchors.set(node.anchor, { value, size: reading.size - sizeBefore, height });
  reading.deepest = Math.max(reading.deepest, deepestBefore);
  return value;
}

function readChild(node: unknown, step: string | number, reading: Reading): unknown {
  reading.path.push(step);
  const value = readNode(node, reading);
  reading.path.pop();
  return value;
}

function readMap(map: YAMLMap, reading: Reading): JsonObject {
  const result: JsonObject = {};
  const seen = new Set<string>();
  for (const pair of map.items) {
    const key = readNode(pair.key, reading);
    if (typeof key === "object") refuse(`a key in ${formatPath(reading.path) || "the document"} is not a string`);
    const name = String(key);
    const value = readChild(pair.value, name, reading);
    if (name === "<<" && isScalar(pair.key) && pair.key.type === "PLAIN") {
      for (const source of [value].flat().reverse()) {
        if (!isJsonObject(source)) refuse("map merge requires map or sequence of maps as the value");
        for (const [inherited, child] of Object.entries(source)) setOwn(result, inherited, child);
      }
      continue;
    }
    if (seen.has(name)) {
      const { line } = reading.lines.linePos((pair.value as Scalar | null)?.range?.[0] ?? 0);
      reading.duplicateFields.push(formatPath([...reading.path, name]));
      reading.duplicateMessages.push(`line ${line}: key ${JSON.stringify(name)} already set in map`);
    }
    seen.add(name);
    setOwn(result, name, value);
  }
  return result;
}

function readScalar({ source = "", type, tag }: Scalar): unknown {
  if (tag === "tag:yaml.org,2002:binary") return Buffer.from(source, "base64").toString();
  const isTyped = tag ? /^tag:yaml\.org,2002:(null|bool|int|float)$/.test(tag) : type === "PLAIN";
  return isTyped ? readPlainScalar(source) : source;
}

/** The value of a scalar without quotes. */
export function readPlainScalar(source: string): unknown {
  if (/^(|~|null|Null|NULL)$/.test(source)) return null;
  if (/^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/.test(source)) return true;
  if (/^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/.test(source)) return false;
  if (/^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/.test(source)) refuse(`JSON has no form for ${source}`);
  return (/^[-+.\d]/.test(source) ? readNumber(source.replaceAll("_", "")) : undefined) ?? source;
}

function readNumber(text: string): number | undefined {
  const digits = text.replace(/^[-+]/, "").replace(/^0(?=[0-7]+$)/, "0o");
  if (!/^(0x[\da-f]+|0o[0-7]+|0b[01]+|(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?)$/i.test(digits)) return undefined;
  const number = Number(digits);
  if (!Number.isFinite(number)) return undefined;
  return text.startsWith("-") ? -number : number;
}

function refuseDepth(maxDepth: number): never {
  refuse(`it is nested more than ${maxDepth} levels deep`);
}

function refuse(problem: string): never {
  throw badRequest(`error decoding YAML: ${problem}`);
}

// For those who load the library lazily: in the bundle, `import("yaml")` would have no named exports.
export { parse, stringify } from "yaml";

/** A file as an editor on any system may have saved it: in UTF-8, or UTF-16 by its byte-order mark, with any line ends. */
export function savedText(bytes: Uint8Array): string {
  const encoding = bytes[0] === 0xff ? "utf-16le" : bytes[0] === 0xfe ? "utf-16be" : "utf-8";
  return new TextDecoder(encoding).decode(bytes).replace(/\r\n?/g, "\n");
}
