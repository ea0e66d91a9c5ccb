import { CONSOLE_CALLBACK, CONSOLE_CLIENT } from "../../../../model/console.ts";
import type { Field } from "../../../../model/field.ts";
import { OAuthClient, OAuthClientAuthorization } from "../../../../model/generated/openshift-oauth-v1.ts";
import { pathSegment } from "../../../../model/names.ts";
import { isScope } from "../../../auth/scopes.ts";
import type { Kind } from "../../../kind.ts";
import { must, required, requiredChoice } from "../../rules.ts";
import { userName } from "../user/names.ts";

export const BROWSER_CLIENT = "openshift-browser-client";

const redirectUri = must<string>(
  (uri) => URL.canParse(uri, uri.startsWith("/") ? "https://server" : undefined) && !/#|\/\.\.?(\/|$)/.test(uri),
  "must be a URL, or a path on this server, with no fragment and no segment . or ..",
);

export const clientKind: Kind<OAuthClient> = {
  resource: OAuthClient,
  validate({ grantMethod, redirectURIs, scopeRestrictions, accessTokenMaxAgeSeconds }, at) {
    requiredChoice(at.child("grantMethod"), grantMethod, ["auto", "prompt"]);
    at.child("redirectURIs").each(redirectURIs, (uri, item) => item.check(uri, redirectUri));
    at.child("accessTokenMaxAgeSeconds").nonNegative(accessTokenMaxAgeSeconds);
    at.child("scopeRestrictions").each(scopeRestrictions, (restriction, item) => {
      const { literals, clusterRole } = restriction;
      if (!literals === !clusterRole) item.invalid(restriction, "exactly one of literals, clusterRole is required");
      if (!clusterRole) return;
      required(item.child("clusterRole", "roleNames"), clusterRole.roleNames);
      required(item.child("clusterRole", "namespaces"), clusterRole.namespaces);
    });
  },
  warnings: ({ accessTokenInactivityTimeoutSeconds }) =>
    accessTokenInactivityTimeoutSeconds
      ? ["accessTokenInactivityTimeoutSeconds has no effect: tokens end by age alone"]
      : [],
  columns: [
    { name: "Secret", cell: ({ secret = "" }) => secret },
    { name: "WWW-Challenge", type: "boolean", cell: ({ respondWithChallenges = false }) => respondWithChallenges },
    {
      name: "Token-Max-Age",
      cell: ({ accessTokenMaxAgeSeconds: age }) => (age === undefined ? "default" : age ? `${age}s` : "unexpiring"),
    },
    { name: "Redirect URIs", cell: ({ redirectURIs = [] }) => redirectURIs.join(",") },
  ],
  seeds: () =>
    [
      { metadata: { name: BROWSER_CLIENT }, redirectURIs: ["/oauth/token/display"] },
      {
        metadata: { name: "openshift-challenging-client" },
        redirectURIs: ["/oauth/token/implicit"],
        respondWithChallenges: true,
      },
      {
        metadata: { name: "openshift-cli-client" },
        redirectURIs: ["http://127.0.0.1/callback", "http://[::1]/callback"],
      },
      { metadata: { name: CONSOLE_CLIENT }, redirectURIs: [CONSOLE_CALLBACK] },
    ].map((client) => ({ ...client, grantMethod: "auto" })),
};

type Granted = Pick<OAuthClientAuthorization, "clientName" | "userName" | "userUID" | "scopes">;

/** What codes, tokens and approvals have in common. */
export function validateGranted(granted: Granted, at: Field): void {
  required(at.child("clientName"), granted.clientName);
  required(at.child("userName"), granted.userName, userName);
  required(at.child("userUID"), granted.userUID);
  required(at.child("scopes"), granted.scopes);
  at.child("scopes").each(granted.scopes, (scope, item) => item.check(scope, must(isScope, "is not a known scope")));
}

export const GRANTED_FIELDS = {
  clientName: ({ clientName }: Granted) => clientName,
  userName: (granted: Granted) => granted.userName,
  userUID: ({ userUID }: Granted) => userUID,
};

export const clientAuthorizationKind: Kind<OAuthClientAuthorization> = {
  resource: OAuthClientAuthorization,
  nameRule: pathSegment,
  validate(approval, at) {
    validateGranted(approval, at);
    const expected = `${approval.userName}:${approval.clientName}`;
    const { name } = approval.metadata;
    if (name !== expected) at.child("metadata", "name").invalid(name, "must be <userName>:<clientName>");
  },
  fields: GRANTED_FIELDS,
  columns: [
    { name: "User Name", cell: GRANTED_FIELDS.userName },
    { name: "Client Name", cell: GRANTED_FIELDS.clientName },
    { name: "Scopes", cell: ({ scopes = [] }) => scopes.join(",") },
  ],
};
