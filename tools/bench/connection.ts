// An HTTP/1.1 client that does no more than find the end of each answer. It shares the cores with the server under
// measurement, so what it spends is taken from that.
import { once } from "node:events";
import { connect } from "node:tls";
import type { HttpSettings } from "../../src/client/http.ts";

const END_OF_HEAD = "\r\n\r\n";
/** No JSON holds a raw carriage return, so this is in no chunk. */
const END_OF_CHUNKS = "\r\n0\r\n\r\n";

export interface Connection {
  /** A GET, or with a body a POST. One at a time. Resolves at the answer's last byte, and rejects unless it is a success. */
  send(path: string, body?: string): Promise<void>;
  close(): void;
}

export async function openConnection({
  server,
  caCert: ca,
  cert,
  key,
  token,
  dial,
}: HttpSettings): Promise<Connection> {
  const url = new URL(server);
  const [host, port] = [url.hostname, Number(url.port)];
  const socket = connect({ socket: await dial?.(host, port), host, port, ca, cert, key }).setNoDelay();
  await once(socket, "secureConnect");
  const common = `HTTP/1.1\r\nhost: ${url.host}\r\n${token ? `authorization: Bearer ${token}\r\n` : ""}`;

  let awaited: { isLast(bytes: Buffer): boolean; resolve(): void; reject(error: unknown): void } | undefined;
  socket.on("error", (error) => awaited?.reject(error));
  socket.on("close", () => awaited?.reject(new Error("the server closed the connection")));
  socket.on("data", (bytes: Buffer) => {
    try {
      if (awaited?.isLast(bytes)) awaited.resolve();
    } catch (error) {
      awaited?.reject(error);
    }
  });
  return {
    send: (path, body) =>
      new Promise((resolve, reject) => {
        awaited = { isLast: answerReader(path), resolve, reject };
        socket.write(
          body === undefined
            ? `GET ${path} ${common}\r\n`
            : `POST ${path} ${common}content-type: application/json\r\ncontent-length: ${Buffer.byteLength(body)}\r\n\r\n${body}`,
        );
      }),
    close: () => void socket.destroy(),
  };
}

/** Takes an answer piece by piece, and says whether it is now whole. */
function answerReader(path: string): (bytes: Buffer) => boolean {
  let start = "";
  let isLast: ((bytes: Buffer) => boolean) | undefined;
  return (bytes) => {
    if (isLast) return isLast(bytes);
    start += bytes.toString("latin1");
    const headLength = start.indexOf(END_OF_HEAD);
    if (headLength < 0) return false;
    const head = start.slice(0, headLength);
    if (!head.startsWith("HTTP/1.1 2")) throw new Error(`${path} was answered with ${head.split("\r")[0]}`);
    const length = /^content-length: (\d+)/im.exec(head)?.[1];
    let missing = Number(length);
    let tail = "";
    isLast = length
      ? (more) => (missing -= more.length) === 0
      : (more) => (tail = (tail + more.subarray(-8).toString("latin1")).slice(-8)).endsWith(END_OF_CHUNKS);
    return isLast(bytes.subarray(bytes.length - (start.length - headLength - END_OF_HEAD.length)));
  };
}
