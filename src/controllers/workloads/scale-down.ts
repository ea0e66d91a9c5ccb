import type { Pod } from "../../model/generated/core-v1.ts";
import { isPodReady } from "../../model/pod.ts";
import { by, createdAtMs, groupBy } from "../lists.ts";
import { readySinceMs } from "./pods.ts";

const DELETION_COST = "controller.kubernetes.io/pod-deletion-cost";
const PHASES = ["Pending", "Unknown", "Running"];

/**
 * The pods in the order in which a workload gives them up: those that serve nobody yet, then those that their owner has
 * marked as cheap, those that share a node with other replicas, and the least proven.
 */
export function mostExpendableFirst(pods: readonly Pod[], nowMs: number): Pod[] {
  const onNode = groupBy(pods, (pod) => pod.spec.nodeName);
  // Ages count by their order of magnitude, so that pods of about one age are told apart by their restarts.
  const roughAge = (sinceMs: number): number => Math.floor(Math.log2(Math.max(1, nowMs - sinceMs)));
  return pods.toSorted(
    by(
      (pod) => !!pod.spec.nodeName,
      (pod) => PHASES.indexOf(pod.status?.phase ?? "Pending"),
      isPodReady,
      (pod) => Number(pod.metadata.annotations?.[DELETION_COST]) || 0,
      (pod) => -(onNode.get(pod.spec.nodeName)?.length ?? 0),
      (pod) => roughAge(readySinceMs(pod) ?? nowMs),
      (pod) => -Math.max(0, ...(pod.status?.containerStatuses ?? []).map((status) => status.restartCount)),
      (pod) => -createdAtMs(pod),
      (pod) => pod.metadata.name,
    ),
  );
}
