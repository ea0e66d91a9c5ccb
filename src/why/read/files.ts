// Walks folders and archives as one stream of files. Nothing is unpacked to disk, and no link inside is followed.
import { closeSync, fstatSync, openSync, readdirSync, readSync, statSync } from "node:fs";
import { join, sep } from "node:path";
import { pipeline, Readable } from "node:stream";
import { promisify } from "node:util";
import { createGunzip } from "node:zlib";
import tar from "tar-stream";
import xz from "xz-decompress";
import yauzl from "yauzl";
import { FREE_EXPANSION_BYTES, MAX_EXPANSION, MAX_FILE_BYTES, MAX_NESTED_ARCHIVES, MIB } from "./limits.ts";

export type Bytes = AsyncIterable<Buffer>;

export interface DumpFile {
  /** With forward slashes. An archive is a folder in it. */
  readonly path: string;
  /** The user named this very file, so what it is called says nothing. */
  readonly isNamed: boolean;
  /** Can be called once. With `lastBytes`, it may leave out what comes before those. */
  readonly bytes: (lastBytes?: number) => Bytes;
}

export interface Visitor {
  wants(path: string): boolean;
  read(file: DumpFile): Promise<void>;
  skip(path: string, reason: string): void;
}

interface Walk {
  readonly visitor: Visitor;
  /** What may still be unpacked from the outermost archive. */
  readonly budget: { bytes: number };
  /** The formats around the file, outermost first. */
  readonly around: readonly Format[];
}

type Format = keyof typeof MAGIC;

const MAGIC = { gz: [0, "\x1f\x8b"], xz: [0, "\xfd7zXZ"], zip: [0, "PK\x03\x04"], tar: [257, "ustar"] } as const;
const ARCHIVE_NAME = /\.(tar(\.[gx]z)?|t[gx]z|zip)$/i;
const COMPRESSED_NAME = /\.[gx]z$/i;

/** `-` is standard input. What cannot be read is reported to the visitor, and the walk goes on. */
export async function walk(path: string, visitor: Visitor): Promise<void> {
  if (path !== "-" && statSync(path).isDirectory()) return walkFolder(path, visitor);
  return visitOnDisk(path, true, visitor);
}

async function walkFolder(folder: string, visitor: Visitor): Promise<void> {
  try {
    const entries = readdirSync(folder, { withFileTypes: true }).toSorted((a, b) => (a.name < b.name ? -1 : 1));
    for (const entry of entries) {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) await walkFolder(path, visitor);
      else if (entry.isFile()) await visitOnDisk(path, false, visitor);
      else if (visitor.wants(slashed(path))) visitor.skip(slashed(path), "links and special files are not followed");
    }
  } catch (error) {
    visitor.skip(slashed(folder), (error as Error).message);
  }
}

export const slashed = (path: string): string => path.replaceAll(sep, "/");

function visitOnDisk(path: string, isNamed: boolean, visitor: Visitor): Promise<void> {
  const budget = { bytes: FREE_EXPANSION_BYTES };
  const bytes = (lastBytes?: number): Bytes =>
    counted(path === "-" ? process.stdin : bytesOnDisk(path, lastBytes), budget, MAX_EXPANSION);
  const file = { path: path === "-" ? "standard input" : slashed(path), isNamed, bytes };
  return visit(file, { visitor, budget, around: [] }, path === "-" ? undefined : path);
}

/** Blocking reads: for thousands of small files, a trip to the thread pool costs more than the read. */
async function* bytesOnDisk(path: string, lastBytes: number = Infinity): Bytes {
  const descriptor = openSync(path, "r");
  try {
    const status = fstatSync(descriptor);
    const size = status.isFile() ? status.size : Infinity;
    for (let at = size > lastBytes && status.isFile() ? size - lastBytes : 0; at < size;) {
      const chunk = Buffer.allocUnsafe(Math.min(size - at, MIB));
      const length = readSync(descriptor, chunk, 0, chunk.length, status.isFile() ? at : null);
      if (length === 0) return;
      at += length;
      yield length < chunk.length ? Buffer.from(chunk.subarray(0, length)) : chunk;
    }
  } finally {
    closeSync(descriptor);
  }
}

async function* counted(bytes: AsyncIterable<Uint8Array>, budget: Walk["budget"], factor: number): Bytes {
  for await (const chunk of bytes) {
    budget.bytes += factor * chunk.length;
    if (budget.bytes < 0) throw new Error(`it unpacks to more than ${MAX_EXPANSION} times its size`);
    yield Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length);
  }
}

async function visit(file: DumpFile, walking: Walk, onDisk?: string): Promise<void> {
  const { path, isNamed } = file;
  const { visitor, around } = walking;
  const isArchive = ARCHIVE_NAME.test(path);
  if (!isNamed && !isArchive && !visitor.wants(path.replace(COMPRESSED_NAME, ""))) return;
  try {
    if (isNamed || isArchive || COMPRESSED_NAME.test(path)) await unpack(file, walking, onDisk);
    else await visitor.read(file);
  } catch (error) {
    if (around.length > 0 && walking.budget.bytes < 0) throw error;
    const { message } = error as Error;
    visitor.skip(
      path,
      /unexpected end|premature close|get_next_output|central directory/i.test(message)
        ? "it is cut off or damaged"
        : message,
    );
  }
}

