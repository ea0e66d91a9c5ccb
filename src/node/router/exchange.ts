// One request on its way to an endpoint, and the answer on its way back.
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { Dispatcher } from "undici";
import { responseHead } from "../../client/sockets.ts";
import { hasCode } from "../../linux/libc.ts";
import { applyActions, endToEnd, joinRepeated, type Headers } from "./headers.ts";
import { refuse, type Request, type Response, splice } from "./replies.ts";
import type { Endpoint, Site } from "./site.ts";

type Control = Dispatcher.DispatchController;

const REPEATABLE = new Set(["GET", "HEAD", "OPTIONS"]);

export interface Forwarding {
  readonly site: Site;
  readonly request: Request;
  readonly response: Response;
  readonly client: string;
  readonly path: string;
  readonly headers: Headers;
  readonly hasBody: boolean;
  /** The endpoint that the client's cookie names. */
  readonly sticky: Endpoint | undefined;
  readonly hsts: string | undefined;
  /** The client's connection, if it asks to upgrade. */
  readonly upgrading: Socket | undefined;
}

export class Exchange implements Dispatcher.DispatchHandler {
  readonly #forwarding: Forwarding;
  readonly #tried: Endpoint[] = [];
  #endpoint: Endpoint;
  /** Set once there is a connection, and so once the endpoint may have seen the request. */
  #control: Control | undefined;
  #isOver = false;
  #wasRepeated = false;
  #followsDrain = false;

  constructor(forwarding: Forwarding, endpoint: Endpoint) {
    this.#forwarding = forwarding;
    this.#endpoint = endpoint;
    forwarding.response.on("close", () => this.#abandon());
  }

  send(): void {
    const { site, request, path, headers, hasBody, upgrading } = this.#forwarding;
    const options = {
      method: request.method ?? "GET",
      path,
      headers,
      // An iterator is left unread by a connection that fails, where a stream would be destroyed.
      body: hasBody ? (request.iterator({ destroyOnReturn: false }) as unknown as Request) : null,
      upgrade: upgrading && request.headers.upgrade,
      servername: this.#endpoint.servername,
    };
    this.#control = undefined;
    this.#endpoint.active++;
    site.poolOf(this.#endpoint).dispatch(options, this);
  }

  onRequestStart(control: Control): void {
    this.#control = control;
    if (this.#isOver) control.abort(new Error("the client has left"));
  }

  onRequestUpgrade(_control: Control, status: number, headers: Headers, socket: Duplex): void {
    const { site, upgrading } = this.#forwarding;
    this.#isOver = true;
    socket.on("error", () => {}).on("close", () => this.#endpoint.active--);
    if (!upgrading) return void socket.destroy();
    upgrading.write(
      responseHead(status, { ...this.#forClient(headers), connection: "upgrade", upgrade: headers["upgrade"] }),
    );
    splice(upgrading, socket as Socket, site.options.tunnelTimeoutMs);
  }

  onResponseStart(_control: Control, status: number, headers: Headers): void {
    if (status < 200) return;
    const { response } = this.#forwarding;
    response.writeHead(status, this.#forClient(headers));
    // The head of a stream of events must not wait for the first of them.
    if (headers["content-length"] === undefined) response.flushHeaders?.();
  }

  onResponseData(control: Control, chunk: Buffer): void {
    const { response } = this.#forwarding;
    if (response.write(chunk)) return;
    control.pause();
    if (!this.#followsDrain) response.on("drain", () => control.resume());
    this.#followsDrain = true;
  }

  onResponseEnd(): void {
    this.#isOver = true;
    this.#endpoint.active--;
    this.#forwarding.response.end("");
    this.#discardBody();
  }

  onResponseError(_control: Control, error: Error): void {
    const { response } = this.#forwarding;
    this.#endpoint.active--;
    if (this.#isOver || (!response.headersSent && this.#tryAgain(error))) return;
    this.#isOver = true;
    // A broken connection is the only way left to say that the answer is not whole.
    if (response.headersSent) return void response.destroy(error);
    refuse(response, ...explain(error, this.#control !== undefined));
    this.#discardBody();
  }

  #tryAgain(error: Error): boolean {
    const { site, request, client, hasBody } = this.#forwarding;
    if (hasCode(error, "UND_ERR_INVALID_ARG")) return false;
    if (this.#control) {
      // The endpoint may have closed an idle connection just as it was used again.
      const isHarmless = !hasBody && REPEATABLE.has(request.method ?? "") && !this.#wasRepeated;
      if (!isHarmless || !hasCode(error, "UND_ERR_SOCKET", "ECONNRESET", "EPIPE")) return false;
      this.#wasRepeated = true;
    } else {
      site.suspect(this.#endpoint);
      this.#tried.push(this.#endpoint);
      const next = site.choose(client, this.#tried);
      if (!next) return false;
      this.#endpoint = next;
    }
    // The pool is still putting the failed connection away.
    queueMicrotask(() => this.send());
    return true;
  }

  #abandon(): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#control?.abort(new Error("the client has left"));
  }

  /** What the endpoint did not read would otherwise block the client's connection. */
  #discardBody(): void {
    if (this.#forwarding.hasBody) this.#forwarding.request.resume();
  }

  #forClient(received: Headers): Headers {
    const { site, sticky, hsts } = this.#forwarding;
    const headers = endToEnd(received);
    if (site.options.hasCookie && sticky !== this.#endpoint) {
      headers["set-cookie"] = [headers["set-cookie"] ?? [], site.cookieFor(this.#endpoint)].flat();
      // A shared cache must not hand one client's cookie to all.
      const caching = headers["cache-control"];
      headers["cache-control"] = caching ? `${String(caching)}, private` : "private";
    }
    if (hsts) headers["strict-transport-security"] = hsts;
    applyActions(headers, site.responseActions);
    if ("stream" in this.#forwarding.request) joinRepeated(headers);
    return headers;
  }
}

function explain(error: Error, wasConnected: boolean): [status: number, why: string] {
  const code = "code" in error ? String(error.code) : "";
  if (code === "UND_ERR_INVALID_ARG") return [400, "The request is not well formed."];
  if (code === "UND_ERR_HEADERS_TIMEOUT") return [504, "The application did not answer within the Route's timeout."];
  if (wasConnected) return [502, "The application closed the connection, or its answer was not HTTP."];
  if (code === "ECONNREFUSED") return [503, "The Route's endpoints refuse connections at the target port."];
  if (/CERT|SIGNATURE|ISSUER/.test(code)) return [503, "The router does not trust the application's certificate."];
  if (/SSL|TLS|EPROTO/.test(code)) return [503, "The application does not speak TLS at the target port."];
  return [503, "The Route's endpoints cannot be reached."];
}
