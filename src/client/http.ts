import { once } from "node:events";
import { connect as connectHttp2, constants, type ClientHttp2Session, type ClientHttp2Stream } from "node:http2";
import { connect as connectTcp, isIP, type LookupFunction, type Socket } from "node:net";
import { connect as connectTls, createSecureContext, type SecureContext } from "node:tls";
import type { Dial } from "../model/dial.ts";
import { unbracketed } from "../model/ip.ts";
import { refusalIn } from "../model/status.ts";
import { searchParams, type ClientRequest, type Transport } from "./transport.ts";

export interface HttpSettings {
  /** Such as `https://127.0.0.1:6443`. */
  readonly server: string;
  readonly caCert?: string;
  readonly cert?: string;
  readonly key?: string;
  readonly token?: string;
  readonly dial?: Dial;
  /** Finds the server's addresses, unless `dial` is given. */
  readonly lookup?: LookupFunction;
  /** Its first word is the default field manager. */
  readonly userAgent?: string;
  /** Sent with every request. */
  readonly headers?: Readonly<Record<string, string | string[]>>;
  readonly connectTimeoutMs?: number;
  /** See SILENCE_MS. */
  readonly silenceMs?: number;
  onWarning?(message: string): void;
}

const CONNECT_TIMEOUT_MS = 10_000;
/** Just above the minute after which a server gives up by itself. */
const ANSWER_TIMEOUT_MS = 65_000;
/** A connection that has been silent this long is pinged, and dropped if it stays silent as long again. */
const SILENCE_MS = 15_000;
/** Below every server's limit. More streams get another connection, so that no request queues behind watches. */
const STREAMS_PER_CONNECTION = 90;

interface Connection {
  readonly session: Promise<ClientHttp2Session>;
  streams: number;
}

/** Talks to an API server over HTTP/2. */
export function httpTransport(settings: HttpSettings): Transport {
  const connections = new Set<Connection>();
  // Reading keys costs far more than a try at a server that is down, of which there are several a second.
  let keys: SecureContext | undefined;
  const { caCert: ca, cert, key } = settings;
  const connect = async (): Promise<ClientHttp2Session> =>
    openSession(settings, (keys ??= createSecureContext({ ca, cert, key })));

  function acquire(): Connection {
    for (const connection of connections) if (connection.streams < STREAMS_PER_CONNECTION) return connection;
    const connection: Connection = { session: connect(), streams: 0 };
    const forget = (): void => void connections.delete(connection);
    connection.session.then((session) => session.once("goaway", forget).once("close", forget), forget);
    connections.add(connection);
    return connection;
  }

  /** Resolves once the answer has begun, and throws if that is a refusal. */
  async function open(request: ClientRequest): Promise<{ stream: ClientHttp2Stream; isJson: boolean }> {
    const connection = acquire();
    connection.streams++;
    const session = await connection.session;
    let stream: ClientHttp2Stream;
    try {
      stream = session.request(requestHeaders(request, settings), {
        signal: request.signal,
        endStream: request.body === undefined,
      });
    } catch (error) {
      connection.streams--;
      if (session.closed || session.destroyed) connections.delete(connection);
      throw error;
    }
    stream.once("close", () => connection.streams--).setEncoding("utf8");
    if (request.body !== undefined) stream.end(JSON.stringify(request.body));
    const headers = await answerHeaders(stream);
    for (const [, text = ""] of String(headers["warning"] ?? "").matchAll(/299 \S+ "((?:[^"\\]|\\.)*)"/g)) {
      settings.onWarning?.(text.replace(/\\(.)/g, "$1"));
    }
    const code = Number(headers[":status"]);
    if (code >= 400) throw refusalIn(code, await readAll(stream));
    return { stream, isJson: String(headers["content-type"]).includes("json") };
  }

  return {
    async send(request) {
      const { stream, isJson } = await open(request);
      const body = await readAll(stream);
      return isJson && body ? JSON.parse(body) : body;
    },

    async *stream(request) {
      try {
        let unfinished = "";
        for await (const chunk of (await open(request)).stream as AsyncIterable<string>) {
          const lines = chunk.split("\n");
          lines[0] = unfinished + lines[0];
          unfinished = lines.pop() ?? "";
          for (const line of lines) if (line) yield JSON.parse(line);
        }
      } catch (error) {
        if (!request.signal?.aborted) throw error;
      }
    },

    close() {
      for (const { session } of connections) session.then((live) => live.destroy(), ignore);
      connections.clear();
    },
  };
}

