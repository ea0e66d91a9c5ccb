// A tar reader. The libraries decode extended headers as UTF-8, which corrupts file capabilities and some names.
import type { ByteReader, Bytes } from "../../client/registry/bytes.ts";

const TYPES = {
  0: "file",
  1: "link",
  2: "symlink",
  3: "char",
  4: "block",
  5: "directory",
  6: "fifo",
  7: "file",
} as const;

/** Its names are in latin1, one character for each byte, since a file name need not be valid text. */
export interface TarEntry {
  readonly type: (typeof TYPES)[keyof typeof TYPES];
  readonly name: string;
  readonly linkName: string;
  readonly mode: number;
  readonly uid: number;
  readonly gid: number;
  readonly mtimeSeconds: number;
  readonly device: { readonly major: number; readonly minor: number };
  readonly attributes: ReadonlyMap<string, Buffer>;
  /** Where the content lies in the archive. */
  readonly offset: number;
  readonly size: number;
  /** Readable until the next entry is asked for. */
  readonly content: Bytes;
}

const BLOCK = 512;
const LARGEST_EXTENSION_BYTES = 1024 * 1024;
const ATTRIBUTE = "SCHILY.xattr.";

export async function* readTar(reader: ByteReader): AsyncGenerator<TarEntry> {
  let extended = new Map<string, string>();
  let extendedBytes = 0;
  for (;;) {
    const header = await reader.read(BLOCK);
    if (header.every((byte) => byte === 0)) return;
    if (!hasValidChecksum(header)) {
      throw new Error(reader.position <= BLOCK ? "it is not a tar archive" : "its tar data is damaged or cut short");
    }
    const flag = textAt(header, 156, 1) || "0";
    const offset = reader.position;
    let size = numberAt(header, 124, 12);
    if ("xgLK".includes(flag)) {
      if ((extendedBytes += size) > LARGEST_EXTENSION_BYTES) throw new Error("a tar header is too large");
      const body = await reader.read(size);
      if (flag === "x") extended = new Map([...extended, ...parseRecords(body)]);
      else if (flag !== "g") extended.set(flag === "L" ? "path" : "linkpath", textAt(body, 0, size));
    } else {
      const entry = entryOf(header, flag, extended, offset);
      size = entry.size;
      extended = new Map();
      extendedBytes = 0;
      yield { ...entry, content: reader.take(size) };
    }
    await reader.skip(offset + Math.ceil(size / BLOCK) * BLOCK - reader.position);
    if (reader.position < offset + size) throw new Error("its tar data is cut short");
  }
}

function entryOf(
  header: Buffer,
  flag: string,
  extended: Map<string, string>,
  offset: number,
): Omit<TarEntry, "content"> {
  const prefix = header.toString("latin1", 257, 263) === "ustar\0" ? textAt(header, 345, 155) : "";
  const name = extended.get("path") ?? (prefix ? `${prefix}/` : "") + textAt(header, 0, 100);
  const known = TYPES[Number(flag) as keyof typeof TYPES] as TarEntry["type"] | undefined;
  const isSparse = flag === "S" || [...extended.keys()].some((key) => key.startsWith("GNU.sparse."));
  if (isSparse) throw new Error(`${name} is stored as a sparse file, which images may not use`);
  if (!known) throw new Error(`${name} has the unknown tar type ${JSON.stringify(flag)}`);
  const type = known === "file" && name.endsWith("/") ? "directory" : known;
  const number = (key: string, start: number, length: number): number => {
    const value = extended.has(key) ? Number(extended.get(key)) : numberAt(header, start, length);
    if (key === "mtime" ? Number.isFinite(value) : Number.isSafeInteger(value) && value >= 0) return value;
    throw new Error(`${name} has an invalid ${key}`);
  };
  const attributes = [...extended].filter(([key]) => key.startsWith(ATTRIBUTE));
  return {
    type,
    name,
    linkName: extended.get("linkpath") ?? textAt(header, 157, 100),
    mode: numberAt(header, 100, 8) & 0o7777,
    uid: number("uid", 108, 8),
    gid: number("gid", 116, 8),
    mtimeSeconds: Math.max(0, number("mtime", 136, 12)),
    device: { major: numberAt(header, 329, 8), minor: numberAt(header, 337, 8) },
    attributes: new Map(attributes.map(([key, value]) => [key.slice(ATTRIBUTE.length), Buffer.from(value, "latin1")])),
    offset,
    size: type === "file" ? number("size", 124, 12) : 0,
  };
}

function textAt(bytes: Buffer, start: number, length: number): string {
  const end = bytes.indexOf(0, start);
  return bytes.toString("latin1", start, end < 0 ? start + length : Math.min(end, start + length));
}

/** Octal, or base 256 if the top bit is set. What is negative or no number counts as zero. */
function numberAt(header: Buffer, start: number, length: number): number {
  if (header[start] === 0x80)
    return header.subarray(start + 1, start + length).reduce((sum, byte) => sum * 256 + byte, 0);
  return Math.max(0, Number.parseInt(textAt(header, start, length), 8) || 0);
}

function hasValidChecksum(header: Buffer): boolean {
  const sum = header.reduce((total, byte, at) => total + (at >= 148 && at < 156 ? 0x20 : byte), 0);
  return header.length === BLOCK && sum === numberAt(header, 148, 8);
}

/** Each record is `LENGTH key=value\n`. */
function parseRecords(body: Buffer): [string, string][] {
  const records: [string, string][] = [];
  for (let rest = body.toString("latin1"); rest.length > 0;) {
    const length = Number.parseInt(rest.slice(0, 16), 10);
    const [, key, value] = /^\d+ ([^=]+)=(.*)\n$/s.exec(rest.slice(0, length)) ?? [];
    if (key === undefined || value === undefined) throw new Error("an extended tar header is damaged");
    records.push([key, value]);
    rest = rest.slice(length);
  }
  return records;
}
