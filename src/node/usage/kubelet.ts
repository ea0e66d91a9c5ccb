// An agent's `/metrics`: what the node's parts have counted, and the gauges, which are worked out now.
import { processMetrics } from "../../linux/process-metrics.ts";
import { exposition, gauge, type Registry } from "../../model/prometheus.ts";
import type { NodeStorage } from "../claims/index.ts";
import type { UsageParts } from "./summary.ts";
import { volumeMetrics } from "./volume-stats.ts";

export interface KubeletParts extends UsageParts {
  readonly storage: NodeStorage;
  readonly metrics: Registry;
}

export async function kubeletMetrics(parts: KubeletParts): Promise<string> {
  const { settings, runtime, storage, metrics } = parts;
  const [counted, volumes] = await Promise.all([metrics.collect(), volumeMetrics(storage, runtime)]);
  const exited = runtime.runs.all().filter(({ exit }) => exit).length;
  return exposition([
    ...counted,
    ...volumes,
    ...processMetrics(),
    gauge("kubelet_node_name", "Always 1. Its label names the node.", [{ labels: { node: settings.name }, value: 1 }]),
    gauge("kubelet_running_pods", "Pods that have a sandbox.", runtime.sandboxes.size),
    gauge("kubelet_running_containers", "Containers that the node keeps.", [
      { labels: { container_state: "exited" }, value: exited },
      { labels: { container_state: "running" }, value: runtime.runs.size - exited },
    ]),
  ]);
}
