import { STATUS_CODES, type OutgoingHttpHeader } from "node:http";
import type { Duplex, Writable } from "node:stream";

const MAX_DROPPED_BYTES = 16 * 1024 * 1024;

/** Copies each side's bytes to the other, with back-pressure and half-closes. Resolves once both have closed. */
export async function splice(a: Duplex, b: Duplex): Promise<void> {
  const copy = async (from: Duplex, to: Duplex): Promise<void> => {
    from.on("error", () => {}).pipe(to);
    await closed(from);
    if (!from.readableEnded) to.destroy();
    else if (!from.writableFinished) to.end(() => to.destroy());
    else linger(to);
  };
  await Promise.all([copy(a, b), copy(b, a)]);
}

/** Drops input until the peer closes. To close with input unread would reset the connection, and lose what was sent. */
function linger(socket: Duplex): void {
  let droppedBytes = 0;
  socket.unpipe().resume();
  socket.on("data", (chunk: Buffer) => {
    droppedBytes += chunk.length;
    if (droppedBytes > MAX_DROPPED_BYTES) socket.end(() => socket.destroy()).pause();
  });
}

export function closed(stream: Writable): Promise<void> {
  return new Promise((resolve) => (stream.closed ? resolve() : stream.once("close", () => resolve())));
}

/** Resolves when a stream whose `write` returned false takes more, or is gone. */
export function drained(stream: Writable): Promise<void> {
  return new Promise((resolve) => {
    if (stream.destroyed) return resolve();
    const finish = (): void => {
      stream.off("drain", finish).off("close", finish);
      resolve();
    };
    stream.on("drain", finish).on("close", finish);
  });
}

/** The start of an HTTP answer, for a socket that an upgrade request has taken from its server. */
export function responseHead(code: number, headers: NodeJS.Dict<OutgoingHttpHeader>): Buffer {
  return headBytes(`HTTP/1.1 ${code} ${STATUS_CODES[code] ?? ""}`, headers);
}

/** No text can start a line of its own: not a line break, nor a character such as U+010A that Latin-1 would cut to one. */
export function headBytes(firstLine: string, headers: NodeJS.Dict<OutgoingHttpHeader>): Buffer {
  const fields = Object.entries(headers).flatMap(([name, values = []]) =>
    [values].flat().map((value) => `${name}: ${value}`),
  );
  const lines = [firstLine, ...fields].map((line) => line.replaceAll(/[^\t -~\x80-\xff]/g, "?"));
  return Buffer.from(`${lines.join("\r\n")}\r\n\r\n`, "latin1");
}
