// What pods and nodes use: as an agent reports it, and as the resource metrics API serves it.
import type { KubeObject, Resource } from "./object.ts";
import { formatQuantity } from "./quantity.ts";

export type ResourceUsage = Readonly<Record<"cpu" | "memory", string>>;

interface Measured extends KubeObject {
  /** The end of the time over which the CPU rate was taken, and its length, such as `15.2s`. */
  timestamp: string;
  window: string;
}

export interface NodeMetrics extends Measured {
  usage: ResourceUsage;
}

export interface PodMetrics extends Measured {
  containers: { name: string; usage: ResourceUsage }[];
}

const API = { group: "metrics.k8s.io", version: "v1beta1" };
export const NodeMetrics: Resource<NodeMetrics> = { ...API, kind: "NodeMetrics", plural: "nodes", namespaced: false };
export const PodMetrics: Resource<PodMetrics> = { ...API, kind: "PodMetrics", plural: "pods", namespaced: true };

/** Where an agent serves Prometheus' format. Reading these takes the right to get `nodes/metrics`. */
export const NODE_METRICS_PATHS: readonly string[] = ["/metrics", "/metrics/cadvisor", "/metrics/resource"];

/** The answer of `/stats/summary`: the commonly read part of the kubelet's. */
export interface Summary {
  node: Stats & { nodeName: string; fs?: FileSystemStats; runtime?: { imageFs: FileSystemStats } };
  pods: PodStats[];
}

export interface Stats {
  startTime?: string;
  /** `windowSeconds` is Underway's addition: the time over which `usageNanoCores` was taken. */
  cpu: { time: string; usageNanoCores?: number; usageCoreNanoSeconds: number; windowSeconds?: number };
  memory: { time: string; usageBytes: number; workingSetBytes: number; availableBytes?: number };
}

export interface PodStats extends Stats {
  podRef: { name: string; namespace?: string; uid: string };
  containers: (Stats & { name: string; rootfs?: FileSystemStats; logs?: FileSystemStats })[];
  volume?: (FileSystemStats & { name: string })[];
  "ephemeral-storage"?: FileSystemStats;
}

export interface FileSystemStats {
  time: string;
  usedBytes: number;
  availableBytes: number;
  capacityBytes: number;
  inodes: number;
  inodesFree: number;
}

/** Rounded down to whole kibibytes, in canonical form. */
export function inKibibytes(bytes: number): string {
  return formatQuantity({ nanos: BigInt(Math.floor(bytes / 1024)) * 1024n * 1_000_000_000n, notation: "binary" });
}
