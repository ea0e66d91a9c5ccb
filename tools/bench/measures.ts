export type Quantity =
  | "coldStart"
  | "idlePss"
  | "idleCpu"
  | "podReady"
  | "podGone"
  | "burstReady"
  | "podPss"
  | "namespaceGone"
  | "fileUpdated"
  | "writes"
  | "gets"
  | "firstList"
  | "list";

export type Sample = readonly [Quantity, number];

export interface Measure {
  readonly of: Quantity;
  readonly label: string;
  /** The median, unless given. */
  readonly percentile?: number;
  /** More is better. */
  readonly isRate?: boolean;
}

export const MEASURES: readonly Measure[] = [
  { of: "coldStart", label: "Cold start to first pod Running, ms" },
  { of: "idlePss", label: "Idle memory, PSS, MiB" },
  { of: "idleCpu", label: "Idle CPU, % of a core" },
  { of: "podReady", label: "Pod create to Ready, ms" },
  { of: "podReady", label: "The same, 99th percentile", percentile: 99 },
  { of: "burstReady", label: "100 pods all Ready, s" },
  { of: "podPss", label: "Platform memory for each pod, MiB" },
  { of: "podGone", label: "Pod delete to gone, ms" },
  { of: "namespaceGone", label: "Namespace with two pods, delete to gone, ms" },
  { of: "fileUpdated", label: "ConfigMap update to mounted file, ms" },
  { of: "writes", label: "Durable 1 KB writes a second", isRate: true },
  { of: "gets", label: "GETs a second", isRate: true },
  { of: "list", label: "LIST of 5,000, ms" },
  { of: "firstList", label: "The same, the first time" },
];

export async function timed(step: () => Promise<unknown>): Promise<number> {
  const beganMs = performance.now();
  await step();
  return performance.now() - beganMs;
}
