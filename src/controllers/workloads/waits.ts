// A workload's wait repeats the wait of what it owns, so the cause can be read at the top.
import { timestamp } from "../../model/clock.ts";
import { type AnyCondition, findCondition } from "../../model/conditions.ts";
import { type ContainerStatus, Pod } from "../../model/generated/core-v1.ts";
import { NODE_LOSS_WAITING, NODE_WAITING } from "../../model/nodes.ts";
import { isBeingDeleted, type KubeObject, type Resource } from "../../model/object.ts";
import { containerStatusesOf, isPodReady } from "../../model/pod.ts";
import { CLAIM_WAITING } from "../../model/storage.ts";
import { waitConditionsOf } from "../../reconcile/publish.ts";
import { awaiting, type Wait, WAITING } from "../../reconcile/wait.ts";
import { first, oldestFirst } from "../lists.ts";
import type { Availability } from "./pods.ts";

export type Cause = Pick<Wait, "reason" | "message">;

export function causeIn(
  conditions: readonly AnyCondition[] | undefined,
  type: string,
  status: string,
): Cause | undefined {
  const condition = findCondition(conditions, type);
  if (condition?.status !== status || !condition.reason) return undefined;
  return { reason: condition.reason, message: condition.message ?? condition.reason };
}

/** Of a pod's waits, the deepest: a node that is away leaves its last word standing, and a scheduler sees no claim's refusal. */
export function statedWaitOf(pod: Pod): Cause | undefined {
  const types = [
    NODE_LOSS_WAITING,
    NODE_WAITING,
    CLAIM_WAITING,
    WAITING,
    ...waitConditionsOf(pod).map(({ type }) => type),
  ];
  return types.map((type) => causeIn(pod.status?.conditions, type, "True")).find((cause) => cause !== undefined);
}

/** What a pod says that it waits for, if that is anything more than time. */
export function troubleOf(pod: Pod): Cause | undefined {
  return (
    statedWaitOf(pod) ??
    causeIn(pod.status?.conditions, "PodScheduled", "False") ??
    containerStatusesOf(pod)
      .map(troubleOfContainer)
      .find((cause) => cause !== undefined)
  );
}

function troubleOfContainer({ name, state }: ContainerStatus): Cause | undefined {
  const { reason, message } = state?.waiting ?? {};
  if (!reason || reason === "ContainerCreating" || reason === "PodInitializing") return undefined;
  return { reason, message: `container ${name}: ${message ?? reason}` };
}

function stageOf(pod: Pod): Cause {
  const { nodeName, schedulerName } = pod.spec;
  if (isBeingDeleted(pod)) return { reason: "PodTerminating", message: "it is still terminating" };
  if (!nodeName) return { reason: "PodNotScheduled", message: `${schedulerName} has not given it a node` };
  const message = causeIn(pod.status?.conditions, "Ready", "False")?.message;
  return { reason: "PodNotReady", message: message ?? `node ${nodeName} has not reported it ready` };
}

/** Waits for pods to become ready, or to be gone. It speaks of one: the oldest of those that say what is wrong. */
export function waitForPods(pods: readonly Pod[]): Wait | undefined {
  const pod = first(pods.filter(troubleOf), oldestFirst) ?? first(pods, oldestFirst);
  if (!pod) return undefined;
  const { reason, message } = troubleOf(pod) ?? stageOf(pod);
  const others = pods.length > 1 ? ` (and ${pods.length - 1} more)` : "";
  return { reason, message: `Pod ${pod.metadata.name}${others}: ${message}`, on: [awaiting(Pod, pod.metadata)] };
}

/** Repeats the wait of the first of a workload's runs that has one, as of a CronJob's Jobs. */
export function waitForRuns<T extends KubeObject>(resource: Resource<T>, runs: readonly T[]): Wait | undefined {
  for (const run of runs) {
    const { reason, message } = waitConditionsOf(run).find(({ type }) => type === WAITING) ?? {};
    if (!reason) continue;
    const on = [awaiting(resource, run.metadata)];
    return { reason, message: `${resource.kind} ${run.metadata.name}: ${message}`, on, isRoutine: true };
  }
  return undefined;
}

/** Waits until all the pods are available. */
export function waitForAvailability(pods: readonly Pod[], { nextAtMs }: Availability): Wait | undefined {
  const unready = waitForPods(pods.filter((pod) => !isPodReady(pod)));
  if (unready || nextAtMs === undefined) return unready;
  const message = `Its pods are ready, and the next will have been so for minReadySeconds at ${timestamp(nextAtMs)}`;
  return { reason: "MinReadySeconds", message, on: [], deadlineMs: nextAtMs };
}
