// The ways of answering a client.
import { type IncomingMessage, type OutgoingHttpHeaders, STATUS_CODES } from "node:http";
import type { Http2ServerRequest } from "node:http2";
import type { Socket } from "node:net";
import { responseHead } from "../../client/sockets.ts";

export type Request = IncomingMessage | Http2ServerRequest;

/** What the responses of HTTP/1 and HTTP/2 have in common. */
export interface Response {
  readonly headersSent: boolean;
  writeHead(status: number, headers: OutgoingHttpHeaders): unknown;
  flushHeaders?(): void;
  write(chunk: Buffer): boolean;
  end(text: string): unknown;
  destroy(error?: Error): unknown;
  on(event: "close" | "drain", listener: () => void): unknown;
}

/** Answers a request to upgrade, whose connection the HTTP server has let go of, and then closes it. */
export function responseOn(socket: Socket): Response {
  const response = {
    headersSent: false,
    writeHead(status: number, headers: OutgoingHttpHeaders): void {
      response.headersSent = true;
      socket.write(responseHead(status, { ...headers, connection: "close" }));
    },
    write: (chunk: Buffer) => socket.write(chunk),
    end: (text: string) => socket.end(text, () => socket.destroy()),
    destroy: () => socket.destroy(),
    on: (event: string, listener: () => void) => socket.on(event, listener),
  };
  return response;
}

/** The router's own answer. `why` is one of its fixed sentences, never anything that a client or a project wrote. */
export function refuse(response: Response, status: number, why: string, headers?: OutgoingHttpHeaders): void {
  const title = status === 503 ? "Application is not available" : STATUS_CODES[status];
  const page = `<!doctype html>\n<title>${title}</title>\n<h1>${title}</h1>\n<p>${why}</p>\n`;
  const facts = { "content-type": "text/html", "content-length": page.length, "cache-control": "no-store" };
  try {
    response.writeHead(status, { ...facts, ...headers });
    response.end(page);
  } catch {
    response.destroy(); // It still has the headers of an endpoint's answer that could not be sent.
  }
}

/** Joins two connections until both have ended, either fails, or nothing has passed for a while. */
export function splice(client: Socket, backend: Socket, idleMs: number): void {
  if (client.destroyed) return void backend.destroy();
  for (const [from, to] of [
    [client, backend],
    [backend, client],
  ] as const) {
    from.allowHalfOpen = true;
    from.on("error", () => to.destroy());
    from.on("close", () => to.destroySoon());
    from.setTimeout(idleMs, () => from.destroy());
    from.pipe(to);
  }
}
