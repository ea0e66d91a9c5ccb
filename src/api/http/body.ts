import type { IncomingMessage } from "node:http";
import type { Http2ServerRequest } from "node:http2";
import { badRequest, tooLarge } from "../../model/status.ts";

/** As upstream: twice the size of the largest object that it stores. */
export const LARGEST_BODY_BYTES = 3 * 2 ** 20;

const CUT_SHORT = "the request ended before its body did";

export function readBytes(
  request: IncomingMessage | Http2ServerRequest,
  mostBytes: number = LARGEST_BODY_BYTES,
): Promise<{ bytes: Buffer } | undefined> {
  return new Promise((resolve, reject) => {
    // No event would come for a client that has gone already.
    if (request.aborted || request.readableEnded) throw badRequest(CUT_SHORT);
    const chunks: Buffer[] = [];
    let size = 0;
    const source: NodeJS.EventEmitter = request;
    const keep = (chunk: Buffer): void => ((size += chunk.length) > mostBytes ? refuse() : void chunks.push(chunk));
    const refuse = (): void => {
      // The rest is read and dropped, so that the client gets to read the answer.
      source.off("data", keep);
      request.resume();
      chunks.length = 0;
      reject(tooLarge(`limit is ${mostBytes}`));
    };
    source.on("data", keep);
    source.on("end", () => resolve(size > 0 ? { bytes: Buffer.concat(chunks) } : undefined));
    source.on("error", reject).on("aborted", () => reject(badRequest(CUT_SHORT)));
    if (Number(request.headers["content-length"]) > mostBytes) refuse();
  });
}
