import { Field, invalid } from "../../model/field.ts";
import { isJsonObject } from "../../model/json.ts";
import { keyOf, type KubeObject, type List } from "../../model/object.ts";
import { badRequest, notFound, statusError, StatusError } from "../../model/status.ts";
import type { ApiResponse } from "../exchange.ts";
import { target, type Operation } from "./operation.ts";
import { present, presentList } from "./present.ts";
import { integerParameter, selectionOf } from "./selection.ts";
import { positionAfter, storedAt } from "./snapshots.ts";
import { collectionOf } from "./storage.ts";

export interface Page {
  readonly metadata: Partial<List<KubeObject>["metadata"]>;
  readonly items: readonly KubeObject[];
}

export async function get(operation: Operation): Promise<ApiResponse> {
  const { kind, name = "" } = operation;
  if (kind.beforeRead) await kind.beforeRead(operation);
  if (!kind.computed?.list) return present(operation, kind.alias?.(operation) ?? (await target(operation)));
  const object = (await kind.computed.list(operation)).find(selectionOf(operation).mayMatch);
  if (!object) throw notFound(kind.resource, name);
  return present(operation, object);
}

export async function list(operation: Operation): Promise<ApiResponse> {
  const { kind } = operation;
  if (kind.beforeRead) await kind.beforeRead(operation);
  const computed = kind.computed ?? kind.derived;
  if (!computed?.list) return presentList(operation, await select(operation));
  return presentList(operation, {
    metadata: {},
    items: (await computed.list(operation)).filter(selectionOf(operation).matches),
  });
}

/** One page of the objects that a request selects, in the order of their keys. All pages of a list show one revision. */
export async function select(operation: Operation): Promise<Page> {
  const { kind, storage, request } = operation;
  const selection = selectionOf(operation);
  const { revision, after } = startOf(operation);
  // Version 0 asks for whatever is cheapest, and is never paged.
  const limit = request.query.get("resourceVersion") === "0" ? 0 : (integerParameter(request.query, "limit") ?? 0);

  const stored = storedAt(storage.cache, collectionOf(kind), selection, revision);
  if (!stored) throw expired(after);
  const items: KubeObject[] = [];
  let next = after ? positionAfter(stored, after) : 0;
  while (next < stored.length && (limit <= 0 || items.length < limit)) {
    const chunk = stored.slice(next, limit > 0 ? next + limit - items.length : undefined);
    for (const object of await storage.view(kind, chunk)) if (selection.matches(object)) items.push(object);
    next += chunk.length;
  }

  const last = next < stored.length ? stored[next - 1] : undefined;
  const more = last && {
    continue: encodeToken({ revision, after: keyOf(last.metadata) }),
    remainingItemCount: selection.isFiltered ? undefined : stored.length - next,
  };
  return { metadata: { resourceVersion: String(revision), ...more }, items };
}

/** Where a page starts. A token without a revision goes on from the latest. */
interface Start {
  readonly revision?: number;
  readonly after?: string;
}

function startOf({ request: { query }, storage: { cache } }: Operation): Start & { revision: number } {
  const version = integerParameter(query, "resourceVersion");
  const match = query.get("resourceVersionMatch") || undefined;
  const token = query.get("continue");
  const at = new Field("resourceVersionMatch");
  at.oneOf(match, ["Exact", "NotOlderThan"]);
  if (match && version === undefined)
    at.forbidden("resourceVersionMatch is forbidden unless resourceVersion is provided");
  if (match && token) at.forbidden("resourceVersionMatch is forbidden when continue is provided");
  if (match === "Exact" && version === 0)
    at.forbidden('resourceVersionMatch "exact" is forbidden for resourceVersion "0"');
  if (at.errors.length > 0) throw invalid({ group: "meta.k8s.io", kind: "ListOptions" }, "", at.errors);
  if (token && version) throw badRequest("specifying resource version is not allowed when using continue");

  if (version !== undefined && version > cache.revision) throw tooNew(version, cache.revision);
  const isExact = match === "Exact" || (!match && version && integerParameter(query, "limit"));
  const start: Start = token ? decodeToken(token) : { revision: isExact ? version : undefined };
  return { after: start.after, revision: Math.min(start.revision ?? Infinity, cache.revision) };
}

export function tooNew(version: number, latest: number): StatusError {
  return statusError("Timeout", `Timeout: Too large resource version: ${version}, current: ${latest}`, {
    causes: [{ reason: "ResourceVersionTooLarge", message: "Too large resource version" }],
    retryAfterSeconds: 1,
  });
}

function expired(after: string | undefined): StatusError {
  if (!after) return statusError("Expired", "The resourceVersion for the provided list is too old.");
  const message =
    "The provided continue parameter is too old to display a consistent list result. Start a new list, or go on from the latest state with the token in this answer.";
  return new StatusError({ ...statusError("Expired", message).status, metadata: { continue: encodeToken({ after }) } });
}

export function encodeToken(start: Start): string {
  return Buffer.from(JSON.stringify(start)).toString("base64url");
}

export function decodeToken(token: string): Start {
  try {
    const start: unknown = JSON.parse(Buffer.from(token, "base64url").toString());
    if (isJsonObject(start) && typeof start["after"] === "string" && Number.isSafeInteger(start["revision"] ?? 0))
      return start;
  } catch {
    // Refused below, like any other token that this server did not make.
  }
  throw badRequest("invalid continue token: it is not one that this server gave out");
}