async function unpack(file: DumpFile, outer: Walk, onDisk?: string): Promise<void> {
  const { head, bytes, close } = await peek(file.bytes(), 512);
  try {
    const format = (Object.keys(MAGIC) as Format[]).find((name) => head.startsWith(MAGIC[name][1], MAGIC[name][0]));
    if (!format)
      return await outer.visitor.read({ ...file, path: file.path.replace(COMPRESSED_NAME, ""), bytes: () => bytes });
    // A compressed tar file is two formats and one archive.
    const around = [...outer.around, format];
    const depth = around.filter((name, i) => name !== "tar" || !/^[gx]z$/.test(around[i - 1] ?? "")).length;
    if (depth > MAX_NESTED_ARCHIVES) throw new Error(`archives are nested more than ${MAX_NESTED_ARCHIVES} deep`);
    const inner = { ...outer, around };
    if (format === "tar") return await walkTar(file.path, bytes, inner);
    if (format === "zip") return await walkZip(file.path, onDisk ?? (await readAll(bytes)), inner);
    // The library decodes one stream at a time, and would wait for ever for the outer one.
    if (format === "xz" && outer.around.includes("xz"))
      throw new Error("xz inside xz is not read: unpack the outer one");
    await unpack({ ...file, bytes: () => counted(decompressed(bytes, format), outer.budget, -1) }, inner);
  } finally {
    await close();
  }
}

function decompressed(bytes: Bytes, format: "gz" | "xz"): AsyncIterable<Uint8Array> {
  if (format === "gz") return pipeline(bytes, createGunzip({ chunkSize: MIB / 4 }), () => {});
  return new xz.XzReadableStream(Readable.toWeb(Readable.from(bytes)) as ReadableStream<Uint8Array>);
}

async function walkTar(archive: string, bytes: Bytes, walking: Walk): Promise<void> {
  const extract = tar.extract();
  const source = Readable.from(bytes, { objectMode: false });
  source.on("error", (error) => extract.destroy(error)).pipe(extract);
  try {
    for await (const entry of extract) {
      // The archive reports the same error.
      entry.on("error", () => {});
      const chunks = (entry as Bytes)[Symbol.asyncIterator]();
      const rest = (): Bytes => ({ [Symbol.asyncIterator]: () => ({ next: () => chunks.next() }) });
      const path = `${archive}/${entry.header.name.replace(/^\.\//, "")}`;
      if (entry.header.type === "file") await visit({ path, isNamed: false, bytes: rest }, walking);
      while (!(await chunks.next()).done);
    }
  } finally {
    source.destroy();
  }
}

async function walkZip(archive: string, source: string | Buffer, walking: Walk): Promise<void> {
  // Names stay undecoded because the library would refuse the whole archive over one that it finds unsafe to write.
  const options = { autoClose: false, decodeStrings: false };
  const zip = await new Promise<yauzl.ZipFile>((resolve, reject) => {
    const done = (error: Error | null, opened: yauzl.ZipFile): void => (error ? reject(error) : resolve(opened));
    if (typeof source === "string") yauzl.open(source, options, done);
    else yauzl.fromBuffer(source, options, done);
  });
  try {
    if (typeof source === "string") walking.budget.bytes = FREE_EXPANSION_BYTES + MAX_EXPANSION * zip.fileSize;
    const entries: yauzl.Entry[] = [];
    await new Promise((resolve, reject) => {
      zip.on("entry", (entry: yauzl.Entry) => entries.push(entry));
      zip.on("end", resolve).on("error", reject);
    });
    const open = promisify<yauzl.Entry, Readable>(zip.openReadStream.bind(zip));
    for (const entry of entries) {
      const path = `${archive}/${String(entry.fileName).replaceAll("\\", "/")}`;
      const isLink = entry.externalFileAttributes >>> 28 === 0o12;
      const bytes = async function* (): Bytes {
        yield* counted(await open(entry), walking.budget, -1);
      };
      if (!isLink && !path.endsWith("/")) await visit({ path, isNamed: false, bytes }, walking);
    }
  } finally {
    zip.close();
  }
}

/** Looks at a stream's start, as Latin-1, without using it up. */
export async function peek(
  source: Bytes,
  length: number,
): Promise<{ head: string; bytes: Bytes; close: () => Promise<unknown> }> {
  const chunks = source[Symbol.asyncIterator]();
  const seen: Buffer[] = [];
  let size = 0;
  while (size < length) {
    const next = await chunks.next();
    if (next.done) break;
    seen.push(next.value);
    size += next.value.length;
  }
  async function* bytes(): Bytes {
    yield* seen;
    yield* { [Symbol.asyncIterator]: () => chunks };
  }
  const head = Buffer.concat(seen, Math.min(size, length)).toString("latin1");
  return { head, bytes: bytes(), close: async () => chunks.return?.() };
}

export async function readAll(bytes: Bytes): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of bytes) {
    size += chunk.length;
    if (size > MAX_FILE_BYTES) throw new Error(`it is larger than ${MAX_FILE_BYTES / MIB} MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** UTF-8, or UTF-16 by its byte-order mark, as PowerShell's `>` writes it. */
export function decoderFor(head: string): InstanceType<typeof TextDecoder> {
  return new TextDecoder(head.startsWith("\xff\xfe") ? "utf-16le" : head.startsWith("\xfe\xff") ? "utf-16be" : "utf-8");
}
