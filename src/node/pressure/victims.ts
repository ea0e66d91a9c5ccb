// Which pod is evicted, and in what words. The order and the messages are upstream's.
import type { Container, Pod } from "../../model/generated/core-v1.ts";
import { isCritical, isSidecar, podResources } from "../../model/pod.ts";
import { unitsOf } from "../../model/quantity.ts";
import type { PodDisk } from "../usage/disk.ts";
import { type Shortage, shown } from "./gauge.ts";
import type { Signal } from "./thresholds.ts";

const STORAGE = "ephemeral-storage";

/** What a pod uses of the thing that is short, in all and by container. */
export interface Consumer {
  readonly pod: Pod;
  readonly used: number;
  readonly containers: ReadonlyMap<string, number>;
}

export function resourceOf(signal: Signal): "memory" | "inodes" | typeof STORAGE {
  return signal === "memory.available" ? "memory" : signal === "nodefs.inodesFree" ? "inodes" : STORAGE;
}

/** The first to go first: those over their requests, then the lower priority, then the greater excess. */
export function ranked(consumers: readonly Consumer[], signal: Signal): Consumer[] {
  return consumers
    .filter(({ pod }) => !isCritical(pod))
    .map((consumer) => ({
      consumer,
      priority: consumer.pod.spec.priority ?? 0,
      excess: consumer.used - unitsOf(podResources(consumer.pod.spec, "requests")[resourceOf(signal)]),
    }))
    .toSorted((a, b) => Number(b.excess > 0) - Number(a.excess > 0) || a.priority - b.priority || b.excess - a.excess)
    .map(({ consumer }) => consumer);
}

export function evictionMessage({ pod, containers }: Consumer, { signal, threshold, available }: Shortage): string {
  const resource = resourceOf(signal);
  const excesses = lasting(pod).flatMap(({ name, resources }) => {
    const [used, request = "0"] = [containers.get(name) ?? 0, resources?.requests?.[resource]];
    if (used <= unitsOf(request)) return [];
    return `Container ${name} was using ${shown(signal, used)}, request is ${request}, has larger consumption of ${resource}. `;
  });
  const levels = `Threshold quantity: ${shown(signal, threshold)}, available: ${shown(signal, available)}. `;
  return `The node was low on resource: ${resource}. ${levels}${excesses.join("")}`;
}

function lasting({ spec }: Pod): Container[] {
  return [...spec.containers, ...(spec.initContainers ?? []).filter(isSidecar)];
}

export function hasDiskLimit(pod: Pod): boolean {
  const { volumes = [], containers, initContainers = [] } = pod.spec;
  const limits = [
    ...volumes.map(({ emptyDir }) => (emptyDir?.medium ? undefined : emptyDir?.sizeLimit)),
    ...[...containers, ...initContainers].map(({ resources }) => resources?.limits?.[STORAGE]),
  ];
  return !isCritical(pod) && limits.some((limit) => unitsOf(limit) > 0);
}

/** Which of its own limits a pod has exceeded, if any. */
export function diskLimitMessage(pod: Pod, disk: PodDisk): string | undefined {
  const exceeds = (used: number | undefined, limit: string | undefined): boolean =>
    unitsOf(limit) > 0 && (used ?? 0) > unitsOf(limit);
  for (const { name, emptyDir } of pod.spec.volumes ?? []) {
    if (exceeds(disk.volumes.get(name), emptyDir?.sizeLimit))
      return `Usage of EmptyDir volume "${name}" exceeds the limit "${emptyDir?.sizeLimit}". `;
  }
  const total = podResources(pod.spec, "limits")[STORAGE];
  if (exceeds(disk.total, total))
    return `Pod ephemeral local storage usage exceeds the total limit of containers ${total}. `;
  for (const { name, resources } of lasting(pod)) {
    const [{ rootfs = 0, logs = 0 } = {}, limit] = [disk.containers.get(name), resources?.limits?.[STORAGE]];
    if (exceeds(rootfs + logs, limit))
      return `Container ${name} exceeded its local ephemeral storage limit "${limit}". `;
  }
  return undefined;
}
