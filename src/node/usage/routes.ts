import { flagOf } from "../../model/stream-options.ts";
import type { Route } from "../streams/server.ts";
import { resourceMetrics } from "./exposition.ts";
import { Summarizer, type UsageParts } from "./summary.ts";

export function usageRoutes(parts: UsageParts): Record<string, Route> {
  const summarizer = new Summarizer(parts);
  return {
    "/stats/summary": (query) => summarizer.summary({ withDisk: !flagOf(query, "only_cpu_and_memory") }),
    "/metrics/resource": async () => resourceMetrics(await summarizer.summary({ withDisk: false })),
  };
}
