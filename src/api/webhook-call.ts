// The server's HTTPS calls to what extends it: admission webhooks, conversion webhooks and aggregated APIs.
import { once } from "node:events";
import type { ClientRequestArgs, IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { Agent, request, type RequestOptions } from "node:https";
import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { checkServerIdentity, connect, type ConnectionOptions, type TLSSocket } from "node:tls";
import { unbracketed } from "../model/ip.ts";
import { messageOf } from "../model/log.ts";
import { perServer, type ApiContext, type KeyPair } from "./context.ts";
import { addressesOf, type Address, type ServicePortKey } from "./service-endpoints.ts";

const MAX_ANSWER_BYTES = 64 * 1024 * 1024;
const CONNECT_MS = 30_000;
const IDLE_MS = 60_000;

/** A webhook's `clientConfig`, or an APIService's spec. */
export interface Destination {
  readonly url?: string;
  readonly service?: ServicePortKey & { readonly path?: string };
  /** PEM, in base64. Without it, the usual public authorities are trusted. */
  readonly caBundle?: string;
  readonly insecureSkipTLSVerify?: boolean;
  /** The client certificate to present. */
  readonly identity?: KeyPair;
}

export interface Outbound {
  readonly method: string;
  /** With its query. It replaces the destination's own path. */
  readonly path: string;
  readonly headers?: OutgoingHttpHeaders;
  readonly body?: string | Buffer;
  /** Whether it may be sent twice, as a GET always may. */
  readonly isRepeatable?: boolean;
  readonly signal: AbortSignal;
}

export interface Answer {
  readonly code: number;
  readonly headers: IncomingMessage["headers"];
  readonly body: Buffer;
}

/** The URL by which a destination is named in messages. Its host is the name that the certificate must have. */
export function urlOf({ url, service }: Destination): URL {
  return new URL(
    url ?? `https://${service?.name}.${service?.namespace}.svc:${service?.port ?? 443}${service?.path ?? ""}`,
  );
}

/** Where to connect, and how to check who answers. Throws, naming the Service, if there is nowhere. */
export function locate(destination: Destination, context: ApiContext): Address & { tls: ConnectionOptions } {
  const { service, caBundle, insecureSkipTLSVerify, identity } = destination;
  const url = urlOf(destination);
  const name = unbracketed(url.hostname);
  // A URL stands in an object outside all namespaces, which is an administrator's.
  const named: Address = { host: name, port: Number(url.port || 443), reach: "anywhere" };
  const found = service ? addressesOf(service, context) : [named];
  if ("reason" in found) {
    const lacksEndpoints = found.reason === "EndpointsNotFound" || found.reason === "MissingEndpoints";
    const none = `no endpoints available for service "${service?.name}" in "${service?.namespace}": none is ready`;
    throw new Error(lacksEndpoints ? none : found.message);
  }
  const tls: ConnectionOptions = {
    cert: identity?.cert,
    key: identity?.key,
    ca: caBundle ? Buffer.from(caBundle, "base64").toString() : undefined,
    // Go trusts any certificate of a bundle, not only a root.
    allowPartialTrustChain: true,
    rejectUnauthorized: !insecureSkipTLSVerify,
    servername: isIP(name) ? "" : name,
    checkServerIdentity: (_host, certificate) => checkServerIdentity(name, certificate),
  };
  return { ...(found[Math.floor(Math.random() * found.length)] as Address), tls };
}

/** Keeps connections open between calls. They are shared only by calls with the same address, name, trust and identity. */
class Pool extends Agent {
  readonly #context: ApiContext;

  constructor(context: ApiContext) {
    super({ keepAlive: true, maxFreeSockets: 16, timeout: IDLE_MS });
    this.#context = context;
    context.signal.addEventListener("abort", () => this.destroy(), { once: true });
  }

  override createConnection(
    options: ClientRequestArgs,
    done?: (error: Error | null, socket: Duplex) => void,
  ): undefined {
    this.#open(options as ReturnType<typeof locate>).then(
      (socket) => done?.(null, socket),
      (error: Error) => done?.(error, undefined as never),
    );
  }

  #open({ host, port, reach, tls }: ReturnType<typeof locate>): Promise<TLSSocket> {
    return withDeadline(CONNECT_MS, this.#context.signal, this.#context, async (signal) => {
      const plain = await this.#context.dial(host, port, signal, reach);
      try {
        const socket = connect({ ...tls, socket: plain.setNoDelay() }).on("error", () => {});
        await once(socket, "secureConnect", { signal });
        return socket;
      } catch (error) {
        plain.destroy();
        throw error;
      }
    });
  }
}

