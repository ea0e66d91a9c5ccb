// The HTTP proxy behind the `proxy` subresources. It serves a backend below a prefix, so it mends the backend's links.
import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { Readable, Transform } from "node:stream";
import { createGunzip } from "node:zlib";
import { ANONYMOUS } from "../auth/identities.ts";
import type { Connection } from "../exchange.ts";
import type { Call } from "../kind.ts";
import type { Backend } from "./backend.ts";
import { authorityOf, endToEnd, relayAnswer, relayUpgrade, send } from "./relay.ts";

/** A tag longer than this is passed on as it is. */
const MAX_TAG_BYTES = 64 * 1024;
const LINK = /(\s(?:action|background|cite|data|formaction|href|poster|src)\s*=\s*["']?)([^\s"'>]+)/gi;

/** Such a page runs, but in an origin of its own. */
const SANDBOX = "sandbox allow-downloads allow-forms allow-modals allow-popups allow-scripts";

/** `prefix` is the request's path up to and including `/proxy`. */
export async function forward(client: Connection, backend: Backend, prefix: string, call: Call): Promise<void> {
  const { method, path } = call.request;
  const search = /\?.*/.exec(client.request.url ?? "")?.[0] ?? "";
  const rest = path.slice(prefix.length);
  const target = (rest || "/") + search;
  if (client.upgrade) {
    const refusal = await relayUpgrade(client, backend, target, call);
    return refusal && relayAnswer(client, refusal.statusCode ?? 502, endToEnd(refusal.headers), [refusal]);
  }
  // Without the slash, a browser would resolve the page's relative links outside the prefix.
  if (rest === "" && (method === "GET" || method === "HEAD")) {
    return relayAnswer(client, 301, { location: `${prefix}/${search}` }, [Readable.from([])]);
  }
  const headers = forwardedHeaders(client.request, path);
  const { answer, upgraded } = await send(backend, { method, path: target, headers, body: client.request }, call);
  upgraded?.destroy();
  if (call.request.user.name === ANONYMOUS.name) confine(answer);
  await relayMended(client, answer, (link) => withPrefix(link, prefix, backend));
}

/**
 * A browser that follows a link sends no token, so this is how a workload's page would come to share an origin with the
 * console and the login page. Any project's administrator can open its proxy to everybody.
 */
function confine({ headers }: IncomingMessage): void {
  // A comma parts policies, and a browser enforces each.
  headers["content-security-policy"] = [SANDBOX, headers["content-security-policy"] ?? []].flat().join(", ");
  for (const name of ["alt-svc", "clear-site-data", "service-worker-allowed", "set-cookie"]) delete headers[name];
}

function forwardedHeaders(request: Connection["request"], path: string): OutgoingHttpHeaders {
  const { headers, socket } = request;
  const hasBody = "stream" in request ? !request.stream.endAfterHeaders : "transfer-encoding" in headers;
  return {
    ...endToEnd(headers),
    ...(hasBody && !("content-length" in headers) && { "transfer-encoding": "chunked" }),
    "x-forwarded-for": [headers["x-forwarded-for"] ?? [], socket.remoteAddress ?? []].flat().join(", "),
    "x-forwarded-uri": path,
  };
}

function relayMended(client: Connection, answer: IncomingMessage, mend: (link: string) => string): Promise<void> {
  const { location, "content-type": type, "content-encoding": encoding } = answer.headers;
  const code = answer.statusCode ?? 502;
  const headers = { ...endToEnd(answer.headers), ...(location && { location: mend(location) }) };
  const hasPage = type?.startsWith("text/html") && client.request.method !== "HEAD" && ![204, 206, 304].includes(code);
  if (!hasPage || (encoding && encoding !== "gzip")) return relayAnswer(client, code, headers, [answer]);
  const { "content-length": _length, "content-encoding": _encoding, ...rest } = headers as OutgoingHttpHeaders;
  return relayAnswer(client, code, rest, [answer, ...(encoding ? [createGunzip()] : []), mendLinks(mend)]);
}

/** Leaves alone a link that is relative, leads elsewhere, or has the prefix already. */
function withPrefix(link: string, prefix: string, backend: Backend): string {
  const [, authority, path = ""] = /^(?:(?:https?:)?\/\/([^/?#]*))?(.*)$/is.exec(link) ?? [];
  const isOwn =
    authority === undefined ? path.startsWith("/") : [backend.host, authorityOf(backend)].includes(authority);
  return isOwn && !path.startsWith(prefix) ? prefix + (path.startsWith("/") ? path : `/${path}`) : link;
}

function mendLinks(mend: (link: string) => string): Transform {
  let unfinished = "";
  const mendTag = (tag: string): string => tag.replace(LINK, (_all, name: string, link: string) => name + mend(link));
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      const html = unfinished + chunk.toString("latin1");
      const open = html.lastIndexOf("<");
      const end = open > html.lastIndexOf(">") && html.length - open < MAX_TAG_BYTES ? open : html.length;
      unfinished = html.slice(end);
      done(null, Buffer.from(html.slice(0, end).replace(/<[a-z][^<>]*>/gi, mendTag), "latin1"));
    },
    flush: (done) => done(null, Buffer.from(unfinished, "latin1")),
  });
}
