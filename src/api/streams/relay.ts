// Sends a client's request on to a backend, each on a connection of its own, and passes back what comes.
import { once } from "node:events";
import { request, type IncomingHttpHeaders, type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import { isIPv6, type Socket } from "node:net";
import type { Duplex, Readable, Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import {
  connect,
  createSecureContext,
  type SecureContext,
  type ConnectionOptions,
  type PeerCertificate,
} from "node:tls";
import { messageOf } from "../../model/log.ts";
import { responseHead, splice } from "../../client/sockets.ts";
import { statusError, StatusError, type StatusReason } from "../../model/status.ts";
import type { Upgrade } from "../../client/websocket.ts";
import { TOKEN_PROTOCOL } from "../auth/auth.ts";
import type { ApiContext } from "../context.ts";
import type { Connection } from "../exchange.ts";
import type { Call } from "../kind.ts";
import type { Backend } from "./backend.ts";

const CONNECT_MS = 30_000;
const KEEP_ALIVE_MS = 30_000;
const MAX_REFUSAL_BYTES = 16 * 1024;

export interface Outgoing {
  readonly method: string;
  readonly path: string;
  readonly headers: OutgoingHttpHeaders;
  readonly body?: Readable;
}

const secureContexts = new WeakMap<object, SecureContext>();

/** Made once for each certificate that the server has. */
function agentTls({ settings: { caCert, agentClient } }: ApiContext): SecureContext {
  const secure = secureContexts.get(agentClient) ?? createSecureContext({ ca: caCert, ...agentClient });
  secureContexts.set(agentClient, secure);
  return secure;
}

function tlsOptionsOf(backend: Backend, context: ApiContext): ConnectionOptions {
  // As upstream does, the proxy encrypts for a pod without knowing who would sign its certificate.
  if (backend.scheme !== "agent") return backend.tls ?? { rejectUnauthorized: false };
  // A node reports its own address, so it is the name in the certificate that shows who answers there.
  const wanted = `system:node:${backend.nodeName}`;
  const checkServerIdentity = (_host: string, { subject }: PeerCertificate): Error | undefined =>
    subject.CN === wanted ? undefined : new Error(`its certificate is that of ${String(subject.CN)}, not ${wanted}`);
  return { secureContext: agentTls(context), checkServerIdentity };
}

export async function open(backend: Backend, { context, request: { signal: gone } }: Call): Promise<Socket> {
  const deadline = new AbortController();
  const cancel = context.clock.after(CONNECT_MS, () => deadline.abort());
  const signal = AbortSignal.any([gone, deadline.signal]);
  let socket: Socket | undefined;
  try {
    // Nothing is sent to an agent's address until its certificate has shown who answers there.
    const reach = backend.scheme === "agent" ? "anywhere" : (backend.reach ?? "outward");
    socket = await context.dial(backend.host, backend.port, signal, reach);
    socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS);
    if (backend.scheme === "http") return socket;
    socket = connect({ socket, ...tlsOptionsOf(backend, context) }).on("error", () => {});
    await once(socket, "secureConnect", { signal });
    return socket;
  } catch (error) {
    socket?.destroy();
    throw unreachable(backend, deadline.signal.aborted ? `no answer in ${CONNECT_MS / 1000} s` : messageOf(error));
  } finally {
    cancel();
  }
}

function unreachable(backend: Backend, cause: string): StatusError {
  const subject = backend.scheme === "agent" ? `node "${backend.nodeName}"` : "service";
  return statusError("ServiceUnavailable", `error trying to reach ${subject}: ${authorityOf(backend)}: ${cause}`);
}

export function authorityOf({ host, port }: Backend): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

/** Resolves at the start of the answer. `upgraded` is the connection, if the backend has switched protocols. */
export async function send(
  backend: Backend,
  { method, path, headers, body }: Outgoing,
  call: Call,
): Promise<{ answer: IncomingMessage; upgraded?: Socket }> {
  const socket = await open(backend, call);
  return new Promise((resolve, reject) => {
    const outgoing = request({
      method,
      path,
      headers: { host: authorityOf(backend), ...headers, ...backend.headers },
      createConnection: () => socket,
      signal: call.request.signal,
      // Upstream takes bare line feeds, which CGI scripts write. Nothing can be smuggled on a connection used once.
      insecureHTTPParser: backend.scheme !== "agent",
    });
    outgoing.on("error", (error) => reject(unreachable(backend, error.message)));
    outgoing.on("response", (answer) => resolve({ answer }));
    outgoing.on("upgrade", (answer, upgraded, head) => {
      upgraded.on("error", () => {}).unshift(head);
      resolve({ answer, upgraded });
    });
    if (body) body.pipe(outgoing);
    else outgoing.end();
  });
}

const OF_ONE_HOP = /^(:.*|connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|http2-settings|expect)$/;
const CREDENTIALS = /^(authorization|impersonate-.*|x-remote-.*)$/;

/** The headers that are meant for the far end. Nothing by which the client proved who it is goes on. */
export function endToEnd(headers: IncomingHttpHeaders): OutgoingHttpHeaders {
  const isMisleading = (name: string): boolean => name === "content-length" && "transfer-encoding" in headers;
  const passed = Object.entries(headers).filter(
    ([name]) => !OF_ONE_HOP.test(name) && !CREDENTIALS.test(name) && !isMisleading(name),
  );
  const { host: _host, "sec-websocket-protocol": offered, ...rest } = Object.fromEntries(passed);
  const protocols = String(offered ?? "")
    .split(/\s*,\s*/)
    .filter((name) => name && !name.startsWith(TOKEN_PROTOCOL));
  return protocols.length > 0 ? { ...rest, "sec-websocket-protocol": protocols.join(", ") } : rest;
}

/** Resolves when the connection ends, or at once with the backend's answer if it does not switch protocols. */
export async function relayUpgrade(
  { request: incoming, socket, head }: Upgrade,
  backend: Backend,
  path: string,
  call: Call,
): Promise<IncomingMessage | undefined> {
  const { upgrade } = incoming.headers;
  const headers = { ...endToEnd(incoming.headers), connection: "Upgrade", upgrade };
  const { answer, upgraded } = await send(backend, { method: call.request.method, path, headers }, call);
  if (!upgraded) return answer;
  socket.write(responseHead(101, answer.headers));
  socket.unshift(head);
  await splice(socket, upgraded);
  return undefined;
}

/** Answers a client with a body that comes through a chain of streams. If one of them breaks, so does the answer. */
export async function relayAnswer(
  client: Connection,
  code: number,
  headers: OutgoingHttpHeaders,
  body: readonly [Readable, ...Duplex[]],
): Promise<void> {
  if (client.upgrade) client.socket.resume().write(responseHead(code, { ...headers, connection: "close" }));
  else {
    const { response } = client;
    if ("stream" in response) response.writeHead(code, headers);
    else response.writeHead(code, headers).flushHeaders();
  }
  const output: Writable = client.upgrade ? client.socket : client.response;
  await pipeline([...body, output]).catch(() => output.destroy());
}

const REASONS: Readonly<Record<number, StatusReason>> = { 400: "BadRequest", 403: "Forbidden", 404: "NotFound" };

/** An agent refuses in plain text. */
export async function refusalOf(answer: IncomingMessage): Promise<StatusError> {
  let message = "";
  for await (const text of answer.setEncoding("utf8")) {
    message += String(text);
    if (message.length > MAX_REFUSAL_BYTES) break;
  }
  return statusError(REASONS[answer.statusCode ?? 0] ?? "InternalError", message.trim());
}
