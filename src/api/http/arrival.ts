// An upload may take as long as it needs, provided that it keeps coming.
import type { ServerResponse } from "node:http";
import type { Clock } from "../../model/clock.ts";
import type { Exchange } from "../exchange.ts";

/** A client may be fetching or compressing what it sends next. */
export const UPLOAD_STALL_MS = 5 * 60_000;

/** A request's body. Time counts only while the client is awaited, so a slow disk is no stall. */
export async function* arriving(
  exchange: Exchange,
  clock: Clock,
  refusal: (why: string) => Error,
): AsyncGenerator<Buffer> {
  const pieces: AsyncIterator<Buffer> = exchange.request[Symbol.asyncIterator]();
  const nextPiece = (): Promise<IteratorResult<Buffer>> =>
    new Promise((resolve, reject) => {
      const cancel = clock.after(UPLOAD_STALL_MS, () => {
        hangUp(exchange, clock);
        reject(refusal(`the upload stalled: nothing arrived for ${UPLOAD_STALL_MS / 1000} s`));
      });
      pieces.next().finally(cancel).then(resolve, reject);
    });
  try {
    for (let next; !(next = await nextPiece()).done;) yield next.value;
  } finally {
    // After a stall a read is still pending, and the source ends only after it.
    pieces.return?.().catch(() => {});
  }
}

/** Ends the request's connection, or its HTTP/2 stream, once the client has had time for the answer. */
function hangUp({ request, response }: Exchange, clock: Clock): void {
  if (!("stream" in request)) return void (response as ServerResponse).setHeader("connection", "close");
  const { stream } = request;
  stream.once("finish", () => {
    const cancel = clock.after(UPLOAD_STALL_MS, () => stream.close());
    stream.once("close", cancel);
  });
}
