// Finds out whether each aggregated API answers and what it serves, and says in its status why if it does not.
import { backOffMs } from "../../model/clock.ts";
import { withCondition } from "../../model/conditions.ts";
import { APIService, type APIServiceCondition } from "../../model/generated/apiregistration-v1.ts";
import { Service } from "../../model/generated/core-v1.ts";
import { EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { equal, getOwn, isJsonObject } from "../../model/json.ts";
import { messageOf } from "../../model/log.ts";
import { keyOf } from "../../model/object.ts";
import type { Index } from "../../model/table.ts";
import { perServer, type ApiContext } from "../context.ts";
import { addressesOf, byService } from "../service-endpoints.ts";
import { startUpkeep, type Upkeep } from "../upkeep.ts";
import { callService, urlOf } from "../webhook-call.ts";
import { isRemote, learnedOf } from "./registry.ts";
import { AGGREGATOR, destinationOf, identityHeaders } from "./remote.ts";
import { resourcesIn } from "./resource-list.ts";

const CHECK_MS = 5000;
const RECHECK_MS = 30_000;
/** Nothing can be watched for a server that is ready and yet fails, so it is asked again at least this often. */
const RETRY_MS = 1000;

const byBackingService: Index<APIService> = ({ spec: { service } }) =>
  service ? [keyOf({ namespace: service.namespace, name: service.name ?? "" })] : [];

/** Checks an APIService when it is woken, and again whenever its Service or that Service's endpoints change. */
export const availabilityOf = perServer((context): Upkeep => {
  const table = context.table(APIService);
  const failures = new Map<string, number>();
  const upkeep = startUpkeep("APIService", context, async (name) => {
    const apiService = table.get(name);
    const failed = (failures.get(name) ?? 0) + 1;
    failures.delete(name);
    if (!apiService || !isRemote(apiService)) return void learnedOf(context).delete(name);
    const condition = await check(apiService, context);
    if (context.signal.aborted) return undefined;
    await context.change(APIService, { name }, (current) => {
      if (!equal(current.spec, apiService.spec)) return;
      current.status = { conditions: withCondition(current.status?.conditions, condition, context.clock.nowMs()) };
    });
    if (condition.reason !== "FailedDiscoveryCheck") return condition.status === "True" ? RECHECK_MS : undefined;
    failures.set(name, failed);
    return backOffMs(failed, 100, RETRY_MS);
  });
  const wakeBehind = (service: string): void => {
    for (const { metadata } of table.lookup(byBackingService, service)) upkeep.wake(metadata.name);
  };
  context.table(Service).subscribe(wakeBehind);
  context.table(EndpointSlice).subscribe((_key, slice, old) => {
    for (const changed of [slice, old]) if (changed) byService(changed).forEach(wakeBehind);
  });
  return upkeep;
});

async function check(apiService: APIService, context: ApiContext): Promise<APIServiceCondition> {
  const { metadata, spec } = apiService;
  const found = addressesOf(spec.service ?? {}, context);
  if ("reason" in found) return { type: "Available", status: "False", ...found };

  const path = `apis/${spec.group}/${spec.version}`;
  // Several tries, each at an endpoint picked anew, so that one bad replica does not take the API away.
  const tries = Array.from({ length: found.length > 1 ? 5 : 1 }, () => fetchJson(apiService, path, context));
  const [list, index] = await Promise.allSettled([Promise.any(tries), fetchJson(apiService, "openapi/v3", context)]);
  if (list.status === "rejected") {
    const [error] = (list.reason as AggregateError).errors;
    const message = `failing or missing response from ${urlOf(spec)}${path}: ${messageOf(error)}`;
    return { type: "Available", status: "False", reason: "FailedDiscoveryCheck", message };
  }
  learnedOf(context).set(metadata.name, {
    resources: resourcesIn(list.value, spec),
    openApiQuery: index.status === "fulfilled" ? openApiQueryIn(index.value, path) : undefined,
  });
  return { type: "Available", status: "True", reason: "Passed", message: "all checks passed" };
}

/** Upstream takes any success as a sign of life, so a body that is no JSON gives undefined. */
async function fetchJson(apiService: APIService, path: string, context: ApiContext): Promise<unknown> {
  const headers = { accept: "application/json", ...identityHeaders(AGGREGATOR) };
  const outbound = { method: "GET", path: `/${path}`, headers, timeoutMs: CHECK_MS, signal: context.signal };
  const { code, body } = await callService(destinationOf(apiService, context), outbound, context);
  if (code < 200 || code >= 300) throw new Error(`bad status: ${code}`);
  try {
    return JSON.parse(body.toString());
  } catch {
    return undefined;
  }
}

function openApiQueryIn(index: unknown, path: string): string | undefined {
  const entry = isJsonObject(index) && isJsonObject(index["paths"]) ? getOwn(index["paths"], path) : undefined;
  return isJsonObject(entry) ? (/\?hash=\w+$/.exec(String(entry["serverRelativeURL"]))?.[0] ?? "") : undefined;
}
