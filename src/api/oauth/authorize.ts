// /oauth/authorize: finds out who the user is, and whether they agree, and then redirects with a code or a token.
import type { User } from "../../model/generated/openshift-user-v1.ts";
import { FULL_SCOPE } from "../auth/scopes.ts";
import { type ApiResponse, header } from "../exchange.ts";
import { type Client, findClient, redirectOf, requireScopes } from "./clients.ts";
import { OAuthError } from "./errors.ts";
import { approve, type Grant, hasApproved, issueAccessToken, issueCode } from "./grants.ts";
import { logIn } from "./login.ts";
import { approvalPage, loginPage } from "./pages.ts";
import { basicCredentials, NO_STORE, redirect, provenUser, requireOwnForm, type Visit } from "./visit.ts";

export async function authorize(visit: Visit): Promise<ApiResponse> {
  const { request, context, origin } = visit;
  const { query } = request;
  // Until the client and its URI are known to be good, an error is shown here and not sent there.
  const client = findClient(query.get("client_id") ?? "", context);
  const target = redirectOf(client, query.get("redirect_uri"), origin);
  if (request.method === "POST") requireOwnForm(visit);
  const isImplicit = query.get("response_type") === "token";
  const answer = (fields: object): ApiResponse => {
    const url = new URL(target);
    const parameters = isImplicit ? new URLSearchParams() : url.searchParams;
    for (const [name, value] of Object.entries(fields)) parameters.set(name, String(value));
    if (query.has("state")) parameters.set("state", query.get("state") ?? "");
    if (isImplicit) url.hash = parameters.toString();
    return redirect(url.href);
  };

  try {
    const asked = readRequest(query, client);
    const user = await identify(visit, client);
    if ("type" in user) return user;
    const question = await seekApproval(visit, user, client, asked.scopes, target);
    if (question) return question;
    const { name: userName, uid: userUID } = user.metadata;
    const grant = { ...asked, clientName: client.metadata.name, redirectURI: target.href, userName, userUID };
    return answer(
      isImplicit ? await issueAccessToken(grant, client, context) : { code: await issueCode(grant, context) },
    );
  } catch (error) {
    if (error instanceof OAuthError) return answer(error.fields);
    throw error;
  }
}

function readRequest(query: URLSearchParams, client: Client): Grant & { scopes: string[] } {
  if (!["code", "token"].includes(query.get("response_type") ?? ""))
    throw new OAuthError("unsupported_response_type", "The response_type must be code or token.");
  const scopes = [...new Set(query.get("scope")?.match(/\S+/g) ?? [FULL_SCOPE])];
  requireScopes(client, scopes);
  const codeChallenge = query.get("code_challenge");
  if (!codeChallenge) return { scopes };
  const codeChallengeMethod = query.get("code_challenge_method") || "plain";
  if (!["plain", "S256"].includes(codeChallengeMethod))
    throw new OAuthError("invalid_request", "The code_challenge_method must be S256 or plain.");
  if (!/^[\w.~-]{43,128}$/.test(codeChallenge))
    throw new OAuthError("invalid_request", "The code_challenge must be 43 to 128 letters, digits or any of -._~");
  return { scopes, codeChallenge, codeChallengeMethod };
}

/** The user, or the answer that asks who they are. */
async function identify(visit: Visit, client: Client): Promise<User | ApiResponse> {
  const { request, context, form } = visit;
  if (client.respondWithChallenges && request.method === "GET") {
    // A page cannot make a browser send this header to another origin, so it cannot use a password that is cached there.
    if (!header(request, "x-csrf-token"))
      return unauthorized("A non-empty X-CSRF-Token header is required to receive basic-auth challenges", {});
    const sent = basicCredentials(visit);
    const user = sent && (await logIn(sent.name, sent.password, request, context));
    return (
      user ??
      unauthorized("A user name and its password are required", { "www-authenticate": 'Basic realm="openshift"' })
    );
  }
  if (!form.has("username")) return provenUser(visit) ?? loginPage(visit);
  const user = await logIn(form.get("username") ?? "", form.get("password") ?? "", request, context);
  return user ?? loginPage(visit, "The user name or the password is wrong.");
}

function unauthorized(message: string, headers: Record<string, string>): ApiResponse {
  return {
    type: "bytes",
    code: 401,
    body: `${message}\n`,
    headers: { ...NO_STORE, "content-type": "text/plain", ...headers },
  };
}

/** The page that asks, unless the client needs no approval or has it. */
async function seekApproval(
  visit: Visit,
  user: User,
  client: Client,
  scopes: string[],
  target: URL,
): Promise<ApiResponse | undefined> {
  const { form, context } = visit;
  if (form.has("deny")) throw new OAuthError("access_denied", "The user denied the request.");
  if (client.grantMethod === "auto" || hasApproved(user, client, scopes, context)) return undefined;
  if (!form.has("approve")) return approvalPage(visit, user, client.metadata.name, scopes, target);
  await approve(user, client, scopes, context);
  return undefined;
}
