// Decides what becomes of an HTTP request: a refusal, a redirect, or an exchange with an endpoint.
import type { Socket } from "node:net";
import { messageOf } from "../../model/log.ts";
import { Exchange } from "./exchange.ts";
import { addForwarded, applyActions, endToEnd, rewritten } from "./headers.ts";
import { refuse, type Request, type Response } from "./replies.ts";
import { type Door, USUAL_PORTS } from "./settings.ts";
import type { Site } from "./site.ts";
import { isUnder, type RouterFacts, type Sites } from "./sites.ts";

export interface Arrival {
  readonly request: Request;
  readonly response: Response;
  readonly door: Door;
  /** The client's connection, if it asks to upgrade. */
  readonly upgrading?: Socket;
}

interface Target {
  /** As the client wrote it, perhaps with a port. */
  readonly authority: string;
  readonly host: string;
  readonly port: string | undefined;
  readonly url: string;
}

function targetOf({ headers, url = "" }: Request): Target | undefined {
  // The absolute form, which clients send to proxies, overrides the Host header.
  const absolute = url.startsWith("/") ? undefined : /^https?:\/\/([^/?]+)\/?(.*)$/i.exec(url);
  if (absolute === null) return undefined;
  const authority = absolute?.[1] ?? String(headers[":authority"] ?? headers.host ?? "");
  const [, host, port] = /^([\w.-]+?|\[[\da-f:.]+\])\.?(?::(\d{1,5}))?$/i.exec(authority) ?? [];
  if (!host) return undefined;
  return { authority, host: host.toLowerCase(), port, url: absolute ? `/${absolute[2]}` : url };
}

function insecurePolicyOf({ termination, route }: Site): string {
  return termination ? route.spec.tls?.insecureEdgeTerminationPolicy || "None" : "Allow";
}

export function answer(arrival: Arrival, sites: Sites, facts: RouterFacts): void {
  const { request, response, door } = arrival;
  const target = targetOf(request);
  if (!target) return refuse(response, 400, "The request has no valid host and path.");
  const { host, url } = target;
  const isSecure = door.scheme === "https";
  const site = sites.find(
    host,
    (each) => isUnder(url, each.path) && (isSecure ? !!each.termination : insecurePolicyOf(each) !== "None"),
  );
  if (!site) return refuse(response, 503, whyNoRoute(target, isSecure, sites));
  const client = request.socket.remoteAddress ?? "";
  if (!site.admits(client)) return refuse(response, 403, "The Route's allowlist does not have this client's address.");
  if (!isSecure && insecurePolicyOf(site) === "Redirect") {
    const location = `https://${host}${door.httpsPort === USUAL_PORTS.https ? "" : `:${door.httpsPort}`}${url}`;
    return refuse(response, 302, "This Route is served over HTTPS.", { location });
  }
  // A browser may reuse another host's connection, whose wildcard certificate fits. This makes it open a new one.
  if (site.termination === "passthrough") return refuse(response, 421, "This host needs its own TLS server name.");

  whenServable(site, arrival.upgrading ?? response, facts, () => forward(arrival, target, site, client));
}

/** The one place where a client, of any kind of Route, can be held until a Service has an endpoint. */
export function whenServable(site: Site, client: Response | Socket, facts: RouterFacts, proceed: () => void): void {
  const held = facts.hold?.(site.route, client, site.problem === undefined);
  if (!held) return proceed();
  held
    .then((outcome) => outcome === "left" || proceed())
    .catch((error: unknown) => {
      facts.log.warn("the router dropped a client that it had held", { error: messageOf(error) });
      client.destroy();
    });
}

function whyNoRoute({ host, url }: Target, isSecure: boolean, sites: Sites): string {
  if (sites.find(host, ({ path }) => isUnder(url, path)))
    return isSecure ? "The Route has no TLS: use http://." : "The Route is served only over TLS: use https://.";
  return sites.find(host, () => true) ? "No Route of this host has this path." : "No admitted Route has this host.";
}

function forward({ request, response, door, upgrading }: Arrival, target: Target, site: Site, client: string): void {
  const sticky = site.stickyEndpoint(request.headers.cookie);
  const endpoint = sticky ?? site.choose(client, []);
  if (!endpoint) return refuse(response, 503, site.problem ?? "");

  const { scheme } = door;
  const { forwarded, rewriteTarget } = site.options;
  const isHttp2 = "stream" in request;
  const headers = endToEnd(request.headers);
  headers["host"] = target.authority;
  const port = target.port ?? String(USUAL_PORTS[scheme]);
  addForwarded(headers, { client, host: target.authority, port, scheme, isHttp2 }, forwarded);
  applyActions(headers, site.requestActions);

  const length = request.headers["content-length"];
  const isOpenEnded = isHttp2 ? !request.stream.endAfterHeaders : "transfer-encoding" in request.headers;
  const hasBody = !upgrading && (length === undefined ? isOpenEnded : length !== "0");
  if (!hasBody) delete headers["content-length"];
  const path = rewriteTarget ? rewritten(target.url, site.path, rewriteTarget) : target.url;
  const hsts = scheme === "https" ? site.options.hsts : undefined;
  new Exchange({ site, request, response, client, path, headers, hasBody, sticky, hsts, upgrading }, endpoint).send();
}