const poolOf = perServer((context) => new Pool(context));

/** Unlike the model's `withDeadline`, it fails at once, whatever the step is waiting for, and in upstream's words. */
export async function withDeadline<V>(
  timeoutMs: number,
  outer: AbortSignal,
  { clock }: Pick<ApiContext, "clock">,
  step: (signal: AbortSignal) => Promise<V>,
): Promise<V> {
  outer.throwIfAborted();
  const ended = new AbortController();
  const abandon = (): void => ended.abort(new Error("context canceled"));
  const late = (): void => ended.abort(new Error(`context deadline exceeded: no answer in ${timeoutMs / 1000} s`));
  const cancel = clock.after(timeoutMs, late);
  outer.addEventListener("abort", abandon);
  try {
    return await new Promise<V>((resolve, reject) => {
      ended.signal.addEventListener("abort", () => reject(ended.signal.reason as Error));
      step(ended.signal).then(resolve, reject);
    });
  } finally {
    cancel();
    outer.removeEventListener("abort", abandon);
  }
}

/** Resolves at the start of the answer, whose body the caller must read or destroy. Only the signal limits its time. */
export function openCall(destination: Destination, outbound: Outbound, context: ApiContext): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    const { method, path, headers, body, signal } = outbound;
    const target = locate(destination, context);
    const options: RequestOptions = { ...target.tls, ...target, method, path, signal, agent: poolOf(context) };
    const outgoing = request({ ...options, headers: { ...headers, host: urlOf(destination).host } });
    let isAnswered = false;
    outgoing.on("response", (answer) => {
      isAnswered = true;
      resolve(answer);
    });
    outgoing.on("error", (error: NodeJS.ErrnoException) => {
      if (isAnswered) return;
      // The other end closed an idle connection just as it was taken up again.
      const wasStale = outgoing.reusedSocket && (error.code === "ECONNRESET" || error.code === "EPIPE");
      if (wasStale && (method === "GET" || outbound.isRepeatable)) resolve(openCall(destination, outbound, context));
      else reject(error);
    });
    outgoing.end(body);
  });
}

export async function readAnswer(answer: IncomingMessage): Promise<Answer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of answer as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > MAX_ANSWER_BYTES) throw new Error(`the answer is longer than ${MAX_ANSWER_BYTES} bytes`);
    chunks.push(chunk);
  }
  return { code: answer.statusCode ?? 0, headers: answer.headers, body: Buffer.concat(chunks) };
}

/** One whole exchange, bounded in time and size. */
export function callService(
  destination: Destination,
  outbound: Outbound & { readonly timeoutMs: number },
  context: ApiContext,
): Promise<Answer> {
  return withDeadline(outbound.timeoutMs, outbound.signal, context, async (signal) =>
    readAnswer(await openCall(destination, { ...outbound, signal }, context)),
  );
}

/** Posts an AdmissionReview or a ConversionReview and returns the parsed answer. A failure is an Error: `Post "URL": cause`. */
export async function postReview(
  destination: Destination,
  review: object,
  { timeoutMs, signal }: { readonly timeoutMs: number; readonly signal: AbortSignal },
  context: ApiContext,
): Promise<unknown> {
  const { hostname, port, pathname } = urlOf(destination);
  const path = `${pathname}?timeout=${Math.ceil(timeoutMs / 1000)}s`;
  const headers = {
    "content-type": "application/json",
    accept: "application/json, */*",
    "user-agent": "kube-apiserver-admission",
  };
  try {
    const outbound = {
      method: "POST",
      path,
      headers,
      body: JSON.stringify(review),
      isRepeatable: true,
      timeoutMs,
      signal,
    };
    const { code, body } = await callService(destination, outbound, context);
    if (code < 200 || code > 206)
      throw new Error(`the server answered ${code}: ${body.toString("utf8", 0, 512).trim()}`);
    return JSON.parse(body.toString());
  } catch (error) {
    const problem = error instanceof SyntaxError ? `the answer is not JSON: ${error.message}` : messageOf(error);
    throw new Error(`Post "https://${hostname}:${port || 443}${path}": ${problem}`, { cause: error });
  }
}
