// The agent's HTTPS endpoints. Their paths are the kubelet's, so upstream's API server can use them as well as ours.
import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import { systemClock, type Clock } from "../../model/clock.ts";
import { getOwn } from "../../model/json.ts";
import { messageOf, type Log } from "../../model/log.ts";
import { NODE_METRICS_PATHS } from "../../model/metrics.ts";
import { responseHead } from "../../client/sockets.ts";
import { badRequest, statusError, StatusError } from "../../model/status.ts";
import { parseLogOptions } from "../../model/stream-options.ts";
import type { ReadonlyTable } from "../../model/table.ts";
import type { Upgrade } from "../../client/websocket.ts";
import type { NodeSettings } from "../settings.ts";
import type { Caller, Scrapers } from "./scrapers.ts";
import type { ContainerName, Workloads } from "./workloads.ts";

/** Answers a GET: with text if it returns a string, and otherwise with JSON. */
export type Route = (query: URLSearchParams) => unknown;

export interface StreamsOptions {
  readonly settings: Pick<NodeSettings, "address" | "port" | "credentials">;
  readonly renewedCredentials?: ReadonlyTable<NodeSettings["credentials"]>;
  readonly workloads: Workloads;
  readonly log: Log;
  readonly signal: AbortSignal;
  readonly clock?: Clock;
  /** By path, such as `/stats/summary`. */
  readonly extraRoutes?: Readonly<Record<string, Route>>;
  /** Decides who else may read the metrics. Without it, only those may who may call for anything. */
  readonly scrapers?: Pick<Scrapers, "admit">;
}

const TEXT = "text/plain; charset=utf-8";
const KEEP_ALIVE_MS = 30_000;
/** What takes an upgrade. The names of a namespace, a pod and a container follow. */
const STREAMS: readonly string[] = ["exec", "attach", "portForward"];

