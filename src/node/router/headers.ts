// The headers that pass through the router, in each direction. Names are in lower case. Pure.
import type { RouteHTTPHeader } from "../../model/generated/openshift-route-v1.ts";
import { setOwn } from "../../model/json.ts";
import { type HeaderPiece, parseHeaderValue, type RouteOptions } from "../../model/route-options.ts";

export type Headers = Record<string, string | string[] | undefined>;

export interface HeaderAction {
  readonly name: string;
  /** Absent: the header is deleted. */
  readonly pieces?: readonly HeaderPiece[];
}

/** Those that concern one connection. `proxy` is dropped because CGI programs take it for HTTP_PROXY. */
const NOT_PASSED = new Set(
  "connection keep-alive proxy-connection te trailer transfer-encoding upgrade expect http2-settings proxy".split(" "),
);

export function endToEnd(headers: Headers): Headers {
  const passed: Headers = {};
  for (const name in headers) if (!NOT_PASSED.has(name) && !name.startsWith(":")) setOwn(passed, name, headers[name]);
  const { connection } = headers;
  if (connection === undefined || connection === "keep-alive") return passed;
  for (const name of String(connection).toLowerCase().split(",")) delete passed[name.trim()];
  return passed;
}

/** Node's HTTP/2 refuses to send some headers twice, and applications do repeat them. */
export function joinRepeated(headers: Headers): void {
  for (const name in headers) {
    const value = headers[name];
    if (Array.isArray(value) && name !== "set-cookie") headers[name] = [...new Set(value)].join(", ");
  }
}

export interface Origin {
  readonly client: string;
  readonly host: string;
  readonly port: string;
  readonly scheme: string;
  readonly isHttp2: boolean;
}

export function addForwarded(headers: Headers, origin: Origin, policy: RouteOptions["forwarded"]): void {
  if (policy === "never") return;
  const { client, host, port, scheme, isHttp2 } = origin;
  const add = (name: string, value: string): void => {
    const sent = headers[name];
    if (sent === undefined || policy === "replace") headers[name] = value;
    else if (policy === "append") headers[name] = [sent, value].flat();
  };
  const quoted = (text: string): string => (/^[\w.-]+$/.test(text) ? text : JSON.stringify(text));
  add("x-forwarded-for", client);
  add("x-forwarded-host", host);
  add("x-forwarded-port", port);
  add("x-forwarded-proto", scheme);
  if (isHttp2) add("x-forwarded-proto-version", "h2");
  add("forwarded", `for=${client.includes(":") ? `"[${client}]"` : client};host=${quoted(host)};proto=${scheme}`);
}

export function headerActionsOf(headers: readonly RouteHTTPHeader[] = [], side: "req" | "res"): HeaderAction[] {
  return headers.map(({ name, action }) => ({
    name: name.toLowerCase(),
    pieces: action.set && parseHeaderValue(action.set.value, side),
  }));
}

export function applyActions(headers: Headers, actions: readonly HeaderAction[]): void {
  for (const { name, pieces } of actions) {
    if (pieces) setOwn<Headers[string]>(headers, name, pieces.map((piece) => textOf(piece, headers)).join(""));
    else delete headers[name];
  }
}

function textOf(piece: HeaderPiece, headers: Headers): string {
  if (typeof piece === "string") return piece;
  const sample = piece.header && Object.hasOwn(headers, piece.header) ? [headers[piece.header]].flat().at(-1) : "";
  const text = piece.converters.reduce(
    (value, converter) =>
      converter === "lower" ? value.toLowerCase() : Buffer.from(value, "latin1").toString("base64"),
    sample ?? "",
  );
  return piece.isQuoted ? `"${text}"` : text;
}

/** The request's target, with the Route's path replaced. One slash stays where the two parts meet. */
export function rewritten(url: string, routePath: string, target: string): string {
  const rest = url.slice(routePath.length);
  return target.endsWith("/") && rest.startsWith("/") ? target + rest.slice(1) : target + rest;
}
