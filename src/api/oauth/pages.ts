// The pages that a browser sees. They have no script, and load nothing.
import { createHash } from "node:crypto";
import type { User } from "../../model/generated/openshift-user-v1.ts";
import { parseRoleScope, USER_SCOPES } from "../auth/scopes.ts";
import type { ApiResponse } from "../exchange.ts";
import type { OAuthError } from "./errors.ts";
import { csrfOf, loginProof, NO_STORE, type Visit } from "./visit.ts";

const STYLE = `
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
main { max-width: 26rem; margin: 12vh auto; padding: 0 1rem }
h1 { font-size: 1.5rem }
label, input { display: block; width: 100%; box-sizing: border-box }
input, button { font: inherit; padding: .5rem .75rem; margin: .25rem 0 1rem; border: 1px solid #888; border-radius: 6px }
button { cursor: pointer }
button:first-of-type { background: #1d5fbf; border-color: #1d5fbf; color: #fff }
pre { padding: .75rem; border-radius: 6px; background: #8882; white-space: pre-wrap; user-select: all }
main, pre { overflow-wrap: anywhere }
[role=alert] { padding: .5rem .75rem; border-left: 4px solid #c33; background: #c332 }
`;

// There is no form-action: browsers apply it to the redirect that follows a form, which leads to the client.
const HEADERS = {
  ...NO_STORE,
  "content-type": "text/html; charset=utf-8",
  "content-security-policy": `default-src 'none'; style-src 'sha256-${createHash("sha256").update(STYLE).digest("base64")}'; base-uri 'none'; frame-ancestors 'none'`,
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
  "x-frame-options": "DENY",
};

function escape(text: string): string {
  return text.replaceAll(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

function page(title: string, content: string, code: number = 200, headers: Record<string, string> = {}): ApiResponse {
  const body = `<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title><style>${STYLE}</style>
<main><h1>${title}</h1>${content}</main></html>
`;
  return { type: "bytes", code, body, headers: { ...HEADERS, ...headers } };
}

/** The form posts to the page's own address. */
function formPage(visit: Visit, title: string, fields: string): ApiResponse {
  const { field, headers } = csrfOf(visit);
  return page(
    title,
    `<form method="post"><input type="hidden" name="csrf" value="${field}">${fields}</form>`,
    200,
    headers,
  );
}

export function loginPage(visit: Visit, problem?: string): ApiResponse {
  return formPage(
    visit,
    "Log in to Underway",
    `${problem ? `<p role="alert">${escape(problem)}</p>` : ""}
<label>User name <input name="username" value="${escape(visit.form.get("username") ?? "")}" autocomplete="username" autocapitalize="none" required autofocus></label>
<label>Password <input name="password" type="password" autocomplete="current-password" required></label>
<button>Log in</button>`,
  );
}

function meaningOf(scope: string): string {
  const parsed = parseRoleScope(scope);
  if (!parsed) return USER_SCOPES.get(scope)?.meaning ?? scope;
  const where = parsed.namespace === "*" ? "every project" : `the project ${parsed.namespace}`;
  return `Act for you with the role ${parsed.role} in ${where}${parsed.escalates ? ", including on Secrets and roles" : ""}`;
}

export function approvalPage(
  visit: Visit,
  user: User,
  client: string,
  scopes: readonly string[],
  to: URL,
): ApiResponse {
  return formPage(
    visit,
    "Allow access?",
    `<p><b>${escape(client)}</b> asks to use your account, <b>${escape(user.metadata.name)}</b>, to:</p>
<ul>${scopes.map((scope) => `<li>${escape(meaningOf(scope))} (<code>${escape(scope)}</code>)</li>`).join("")}</ul>
<p>You will be sent to ${escape(to.href)}</p>
<input type="hidden" name="login" value="${loginProof(visit, user)}">
<button name="approve" value="true">Allow</button> <button name="deny" value="true">Deny</button>`,
  );
}

export function revealPage(visit: Visit): ApiResponse {
  return formPage(visit, "Your API token", "<p>Whoever sees it can act as you.</p><button>Display token</button>");
}

export function tokenPage({ origin }: Visit, token: string): ApiResponse {
  return page(
    "Your API token",
    `<pre>${token}</pre><p>Log in with it:</p><pre>oc login --token=${token} --server=${escape(origin)}</pre>
<p><a href="request">Request another token</a></p>`,
  );
}

export function errorPage({ error, message, httpCode }: OAuthError): ApiResponse {
  return page("That did not work", `<p role="alert">${escape(message)}</p><p><code>${error}</code></p>`, httpCode);
}
