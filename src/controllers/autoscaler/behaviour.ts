// How far an autoscaler follows its metrics' advice: stabilization first, then rates and bounds.
import type { HorizontalPodAutoscalerSpec as Spec, HPAScalingRules } from "../../model/generated/autoscaling-v2.ts";
import { sumOf } from "../lists.ts";

const DEFAULT_DOWN_WINDOW_SECONDS = 300;
/** The longest window and the longest period that the API accepts. */
const LONGEST_MEMORY_MS = 3_600_000;

export interface Dated {
  readonly atMs: number;
  readonly replicas: number;
}

/** It is lost with the server. A new one starts from the present size, and so never scales down in haste. */
export interface History {
  readonly advice: readonly Dated[];
  /** The replicas added, or if negative removed. */
  readonly changes: readonly Dated[];
}

export function remembering(entries: readonly Dated[], entry: Dated): Dated[] {
  return [...entries.filter(({ atMs }) => entry.atMs - atMs < LONGEST_MEMORY_MS), entry];
}

function within(entries: readonly Dated[], seconds: number, nowMs: number): number[] {
  return entries.filter(({ atMs }) => nowMs - atMs < seconds * 1000).map(({ replicas }) => replicas);
}

/** Moves only as far as all the advice of the window agrees. */
export function stabilized(
  { behavior }: Spec,
  current: number,
  advised: number,
  history: History,
  nowMs: number,
): number {
  const downSeconds = behavior?.scaleDown?.stabilizationWindowSeconds ?? DEFAULT_DOWN_WINDOW_SECONDS;
  const highest = Math.max(advised, ...within(history.advice, downSeconds, nowMs));
  if (!behavior) return highest;
  const lowest = Math.min(advised, ...within(history.advice, behavior.scaleUp?.stabilizationWindowSeconds ?? 0, nowMs));
  return Math.min(Math.max(current, lowest), highest);
}

export type Limit = "ScaleUpLimit" | "ScaleDownLimit" | "TooManyReplicas" | "TooFewReplicas";

export function limited(
  { behavior, minReplicas = 1, maxReplicas }: Spec,
  current: number,
  wanted: number,
  history: History,
  nowMs: number,
): { replicas: number; limit?: Limit } {
  const reach = (rules: HPAScalingRules | undefined, direction: 1 | -1): number =>
    current + direction * allowedStep(rules, direction, current, history, nowMs);
  const most = behavior ? reach(behavior.scaleUp, 1) : Math.max(2 * current, 4);
  const fewest = behavior ? reach(behavior.scaleDown, -1) : 0;
  if (wanted > Math.min(most, maxReplicas))
    return most < maxReplicas
      ? { replicas: most, limit: "ScaleUpLimit" }
      : { replicas: maxReplicas, limit: "TooManyReplicas" };
  if (wanted < Math.max(fewest, minReplicas))
    return fewest > minReplicas
      ? { replicas: fewest, limit: "ScaleDownLimit" }
      : { replicas: minReplicas, limit: "TooFewReplicas" };
  return { replicas: wanted };
}

/** How many replicas may be added, or removed, now. Each policy counts from the size at the start of its period. */
function allowedStep(
  rules: HPAScalingRules | undefined,
  direction: 1 | -1,
  current: number,
  { changes }: History,
  nowMs: number,
): number {
  if (!rules?.policies?.length || rules.selectPolicy === "Disabled") return 0;
  const steps = rules.policies.map(({ type, value, periodSeconds }) => {
    const start = current - sumOf(within(changes, periodSeconds, nowMs), Number);
    const allowance = type === "Pods" ? value : Math.ceil((start * value) / 100);
    return allowance - direction * (current - start);
  });
  return Math.max(0, rules.selectPolicy === "Min" ? Math.min(...steps) : Math.max(...steps));
}
