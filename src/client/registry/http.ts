// One HTTP request to a registry, over a Dial: through a proxy if need be, and given up when nothing arrives.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type IncomingHttpHeaders, type IncomingMessage, request, type RequestOptions } from "node:http";
import { isIP, type Socket } from "node:net";
import { connect, createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import type { Clock } from "../../model/clock.ts";
import { type Dial, LocalAddress, withinReach } from "../../model/dial.ts";
import { unbracketed } from "../../model/ip.ts";
import { getOwn } from "../../model/json.ts";
import { messageOf } from "../../model/log.ts";
import { isAmong, isInsecure, type RegistryPolicy } from "../../model/mirrors.ts";
import type { Bytes } from "./bytes.ts";
import { allowsPlainHttp, portOf, proxyFor, type Registries } from "./registries.ts";

export const STALL_MS = 60_000;

const SYSTEM_AUTHORITIES = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

export interface Network {
  readonly dial: Dial;
  readonly clock: Clock;
  readonly environment: NodeJS.ProcessEnv;
  readonly registries: Registries;
  /** The mirrors and the trust that the cluster's API states. */
  readonly policy?: RegistryPolicy;
  /** The hosts that may be at a local address, as scopes. It holds for each redirect and token server. Absent: all. */
  readonly localHosts?: readonly string[];
  /** Is told of each connection that has been made, and again when its answer begins. */
  readonly onContact?: (url: URL, headers?: IncomingHttpHeaders) => void;
  readonly signal: AbortSignal;
}

export interface Answer {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  /** Read it to its end, or call `discard`. */
  readonly body: Bytes;
  discard(): void;
}

/** The server answered a TLS greeting in plain text. */
export class NotTls extends Error {}

export function mayBePlainHttp(url: URL, { registries, policy }: Network): boolean {
  return allowsPlainHttp(registries, url) || (!!policy && isInsecure(policy, url.host));
}

export async function get(url: URL, headers: Record<string, string>, network: Network): Promise<Answer> {
  if (url.protocol !== "https:" && !(url.protocol === "http:" && mayBePlainHttp(url, network))) {
    throw new Error(`refusing to use ${url.protocol}//${url.host}, which registries.yaml does not list with plainHttp`);
  }
  const exchange = new Exchange(url, network);
  const response = await exchange.guard(exchange.send(headers));
  network.onContact?.(url, response.headers);
  async function* body(): Bytes {
    const pieces: AsyncIterator<Buffer> = response[Symbol.asyncIterator]();
    try {
      for (let next; !(next = await exchange.guard(pieces.next())).done;) yield next.value;
    } finally {
      exchange.close();
    }
  }
  return { status: response.statusCode ?? 0, headers: response.headers, body: body(), discard: () => exchange.close() };
}

/** One connection, for one request. */
class Exchange {
  readonly #url: URL;
  readonly #network: Network;
  readonly #proxy: URL | undefined;
  readonly #closing = new AbortController();
  readonly #sockets: Socket[] = [];
  readonly #cancel = (): void => this.close(this.#network.signal.reason);
  #interrupt?: (reason: unknown) => void;

  constructor(url: URL, network: Network) {
    network.signal.throwIfAborted();
    this.#url = url;
    this.#network = network;
    this.#proxy = proxyFor(url, network.environment);
    network.signal.addEventListener("abort", this.#cancel);
  }

  close(reason?: unknown): void {
    this.#network.signal.removeEventListener("abort", this.#cancel);
    this.#interrupt?.(reason);
    this.#closing.abort(reason);
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Time counts only while the other side is awaited, so a slow disk is no stall. */
  async guard<T>(step: Promise<T>): Promise<T> {
    const stalled = (): void => this.close(new Error(`nothing arrived for ${STALL_MS / 1000} s`));
    const cancel = this.#network.clock.after(STALL_MS, stalled);
    try {
      return await new Promise<T>((resolve, reject) => {
        this.#interrupt = reject;
        if (this.#closing.signal.aborted) reject(this.#closing.signal.reason);
        step.then(resolve, reject);
      });
    } catch (error) {
      this.close();
      this.#network.signal.throwIfAborted();
      throw explain(error, this.#proxy ? `${this.#url.host} through the proxy ${this.#proxy.host}` : this.#url.host);
    } finally {
      cancel();
    }
  }

  async send(given: Record<string, string>): Promise<IncomingMessage> {
    const [url, proxy] = [this.#url, this.#proxy];
    const headers = { ...given, host: url.host, "user-agent": "underway" };
    const path = url.pathname + url.search;
    const first = proxy ?? url;
    const { dial, localHosts } = this.#network;
    const reach = !localHosts || isAmong(localHosts, url.host) ? "anywhere" : "outward";
    // The proxy is the administrator's, and looks names up itself.
    if (proxy) withinReach(reach, [hostOf(url)]);
    const plain = await dial(hostOf(first), portOf(first), this.#closing.signal, proxy ? "anywhere" : reach);
    this.#network.onContact?.(url);
    let socket = await this.#secure(this.#keep(plain), first);
    if (proxy && url.protocol === "http:") {
      return ask(socket, { path: url.origin + path, headers: { ...headers, ...proxyAuthorization(proxy) } });
    }
    if (proxy) {
      const target = `${url.hostname}:${portOf(url)}`;
      const tunnel = await ask(socket, {
        method: "CONNECT",
        path: target,
        headers: { host: target, ...proxyAuthorization(proxy) },
      });
      if (tunnel.statusCode !== 200) throw new Error(`the proxy answered ${tunnel.statusCode} ${tunnel.statusMessage}`);
      socket = await this.#secure(socket, url);
    }
    return ask(socket, { path, headers });
  }

  #keep<S extends Socket>(socket: S): S {
    // Whoever is reading hears of an error. Between steps nobody is, and the next one finds the socket closed.
    this.#sockets.push(socket.on("error", () => {}));
    if (this.#closing.signal.aborted) socket.destroy();
    return socket;
  }

  async #secure(socket: Socket, url: URL): Promise<Socket> {
    if (url.protocol !== "https:") return socket;
    const host = hostOf(url);
    const { registries, policy } = this.#network;
    const authorities = [registries.get(url.host)?.ca, getOwn(policy?.authorities, url.host)];
    const secureContext = trusting(authorities.filter(Boolean).join("\n"));
    const rejectUnauthorized = !policy || !isInsecure(policy, url.host);
    const secured = this.#keep(
      connect({ socket, host, servername: isIP(host) ? undefined : host, secureContext, rejectUnauthorized }),
    );
    await once(secured, "secureConnect");
    return secured;
  }
}

function hostOf(url: URL): string {
  return unbracketed(url.hostname);
}

function ask(socket: Socket, options: RequestOptions): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    request({ ...options, createConnection: () => socket }, resolve)
      .on("connect", resolve)
      .on("error", reject)
      .end();
  });
}

export function basicAuthorization(username: string, password: string): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
}

function proxyAuthorization({ username, password }: URL): Record<string, string> {
  if (!username) return {};
  return { "proxy-authorization": basicAuthorization(decodeURIComponent(username), decodeURIComponent(password)) };
}

/** Parsing some hundred authorities takes tens of milliseconds, so it is done once for each private CA. */
const contexts = new Map<string, SecureContext>();

function trusting(ca = ""): SecureContext {
  let context = contexts.get(ca);
  if (!context) {
    const files = [...SYSTEM_AUTHORITIES, process.env.NODE_EXTRA_CA_CERTS ?? ""].flatMap(readIfPresent);
    context = createSecureContext({ ca: [...rootCertificates, ...files, ca].filter(Boolean) });
    contexts.set(ca, context);
  }
  return context;
}

function readIfPresent(file: string): string[] {
  try {
    return [readFileSync(file, "utf8")];
  } catch {
    return [];
  }
}

const CAUSES: readonly (readonly [RegExp, string])[] = [
  [/^ENOTFOUND$/, "no such host"],
  [/^EAI_AGAIN$/, "its name cannot be looked up, because no name server answers"],
  [/^ECONNREFUSED$/, "connection refused"],
  [/^E(NET|HOST)UNREACH$/, "there is no route to it"],
  [/^ECONNRESET$/, "the connection was cut"],
  [/SELF_SIGNED|UNABLE_TO_(GET|VERIFY)/, "certificate signed by unknown authority: give its caFile in registries.yaml"],
];

function explain(cause: unknown, peer: string): Error {
  const code = (cause as NodeJS.ErrnoException | undefined)?.code ?? "";
  if (/wrong version number|packet length too long/.test(messageOf(cause))) {
    return new NotTls(`${peer} speaks plain HTTP: to allow that, list it with plainHttp in registries.yaml`, { cause });
  }
  if (cause instanceof LocalAddress) {
    const remedy = "an administrator can list the host in registries.yaml, or among the cluster's insecure registries";
    return new Error(`cannot read from ${peer}: ${cause.message}: ${remedy}`, { cause });
  }
  const known = CAUSES.find(([pattern]) => pattern.test(code))?.[1];
  return new Error(`cannot read from ${peer}: ${known ?? messageOf(cause)}`, { cause });
}
