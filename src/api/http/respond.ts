import type { ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { responseHead } from "../../client/sockets.ts";
import type { StatusError } from "../../model/status.ts";
import { prefersYaml } from "../accept.ts";
import type { ApiResponse, Connection } from "../exchange.ts";

/** Warnings beyond this are dropped, since clients limit the size of headers. */
const MOST_WARNING_BYTES = 4096;
/** A watcher that does not read has this many characters waiting for it, and one event more. */
export const MOST_ENCODED_AHEAD = 256 * 1024;

type Headers = Record<string, string | string[] | number>;

const COMMON_HEADERS = { "cache-control": "no-cache, private" };

export async function respond(
  connection: Connection,
  answer: ApiResponse,
  warnings: ReadonlySet<string>,
): Promise<void> {
  switch (answer.type) {
    case "raw":
      return answer.serve(connection);
    case "bytes":
      return send(connection, answer.code, { ...answer.headers, ...warningHeaders(warnings) }, answer.body);
    case "json": {
      const isYaml = prefersYaml(connection.request);
      const body = isYaml
        ? (await import("../../model/yaml.ts")).stringify(answer.value, {
            version: "1.1",
            aliasDuplicateObjects: false,
          })
        : JSON.stringify(answer.value);
      const headers = { "content-type": isYaml ? "application/yaml" : "application/json", ...answer.headers };
      return send(connection, answer.code, { ...headers, ...warningHeaders(warnings) }, body);
    }
    case "pieces":
      return sendPieces(connection, answer.code, answer.pieces, warnings);
    case "watch":
      if (connection.upgrade) return (await import("./socket-watch.ts")).watchOverWebSocket(connection, answer.batches);
      return stream(connection.response as ServerResponse, answer.batches, warnings);
  }
}

export function respondWithRefusal(
  connection: Connection,
  { status }: StatusError,
  warnings: ReadonlySet<string>,
): void {
  if (!connection.upgrade && connection.response.headersSent) return void connection.response.destroy();
  const retryAfter = status.details?.retryAfterSeconds;
  const headers = {
    "content-type": "application/json",
    ...(retryAfter ? { "retry-after": retryAfter } : {}),
    ...warningHeaders(warnings),
  };
  send(connection, status.code, headers, JSON.stringify(status));
}

function send(connection: Connection, code: number, given: Headers, body: string | Uint8Array): void {
  const headers = { ...COMMON_HEADERS, ...given, "content-length": Buffer.byteLength(body) };
  if (!connection.upgrade) return void (connection.response as ServerResponse).writeHead(code, headers).end(body);
  connection.socket.write(responseHead(code, { ...headers, connection: "close" }));
  connection.socket.end(body);
}

async function sendPieces(
  connection: Connection,
  code: number,
  pieces: Iterable<Uint8Array>,
  warnings: ReadonlySet<string>,
): Promise<void> {
  const headers = { "content-type": "application/json", ...warningHeaders(warnings) };
  if (connection.upgrade || connection.request.method === "HEAD")
    return send(connection, code, headers, Buffer.concat([...pieces]));
  const response = connection.response as ServerResponse;
  const write = pacedWriter(response.writeHead(code, { ...COMMON_HEADERS, ...headers }));
  for (const piece of pieces) if (!(await write(piece))) return;
  response.end();
}

/** Each write resolves once there is room for more, or to false if the client has gone. */
function pacedWriter(response: ServerResponse): (data: string | Uint8Array) => Promise<boolean> {
  // A client that left before its answer began has been closed already, and nothing would end a write.
  let isOpen = !("stream" in response ? (response.stream as Duplex) : response).destroyed;
  let resume: (() => void) | undefined;
  response.on("drain", () => resume?.());
  response.once("close", () => {
    isOpen = false;
    resume?.();
  });
  return async (data) => {
    if (isOpen && !response.write(data)) await new Promise<void>((resolve) => (resume = resolve));
    return isOpen;
  };
}

async function stream(
  response: ServerResponse,
  batches: AsyncIterable<readonly unknown[]>,
  warnings: ReadonlySet<string>,
): Promise<void> {
  const write = pacedWriter(response);
  response
    .writeHead(200, { ...COMMON_HEADERS, "content-type": "application/json", ...warningHeaders(warnings) })
    .flushHeaders();
  for await (const batch of batches) {
    let lines = "";
    for (const event of batch) {
      lines += `${JSON.stringify(event)}\n`;
      if (lines.length < MOST_ENCODED_AHEAD) continue;
      if (!(await write(lines))) return;
      lines = "";
    }
    if (lines && !(await write(lines))) return;
  }
  response.end();
}

function warningHeaders(warnings: ReadonlySet<string>): Headers {
  if (warnings.size === 0) return {};
  let bytes = 0;
  const warning = [...warnings]
    .map(
      (text) =>
        `299 - "${text
          .slice(0, 2000)
          .replace(/[^ -~]/g, "?")
          .replace(/["\\]/g, "\\$&")}"`,
    )
    .filter((line) => (bytes += line.length) <= MOST_WARNING_BYTES);
  return { warning };
}
