// Logging in, by OAuth's code flow with PKCE. The token is kept in the origin's storage and sent only by this code. It is
// in no cookie, since a browser would send that to every port of the host, the router's included.
import { CONSOLE_CALLBACK, CONSOLE_CLIENT, CONSOLE_PATH } from "../../../model/console.ts";

const TOKEN = "underway.token";
const ATTEMPT = "underway.login";
const TOKEN_PREFIX = "sha256~";
const CLIENT = { client_id: CONSOLE_CLIENT, redirect_uri: location.origin + CONSOLE_CALLBACK };

interface Attempt {
  readonly state: string;
  readonly verifier: string;
  readonly path: string;
}

let token = localStorage.getItem(TOKEN);

// Another tab has logged out, or in as somebody else.
addEventListener("storage", () => localStorage.getItem(TOKEN) !== token && location.reload());

export function currentToken(): string {
  return token ?? "";
}

export function base64Url(bytes: Uint8Array): string {
  return btoa(String.fromCodePoint(...bytes))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
}

async function sha256(text: string): Promise<string> {
  return base64Url(new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text))));
}

/** The name of the token's OAuthAccessToken. */
export async function tokenName(): Promise<string> {
  return TOKEN_PREFIX + (await sha256(currentToken().slice(TOKEN_PREFIX.length)));
}

export function forgetToken(): void {
  localStorage.removeItem(TOKEN);
}

/** Leaves for the login page, to come back to the path. */
export async function beginLogin(path: string = location.pathname): Promise<void> {
  const random = (): string => base64Url(crypto.getRandomValues(new Uint8Array(32)));
  const attempt: Attempt = { state: random(), verifier: random(), path };
  sessionStorage.setItem(ATTEMPT, JSON.stringify(attempt));
  const query = new URLSearchParams({
    ...CLIENT,
    response_type: "code",
    state: attempt.state,
    code_challenge: await sha256(attempt.verifier),
    code_challenge_method: "S256",
  });
  location.replace(`/oauth/authorize?${query}`);
}

/** Resolves to the path to show, or to undefined if nobody is logged in. */
export async function resumeLogin(): Promise<string | undefined> {
  if (location.pathname !== CONSOLE_CALLBACK) return token ? location.pathname : undefined;
  const answer = new URLSearchParams(location.search);
  const attempt = JSON.parse(sessionStorage.getItem(ATTEMPT) ?? "null") as Attempt | null;
  sessionStorage.removeItem(ATTEMPT);
  history.replaceState(null, "", `${CONSOLE_PATH}/`);
  if (!attempt || answer.get("state") !== attempt.state) throw new Error("This login was not begun in this tab.");
  const code = answer.get("code");
  if (!code) throw new Error(answer.get("error_description") ?? "The login was refused.");

  const form = { ...CLIENT, grant_type: "authorization_code", code, code_verifier: attempt.verifier };
  const response = await fetch("/oauth/token", { method: "POST", body: new URLSearchParams(form) });
  const granted = (await response.json()) as { access_token?: string; error_description?: string };
  if (!granted.access_token) throw new Error(granted.error_description ?? "The login was refused.");
  token = granted.access_token;
  localStorage.setItem(TOKEN, token);
  return attempt.path;
}