/** Resolves to the port once it listens. It serves until the signal aborts. */
export async function serveStreams(options: StreamsOptions): Promise<number> {
  const { settings, signal, log } = options;
  const { caCert, cert, key } = settings.credentials;
  // A client without a certificate gets past the handshake, to be told why it is refused.
  const tls = { ca: caCert, cert, key, requestCert: true, rejectUnauthorized: false };
  const server = createServer({ ...tls, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS });
  const renew = (next?: NodeSettings["credentials"]): void =>
    next && server.setSecureContext({ ...next, ca: next.caCert });
  renew(options.renewedCredentials?.all()[0]);
  options.renewedCredentials?.subscribe((_name, next) => renew(next));
  const refusalOf = (error: unknown, request: IncomingMessage): { code: number; text: string } => {
    if (error instanceof StatusError) return { code: error.status.code, text: error.message };
    log.warn("a request to the agent failed", { path: request.url?.split("?")[0], error: messageOf(error) });
    return { code: 500, text: messageOf(error) };
  };

  server.on("request", (request, response) => {
    answer(request, response, options).catch((error: unknown) => {
      const { code, text } = refusalOf(error, request);
      if (response.headersSent) response.destroy();
      else response.writeHead(code, { "content-type": TEXT }).end(text);
    });
  });
  server.on("upgrade", (request, socket, head) => {
    socket.on("error", () => socket.destroy());
    upgrade({ request, socket, head }, options).catch((error: unknown) => {
      const { code, text } = refusalOf(error, request);
      if ((socket as Socket).bytesWritten > 0) return void socket.destroy();
      socket.write(responseHead(code, { "content-type": TEXT, "content-length": Buffer.byteLength(text) }));
      socket.end(text, () => socket.destroy());
    });
  });

  const sockets = new Set<Socket>();
  server.on("connection", (socket: Socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
  signal.addEventListener("abort", () => sockets.forEach((socket) => socket.destroy()), { once: true });
  await once(server.listen({ host: settings.address, port: settings.port, signal }), "listening", { signal });
  server.on("error", (error) => log.warn("the agent could not take a connection", { error: messageOf(error) }));
  return (server.address() as AddressInfo).port;
}

/** Checks who asks, before anything else of the request is acted on. `scrapers` is asked about a read of the metrics. */
async function admit(request: IncomingMessage, scrapers?: StreamsOptions["scrapers"]): Promise<void> {
  const socket = request.socket as TLSSocket;
  const subject = socket.authorized ? socket.getPeerCertificate().subject : undefined;
  const groups = [subject?.O ?? []].flat();
  if (groups.includes("system:masters")) return;
  const [path = ""] = request.url?.split("?") ?? [];
  if (scrapers && NODE_METRICS_PATHS.includes(path)) {
    const [, token] = /^bearer +(\S+)$/i.exec(request.headers.authorization ?? "") ?? [];
    const user = { username: [subject?.CN ?? []].flat().at(-1), groups: [...groups, "system:authenticated"] };
    const caller: Caller | undefined = subject ? { user } : token ? { token } : undefined;
    if (!caller)
      throw statusError("Unauthorized", "Unauthorized: a token or a certificate of this cluster is required");
    return scrapers.admit(caller);
  }
  if (!socket.authorized) throw statusError("Unauthorized", "Unauthorized: a certificate of this cluster is required");
  throw statusError("Forbidden", "Forbidden: only the group system:masters may call an agent");
}

function targetOf(request: IncomingMessage): { url: URL; action?: string; names: string[] } {
  const url = URL.parse(`https://agent${request.url}`);
  if (!url) throw badRequest("the request's target is not a path");
  // The names of namespaces, pods and containers need no escaping.
  const [action, ...names] = url.pathname.split("/").slice(1);
  return { url, action, names };
}

/** `namespace/pod/container`, with or without the pod's UID before the last. */
function containerOf(names: readonly string[]): ContainerName {
  const [namespace, pod, container] = [names[0], names[1], names.at(-1)];
  if (!namespace || !pod || !container || names.length < 3 || names.length > 4) throw noSuchPath();
  return { namespace, pod, container };
}

function noSuchPath(): StatusError {
  return statusError("NotFound", "404 page not found");
}

async function answer(request: IncomingMessage, response: ServerResponse, options: StreamsOptions): Promise<void> {
  await admit(request, options.scrapers);
  const { url, action, names } = targetOf(request);
  if (action && STREAMS.includes(action)) throw badRequest("Upgrade request required");
  if (request.method !== "GET") throw statusError("MethodNotAllowed", "only GET is served here");
  if (action === "containerLogs") {
    const target = containerOf(names);
    const { serveLog } = await import("./log/serve.ts");
    const nowMs = (options.clock ?? systemClock).nowMs();
    const logOptions = parseLogOptions(url.searchParams, target.pod);
    return serveLog(options.workloads.log(target, logOptions.previous), logOptions, nowMs, response);
  }
  const routes = { "/healthz": () => "ok", ...options.extraRoutes };
  const index = (): object => ({
    paths: [...Object.keys(routes), ...["containerLogs", ...STREAMS].map((name) => `/${name}/`)],
  });
  const route = url.pathname === "/" ? index : getOwn<Route>(routes, url.pathname.replace(/\/$/, ""));
  if (!route) throw noSuchPath();
  const value = await route(url.searchParams);
  if (typeof value === "string") response.writeHead(200, { "content-type": TEXT }).end(value);
  else response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(value));
}

async function upgrade(connection: Upgrade, { workloads, clock = systemClock }: StreamsOptions): Promise<void> {
  await admit(connection.request);
  const { url, action, names } = targetOf(connection.request);
  const query = url.searchParams;
  if (!action || !STREAMS.includes(action)) throw noSuchPath();
  if (action === "portForward") {
    const [namespace, pod] = names;
    if (!namespace || !pod || names.length > 3) throw noSuchPath();
    const { servePortForward } = await import("./port-forward.ts");
    return servePortForward(connection, query, (port) => workloads.connect({ namespace, pod }, port));
  }
  const target = containerOf(names);
  const command = query.getAll("command");
  if (action === "exec" && command.length === 0) throw badRequest("you must specify a command to run");
  const { serveRemoteCommand } = await import("./remote-command.ts");
  return serveRemoteCommand(connection, query, clock, (console) =>
    action === "exec" ? workloads.exec(target, command, console) : workloads.attach(target, console).then(() => 0),
  );
}
