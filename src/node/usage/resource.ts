// `/metrics/resource`: a summary in Prometheus' text format, under the kubelet's names.
import type { Stats, Summary } from "../../model/metrics.ts";
import { counter, exposition, gauge, type Labels, type Sample } from "../../model/prometheus.ts";

type Labelled = readonly [labels: Labels, stats: Stats];

export function resourceMetrics({ node, pods }: Summary): string {
  const labelsOf = ({ namespace = "", name }: { namespace?: string; name: string }): Labels => ({
    namespace,
    pod: name,
  });
  const containers = pods.flatMap(({ podRef, containers: own }) =>
    own.map((stats): Labelled => [{ container: stats.name, ...labelsOf(podRef) }, stats]),
  );
  const scopes: Record<string, readonly Labelled[]> = {
    container: containers,
    node: [[{}, node]],
    pod: pods.map((stats) => [labelsOf(stats.podRef), stats]),
  };
  const usage = Object.entries(scopes).flatMap(([scope, rows]) => {
    const seconds = samplesOf(rows, ({ cpu }) => cpu.usageCoreNanoSeconds / 1e9);
    const bytes = samplesOf(rows, ({ memory }) => memory.workingSetBytes);
    return [
      counter(`${scope}_cpu_usage_seconds_total`, `CPU time that the ${scope} has used.`, seconds),
      gauge(`${scope}_memory_working_set_bytes`, `The ${scope}'s memory, without idle file cache.`, bytes),
    ];
  });
  const starts = samplesOf(containers, ({ startTime = "" }) => Date.parse(startTime) / 1000);
  return exposition([
    ...usage,
    gauge("container_start_time_seconds", "When the container started, in Unix time.", starts),
    gauge("resource_scrape_error", "Always 0, since a failure fails the scrape.", 0),
  ]);
}

function samplesOf(rows: readonly Labelled[], valueOf: (stats: Stats) => number): Sample[] {
  return rows.map(([labels, stats]) => ({ labels, value: valueOf(stats), atMs: Date.parse(stats.cpu.time) }));
}
