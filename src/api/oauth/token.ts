// /oauth/token, where a client trades a code for a token, and the pages that do the same for a person.
import type { ApiResponse } from "../exchange.ts";
import { BROWSER_CLIENT } from "../resources/openshift/oauth/client.ts";
import { findClient, isSecretOf } from "./clients.ts";
import { OAuthError } from "./errors.ts";
import { issueAccessToken, redeemCode, requireVerifier } from "./grants.ts";
import { revealPage, tokenPage } from "./pages.ts";
import { basicCredentials, csrfOf, NO_STORE, redirect, requireOwnForm, type Visit } from "./visit.ts";

export async function token(visit: Visit): Promise<ApiResponse> {
  const { form, context } = visit;
  if (form.get("grant_type") !== "authorization_code")
    throw new OAuthError("unsupported_grant_type", "The grant_type must be authorization_code.");
  const { id, secret } = clientCredentials(visit);
  const client = findClient(id, context);
  if (!isSecretOf(client, secret, context))
    throw new OAuthError("unauthorized_client", "The client's secret is wrong.");
  const grant = await redeemCode(form.get("code") ?? "", client, context);
  const redirectUri = form.get("redirect_uri");
  if (redirectUri && URL.parse(redirectUri)?.href !== grant.redirectURI)
    throw new OAuthError("invalid_grant", "The redirect_uri is not the one that the code was sent to.");
  requireVerifier(grant, form.get("code_verifier") ?? "");
  return { type: "json", code: 200, value: await issueAccessToken(grant, client, context), headers: NO_STORE };
}

/** In the form, or in the header, where RFC 6749 has both parts escaped as in a form. */
function clientCredentials(visit: Visit): { id: string; secret: string } {
  const basic = basicCredentials(visit);
  if (!basic || visit.form.has("client_secret"))
    return { id: visit.form.get("client_id") ?? "", secret: visit.form.get("client_secret") ?? "" };
  const unescape = (text: string): string => new URLSearchParams(`v=${text.replaceAll("&", "%26")}`).get("v") ?? "";
  return { id: unescape(basic.name), secret: unescape(basic.password) };
}

export function requestToken(visit: Visit): ApiResponse {
  const { state, headers } = csrfOf(visit);
  return redirect(`/oauth/authorize?client_id=${BROWSER_CLIENT}&response_type=code&state=${state}`, headers);
}

/** The token appears only after a click, so that a reload or a link preview does not use up the code. */
export async function displayToken(visit: Visit): Promise<ApiResponse> {
  const { request, context } = visit;
  const code = request.query.get("code");
  if (!code) throw new OAuthError("access_denied", "No token was granted; request one at /oauth/token/request.");
  if (request.method === "GET") return revealPage(visit);
  requireOwnForm(visit);
  // Otherwise the code may be somebody else's, planted by a link.
  if (request.query.get("state") !== csrfOf(visit).state) return requestToken(visit);
  const client = findClient(BROWSER_CLIENT, context);
  const grant = await redeemCode(code, client, context);
  return tokenPage(visit, (await issueAccessToken(grant, client, context)).access_token);
}
