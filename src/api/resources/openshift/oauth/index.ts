import { timestamp } from "../../../../model/clock.ts";
import {
  OAuthAccessToken,
  OAuthAuthorizeToken,
  UserOAuthAccessToken,
} from "../../../../model/generated/openshift-oauth-v1.ts";
import type { NameRule } from "../../../../model/names.ts";
import type { Resource } from "../../../../model/object.ts";
import { expiryMsOf, TOKEN_PREFIX } from "../../../auth/access-tokens.ts";
import type { ApiContext } from "../../../context.ts";
import type { Kind } from "../../../kind.ts";
import { startUpkeep } from "../../../upkeep.ts";
import { timeSince } from "../../columns.ts";
import { clientAuthorizationKind, clientKind, GRANTED_FIELDS, validateGranted } from "./client.ts";

type Token = OAuthAccessToken & OAuthAuthorizeToken;

const hashedName: NameRule = (name) =>
  /^sha256~[\w-]{43}$/.test(name) ? [] : [`must be ${TOKEN_PREFIX} and the token's SHA-256 in unpadded base64url`];

/** Timers have a longest delay, so a token that lasts longer than this is looked at again. */
const LONGEST_WAIT_MS = 7 * 86_400_000;

function collectExpired(resource: Resource<Token>, context: ApiContext): void {
  const tokens = context.table(resource);
  const upkeep = startUpkeep(resource.kind, context, async (name) => {
    const token = tokens.get(name);
    if (!token?.expiresIn) return undefined;
    const leftMs = expiryMsOf(token) - context.clock.nowMs();
    if (leftMs > 0) return Math.min(leftMs, LONGEST_WAIT_MS);
    const cause = { reason: "Expired", message: "The token has expired." };
    await context.client.delete(resource, { name }, { cause, preconditions: { uid: token.metadata.uid } });
    return undefined;
  });
  tokens.subscribe((name) => upkeep.wake(name));
  for (const name of tokens.keys()) upkeep.wake(name);
}

const IMMUTABLE = [
  "clientName",
  "userName",
  "userUID",
  "scopes",
  "expiresIn",
  "redirectURI",
  "codeChallenge",
  "codeChallengeMethod",
] as const;

function tokenKind(resource: Resource<Token>): Kind<Token> {
  return {
    resource,
    nameRule: hashedName,
    validate(token, at, old) {
      validateGranted(token, at);
      at.child("expiresIn").nonNegative(token.expiresIn);
      if (old) for (const field of IMMUTABLE) at.child(field).immutable(token[field], old[field]);
    },
    warnings: (token) =>
      (["inactivityTimeoutSeconds", "refreshToken"] as const)
        .filter((field) => token[field])
        .map((field) => `${field} has no effect`),
    // Any user can make these by the thousand, which would push out the records of other objects outside namespaces.
    deletion: { unrecorded: true },
    fields: GRANTED_FIELDS,
    columns: [
      { name: "User Name", cell: GRANTED_FIELDS.userName },
      { name: "Client Name", cell: GRANTED_FIELDS.clientName },
      { name: "Created", cell: ({ metadata }, nowMs) => timeSince(metadata.creationTimestamp, nowMs) },
      { name: "Expires", cell: (token) => (expiryMsOf(token) < 8.64e15 ? timestamp(expiryMsOf(token)) : "never") },
      { name: "Redirect URI", cell: ({ redirectURI = "" }) => redirectURI },
      { name: "Scopes", cell: ({ scopes = [] }) => scopes.join(",") },
    ],
  };
}

const storedTokenKind = (resource: Resource<Token>): Kind<Token> => ({
  ...tokenKind(resource),
  start: (context) => collectExpired(resource, context),
});

/** The caller's own access tokens. */
const userTokenKind: Kind<Token> = {
  ...tokenKind(UserOAuthAccessToken),
  verbs: ["delete", "get", "list", "watch"],
  isShownTo: (token, user) => token.userName === user.name,
  storedAs: {
    resource: OAuthAccessToken,
    toStored: (token) => ({ ...token, kind: OAuthAccessToken.kind }),
    fromStored: (tokens) => tokens.map((token) => ({ ...token, kind: UserOAuthAccessToken.kind })),
  },
};

export const oauthKinds: readonly Kind[] = [
  storedTokenKind(OAuthAccessToken),
  storedTokenKind(OAuthAuthorizeToken),
  clientAuthorizationKind,
  clientKind,
  userTokenKind,
];
