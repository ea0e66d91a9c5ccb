// A service account as an OAuth client, as Jenkins and oauth-proxy use it. Its annotations say where it may redirect.
import { ServiceAccount } from "../../model/generated/core-v1.ts";
import { Route } from "../../model/generated/openshift-route-v1.ts";
import { asText, isJsonObject } from "../../model/json.ts";
import { keyOf, type ObjectKey } from "../../model/object.ts";
import { serviceAccountUserName } from "../auth/identities.ts";
import type { ApiContext } from "../context.ts";
import type { Client } from "./clients.ts";
import { OAuthError } from "./errors.ts";

const PREFIX = "serviceaccounts.openshift.io/";
const REDIRECT_URI = `${PREFIX}oauth-redirecturi.`;
const REDIRECT_REFERENCE = `${PREFIX}oauth-redirectreference.`;

export function accountClient(key: ObjectKey, context: ApiContext): Client | undefined {
  const account = context.table(ServiceAccount).get(keyOf(key));
  if (!account) return undefined;
  const { annotations = {}, namespace = "", uid } = account.metadata;
  const name = serviceAccountUserName(key);
  const redirectURIs = Object.entries(annotations).flatMap(([annotation, value]) => {
    if (annotation.startsWith(REDIRECT_REFERENCE)) {
      const changes = annotations[annotation.replace(REDIRECT_REFERENCE, REDIRECT_URI)] ?? "";
      return routeUrls(value, namespace, context).map((url) => overridden(url, changes));
    }
    const isStatic =
      annotation.startsWith(REDIRECT_URI) && !annotations[annotation.replace(REDIRECT_URI, REDIRECT_REFERENCE)];
    return isStatic && URL.parse(value)?.host ? [value] : [];
  });
  if (redirectURIs.length === 0) {
    const how = `a URL in ${REDIRECT_URI}NAME, or a reference to an admitted Route in ${REDIRECT_REFERENCE}NAME`;
    throw new OAuthError("unauthorized_client", `${name} has no redirect URI; annotate it with ${how}.`);
  }
  return {
    metadata: { name, uid },
    redirectURIs,
    grantMethod: "prompt",
    respondWithChallenges: annotations[`${PREFIX}oauth-want-challenges`] === "true",
    scopeRestrictions: [
      { literals: ["user:info", "user:check-access", "user:list-scoped-projects", "user:list-projects"] },
      { clusterRole: { roleNames: ["*"], namespaces: [namespace], allowEscalation: true } },
    ],
  };
}

function routeNameIn(annotation: string): string | undefined {
  try {
    const { reference } = JSON.parse(annotation) as { reference?: unknown };
    return isJsonObject(reference) && reference.kind === "Route" ? asText(reference.name) : undefined;
  } catch {
    return undefined;
  }
}

/** Only hosts that a router has admitted count, since anyone can write any host into a Route. */
function routeUrls(annotation: string, namespace: string, context: ApiContext): URL[] {
  const route = context.table(Route).get(keyOf({ namespace, name: routeNameIn(annotation) ?? "" }));
  return (route?.status?.ingress ?? [])
    .filter(({ conditions }) => conditions?.some(({ type, status }) => type === "Admitted" && status === "True"))
    .flatMap(({ host }) => URL.parse(`${route?.spec.tls ? "https" : "http"}://${host}${route?.spec.path ?? ""}`) ?? []);
}

/** `changes` is any of the parts of `scheme://host:port/path`, such as `callback` or `//:8443`. */
function overridden(url: URL, changes: string): string {
  const [, scheme, host, port, path] =
    /^(?:([a-z][\w+.-]*):(?=\/\/))?(?:\/\/([^:/]*)(:\d+)?)?\/?(.*)$/i.exec(changes) ?? [];
  const protocol = scheme ? `${scheme}:` : url.protocol;
  return `${protocol}//${host || url.hostname}${port ?? ""}${path ? `/${path}` : url.pathname}`;
}
