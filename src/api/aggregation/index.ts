// The doors to aggregation. What calls other servers is loaded only once an APIService names one.
import { APIService } from "../../model/generated/apiregistration-v1.ts";
import { equal } from "../../model/json.ts";
import type { ApiContext, Endpoint } from "../context.ts";
import { json, type ApiRequest, type ApiResponse } from "../exchange.ts";
import { openApiEndpoint } from "../openapi/index.ts";
import type { Route } from "../route.ts";
import { keepLocalApiServices } from "./local.ts";
import { apiServiceName, isAvailable, isRemote, learnedOf, remoteApiServices, type GroupVersion } from "./registry.ts";

export function startAggregation(context: ApiContext): Promise<void> {
  const check = (name: string): void =>
    void import("./availability.ts").then(({ availabilityOf }) => availabilityOf(context).wake(name));
  context.table(APIService).subscribe((name, apiService, old) => {
    const hasChanged = !equal(apiService?.spec, old?.spec) || isAvailable(apiService) !== isAvailable(old);
    if (hasChanged && (isRemote(apiService) || isRemote(old))) check(name);
  });
  for (const { metadata } of remoteApiServices(context)) check(metadata.name);
  return keepLocalApiServices(context);
}

function groupVersionIn(path: string, pattern: RegExp): GroupVersion | undefined {
  const [, group, version] = pattern.exec(path) ?? [];
  return group ? { group, version } : undefined;
}

function remoteFor(asked: GroupVersion | undefined, context: ApiContext): APIService | undefined {
  const apiService = asked?.group ? context.table(APIService).get(apiServiceName(asked)) : undefined;
  return isRemote(apiService) && apiService?.spec.group === asked?.group ? apiService : undefined;
}

/** Answers a request for a group version that another server has, even one that this server could serve itself. */
export function serveAggregated(
  request: ApiRequest,
  route: Route | undefined,
  context: ApiContext,
): Promise<ApiResponse> | undefined {
  const apiService = remoteFor(route ?? groupVersionIn(request.path, /^\/apis\/([^/]+)\/([^/]+)\/?$/), context);
  return apiService && import("./proxy.ts").then(({ proxy }) => proxy(apiService, request, context));
}

/** Adds other servers' documents to `/openapi/v3`. */
export const aggregatedOpenApi: Endpoint = async (request, context) => {
  const remotes = remoteApiServices(context);
  if (remotes.length === 0 || request.method !== "GET") return undefined;
  const apiService = remoteFor(groupVersionIn(request.path, /^\/openapi\/v3\/apis\/([^/]+)\/([^/]+)$/), context);
  if (apiService) return (await import("./proxy.ts")).proxy(apiService, request, context);
  if (!/^\/openapi\/v3\/?$/.test(request.path)) return undefined;

  const own = await openApiEndpoint({ ...request, headers: {} }, context);
  if (own?.type !== "bytes") return own;
  const { paths } = JSON.parse(Buffer.from(own.body).toString()) as { paths: Record<string, unknown> };
  for (const remote of remotes) {
    const { metadata, spec } = remote;
    const path = `apis/${spec.group}/${spec.version}`;
    const query = learnedOf(context).get(metadata.name)?.openApiQuery;
    const isOffered = query !== undefined && isAvailable(remote);
    paths[path] = isOffered ? { serverRelativeURL: `/openapi/v3/${path}${query}` } : undefined;
  }
  return json({ paths });
};