function ignore(): void {}

async function openSession(settings: HttpSettings, secureContext: SecureContext): Promise<ClientHttp2Session> {
  const { server, dial, connectTimeoutMs = CONNECT_TIMEOUT_MS, silenceMs = SILENCE_MS } = settings;
  const url = new URL(server);
  const host = unbracketed(url.hostname);
  const port = Number(url.port || 443);
  const signal = AbortSignal.timeout(connectTimeoutMs);
  const socket: Socket = dial ? await dial(host, port, signal) : connectTcp({ host, port, lookup: settings.lookup });
  socket.setNoDelay(true);
  const secure = connectTls({
    socket,
    host,
    servername: isIP(host) ? undefined : host,
    secureContext,
    ALPNProtocols: ["h2"],
  });
  try {
    await once(secure, "secureConnect", { signal });
  } catch (error) {
    secure.destroy();
    throw signal.aborted ? new Error(`${url.host} did not answer within ${connectTimeoutMs / 1000} s`) : error;
  }
  const session = connectHttp2(url.origin, {
    createConnection: () => secure,
    settings: { initialWindowSize: 2 ** 22 },
    maxSessionMemory: 256,
  });
  session.on("error", ignore); // Each of its streams fails with the same error.
  // The event comes even if the session has been closed meanwhile.
  session.once("connect", () => session.destroyed || session.setLocalWindowSize(2 ** 24));
  dropWhenSilent(session, url.host, silenceMs);
  return session;
}

/** A path that loses its packets tells nobody, and would leave every watch on it waiting for ever. */
function dropWhenSilent(session: ClientHttp2Session, host: string, silenceMs: number): void {
  let unanswered = false;
  const timer = setInterval(() => {
    // If it was this process that stood still, the answer is waiting to be read.
    if (unanswered)
      return void setImmediate(
        () => unanswered && session.destroy(new Error(`${host} has not answered for ${silenceMs / 1000} s`)),
      );
    unanswered = true;
    if (!session.destroyed) session.ping(() => (unanswered = false));
  }, silenceMs).unref();
  session.once("close", () => clearInterval(timer));
}

function requestHeaders(
  request: ClientRequest,
  { server, token, userAgent = "underway", headers }: HttpSettings,
): Record<string, string | string[]> {
  const query = searchParams(request).toString();
  const prefix = new URL(server).pathname.replace(/\/$/, "");
  return {
    ":method": request.method,
    ":path": `${prefix}${request.path}${query && `?${query}`}`,
    accept: "application/json, */*",
    "user-agent": userAgent,
    ...(request.body !== undefined && { "content-type": "application/json" }),
    ...(token && { authorization: `Bearer ${token}` }),
    ...headers,
    ...request.headers,
  };
}

function answerHeaders(stream: ClientHttp2Stream): Promise<Record<string, unknown>> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      reject(new Error(`the API server did not answer within ${ANSWER_TIMEOUT_MS / 1000} s`));
      stream.close(constants.NGHTTP2_CANCEL);
    }, ANSWER_TIMEOUT_MS);
    stream.once("response", (headers) => {
      clearTimeout(timer);
      resolve(headers);
    });
    stream.on("error", reject).once("close", () => {
      clearTimeout(timer);
      reject(new Error("the connection to the API server closed before it answered"));
    });
  });
}

async function readAll(stream: ClientHttp2Stream): Promise<string> {
  let text = "";
  for await (const chunk of stream) text += chunk;
  return text;
}
