import type { IncomingMessage } from "node:http";
import { createSecureServer, type Http2SecureServer, type Http2ServerRequest } from "node:http2";
import type { Duplex } from "node:stream";
import type { TLSSocket } from "node:tls";
import { isConsolePath } from "../../model/console.ts";
import { onAbort } from "../../model/abort.ts";
import { internalError, StatusError } from "../../model/status.ts";
import { keyIdOfCertificate } from "../../model/joining.ts";
import { messageOf } from "../../model/log.ts";
import { auditFailure, withoutSecrets } from "../audit.ts";
import type { Credentials } from "../auth/auth.ts";
import type { ApiContext, KeyPair } from "../context.ts";
import type { ApiRequest, ApiResponse, Connection } from "../exchange.ts";
import type { Handler } from "../in-process.ts";
import { measureRequest } from "../monitoring/requests.ts";
import { isRegistryPath } from "../registry/index.ts";
import { accessOf, routeOf } from "../route.ts";
import type { Api } from "../server.ts";
import type { User } from "../user.ts";
import { readBytes } from "./body.ts";
import { respond, respondWithRefusal } from "./respond.ts";
import { shareOf } from "./shares.ts";

export { LARGEST_BODY_BYTES } from "./body.ts";

/** A longer body takes long enough to parse that one user's must not follow each other without a pause. */
const LIGHT_BODY_BYTES = 16 * 1024;

type Request = IncomingMessage | Http2ServerRequest;

/**
 * Serves the API over HTTP/2 and HTTP/1.1. The caller makes it listen, or feeds it connections. `serveConsole` gets the
 * requests for the console's paths, authenticated but not authorized.
 */
export function createHttpsServer(
  api: Api,
  { cert, key, clientCa }: KeyPair & { clientCa: string },
  serveConsole: Handler = api.handle,
): Http2SecureServer {
  const handle: Handler = (request) => (isConsolePath(request.path) ? serveConsole(request) : api.handle(request));
  const served = { ...api, handle };
  const server = createSecureServer({
    cert,
    key,
    ca: clientCa,
    requestCert: true,
    rejectUnauthorized: false, // A client may bring a token instead, or nothing.
    allowHTTP1: true,
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: 30_000,
    maxSessionMemory: 256,
    settings: { maxConcurrentStreams: 1000, initialWindowSize: 2 ** 20 },
  });
  // Node allows an HTTP/1.1 request five minutes, which a large layer on a slow link exceeds.
  Object.assign(server, { requestTimeout: 3600_000 });
  server.on("request", (request, response) => void serve(served, { upgrade: false, request, response }));
  server.on("upgrade", (request: IncomingMessage, socket: Duplex, head: Buffer) => {
    socket.on("error", () => socket.destroy());
    void serve(served, { upgrade: true, request, socket, head });
  });
  server.on("secureConnection", (socket: TLSSocket) => {
    socket.setNoDelay(true);
    const forget = onAbort(api.context.signal, () => socket.destroy());
    socket.once("close", forget);
  });
  server.on("session", (session) => session.setLocalWindowSize(2 ** 22));
  return server;
}

async function serve({ context, handle }: Api, connection: Connection): Promise<void> {
  const { request } = connection;
  const warnings = new Set<string>();
  const { url = "/" } = request;
  const path = url.includes("?") ? url.slice(0, url.indexOf("?")) : url;
  let measured: ((code: number) => void) | undefined;
  try {
    if (!connection.upgrade && isRegistryPath(path))
      return await (await import("../registry/serve.ts")).serveRegistry(connection, context);
    const asked = {
      method: request.method ?? "GET",
      path,
      query: new URLSearchParams(url.slice(path.length + 1)),
      headers: request.headers,
      sourceIp: request.socket.remoteAddress ?? "",
    };
    measured = measureRequest(asked, context);
    const user = await authenticate(request, asked, context);
    const share = shareOf({ user, path, sourceIp: asked.sourceIp }, context);
    let signal: AbortSignal | undefined;
    const apiRequest: ApiRequest = {
      ...asked,
      user,
      get signal() {
        return (signal ??= closeSignal(connection));
      },
      async body(mostBytes) {
        const body = await readBytes(request, mostBytes);
        if (share && body && body.bytes.length > LIGHT_BODY_BYTES) await share.pause();
        return body;
      },
      warn: (message) => void warnings.add(message),
    };
    const send = (answer: ApiResponse): Promise<void> => respond(connection, answer, warnings);
    await (share ? share.serve(connection, () => handle(apiRequest), send) : send(await handle(apiRequest)));
    measured(connection.upgrade ? 101 : connection.response.statusCode);
  } catch (error) {
    measured?.(error instanceof StatusError ? error.status.code : 500);
    if (!(error instanceof StatusError))
      context.log.error("a request failed", {
        method: request.method,
        path: withoutSecrets(path),
        error: error instanceof Error ? error.stack : error,
      });
    respondWithRefusal(connection, error instanceof StatusError ? error : internalError(messageOf(error)), warnings);
  }
}

async function authenticate(
  request: Request,
  asked: Pick<ApiRequest, "method" | "path" | "query" | "headers" | "sourceIp">,
  context: ApiContext,
): Promise<User> {
  try {
    const credentials = { certificate: certificateOf(request), rawHeaders: request.rawHeaders };
    try {
      return await context.auth.authenticate(credentials);
    } catch (error) {
      if (!context.isReplicated) throw error;
      // A token may be for an account or a pod that another server has only just stored.
      await context.catchUp();
      return await context.auth.authenticate(credentials);
    }
  } catch (error) {
    auditFailure(asked, accessOf(asked, routeOf(asked)), error, context);
    throw error;
  }
}

function closeSignal(connection: Connection): AbortSignal {
  const closed = new AbortController();
  const carrier: Duplex = connection.upgrade
    ? connection.socket
    : "stream" in connection.request
      ? connection.request.stream
      : connection.request.socket;
  if (carrier.destroyed) closed.abort();
  else
    (connection.upgrade ? connection.socket : (connection.response as NodeJS.EventEmitter)).once("close", () =>
      closed.abort(),
    );
  return closed.signal;
}

const certificates = new WeakMap<object, Credentials["certificate"]>();

/** Reading a certificate is slow, so it is done once a connection. */
function certificateOf(request: Request): Credentials["certificate"] {
  const socket = request.socket as TLSSocket;
  const connection = ("stream" in request && request.stream.session) || socket;
  if (!certificates.has(connection)) {
    const { subject, raw, fingerprint256 } = socket.getPeerCertificate();
    certificates.set(
      connection,
      subject && {
        commonName: [subject.CN ?? []].flat().at(-1) ?? "",
        organizations: [subject.O ?? []].flat(),
        keyId: keyIdOfCertificate(raw),
        sha256: fingerprint256.replaceAll(":", "").toLowerCase(),
        isUnverified: !socket.authorized,
      },
    );
  }
  return certificates.get(connection);
}
