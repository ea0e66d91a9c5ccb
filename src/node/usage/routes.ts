import { flagOf } from "../../model/stream-options.ts";
import type { Route } from "../streams/server.ts";
import type { KubeletParts } from "./kubelet.ts";
import { resourceMetrics } from "./resource.ts";
import { Summarizer } from "./summary.ts";

export function usageRoutes(parts: KubeletParts): Record<string, Route> {
  const summarizer = new Summarizer(parts);
  return {
    "/stats/summary": (query) => summarizer.summary({ withDisk: !flagOf(query, "only_cpu_and_memory") }),
    "/metrics": async () => (await import("./kubelet.ts")).kubeletMetrics(parts),
    "/metrics/cadvisor": async () => (await import("./cadvisor.ts")).cadvisorMetrics(parts),
    "/metrics/resource": async () => resourceMetrics(await summarizer.summary({ withDisk: false })),
  };
}
