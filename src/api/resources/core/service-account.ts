import { timestamp } from "../../../model/clock.ts";
import { Field, invalid } from "../../../model/field.ts";
import type { BoundObjectReference, TokenRequest } from "../../../model/generated/authentication-v1.ts";
import { Node, Pod, Secret, ServiceAccount } from "../../../model/generated/core-v1.ts";
import { keyOf, type KubeObject, type Resource } from "../../../model/object.ts";
import { badRequest, conflict, notFound } from "../../../model/status.ts";
import { keepTokenSecrets } from "../../auth/token-secrets.ts";
import { type Bound, ISSUER, issueToken } from "../../auth/tokens.ts";
import type { ApiContext } from "../../context.ts";
import type { Call, Kind } from "../../kind.ts";
import { ageColumn } from "../columns.ts";

const TOKEN_REQUEST = { group: "authentication.k8s.io", version: "v1", kind: "TokenRequest" };

/**
 * The lifetime that the token mounted into every pod asks for. As upstream, such a token is replaced within the hour but
 * stays valid for a year, for the programs that read it only once. It still dies with its pod.
 */
export const MOUNTED_TOKEN_SECONDS = 3607;
const YEAR_SECONDS = 365 * 24 * 3600;

export const serviceAccountKind: Kind<ServiceAccount> = {
  resource: ServiceAccount,
  shortNames: ["sa"],
  prepare(account) {
    account.secrets &&= account.secrets.map(({ name }) => ({ name }));
  },
  deletion: { answersWithObject: true },
  columns: [{ name: "Secrets", cell: ({ secrets }) => secrets?.length ?? 0 }, ageColumn],
  subresources: {
    token: {
      type: "action",
      body: TOKEN_REQUEST,
      run: (body, account, call) => answer(body as TokenRequest, account, call),
    },
  },
  start: keepTokenSecrets,
};

function answer(request: TokenRequest, account: ServiceAccount, { context, dryRun }: Call): unknown {
  const { name, namespace, uid } = account.metadata;
  const { expirationSeconds = 3600, boundObjectRef } = request.spec;
  const audiences = request.spec.audiences?.length ? request.spec.audiences : [ISSUER];

  const at = new Field();
  const lifetime = at.child("spec", "expirationSeconds");
  if (expirationSeconds < 600) lifetime.invalid(expirationSeconds, "may not specify a duration less than 10 minutes");
  if (expirationSeconds > 2 ** 32)
    lifetime.invalid(expirationSeconds, "may not specify a duration larger than 2^32 seconds");
  if (at.errors.length > 0) throw invalid(TOKEN_REQUEST, request.metadata.name ?? "", at.errors);
  if (request.metadata.uid && request.metadata.uid !== uid)
    throw conflict(
      ServiceAccount,
      name,
      `the UID in the token request (${request.metadata.uid}) is not the account's (${uid})`,
    );

  const bound = boundObjectRef ? bind(boundObjectRef, account, context) : {};
  const isMounted =
    bound.pod && expirationSeconds === MOUNTED_TOKEN_SECONDS && audiences.every((audience) => audience === ISSUER);
  const lifetimeSeconds = isMounted ? YEAR_SECONDS : expirationSeconds;
  const nowMs = context.clock.nowMs();
  return {
    kind: TOKEN_REQUEST.kind,
    apiVersion: "authentication.k8s.io/v1",
    metadata: { name, namespace, uid, creationTimestamp: timestamp(nowMs) },
    spec: { audiences, expirationSeconds, boundObjectRef },
    status: {
      token: dryRun ? "" : issueToken(account, { audiences, lifetimeSeconds, bound }, context),
      expirationTimestamp: timestamp(nowMs + expirationSeconds * 1000),
    },
  };
}

function bind(
  { apiVersion, kind, name = "", uid }: BoundObjectReference,
  account: ServiceAccount,
  context: ApiContext,
): Bound {
  function find<T extends KubeObject>(resource: Resource<T>): T {
    const namespace = resource.namespaced ? account.metadata.namespace : undefined;
    const object = context.table(resource).get(keyOf({ namespace, name }));
    if (!object) throw notFound(resource, name);
    if (uid && uid !== object.metadata.uid)
      throw conflict(resource, name, `the UID in the bound object reference (${uid}) does not match the UID in record`);
    return object;
  }

  if (apiVersion && apiVersion !== "v1")
    throw badRequest(`cannot bind token to object of type ${apiVersion}, Kind=${kind}`);
  if (kind === "Secret") return { secret: { name, uid: find(Secret).metadata.uid } };
  if (kind === "Node") return { node: { name, uid: find(Node).metadata.uid } };
  if (kind !== "Pod") throw badRequest(`cannot bind token to object of type ${kind}`);
  const { metadata, spec } = find(Pod);
  if (spec?.serviceAccountName !== account.metadata.name) {
    throw badRequest(
      `cannot bind token for serviceaccount "${account.metadata.name}" to pod running with different serviceaccount name.`,
    );
  }
  const node = spec.nodeName
    ? { name: spec.nodeName, uid: context.table(Node).get(spec.nodeName)?.metadata.uid }
    : undefined;
  return { node, pod: { name, uid: metadata.uid } };
}
