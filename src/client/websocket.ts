import type { IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import { WebSocketServer, type WebSocket } from "ws";
import { badRequest } from "../model/status.ts";

const MAX_MESSAGE_BYTES = 32 * 1024 * 1024;
export const NORMAL_CLOSURE = 1000;

/** A request to change protocols, as Node's `upgrade` event gives it. */
export interface Upgrade {
  readonly request: IncomingMessage;
  readonly socket: Duplex;
  readonly head: Buffer;
}

/**
 * Answers a handshake with the first subprotocol offered that is supported. One that offers none counts as offering "".
 * Resolves to undefined if the handshake was malformed, which has then been answered too.
 */
export function acceptWebSocket(
  { request, socket, head }: Upgrade,
  supported: readonly string[],
): Promise<{ webSocket: WebSocket; protocol: string } | undefined> {
  const offered = (request.headers["sec-websocket-protocol"] ?? "").split(",").map((name) => name.trim());
  const protocol = offered.find((name) => supported.includes(name));
  if (protocol === undefined) {
    throw badRequest(`none of the WebSocket subprotocols offered is among ${JSON.stringify(supported)}`);
  }
  // The library refuses names such as `SPDY/3.1+portforward.k8s.io`, so it is not shown them.
  delete request.headers["sec-websocket-protocol"];
  const server = new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: MAX_MESSAGE_BYTES });
  if (protocol) server.on("headers", (headers) => headers.push(`Sec-WebSocket-Protocol: ${protocol}`));
  return new Promise((resolve) => {
    if (socket.destroyed) return resolve(undefined);
    socket.once("close", () => resolve(undefined));
    server.handleUpgrade(request, socket, head, (webSocket) => {
      resolve({ webSocket: webSocket.on("error", () => webSocket.terminate()), protocol });
    });
  });
}
