// Codes, tokens and approvals: what a user has granted to a client.
import { createHash } from "node:crypto";
import {
  OAuthAccessToken,
  OAuthAuthorizeToken,
  OAuthClientAuthorization,
} from "../../model/generated/openshift-oauth-v1.ts";
import type { User } from "../../model/generated/openshift-user-v1.ts";
import { isStatus } from "../../model/status.ts";
import { expiryMsOf, newToken, TOKEN_PREFIX, tokenName } from "../auth/access-tokens.ts";
import { isSameSecret } from "../auth/same-secret.ts";
import type { ApiContext } from "../context.ts";
import { ensure } from "../ensure.ts";
import type { Client } from "./clients.ts";
import { OAuthError } from "./errors.ts";

const CODE_SECONDS = 300;
const TOKEN_SECONDS = 86_400;

export type Grant = Omit<OAuthAuthorizeToken, "kind" | "apiVersion" | "metadata" | "expiresIn">;

export async function issueCode(grant: Grant, { client }: ApiContext): Promise<string> {
  const code = newToken();
  await client.create(OAuthAuthorizeToken, { ...grant, metadata: { name: tokenName(code) }, expiresIn: CODE_SECONDS });
  return code;
}

export interface TokenAnswer {
  readonly access_token: string;
  readonly token_type: "Bearer";
  readonly expires_in?: number;
  readonly scope: string;
}

export async function issueAccessToken(grant: Grant, client: Client, context: ApiContext): Promise<TokenAnswer> {
  const { clientName, scopes = [], redirectURI, userName, userUID } = grant;
  const token = newToken();
  const expiresIn = client.accessTokenMaxAgeSeconds ?? TOKEN_SECONDS;
  const metadata = { name: tokenName(token) };
  await context.client.create(OAuthAccessToken, {
    metadata,
    clientName,
    expiresIn,
    scopes,
    redirectURI,
    userName,
    userUID,
  });
  return {
    access_token: token,
    token_type: "Bearer",
    ...(expiresIn > 0 && { expires_in: expiresIn }),
    scope: scopes.join(" "),
  };
}

/** Uses up a code. Of two requests with the same code, only the one whose deletion succeeds gets the grant. */
export async function redeemCode(code: string, client: Client, context: ApiContext): Promise<Grant> {
  const refusal = new OAuthError("invalid_grant", "The code is unknown, used, expired or another client's.");
  const stored = code.startsWith(TOKEN_PREFIX) && context.table(OAuthAuthorizeToken).get(tokenName(code));
  if (!stored || stored.clientName !== client.metadata.name || context.clock.nowMs() >= expiryMsOf(stored))
    throw refusal;
  await context.client.delete(OAuthAuthorizeToken, stored.metadata).catch((error: unknown) => {
    throw isStatus(error, "NotFound") ? refusal : error;
  });
  return stored;
}

/** PKCE (RFC 7636). A verifier for a code that had no challenge is refused too, since someone removed the challenge. */
export function requireVerifier({ codeChallenge = "", codeChallengeMethod }: Grant, verifier: string): void {
  const derived = codeChallengeMethod === "S256" ? createHash("sha256").update(verifier).digest("base64url") : verifier;
  if (!isSameSecret(derived, codeChallenge))
    throw new OAuthError("invalid_grant", "The code_verifier does not match the code_challenge.");
}

function approvalName(user: User, client: Client): string {
  return `${user.metadata.name}:${client.metadata.name}`;
}

export function hasApproved(user: User, client: Client, scopes: readonly string[], context: ApiContext): boolean {
  const approval = context.table(OAuthClientAuthorization).get(approvalName(user, client));
  return approval?.userUID === user.metadata.uid && scopes.every((scope) => approval?.scopes?.includes(scope));
}

export async function approve(user: User, client: Client, scopes: string[], context: ApiContext): Promise<void> {
  const { name: userName, uid: userUID } = user.metadata;
  const metadata = { name: approvalName(user, client) };
  await ensure(
    OAuthClientAuthorization,
    { metadata, clientName: client.metadata.name, userName, userUID, scopes },
    context,
  );
  await context.change(OAuthClientAuthorization, metadata, (approval) => {
    // What an earlier user of the same name approved does not count.
    const earlier = approval.userUID === userUID ? (approval.scopes ?? []) : [];
    Object.assign(approval, { userUID, scopes: [...new Set([...earlier, ...scopes])] });
  });
}
