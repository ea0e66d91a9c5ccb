// Takes connections, and gives each to the server for its protocol.
import { createServer as createHttp1Server } from "node:http";
import { createServer as createHttp2Server } from "node:http2";
import type { Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { messageOf } from "../../model/log.ts";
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

export async function openRouter(environment: NetworkEnvironment): Promise<Router> {
  return createRouter(await followFacts(environment));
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
    serve({ request, response: responseOn(upgrading), door, upgrading }, sites, facts);
  });
  // Node enforces the time for a request's head only from this event on.
  server.emit("listening");
  return (socket) => {
    server.emit("connection", socket);
    socket.resume();
  };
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

  return (socket) =>
    peekServerName(socket, facts.clock, (name) => {
      const site = sites.find(name, ({ termination }) => termination !== undefined);
      if (site?.termination !== "passthrough") tls.emit("connection", socket);
      else if (site.admits(socket.remoteAddress ?? "")) whenServable(site, facts, () => passThrough(socket, site));
      else socket.destroy();
    });
}
