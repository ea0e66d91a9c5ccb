import { findCondition, isConditionTrue } from "../../../../model/conditions.ts";
import type { ContainerStateTerminated, ContainerStatus, Pod } from "../../../../model/generated/core-v1.ts";
import { isBeingDeleted } from "../../../../model/object.ts";
import { isPodFinished, isPodReady, isSidecar } from "../../../../model/pod.ts";
import type { Column } from "../../../kind.ts";
import { NONE, wide } from "../../cells.ts";
import { ageColumn, timeSince } from "../../columns.ts";

function isSidecarStatus({ spec }: Pod, { name }: ContainerStatus): boolean {
  return spec.initContainers?.some((container) => container.name === name && isSidecar(container)) ?? false;
}

/** The place of the init container that the pod is waiting for, or -1. */
function pendingInit(pod: Pod): number {
  return (pod.status?.initContainerStatuses ?? []).findIndex(
    (container) =>
      container.state?.terminated?.exitCode !== 0 && !(container.started && isSidecarStatus(pod, container)),
  );
}

function isInitializing(pod: Pod): boolean {
  return pendingInit(pod) >= 0 && !isConditionTrue(pod.status?.conditions, "Initialized");
}

function endingOf({ reason, signal, exitCode }: ContainerStateTerminated): string {
  return reason ?? (signal ? `Signal:${signal}` : `ExitCode:${exitCode}`);
}

function initReason(pod: Pod): string | undefined {
  const index = pendingInit(pod);
  if (index < 0) return undefined;
  const { terminated, waiting } = pod.status?.initContainerStatuses?.[index]?.state ?? {};
  if (terminated) return `Init:${endingOf(terminated)}`;
  if (waiting?.reason && waiting.reason !== "PodInitializing") return `Init:${waiting.reason}`;
  return `Init:${index}/${pod.spec.initContainers?.length ?? 0}`;
}

function containersReason(pod: Pod): string | undefined {
  const containers = pod.status?.containerStatuses ?? [];
  const reasons = containers.map(
    ({ state }) => state?.waiting?.reason ?? (state?.terminated && endingOf(state.terminated)),
  );
  const reason = reasons.find(Boolean);
  if (reason !== "Completed") return reason;
  const isRunning = containers.some(({ ready, state }) => ready && state?.running);
  if (isRunning && isPodReady(pod)) return "Running";
  const failure = reasons.find((_, index) => containers[index]?.state?.terminated?.exitCode);
  return failure ?? (isRunning ? "NotReady" : reason);
}

function statusCell(pod: Pod): string {
  const { phase = "", reason, conditions } = pod.status ?? {};
  if (isBeingDeleted(pod) && reason === "NodeLost") return "Unknown";
  if (isBeingDeleted(pod) && !isPodFinished(pod)) return "Terminating";
  const isGated = findCondition(conditions, "PodScheduled")?.reason === "SchedulingGated";
  const ofContainers = isInitializing(pod) ? undefined : containersReason(pod);
  return ofContainers ?? initReason(pod) ?? (isGated ? "SchedulingGated" : (reason ?? phase));
}

/** The containers whose restarts count: the init containers so far, and later the sidecars and ordinary ones. */
function currentContainers(pod: Pod): ContainerStatus[] {
  const { initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  if (isInitializing(pod)) return initContainerStatuses.slice(0, pendingInit(pod) + 1);
  return [...initContainerStatuses.filter((container) => isSidecarStatus(pod, container)), ...containerStatuses];
}

function readyCell(pod: Pod): string {
  const ready = currentContainers(pod).filter((container) => container.ready && container.state?.running);
  const lasting = ready.filter((container) => !isInitializing(pod) || isSidecarStatus(pod, container));
  return `${lasting.length}/${pod.spec.containers.length + (pod.spec.initContainers?.filter(isSidecar).length ?? 0)}`;
}

function restartsCell(pod: Pod, nowMs: number): string {
  const containers = currentContainers(pod);
  const restarts = containers.reduce((sum, { restartCount }) => sum + restartCount, 0);
  const latest = containers
    .flatMap(({ lastState }) => lastState?.terminated?.finishedAt ?? [])
    .toSorted()
    .at(-1);
  return restarts > 0 && latest ? `${restarts} (${timeSince(latest, nowMs)} ago)` : String(restarts);
}

function gatesCell({ spec: { readinessGates }, status }: Pod): string {
  if (!readinessGates) return NONE;
  const open = readinessGates.filter(({ conditionType }) => isConditionTrue(status?.conditions, conditionType));
  return `${open.length}/${readinessGates.length}`;
}

export const podColumns: readonly Column<Pod>[] = [
  { name: "Ready", cell: readyCell },
  { name: "Status", cell: statusCell },
  { name: "Restarts", cell: restartsCell },
  ageColumn,
  wide("IP", ({ status }) => status?.podIP ?? NONE),
  wide("Node", ({ spec }) => spec.nodeName ?? NONE),
  wide("Nominated Node", ({ status }) => status?.nominatedNodeName ?? NONE),
  wide("Readiness Gates", gatesCell),
];
