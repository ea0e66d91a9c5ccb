import { forbidden, statusError, type StatusError } from "../../model/status.ts";
import type { ApiContext } from "../context.ts";
import type { User } from "../user.ts";
import { type Access, type Auth, type Credentials, TOKEN_PROTOCOL, type Verdict } from "./auth.ts";
import { ANONYMOUS, MASTERS, nodeNameOf } from "./identities.ts";
import { impersonate } from "./impersonation.ts";
import { certificateUser } from "./joining.ts";
import { authorizeNode } from "./node.ts";
import { authorizeByRoles } from "./rbac.ts";
import { isWithinScopes, SCOPES } from "./scopes.ts";
import { reviewToken } from "./tokens.ts";

export function createAuth(context: ApiContext): Auth {
  function authorize(user: User, access: Access): Verdict {
    if (!isWithinScopes(user, access, context))
      return { allowed: false, reason: `scopes [${user.extra?.[SCOPES]?.join(" ")}] prevent this action` };
    if (user.groups.includes(MASTERS)) return { allowed: true };
    const node = nodeNameOf(user);
    const asNode = node && "resource" in access ? authorizeNode(node, access, context) : undefined;
    if (asNode?.allowed) return asNode;
    const byRoles = authorizeByRoles(user, access, context);
    return byRoles.allowed || !asNode?.reason ? byRoles : asNode;
  }

  function require(user: User, access: Access): void {
    const { allowed, reason } = authorize(user, access);
    if (!allowed) throw refusal(user, access, reason);
  }

  async function authenticate({ certificate, rawHeaders }: Credentials): Promise<User> {
    const headers = headerValues(rawHeaders);
    const isByCertificate = certificate?.isUnverified ? !headers.has("authorization") : certificate?.commonName;
    const user = certificate && isByCertificate ? certificateUser(certificate, context) : bearerOf(headers, context);
    return impersonate(user, headers, (access) => require(user, access));
  }

  return { authenticate, authorize, require };
}

/** Every value of each header, by lower-case name. */
function headerValues(rawHeaders: readonly string[]): Map<string, string[]> {
  const headers = new Map<string, string[]>();
  for (let i = 0; i < rawHeaders.length; i += 2) {
    const name = rawHeaders[i]?.toLowerCase() ?? "";
    headers.set(name, [...(headers.get(name) ?? []), rawHeaders[i + 1] ?? ""]);
  }
  return headers;
}

function bearerOf(headers: ReadonlyMap<string, readonly string[]>, context: ApiContext): User {
  const offered = headers
    .get("sec-websocket-protocol")
    ?.flatMap((line) => line.split(","))
    .map((protocol) => protocol.trim())
    .find((protocol) => protocol.startsWith(TOKEN_PROTOCOL));
  const token =
    /^bearer (\S+)/i.exec(headers.get("authorization")?.[0]?.trim() ?? "")?.[1] ??
    (offered && Buffer.from(offered.slice(TOKEN_PROTOCOL.length), "base64url").toString());
  if (token === undefined) return ANONYMOUS;
  const review = reviewToken(token, context);
  // The cause stays out of the answer, since the caller is a stranger. A TokenReview tells it.
  if ("error" in review) throw statusError("Unauthorized", "Unauthorized");
  return review.user;
}

function refusal(user: User, access: Access, reason: string | undefined): StatusError {
  const who = `User ${JSON.stringify(user.name)} cannot ${access.verb}`;
  const why = reason ? `: ${reason}` : "";
  if ("path" in access) {
    return statusError("Forbidden", `forbidden: ${who} path ${JSON.stringify(access.path)}${why}`, {});
  }
  const { group, resource, subresource, namespace, name } = access;
  const what = `resource "${subresource ? `${resource}/${subresource}` : resource}" in API group "${group}"`;
  const where = namespace ? `in the namespace "${namespace}"` : "at the cluster scope";
  return forbidden({ group, plural: resource }, name, `${who} ${what} ${where}${why}`);
}
