import type { IncomingMessage } from "node:http";
import type { Http2ServerRequest } from "node:http2";
import { type Clock, systemClock } from "../../model/clock.ts";
import { badRequest, statusError, type StatusError, tooLarge } from "../../model/status.ts";

/** As upstream: twice the size of the largest object that it stores. */
export const LARGEST_BODY_BYTES = 3 * 2 ** 20;

/** What upstream gives a whole request. */
export const BODY_TIMEOUT_MS = 60_000;

const CUT_SHORT = "the request ended before its body did";

/** The time is the network's, and so goes by the machine's clock, not the cluster's. */
export function readBytes(
  request: IncomingMessage | Http2ServerRequest,
  mostBytes: number = LARGEST_BODY_BYTES,
  clock: Clock = systemClock,
): Promise<{ bytes: Buffer } | undefined> {
  return new Promise((resolve, reject) => {
    // No event would come for a client that has gone already.
    if (request.aborted || request.readableEnded) throw badRequest(CUT_SHORT);
    const chunks: Buffer[] = [];
    let size = 0;
    const source: NodeJS.EventEmitter = request;
    let cancel = clock.after(BODY_TIMEOUT_MS, () =>
      refuse(statusError("Timeout", `the request's body did not arrive within ${BODY_TIMEOUT_MS / 1000} s`)),
    );
    const keep = (chunk: Buffer): void =>
      (size += chunk.length) > mostBytes ? refuse(tooLarge(`limit is ${mostBytes}`)) : void chunks.push(chunk);
    const refuse = (refusal: StatusError): void => {
      // The rest is read and dropped, so that the client gets to read the answer.
      source.off("data", keep);
      request.resume();
      chunks.length = 0;
      cancel();
      // An HTTP/2 stream outlasts its answer, and keeps its seat, for as long as the client does not end it.
      if ("stream" in request) cancel = clock.after(BODY_TIMEOUT_MS, () => request.stream.close());
      reject(refusal);
    };
    source.on("data", keep);
    source.on("end", () => resolve(size > 0 ? { bytes: Buffer.concat(chunks) } : undefined));
    source.on("error", reject).on("aborted", () => reject(badRequest(CUT_SHORT)));
    for (const event of ["end", "close"]) source.on(event, () => cancel());
    if (Number(request.headers["content-length"]) > mostBytes) refuse(tooLarge(`limit is ${mostBytes}`));
  });
}
