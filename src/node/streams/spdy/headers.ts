// SPDY/3's header blocks. All that one side sends on a connection form a single zlib stream, with a preset dictionary.
import { constants, createInflate, deflateRawSync, deflateSync } from "node:zlib";
import { messageOf } from "../../../model/log.ts";
import { badRequest, type StatusError } from "../../../model/status.ts";

export type Headers = ReadonlyMap<string, string>;

const MAX_BLOCK_BYTES = 64 * 1024;

// The protocol fixes these bytes. zlib refuses a stream whose checksum of them differs.
const WORDS =
  "options head post put delete trace accept accept-charset accept-encoding accept-language accept-ranges age allow " +
  "authorization cache-control connection content-base content-encoding content-language content-length " +
  "content-location content-md5 content-range content-type date etag expect expires from host if-match " +
  "if-modified-since if-none-match if-range if-unmodified-since last-modified location max-forwards pragma " +
  "proxy-authenticate proxy-authorization range referer retry-after server te trailer transfer-encoding upgrade " +
  "user-agent vary via warning www-authenticate method get status 200_OK version HTTP/1.1 url public set-cookie " +
  "keep-alive origin";
const PHRASES =
  "100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505" +
  "203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized403 Forbidden" +
  "404 Not Found500 Internal Server Error501 Not Implemented503 Service Unavailable" +
  "Jan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMT" +
  "chunked,text/html,image/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain,text/javascript," +
  "publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0.";

export function dictionary(): Buffer {
  const words = WORDS.split(" ").map((word) => `\0\0\0${String.fromCharCode(word.length)}${word.replace("_", " ")}`);
  return Buffer.from(words.join("") + PHRASES, "latin1");
}

/** A block without headers, the only kind that this side sends. It refers to nothing earlier, so no state is kept. */
export function emptyBlock(isFirst: boolean): Buffer {
  const [count, options] = [Buffer.alloc(4), { finishFlush: constants.Z_SYNC_FLUSH }];
  return isFirst ? deflateSync(count, { ...options, dictionary: dictionary() }) : deflateRawSync(count, options);
}

export class HeaderReader {
  readonly #inflate = createInflate({ dictionary: dictionary(), flush: constants.Z_SYNC_FLUSH });

  /** One block at a time, in the order in which they came. */
  async read(compressed: Buffer): Promise<Headers> {
    let block = Buffer.alloc(0);
    await new Promise<void>((resolve, reject) => {
      this.#inflate.removeAllListeners("data").removeAllListeners("error").on("error", reject);
      this.#inflate.on("data", (chunk: Buffer) => {
        block = Buffer.concat([block, chunk]);
        if (block.length > MAX_BLOCK_BYTES) this.#inflate.destroy(new Error("a header block is too large"));
      });
      this.#inflate.write(compressed, (error) => (error ? reject(error) : setImmediate(resolve)));
    }).catch((error: unknown) => {
      throw malformed(messageOf(error));
    });
    return parseBlock(block);
  }

  close(): void {
    this.#inflate.destroy();
  }
}

export function malformed(problem: string): StatusError {
  return badRequest(`the connection is not valid SPDY: ${problem}`);
}

function parseBlock(block: Buffer): Headers {
  let offset = 0;
  const take = (length: number): Buffer => {
    if (length > block.length - offset) throw malformed("a header block is cut short");
    return block.subarray(offset, (offset += length));
  };
  const next = (): string => take(take(4).readUInt32BE()).toString();
  const headers = new Map<string, string>();
  for (let left = take(4).readUInt32BE(); left > 0; left--) headers.set(next().toLowerCase(), next());
  return headers;
}
