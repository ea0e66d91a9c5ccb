// The console's side of the server: its page, its files, and answers to `why`. It is loaded at the first request.
// Everything else that the app shows, it gets from the API with its user's token.
import { createHash, randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { extname } from "node:path";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { type ApiRequest, type ApiResponse, header, text } from "../api/exchange.ts";
import { hasCode } from "../linux/libc.ts";
import { CONSOLE_PATH } from "../model/console.ts";
import { answerWhy, type OwnApi } from "./why.ts";

export interface ConsoleSettings {
  readonly api: OwnApi;
  /** Where a browser finds Routes. */
  routerPorts(): { readonly http: number; readonly https: number };
}

const ASSETS = `${CONSOLE_PATH}/assets/`;

const TYPES: Readonly<Record<string, string>> = {
  ".css": "text/css; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".svg": "image/svg+xml",
  ".woff2": "font/woff2",
};

const ISOLATION = {
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
};

type Serve = (request: ApiRequest, settings: ConsoleSettings) => Promise<ApiResponse>;

/** One that ends in a slash serves all below it. Any other path is the app's, and gets its page. */
export const ROUTES: readonly (readonly [path: string, serve: Serve])[] = [
  [`${CONSOLE_PATH}/why`, (request, { api }) => answerWhy(request, api)],
  [ASSETS, (request) => asset(request.path.slice(ASSETS.length), request)],
];

export async function serveConsole(request: ApiRequest, settings: ConsoleSettings): Promise<ApiResponse> {
  const { method, path } = request;
  if (method !== "GET" && method !== "HEAD") return text("The console serves only GET.\n", 405);
  const [, serve] = ROUTES.find(([own]) => (own.endsWith("/") ? path.startsWith(own) : path === own)) ?? [];
  return serve ? serve(request, settings) : page(settings);
}

/** Scripts go by nonce and not by origin, since pods' own files can be fetched from this origin, through the proxy. */
function policyFor(nonce: string): string {
  return [
    "default-src 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src 'nonce-${nonce}'`,
    "connect-src 'self'",
    "font-src 'self'",
    "img-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    // The browser then refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ].join("; ");
}

function page({ routerPorts }: ConsoleSettings): ApiResponse {
  const nonce = randomBytes(18).toString("base64url");
  const { http, https } = routerPorts();
  const body = `<!doctype html>
<html lang="en" data-http-port="${http}" data-https-port="${https}">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Underway</title>
<link rel="icon" href="${ASSETS}logo.svg">
<link rel="stylesheet" nonce="${nonce}" href="${ASSETS}main.css">
<link rel="stylesheet" nonce="${nonce}" href="${ASSETS}theme.css">
<script type="module" nonce="${nonce}" src="${ASSETS}main.js"></script>
<div id="root"></div>
<noscript>The console needs JavaScript.</noscript>
</html>
`;
  const headers = {
    ...ISOLATION,
    "cache-control": "no-store",
    "content-security-policy": policyFor(nonce),
    "content-type": "text/html; charset=utf-8",
  };
  return { type: "bytes", code: 200, body, headers };
}

/** Files are read at each request, so that the server keeps none in memory. */
async function asset(name: string, request: ApiRequest): Promise<ApiResponse> {
  const type = /^[\w-]+\.\w+$/.test(name) ? TYPES[extname(name)] : undefined;
  const bytes = type && (await readAsset(name));
  if (!type || !bytes) return text("The console has no such file.\n", 404);
  const etag = `W/"${createHash("sha1").update(bytes).digest("base64url")}"`;
  const headers = { ...ISOLATION, etag, vary: "accept-encoding", "content-type": type };
  if (header(request, "if-none-match") === etag) return { type: "bytes", code: 304, body: "", headers };
  if (type.startsWith("font/") || !header(request, "accept-encoding")?.includes("gzip"))
    return { type: "bytes", code: 200, body: bytes, headers };
  const body = await promisify(gzip)(bytes, { level: 3 });
  return { type: "bytes", code: 200, body, headers: { ...headers, "content-encoding": "gzip" } };
}

function readAsset(name: string): Promise<Buffer | undefined> {
  return readFile(new URL(`console/${name}`, import.meta.url)).catch((error: unknown) => {
    if (hasCode(error, "ENOENT", "ENAMETOOLONG")) return undefined;
    throw error;
  });
}
