// `/metrics/cadvisor`: what dashboards read of cAdvisor's series, straight from the kernel.
import { availableParallelism, totalmem } from "node:os";
import { CPU_PERIOD_MICROS, cpuQuotaMicros, type Limits, type Statistics } from "../../linux/cgroups.ts";
import { counter, exposition, type Family, gauge, type Labels } from "../../model/prometheus.ts";
import { containerLimits, podLimits } from "../pods/limits.ts";
import { runsByPod, type Traffic } from "../runtime/runtime.ts";
import type { UsageParts } from "./summary.ts";

/** A container, or with no container's name and no image a whole pod. */
interface Row extends Statistics, Omit<Limits, "memoryBytes"> {
  readonly labels: Labels;
  readonly startedAtMs: number;
  readonly limitBytes: number;
  readonly traffic?: Traffic;
}

type Column = readonly [make: typeof gauge, name: string, help: string, valueOf: (row: Row) => number | undefined];

/** As in cAdvisor, only what has a quota has the series of throttling. */
const ifLimited =
  (valueOf: (row: Row, cpuMillis: number) => number): Column[3] =>
  (row) =>
    row.cpuMillis === undefined ? undefined : valueOf(row, row.cpuMillis);

const COLUMNS: readonly Column[] = [
  [counter, "cpu_usage_seconds_total", "CPU time used.", (row) => row.cpuNanos / 1e9],
  [counter, "cpu_cfs_periods_total", "Periods in which it ran.", ifLimited((row) => row.periods)],
  [counter, "cpu_cfs_throttled_periods_total", "Periods cut short.", ifLimited((row) => row.throttledPeriods)],
  [counter, "cpu_cfs_throttled_seconds_total", "Time held back.", ifLimited((row) => row.throttledNanos / 1e9)],
  [gauge, "memory_usage_bytes", "Memory, with all file cache.", (row) => row.memoryBytes],
  [gauge, "memory_working_set_bytes", "Memory, without idle file cache.", (row) => row.workingSetBytes],
  [gauge, "memory_rss", "Anonymous memory, in bytes.", (row) => row.anonymousBytes],
  [gauge, "memory_cache", "File cache, in bytes.", (row) => row.cacheBytes],
  [counter, "oom_events_total", "Processes killed for want of memory.", (row) => row.oomKills],
  [gauge, "threads", "Threads that exist.", (row) => row.threads],
  [gauge, "spec_cpu_shares", "Its weight, 1024 for a core.", (row) => row.cpuShares],
  [gauge, "spec_cpu_period", "The length of a period, in microseconds.", () => CPU_PERIOD_MICROS],
  [gauge, "spec_cpu_quota", "Its microseconds in a period.", ifLimited((_row, millis) => cpuQuotaMicros(millis))],
  [gauge, "spec_memory_limit_bytes", "Its limit on memory, or 0.", (row) => row.limitBytes],
  [gauge, "start_time_seconds", "When it started, in Unix time.", (row) => row.startedAtMs / 1000],
];

const NETWORK_COUNTS = { bytes: "bytes", packets: "packets", errors: "errors", dropped: "packets_dropped" } as const;

export function cadvisorMetrics(parts: UsageParts): string {
  const rows = rowsOf(parts);
  const seen: Column = [gauge, "last_seen", "The present, in Unix time.", () => parts.clock.nowMs() / 1000];
  const families = [...COLUMNS, seen].map(([make, name, help, valueOf]) => {
    const samples = rows.flatMap((row) => {
      const value = valueOf(row);
      const labels = name === "cpu_usage_seconds_total" ? { ...row.labels, cpu: "total" } : row.labels;
      return value === undefined ? [] : [{ labels, value }];
    });
    return make(`container_${name}`, help, samples);
  });
  return exposition([
    ...families,
    ...networkFamilies(rows),
    gauge("machine_cpu_cores", "The machine's logical processors.", availableParallelism()),
    gauge("machine_memory_bytes", "The machine's memory.", totalmem()),
  ]);
}

function networkFamilies(rows: readonly Row[]): Family[] {
  return (["receive", "transmit"] as const).flatMap((direction) =>
    (Object.keys(NETWORK_COUNTS) as (keyof typeof NETWORK_COUNTS)[]).map((count) =>
      counter(
        `container_network_${direction}_${NETWORK_COUNTS[count]}_total`,
        `The count of ${count} in this direction on a pod's link.`,
        rows.flatMap(({ labels, traffic }) =>
          traffic ? [{ labels: { ...labels, interface: traffic.link }, value: traffic[direction][count] }] : [],
        ),
      ),
    ),
  );
}

function rowsOf({ records, runtime }: UsageParts): Row[] {
  return records.all().flatMap(({ pod, admittedAtMs }) => {
    const { uid, name, namespace = "" } = pod.metadata;
    if (!runtime.sandboxes.get(uid)) return [];
    const labels = { container: "", id: `/pods/${uid}`, image: "", name: "", namespace, pod: name };
    const row = ({ memoryBytes = 0, ...limits }: Limits, runId?: string): Omit<Row, "labels" | "startedAtMs"> => ({
      ...limits,
      ...runtime.statistics(uid, runId),
      limitBytes: memoryBytes,
    });
    const running = runtime.runs.lookup(runsByPod, uid).filter(({ exit }) => !exit);
    return [
      { ...row(podLimits(pod)), labels, startedAtMs: admittedAtMs, traffic: runtime.traffic(uid) },
      ...running.map(({ id, name: container, imageName, resources, startedAtMs }) => ({
        ...row(containerLimits(pod, { name: container, resources }), id),
        labels: { ...labels, container, id: `${labels.id}/${id}`, image: imageName, name: id },
        startedAtMs,
      })),
    ];
  });
}
