// Who may ask for tokens: OAuthClients, and service accounts that name where to redirect.
import { OAuthClient, type ScopeRestriction } from "../../model/generated/openshift-oauth-v1.ts";
import type { Draft, ObjectKey } from "../../model/object.ts";
import { serviceAccountOf } from "../auth/identities.ts";
import { isSameSecret } from "../auth/same-secret.ts";
import { isScope, parseRoleScope } from "../auth/scopes.ts";
import { reviewToken } from "../auth/tokens.ts";
import type { ApiContext } from "../context.ts";
import { accountClient } from "./account-clients.ts";
import { OAuthError } from "./errors.ts";

export type Client = Draft<OAuthClient> & { readonly metadata: ObjectKey };

export function findClient(id: string, context: ApiContext): Client {
  const account = serviceAccountOf(id);
  const client = account ? accountClient(account, context) : context.table(OAuthClient).get(id);
  if (!client) throw new OAuthError("unauthorized_client", `There is no OAuth client ${JSON.stringify(id)}.`);
  return client;
}

/** A service account's secret is any token of its own. A client without secrets is public, and sends none. */
export function isSecretOf(client: Client, secret: string, context: ApiContext): boolean {
  const { metadata, additionalSecrets = [] } = client;
  if (serviceAccountOf(metadata.name)) {
    const review = reviewToken(secret, context);
    return "user" in review && review.user.name === metadata.name;
  }
  const secrets = [client.secret ?? "", ...additionalSecrets].filter((own) => own !== "");
  return secrets.length === 0 ? secret === "" : secrets.some((own) => isSameSecret(own, secret));
}

const LOOPBACK = new Set(["127.0.0.1", "[::1]"]);

/** Whether a URI is the registered one or lies below it. On loopback any port will do (RFC 8252, section 7.3). */
function isBelow(asked: URL, registered: URL): boolean {
  const isSamePort = asked.port === registered.port || (!registered.port && LOOPBACK.has(registered.hostname));
  const base = registered.pathname.replace(/\/$/, "");
  return (
    asked.protocol === registered.protocol &&
    asked.hostname === registered.hostname &&
    isSamePort &&
    (asked.pathname === base || asked.pathname.startsWith(`${base}/`))
  );
}

/** Where the answer goes. A registered URI that is only a path is on this server, whose origin is given. */
export function redirectOf(client: Client, asked: string | null, origin: string): URL {
  const registered = (client.redirectURIs ?? []).flatMap((uri) => URL.parse(uri, origin) ?? []);
  if (!asked && registered[0]) return registered[0];
  const url = URL.parse(asked ?? "");
  // A server behind the URI may take an escaped slash for a real one, and so find a way up from the registered path.
  const isPlain = url && !url.hash && !url.username && !url.password && !/%2f|%5c|\.\.;/i.test(url.pathname);
  if (isPlain && registered.some((base) => isBelow(url, base))) return url;
  throw new OAuthError("invalid_request", `The redirect_uri is not one that ${client.metadata.name} has registered.`);
}

function permits({ literals, clusterRole }: ScopeRestriction, scope: string): boolean {
  if (literals?.includes(scope)) return true;
  const asked = parseRoleScope(scope);
  if (!asked || !clusterRole) return false;
  const lists = (names: readonly string[] = [], name: string): boolean => names.includes(name) || names.includes("*");
  return (
    lists(clusterRole.roleNames, asked.role) &&
    lists(clusterRole.namespaces, asked.namespace) &&
    (clusterRole.allowEscalation || !asked.escalates)
  );
}

export function requireScopes({ metadata, scopeRestrictions }: Client, scopes: readonly string[]): void {
  for (const scope of scopes) {
    if (!isScope(scope)) throw new OAuthError("invalid_scope", `There is no scope ${scope}.`);
    if (scopeRestrictions && !scopeRestrictions.some((restriction) => permits(restriction, scope)))
      throw new OAuthError("access_denied", `${metadata.name} may not ask for the scope ${scope}.`);
  }
}
