// One request to the OAuth server, and how it knows a browser. A browser sends a cookie to every port of its host, the
// router's too, so no cookie here stands for a user: each authorization asks for the password.
import { createHmac, randomBytes } from "node:crypto";
import { User } from "../../model/generated/openshift-user-v1.ts";
import { isSameSecret } from "../auth/same-secret.ts";
import type { ApiContext } from "../context.ts";
import { type ApiRequest, type ApiResponse, header } from "../exchange.ts";
import { OAuthError } from "./errors.ts";

const CSRF_COOKIE = "__Host-underway-csrf";
/** From the login page to the approval. */
const LOGIN_SECONDS = 300;
/** Anybody may send one. */
const LARGEST_FORM_BYTES = 64 * 1024;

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
  const body = request.method === "POST" ? await request.body(LARGEST_FORM_BYTES) : undefined;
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

/** For the approval form to carry. It is good for this one request of a client. */
export function loginProof(visit: Visit, { metadata }: User): string {
  const endsAtMs = visit.context.clock.nowMs() + LOGIN_SECONDS * 1000;
  const payload = Buffer.from(JSON.stringify([metadata.name, metadata.uid, endsAtMs])).toString("base64url");
  return `${payload}.${signature(visit, "login", `${payload} ${visit.request.query}`)}`;
}

export function provenUser(visit: Visit): User | undefined {
  const [payload = "", signed = ""] = visit.form.get("login")?.split(".") ?? [];
  if (!isSameSecret(signed, signature(visit, "login", `${payload} ${visit.request.query}`))) return undefined;
  const [name, uid, endsAtMs] = JSON.parse(Buffer.from(payload, "base64url").toString()) as [string, string, number];
  const user = visit.context.table(User).get(name);
  return user?.metadata.uid === uid && visit.context.clock.nowMs() < endsAtMs ? user : undefined;
}

/** The values for a form's hidden field and for a request's `state`, and the cookie that must come back with them. */
export function csrfOf(visit: Visit): { field: string; state: string; headers: Record<string, string> } {
  const held = cookieOf(visit, CSRF_COOKIE) ?? "";
  const nonce = /^[\w-]{32}$/.test(held) ? held : randomBytes(24).toString("base64url");
  return {
    field: signature(visit, "csrf", nonce),
    state: signature(visit, "state", nonce),
    headers: setCookie(CSRF_COOKIE, nonce),
  };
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
