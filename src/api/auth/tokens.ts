// Service account tokens. Their claims are upstream's, since outside verifiers such as Vault read them.
import { randomUUID } from "node:crypto";
import { Node, Pod, Secret, ServiceAccount } from "../../model/generated/core-v1.ts";
import { keyOf, type KubeObject, type Resource } from "../../model/object.ts";
import { type ApiContext, perServer } from "../context.ts";
import type { User } from "../user.ts";
import { accessTokenHolder, TOKEN_PREFIX } from "./access-tokens.ts";
import { serviceAccountUser, serviceAccountUserName } from "./identities.ts";
import { bootstrapUser } from "./joining.ts";
import { JwtKey } from "./jwt.ts";

/** The issuer of bound tokens, and the audience by which they name this API. */
export const ISSUER = "https://kubernetes.default.svc";

/** How far clocks may differ, and how long a token outlives the deletion timestamp of what it is bound to. */
const LEEWAY_MS = 60_000;

interface Named {
  readonly name: string;
  readonly uid?: string;
}

/** What a token dies with. Beside a pod, the node is only for information. */
export interface Bound {
  readonly pod?: Named;
  readonly secret?: Named;
  readonly node?: Named;
}

interface BoundClaims {
  readonly iss: string;
  readonly sub: string;
  readonly aud: readonly string[];
  readonly iat: number;
  readonly nbf: number;
  readonly exp: number;
  readonly jti: string;
  readonly "kubernetes.io": Bound & { readonly namespace: string; readonly serviceaccount: Named };
}

/** Those of a token that is kept in a Secret, and is valid for as long as it is there. */
interface LegacyClaims {
  readonly iss: "kubernetes/serviceaccount";
  readonly sub: string;
  readonly "kubernetes.io/serviceaccount/namespace": string;
  readonly "kubernetes.io/serviceaccount/secret.name": string;
  readonly "kubernetes.io/serviceaccount/service-account.name": string;
  readonly "kubernetes.io/serviceaccount/service-account.uid": string;
}

export const signingKeyOf = perServer(
  ({ settings }) => new JwtKey<BoundClaims | LegacyClaims>(settings.serviceAccountKey),
);

export function issueToken(
  { metadata }: ServiceAccount,
  terms: { audiences: readonly string[]; lifetimeSeconds: number; bound: Bound },
  context: ApiContext,
): string {
  const { namespace = "", name, uid } = metadata;
  const now = Math.floor(context.clock.nowMs() / 1000);
  return signingKeyOf(context).sign({
    aud: terms.audiences,
    exp: now + terms.lifetimeSeconds,
    iat: now,
    iss: ISSUER,
    jti: randomUUID(),
    "kubernetes.io": { namespace, ...terms.bound, serviceaccount: { name, uid } },
    nbf: now,
    sub: serviceAccountUserName(metadata),
  });
}

export function issueLegacyToken({ metadata }: ServiceAccount, secret: Secret, context: ApiContext): string {
  return signingKeyOf(context).sign({
    iss: "kubernetes/serviceaccount",
    "kubernetes.io/serviceaccount/namespace": metadata.namespace ?? "",
    "kubernetes.io/serviceaccount/secret.name": secret.metadata.name,
    "kubernetes.io/serviceaccount/service-account.name": metadata.name,
    "kubernetes.io/serviceaccount/service-account.uid": metadata.uid,
    sub: serviceAccountUserName(metadata),
  });
}

export type TokenVerdict = { readonly user: User; readonly audiences: string[] } | { readonly error: string };

/** Whose token this is and for which of the audiences, or why it is no good. */
export function reviewToken(token: string, context: ApiContext, wanted: readonly string[] = [ISSUER]): TokenVerdict {
  if (token.startsWith(TOKEN_PREFIX)) {
    const user = wanted.includes(ISSUER) ? accessTokenHolder(token, context) : "an OAuth token is for the API alone";
    return typeof user === "string" ? { error: `[invalid bearer token, ${user}]` } : { user, audiences: [ISSUER] };
  }
  const joining = wanted.includes(ISSUER) && bootstrapUser(token, context);
  if (joining) return { user: joining, audiences: [ISSUER] };
  const claims = signingKeyOf(context).verify(token);
  if (!claims) return { error: "invalid bearer token" };
  const granted = "aud" in claims ? claims.aud : [ISSUER];
  const audiences = wanted.filter((audience) => granted.includes(audience));
  const holder =
    audiences.length === 0
      ? `token audiences ${JSON.stringify(granted)} is invalid for the target audiences ${JSON.stringify(wanted)}`
      : "aud" in claims
        ? boundHolder(claims, context)
        : legacyHolder(token, claims, context);
  return typeof holder === "string" ? { error: `[invalid bearer token, ${holder}]` } : { user: holder, audiences };
}

/** The user, or the reason why there is none. */
type Holder = User | string;

function boundHolder({ nbf, exp, jti, "kubernetes.io": claims }: BoundClaims, context: ApiContext): Holder {
  const { namespace, serviceaccount, pod, secret, node } = claims;
  const nowMs = context.clock.nowMs();
  if (nowMs > exp * 1000 + LEEWAY_MS) return "service account token has expired";
  if (nowMs < nbf * 1000 - LEEWAY_MS) return "service account token is not valid yet";
  const problem =
    goneProblem(ServiceAccount, namespace, serviceaccount, context) ??
    goneProblem(Secret, namespace, secret, context) ??
    (pod ? goneProblem(Pod, namespace, pod, context) : goneProblem(Node, undefined, node, context));
  if (problem) return problem;
  const facts = {
    "credential-id": `JTI=${jti}`,
    "node-name": node?.name,
    "node-uid": node?.uid,
    "pod-name": pod?.name,
    "pod-uid": pod?.uid,
  };
  const extra = Object.entries(facts).flatMap(([key, value]) =>
    value ? [[`authentication.kubernetes.io/${key}`, [value]]] : [],
  );
  return { ...userOf(namespace, serviceaccount), extra: Object.fromEntries(extra) };
}

function legacyHolder(token: string, claims: LegacyClaims, context: ApiContext): Holder {
  const namespace = claims["kubernetes.io/serviceaccount/namespace"];
  const account = {
    name: claims["kubernetes.io/serviceaccount/service-account.name"],
    uid: claims["kubernetes.io/serviceaccount/service-account.uid"],
  };
  const secret = context
    .table(Secret)
    .get(keyOf({ namespace, name: claims["kubernetes.io/serviceaccount/secret.name"] }));
  if (secret?.metadata.deletionTimestamp || secret?.data?.token !== Buffer.from(token).toString("base64"))
    return "Token has been invalidated";
  return goneProblem(ServiceAccount, namespace, account, context) ?? userOf(namespace, account);
}

function goneProblem(
  resource: Resource<KubeObject>,
  namespace: string | undefined,
  named: Named | undefined,
  context: ApiContext,
): string | undefined {
  if (!named) return undefined;
  const { uid, deletionTimestamp } =
    context.table(resource).get(keyOf({ namespace, name: named.name }))?.metadata ?? {};
  const isLongDeleted = deletionTimestamp && Date.parse(deletionTimestamp) + LEEWAY_MS < context.clock.nowMs();
  if (uid && uid === named.uid && !isLongDeleted) return undefined;
  return `service account token has been invalidated: ${resource.kind} "${named.name}" was deleted`;
}

function userOf(namespace: string, { name, uid }: Named): User {
  const key = { namespace, name };
  return { ...serviceAccountUser(key), uid };
}
