// Takes connections, and gives each to the server for its protocol.
import { createServer as createHttp1Server, type IncomingMessage } from "node:http";
import { createServer as createHttp2Server } from "node:http2";
import type { Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { headBytes } from "../../client/sockets.ts";
import type { Secret } from "../../model/generated/core-v1.ts";
import { messageOf } from "../../model/log.ts";
import { materialIn } from "../../model/route-tls.ts";
import { DEFAULT_CERTIFICATE } from "../../model/routes.ts";
import type { NetworkEnvironment } from "../network/environment.ts";
import { followFacts } from "./facts.ts";
import { passThrough, peekServerName } from "./passthrough.ts";
import { responseOn } from "./replies.ts";
import { answer, type Arrival, whenServable } from "./requests.ts";
import type { Door } from "./settings.ts";
import { type RouterFacts, Sites } from "./sites.ts";

const HEAD_TIMEOUT_MS = 30_000;
const IDLE_CLIENT_MS = 300_000;
const LARGEST_HEAD = 32_768;
const MOST_STREAMS = 100;

export interface Router {
  /** The socket must not have been read from. */
  accept(socket: Socket, door: Door): void;
}

type Take = (socket: Socket) => void;

export async function openRouter(environment: NetworkEnvironment, hold: RouterFacts["hold"]): Promise<Router> {
  return createRouter({ ...(await followFacts(environment)), hold });
}

export function createRouter(facts: RouterFacts): Router {
  const sites = new Sites(facts);
  const entrances = new Map<Door, Take>();
  return {
    accept(socket, door) {
      const take = entrances.get(door) ?? (door.scheme === "http" ? http1 : secure)(door, sites, facts);
      entrances.set(door, take);
      if (!socket.destroyed) take(socket);
    },
  };
}

/** The router shares the agent's process, which no request may end. */
function serve(arrival: Arrival, sites: Sites, facts: RouterFacts): void {
  try {
    answer(arrival, sites, facts);
  } catch (error) {
    facts.log.warn("the router dropped a request", { error: messageOf(error) });
    arrival.response.destroy();
  }
}

function http1(door: Door, sites: Sites, facts: RouterFacts): Take {
  const limits = { requestTimeout: 0, keepAliveTimeout: IDLE_CLIENT_MS, maxHeaderSize: LARGEST_HEAD };
  const server = createHttp1Server(limits, (request, response) => serve({ request, response, door }, sites, facts));
  server.headersTimeout = HEAD_TIMEOUT_MS;
  server.on("upgrade", (request, upgrading: Socket, head: Buffer) => {
    upgrading.on("error", () => {}).unshift(head);
    if (mayUpgrade(request)) return serve({ request, response: responseOn(upgrading), door, upgrading }, sites, facts);
    // Node has stopped parsing, so the request starts over as a plain one.
    upgrading.unshift(headWithoutUpgrade(request));
    take(upgrading);
  });
  // Node enforces the time for a request's head only from this event on.
  server.emit("listening");
  function take(socket: Socket): void {
    server.emit("connection", socket);
    socket.resume();
  }
  return take;
}

/** Java's client offers h2c with every request. Inside such a tunnel, no Route's path or allowlist would hold. */
function mayUpgrade({ headers }: IncomingMessage): boolean {
  const hasBody = headers["transfer-encoding"] !== undefined || Number(headers["content-length"] ?? 0) > 0;
  return !hasBody && !/\bh2c\b/i.test(headers.upgrade ?? "");
}

function headWithoutUpgrade({ method, url, httpVersion, headersDistinct }: IncomingMessage): Buffer {
  const { upgrade: _, ...headers } = headersDistinct;
  return headBytes(`${method} ${url} HTTP/${httpVersion}`, headers);
}

function secure(door: Door, sites: Sites, facts: RouterFacts): Take {
  const takeHttp1 = http1(door, sites, facts);
  const http2 = createHttp2Server({ settings: { maxConcurrentStreams: MOST_STREAMS } }, (request, response) =>
    serve({ request, response, door }, sites, facts),
  );
  http2.on("session", (session) => session.setTimeout(IDLE_CLIENT_MS, () => session.close()));
  const tls = createTlsServer({
    ALPNProtocols: ["h2", "http/1.1"],
    handshakeTimeout: HEAD_TIMEOUT_MS,
    SNICallback: (name, done) => done(null, sites.contextFor(name.toLowerCase())),
  });
  tls.on("tlsClientError", (_error, socket) => socket.destroy());
  tls.on("secureConnection", (socket) => {
    if (socket.alpnProtocol !== "h2") return takeHttp1(socket);
    // HTTP/2 would never notice that a half-open connection's client has gone.
    socket.allowHalfOpen = false;
    http2.emit("connection", socket);
  });

  // A client that names no server gets the server's own certificate, and Node does not ask for one.
  let presented: Secret | undefined;
  const presentDefault = (): void => {
    const secret = facts.secret(DEFAULT_CERTIFICATE);
    if (secret === presented || !sites.contextFor("")) return;
    const { certificate, key } = materialIn((presented = secret));
    tls.setSecureContext({ cert: certificate, key: key || certificate });
  };

  return (socket) =>
    peekServerName(socket, facts.clock, (name) => {
      if (!name) presentDefault();
      const site = sites.find(name, ({ termination }) => termination !== undefined);
      if (site?.termination !== "passthrough") tls.emit("connection", socket);
      else if (site.admits(socket.remoteAddress ?? ""))
        whenServable(site, socket, facts, () => passThrough(socket, site));
      else socket.destroy();
    });
}
