// What the node, its pods and their containers use, in the form of the kubelet's `/stats/summary`.
import { freemem } from "node:os";
import type { Cgroup, Usage } from "../../linux/cgroups.ts";
import { type Clock, timestamp } from "../../model/clock.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import type { FileSystemStats, PodStats, Stats, Summary } from "../../model/metrics.ts";
import type { ReadonlyTable } from "../../model/table.ts";
import type { PodRecord } from "../pods/facts.ts";
import { type Run, runsByPod, type Runtime } from "../runtime/runtime.ts";
import type { NodeSettings } from "../settings.ts";
import { type DiskParts, measurePod, type Space, spaceOf } from "./disk.ts";
import { Meter, type Reading, type Sources } from "./meter.ts";

export interface UsageParts extends DiskParts {
  readonly settings: Pick<NodeSettings, "name" | "dir" | "imageDir">;
  /** Holds the agent and all pods. */
  readonly cgroup: Pick<Cgroup, "usage">;
  readonly runtime: Runtime;
  readonly records: ReadonlyTable<PodRecord>;
  readonly clock: Clock;
}

const NODE = "node";

export class Summarizer {
  readonly #parts: UsageParts;
  readonly #meter: Meter;

  constructor(parts: UsageParts) {
    this.#parts = parts;
    this.#meter = new Meter(parts.clock);
  }

  /** Disk figures take a walk through every pod's files. */
  async summary({ withDisk }: { withDisk: boolean }): Promise<Summary> {
    const { settings, clock } = this.#parts;
    let readings = await this.#meter.read(() => this.#sources());
    // Only a step of the clock leaves the node itself without a window.
    while (!readings.has(NODE)) readings = await this.#meter.read(() => this.#sources());
    const own = statsOf(readings.get(NODE) as Reading);
    const node = { nodeName: settings.name, ...own, memory: { ...own.memory, availableBytes: freemem() } };
    const pods = this.#running().flatMap(({ pod, runs }) => {
      const stats = podStatsOf(pod, runs, readings);
      return stats ? [{ pod, stats }] : [];
    });
    if (!withDisk) return { node, pods: pods.map(({ stats }) => stats) };

    const time = timestamp(clock.nowMs());
    const whole = (space: Space): FileSystemStats => ({
      ...space,
      time,
      usedBytes: space.capacityBytes - space.availableBytes,
    });
    const fs = whole(spaceOf(settings.dir));
    const measured: PodStats[] = [];
    for (const { pod, stats } of pods) measured.push(await this.#withDisk(pod, stats, fs));
    return { node: { ...node, fs, runtime: { imageFs: whole(spaceOf(settings.imageDir)) } }, pods: measured };
  }

  async #withDisk(pod: Pod, stats: PodStats, fs: FileSystemStats): Promise<PodStats> {
    const disk = await measurePod(pod, this.#parts);
    const share = (usedBytes: number = 0): FileSystemStats => ({ ...fs, usedBytes });
    return {
      ...stats,
      containers: stats.containers.map((container) => {
        const { rootfs, logs } = disk.containers.get(container.name) ?? {};
        return { ...container, rootfs: share(rootfs), logs: share(logs) };
      }),
      volume: [...disk.volumes].map(([name, usedBytes]) => ({ name, ...share(usedBytes) })),
      "ephemeral-storage": share(disk.total),
    };
  }

  #running(): { pod: Pod; runs: Run[] }[] {
    const { records, runtime } = this.#parts;
    return records
      .all()
      .map(({ pod }) => ({ pod, runs: runtime.runs.lookup(runsByPod, pod.metadata.uid).filter(({ exit }) => !exit) }))
      .filter(({ runs }) => runs.length > 0);
  }

  #sources(): Sources {
    const { cgroup, runtime } = this.#parts;
    const sources = new Map<string, () => Usage>([[NODE, () => cgroup.usage()]]);
    for (const { pod, runs } of this.#running()) {
      const { uid } = pod.metadata;
      sources.set(uid, () => runtime.usage(uid));
      for (const { id } of runs) sources.set(id, () => runtime.usage(uid, id));
    }
    return sources;
  }
}

/** Undefined until each running container has been measured: a part of a pod would pass for the whole. */
function podStatsOf(pod: Pod, runs: readonly Run[], readings: ReadonlyMap<string, Reading>): PodStats | undefined {
  const { name, namespace, uid } = pod.metadata;
  const containers = runs.flatMap((run) => {
    const reading = readings.get(run.id);
    return reading ? [{ name: run.name, startTime: timestamp(run.startedAtMs), ...statsOf(reading) }] : [];
  });
  const own = readings.get(uid);
  if (!own || containers.length < runs.length) return undefined;
  return { podRef: { name, namespace, uid }, startTime: pod.status?.startTime, ...statsOf(own), containers };
}

function statsOf({ atMs, nanoCores, cpuNanos, windowMs, memoryBytes, workingSetBytes }: Reading): Stats {
  const time = new Date(atMs).toISOString();
  return {
    cpu: { time, usageNanoCores: nanoCores, usageCoreNanoSeconds: cpuNanos, windowSeconds: windowMs / 1000 },
    memory: { time, usageBytes: memoryBytes, workingSetBytes },
  };
}
