// `/metrics/resource`: a summary in Prometheus' text format, under the kubelet's names.
import type { Stats, Summary } from "../../model/metrics.ts";

/** The names of namespaces, pods and containers need no escaping. */
type Labelled = readonly [labels: string, stats: Stats];

export function resourceMetrics({ node, pods }: Summary): string {
  const labelsOf = ({ namespace, name }: { namespace?: string; name: string }): string =>
    `namespace="${namespace}",pod="${name}"`;
  const containers = pods.flatMap(({ podRef, containers: own }) =>
    own.map((stats): Labelled => [`{container="${stats.name}",${labelsOf(podRef)}}`, stats]),
  );
  const scopes: Record<string, readonly Labelled[]> = {
    container: containers,
    node: [["", node]],
    pod: pods.map((stats) => [`{${labelsOf(stats.podRef)}}`, stats]),
  };
  const lines = Object.entries(scopes).flatMap(([scope, rows]) => [
    ...family(`${scope}_cpu_usage_seconds_total`, "counter", rows, ({ cpu }) => cpu.usageCoreNanoSeconds / 1e9),
    ...family(`${scope}_memory_working_set_bytes`, "gauge", rows, ({ memory }) => memory.workingSetBytes),
  ]);
  const starts = family(
    "container_start_time_seconds",
    "gauge",
    containers,
    (stats) => Date.parse(stats.startTime ?? "") / 1000,
  );
  return [...lines, ...starts, "# TYPE resource_scrape_error gauge", "resource_scrape_error 0", ""].join("\n");
}

function family(name: string, type: string, rows: readonly Labelled[], valueOf: (stats: Stats) => number): string[] {
  const samples = rows.map(([labels, stats]) => `${name}${labels} ${valueOf(stats)} ${Date.parse(stats.cpu.time)}`);
  return [`# TYPE ${name} ${type}`, ...samples];
}
