// Streams of bytes: reading exact amounts, decompressing and verifying.
import { createHash } from "node:crypto";
import { pipeline, Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { createGunzip } from "node:zlib";
import { algorithmOf } from "./manifest.ts";

export type Bytes = AsyncIterable<Buffer>;

export class ByteReader {
  /** How many bytes have been taken. */
  position = 0;
  readonly #source: AsyncIterator<Buffer>;
  #held: Buffer = Buffer.alloc(0);

  constructor(source: Bytes) {
    this.#source = source[Symbol.asyncIterator]();
  }

  /** The next `count` bytes, or all that are left if that is fewer. */
  async *take(count = Infinity): AsyncGenerator<Buffer> {
    for (let left = count; left > 0;) {
      if (this.#held.length === 0) {
        const next = await this.#source.next();
        if (next.done) return;
        this.#held = next.value;
      }
      const piece = this.#held.subarray(0, Math.min(left, this.#held.length));
      this.#held = this.#held.subarray(piece.length);
      this.position += piece.length;
      left -= piece.length;
      yield piece;
    }
  }

  async read(count: number): Promise<Buffer> {
    return collect(this.take(count), count);
  }

  async skip(count = Infinity): Promise<void> {
    const pieces = this.take(count);
    while (!(await pieces.next()).done);
  }

  async close(): Promise<void> {
    await this.#source.return?.();
  }
}

export async function collect(source: Bytes, mostBytes: number): Promise<Buffer> {
  const pieces: Buffer[] = [];
  let size = 0;
  for await (const piece of source) {
    size += piece.length;
    if (size > mostBytes) throw new Error(`a document is larger than the limit of ${mostBytes} bytes`);
    pieces.push(piece);
  }
  return Buffer.concat(pieces, size);
}

/** Passes the bytes on, and throws in place of the piece that would make them too many. */
export async function* atMost(source: Bytes, mostBytes: number, refusal: () => Error): Bytes {
  let size = 0;
  for await (const piece of source) {
    if ((size += piece.length) > mostBytes) throw refusal();
    yield piece;
  }
}

/** Passes the bytes on, and throws at their end if they were not the expected ones. */
export async function* verifying(source: Bytes, digest: string, what: string): Bytes {
  const hash = createHash(algorithmOf(digest));
  for await (const piece of source) {
    hash.update(piece);
    yield piece;
  }
  const actual = `${algorithmOf(digest)}:${hash.digest("hex")}`;
  if (actual !== digest) throw new Error(`the ${what} should have digest ${digest} but has ${actual}`);
}

export const MAGIC_BYTES = 6;

/** Told by the content, since media types are often wrong. */
export function compressionOf(start: Buffer): "gzip" | "zstd" | "xz" | "bzip2" | undefined {
  const magic = start.toString("hex", 0, MAGIC_BYTES);
  if (magic.startsWith("1f8b08")) return "gzip";
  if (/^(28b52ffd|5.2a4d18)/.test(magic)) return "zstd";
  if (magic === "fd377a585a00") return "xz";
  return /^425a683.3141/.test(magic) ? "bzip2" : undefined;
}

export async function* decompressed(source: Bytes): Bytes {
  const reader = new ByteReader(source);
  try {
    const start = await reader.read(MAGIC_BYTES);
    const whole = (async function* () {
      yield start;
      yield* reader.take();
    })();
    const compression = compressionOf(start);
    if (compression === "gzip") yield* gunzipped(whole);
    else if (compression === "zstd") yield* unzstd(whole);
    else if (compression) throw new Error(`it is compressed with ${compression}; only gzip and zstd are supported`);
    else yield* whole;
  } finally {
    // A read may still be pending, and the source ends only after it.
    reader.close().catch(() => {});
  }
}

async function* gunzipped(source: Bytes): Bytes {
  try {
    yield* pipeline(Readable.from(source), createGunzip({ chunkSize: 128 * 1024 }), () => {});
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    throw code?.startsWith("Z_") ? new Error(`its gzip data is damaged or cut short: ${message}`, { cause }) : cause;
  }
}

/** Four bytes of zstd can stand for 128 KiB, so small steps bound both the memory and the time of one. */
const ZSTD_STEP_BYTES = 1024;

async function* unzstd(source: Bytes): Bytes {
  const { Decompress } = await import("fzstd");
  const ready: Buffer[] = [];
  const decoder = new Decompress((piece) => ready.push(Buffer.from(piece)));
  const push = (piece: Uint8Array, isLast: boolean): Buffer[] => {
    try {
      decoder.push(piece, isLast);
    } catch (cause) {
      throw new Error(`its zstd data is damaged or cut short: ${(cause as Error).message}`, { cause });
    }
    return ready.splice(0);
  };
  for await (const piece of source) {
    for (let at = 0; at < piece.length; at += ZSTD_STEP_BYTES) {
      for (const block of push(piece.subarray(at, at + ZSTD_STEP_BYTES), false)) {
        yield block;
        // Decoding runs on the event loop, which must get its turns.
        await setImmediate();
      }
    }
  }
  yield* push(new Uint8Array(), true);
}
