import { Project } from "../model/generated/openshift-project-v1.ts";
import { getOwn } from "../model/json.ts";
import { parseFieldSelector } from "../model/selectors.ts";
import { badRequest } from "../model/status.ts";
import type { Access } from "./auth/auth.ts";
import type { ApiRequest } from "./exchange.ts";

/** What a request for a resource names. */
export interface Route {
  readonly verb: string;
  readonly group: string;
  readonly version: string;
  readonly resource: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly subresource?: string;
  /** What follows the subresource, still escaped: empty, or starting with a slash. */
  readonly rest: string;
}

const VERBS: Readonly<Record<string, string>> = {
  POST: "create",
  GET: "get",
  HEAD: "get",
  PUT: "update",
  PATCH: "patch",
  DELETE: "delete",
};

/** Reads `/api/v1/...` and `/apis/GROUP/VERSION/...`. Returns undefined for any path that names no resource. */
export function routeOf({ method, path, query }: Pick<ApiRequest, "method" | "path" | "query">): Route | undefined {
  const segments = path.split("/").slice(1);
  const root = segments.shift();
  const group = root === "apis" ? segments.shift() : root === "api" ? "" : undefined;
  const version = segments.shift();
  const hasWatchPrefix = segments[0] === "watch" && segments.shift() !== undefined;
  if (group === undefined || !version || !segments[0]) return undefined;

  // A Namespace counts as being in itself, so that a role in it can grant the right to read it.
  const namespace = segments[0] === "namespaces" ? segments[1] : undefined;
  if (namespace && segments[2] && segments[2] !== "status" && segments[2] !== "finalize") segments.splice(0, 2);
  const [resource = "", name, subresource, ...rest] = segments;

  let verb = getOwn(VERBS, method) ?? method.toLowerCase();
  if (hasWatchPrefix || (verb === "get" && !name && isTrue(query.get("watch")))) verb = "watch";
  else if (!name && verb === "get") verb = "list";
  else if (!name && verb === "delete") verb = "deletecollection";
  return {
    verb,
    group,
    version,
    resource,
    namespace: unescape(namespace),
    name: unescape(name),
    subresource: subresource || undefined,
    rest: rest.map((segment) => `/${segment}`).join(""),
  };
}

/** A flag in a query, as upstream reads it: present, and neither `false` nor `0`. */
export function isTrue(value: string | null): boolean {
  return value !== null && value !== "0" && value.toLowerCase() !== "false";
}

function unescape(segment: string | undefined): string | undefined {
  if (!segment) return undefined;
  let text: string;
  try {
    text = decodeURIComponent(segment);
  } catch {
    throw badRequest(`${JSON.stringify(segment)} in the path is not escaped correctly`);
  }
  // Keys are `namespace/name`, so a slash in either could reach into another namespace.
  if (text.includes("/")) throw badRequest(`${JSON.stringify(text)} in the path may not contain '/'`);
  return text;
}

/** The right that a request needs. */
export function accessOf(request: Pick<ApiRequest, "method" | "path" | "query">, route: Route | undefined): Access {
  if (!route) return { verb: request.method.toLowerCase(), path: request.path };
  const { verb, group, version, resource, namespace, name, subresource } = route;
  const access = { verb, group, version, resource, namespace, name, subresource };
  // Like a Namespace, a Project counts as being in itself.
  if (route.name && route.group === Project.group && route.resource === Project.plural)
    return { ...access, namespace: route.name };
  if (route.name) return access;
  const fieldSelector = request.query.get("fieldSelector") ?? undefined;
  const labelSelector = request.query.get("labelSelector") ?? undefined;
  const reads = route.verb === "list" || route.verb === "watch";
  const pinned = reads
    ? parseFieldSelector(fieldSelector ?? "").find(({ field, equals }) => equals && field === "metadata.name")
    : undefined;
  return { ...access, name: pinned?.value, fieldSelector, labelSelector };
}
