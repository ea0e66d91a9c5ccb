// One request to the OAuth server, and the cookies by which it knows a browser.
import { createHmac, randomBytes } from "node:crypto";
import { User } from "../../model/generated/openshift-user-v1.ts";
import type { ApiContext } from "../context.ts";
import { type ApiRequest, type ApiResponse, header } from "../exchange.ts";
import { OAuthError } from "./errors.ts";
import { isSameSecret } from "./htpasswd.ts";

const SESSION_COOKIE = "__Host-underway-session";
const CSRF_COOKIE = "__Host-underway-csrf";
/** A session only has to last from the login page to the approval. */
const SESSION_SECONDS = 300;

export const NO_STORE = { "cache-control": "no-store", pragma: "no-cache" };

export interface Visit {
  readonly request: ApiRequest;
  readonly context: ApiContext;
  /** This server, by the name that the client used. */
  readonly origin: string;
  /** Empty unless the request is a POST. */
  readonly form: URLSearchParams;
}

export async function visitOf(request: ApiRequest, context: ApiContext): Promise<Visit> {
  const host = header(request, ":authority") ?? header(request, "host") ?? "";
  const body = request.method === "POST" ? await request.body() : undefined;
  const form = new URLSearchParams(body && "bytes" in body ? body.bytes.toString() : "");
  return { request, context, form, origin: URL.parse(`https://${host}`)?.origin ?? context.settings.publishedUrl };
}

export function basicCredentials({ request }: Visit): { name: string; password: string } | undefined {
  const encoded = /^basic +(\S+)/i.exec(header(request, "authorization") ?? "")?.[1];
  if (!encoded) return undefined;
  const [name = "", password = ""] = Buffer.from(encoded, "base64").toString().split(/:(.*)/s);
  return { name, password };
}

export function redirect(location: string, headers: Record<string, string> = {}): ApiResponse {
  return { type: "bytes", code: 302, body: "", headers: { ...NO_STORE, ...headers, location } };
}

function cookieOf({ request }: Visit, name: string): string | undefined {
  const pairs = (header(request, "cookie") ?? "").split(";").map((pair) => pair.trim());
  return pairs.find((pair) => pair.startsWith(`${name}=`))?.slice(name.length + 1);
}

function setCookie(name: string, value: string): { "set-cookie": string } {
  return { "set-cookie": `${name}=${value}; Path=/; Secure; HttpOnly; SameSite=Lax` };
}

/** Every server of a cluster has the same key, so a browser may meet any of them. */
function signature({ context }: Visit, purpose: string, text: string): string {
  return createHmac("sha256", context.settings.serviceAccountKey).update(`${purpose} ${text}`).digest("base64url");
}

export function sessionHeaders(visit: Visit, { metadata }: User): Record<string, string> {
  const endsAtMs = visit.context.clock.nowMs() + SESSION_SECONDS * 1000;
  const payload = Buffer.from(JSON.stringify([metadata.name, metadata.uid, endsAtMs])).toString("base64url");
  return setCookie(SESSION_COOKIE, `${payload}.${signature(visit, "session", payload)}`);
}

export function sessionUser(visit: Visit): User | undefined {
  const [payload = "", signed = ""] = cookieOf(visit, SESSION_COOKIE)?.split(".") ?? [];
  if (!isSameSecret(signed, signature(visit, "session", payload))) return undefined;
  const [name, uid, endsAtMs] = JSON.parse(Buffer.from(payload, "base64url").toString()) as [string, string, number];
  const user = visit.context.table(User).get(name);
  return user?.metadata.uid === uid && visit.context.clock.nowMs() < endsAtMs ? user : undefined;
}

/** The value for a form's hidden field, and the cookie that must come back with it. */
export function csrfOf(visit: Visit): { field: string; headers: Record<string, string> } {
  const held = cookieOf(visit, CSRF_COOKIE) ?? "";
  const nonce = /^[\w-]{32}$/.test(held) ? held : randomBytes(24).toString("base64url");
  return { field: signature(visit, "csrf", nonce), headers: setCookie(CSRF_COOKIE, nonce) };
}

/** Cookies are shared by all ports of a host, so the form's origin is checked as well. */
export function requireOwnForm(visit: Visit): void {
  const isFromHere = (header(visit.request, "origin") ?? visit.origin) === visit.origin;
  if (!isFromHere || !isSameSecret(visit.form.get("csrf") ?? "", csrfOf(visit).field))
    throw new OAuthError(
      "access_denied",
      "The form did not come from this server, or cookies are off; start again.",
      403,
    );
}
