// The audit log: who asked for what, and how it ended. Entries are audit.k8s.io/v1 Events at the Metadata level, so no
// body of a request or an answer is ever in one.
import { randomUUID } from "node:crypto";
import { microTimestamp } from "../model/clock.ts";
import type { KubeObject } from "../model/object.ts";
import { StatusError } from "../model/status.ts";
import { AuditFile } from "./audit-file.ts";
import type { Access } from "./auth/auth.ts";
import { nodeNameOf } from "./auth/identities.ts";
import { type ApiContext, perServer } from "./context.ts";
import { type ApiRequest, type ApiResponse, header } from "./exchange.ts";
import { isOAuthPath } from "./oauth/index.ts";
import { type User, userInfoOf } from "./user.ts";

/** A build's webhook has its secret in the path, and older clients of OpenShift put their token in the query. */
const SECRET_IN_URL = /(\/buildconfigs\/[^/]+\/webhooks\/)[^/]+|([?&]access_token=)[^&]+/g;

export function withoutSecrets(url: string): string {
  return url.replace(SECRET_IN_URL, "$1$2<secret>");
}

/** A request that failed to authenticate has no user. */
type Asked = Pick<ApiRequest, "path" | "query" | "headers" | "sourceIp"> & { readonly user?: User };

/** A stranger can cause an entry, so the text that they choose is cut to this many characters. */
const LONGEST_TEXT = 2048;

const fileOf = perServer((context) => {
  const path = context.settings.auditLogPath;
  return path === undefined ? undefined : new AuditFile(path, context);
});

const annotations = new WeakMap<Asked, Record<string, string>>();

/** Adds a note to the request's entry. */
export function annotate(request: ApiRequest, key: string, value: string): void {
  annotations.set(request, { ...annotations.get(request), [key]: value });
}

/** Serves a request, and logs how that ended. */
export async function audited(
  request: ApiRequest,
  access: Access,
  context: ApiContext,
  serve: () => Promise<ApiResponse>,
): Promise<ApiResponse> {
  const receivedAtMs = context.clock.nowMs();
  try {
    const response = await serve();
    if (!isRoutine(request, access) || annotations.has(request)) {
      // A stream is logged as it starts, since it may never end.
      const outcome = "code" in response ? completed({ code: response.code }) : { stage: "ResponseStarted" };
      record(request, withCreatedName(access, response), outcome, receivedAtMs, context);
    }
    return response;
  } catch (error) {
    const isForbidden = error instanceof StatusError && error.status.code === 403;
    if (isForbidden || !isRoutine(request, access)) auditFailure(request, access, error, context, receivedAtMs);
    throw error;
  }
}

export function auditFailure(
  request: Asked,
  access: Access,
  error: unknown,
  context: ApiContext,
  receivedAtMs: number = context.clock.nowMs(),
): void {
  const { code, reason, message } =
    error instanceof StatusError ? error.status : { code: 500, reason: "InternalError", message: "" };
  // Other messages may quote the values that were sent, which may be secret.
  const status = { code, reason, status: "Failure", message: code === 403 ? cut(message) : undefined };
  record(request, access, completed(status), receivedAtMs, context);
}

/** Discovery and health checks by anyone, and the reads, heartbeats and Events of the cluster's own parts. */
function isRoutine({ user, sourceIp }: ApiRequest, access: Access): boolean {
  if ("path" in access) return access.verb === "get";
  const isOwnPart = sourceIp === undefined || nodeNameOf(user) !== undefined || user.name.startsWith("system:kube-");
  if (!isOwnPart || user.impersonator) return false;
  return ["get", "list", "watch"].includes(access.verb) || ["leases", "events"].includes(access.resource);
}

/** A creation has no name in its path, so that is taken from its answer. */
function withCreatedName(access: Access, response: ApiResponse): Access {
  if ("path" in access || access.name || access.verb !== "create" || response.type !== "json") return access;
  return { ...access, name: (response.value as Partial<KubeObject> | undefined)?.metadata?.name };
}

function completed(status: object): object {
  return { stage: "ResponseComplete", responseStatus: { metadata: {}, ...status } };
}

function record(request: Asked, access: Access, outcome: object, receivedAtMs: number, context: ApiContext): void {
  const { path, query, user, sourceIp } = request;
  const sender = user?.impersonator ?? user;
  fileOf(context)?.append({
    kind: "Event",
    apiVersion: "audit.k8s.io/v1",
    level: "Metadata",
    auditID: randomUUID(),
    requestURI: cut(withoutSecrets(query.size > 0 && !isOAuthPath(path) ? `${path}?${query}` : path)),
    verb: access.verb,
    user: sender ? userInfoOf(sender) : {},
    impersonatedUser: user?.impersonator && userInfoOf(user),
    sourceIPs: sourceIp ? [sourceIp] : undefined,
    userAgent: cut(header(request, "user-agent")),
    objectRef: "path" in access ? undefined : objectReference(access),
    ...outcome,
    requestReceivedTimestamp: microTimestamp(receivedAtMs),
    stageTimestamp: microTimestamp(context.clock.nowMs()),
    annotations: annotations.get(request),
  });
}

function objectReference(access: Exclude<Access, { path: string }>): object {
  const { resource, namespace, name, group, version, subresource } = access;
  return { resource, namespace, name, apiGroup: group || undefined, apiVersion: version, subresource };
}

function cut(text: string | undefined): string | undefined {
  return text?.slice(0, LONGEST_TEXT);
}
