// OAuth tokens. Only a token's hash is stored, as the name of its object.
import { createHash, randomBytes } from "node:crypto";
import { OAuthAccessToken } from "../../model/generated/openshift-oauth-v1.ts";
import { Group, User as UserObject } from "../../model/generated/openshift-user-v1.ts";
import { isBeingDeleted } from "../../model/object.ts";
import type { Index } from "../../model/table.ts";
import type { ApiContext } from "../context.ts";
import type { User } from "../user.ts";
import { AUTHENTICATED } from "./identities.ts";
import { SCOPES } from "./scopes.ts";

export const TOKEN_PREFIX = "sha256~";

export function newToken(): string {
  return TOKEN_PREFIX + randomBytes(32).toString("base64url");
}

/** `oc logout` works out the same name. */
export function tokenName(token: string): string {
  return TOKEN_PREFIX + createHash("sha256").update(token.slice(TOKEN_PREFIX.length)).digest("base64url");
}

/** Infinity for a token that never expires. */
export function expiryMsOf({ metadata, expiresIn }: Pick<OAuthAccessToken, "metadata" | "expiresIn">): number {
  return expiresIn ? Date.parse(metadata.creationTimestamp ?? "") + expiresIn * 1000 : Infinity;
}

const byMember: Index<Group> = ({ users = [] }) => [...new Set(users)];

/** The token's user, or the reason why there is none. */
export function accessTokenHolder(token: string, context: ApiContext): User | string {
  const stored = context.table(OAuthAccessToken).get(tokenName(token));
  if (!stored || isBeingDeleted(stored)) return "token lookup failed";
  if (context.clock.nowMs() >= expiryMsOf(stored)) return "token is expired";
  const { userName: name = "", userUID: uid, scopes = [] } = stored;
  const user = context.table(UserObject).get(name);
  if (!user || user.metadata.uid !== uid || isBeingDeleted(user)) return `the user "${name}" has been deleted`;
  const groups = context.table(Group).lookup(byMember, name);
  return {
    name,
    uid,
    groups: [...groups.map(({ metadata }) => metadata.name).toSorted(), `${AUTHENTICATED}:oauth`, AUTHENTICATED],
    extra: { [SCOPES]: scopes },
  };
}
