// Works out how many of a budget's pods may be evicted. The API spends that allowance, one eviction at a time.
import { timestamp } from "../../model/clock.ts";
import { withCondition } from "../../model/conditions.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { PodDisruptionBudget, type PodDisruptionBudgetStatus } from "../../model/generated/policy-v1.ts";
import { getOwn } from "../../model/json.ts";
import { controllerOf, isBeingDeleted } from "../../model/object.ts";
import { isPodActive, isPodReady } from "../../model/pod.ts";
import { event } from "../../reconcile/actions.ts";
import type { Action, Controller } from "../../reconcile/controller.ts";
import type { Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { DISRUPTION_TIMEOUT_MS } from "../disruption.ts";
import { earliest, first, oldestFirst } from "../lists.ts";
import { selectedBy } from "../selection.ts";
import { podCount } from "../workloads/amounts.ts";
import { type Cause, waitForPods } from "../workloads/waits.ts";
import { expectedScale } from "./scale.ts";

type Demand = Pick<PodDisruptionBudgetStatus, "expectedPods" | "desiredHealthy">;

const NO_STATUS: PodDisruptionBudgetStatus = {
  disruptionsAllowed: 0,
  currentHealthy: 0,
  desiredHealthy: 0,
  expectedPods: 0,
};

export const disruptionBudgetController: Controller<PodDisruptionBudget> = {
  name: "disruption-controller",
  resource: PodDisruptionBudget,

  decide(budget, world) {
    const { metadata, spec, status: old = NO_STATUS } = budget;
    const pods = selectedBy(world, Pod, metadata.namespace, spec.selector);
    const demand = demandOf(budget, pods, world);
    if ("reason" in demand) {
      const cause = { reason: "SyncFailed", message: demand.message };
      return { status: withVerdict({ ...old, disruptionsAllowed: 0 }, cause, world), wait: demand };
    }

    const { granted, lapsed } = evictionsOf(budget, pods, world.nowMs);
    const isHealthy = (pod: Pod): boolean => isPodReady(pod) && !isBeingDeleted(pod) && !granted.has(pod.metadata.name);
    const currentHealthy = pods.filter(isHealthy).length;
    const spare = currentHealthy - demand.desiredHealthy;
    const status = {
      ...demand,
      observedGeneration: metadata.generation,
      currentHealthy,
      disruptionsAllowed: demand.expectedPods > 0 ? Math.max(0, spare) : 0,
      disruptedPods: granted.size > 0 ? Object.fromEntries(granted) : undefined,
      conditions: old.conditions,
    };
    const cause =
      status.disruptionsAllowed > 0
        ? { reason: "SufficientPods", message: "" }
        : { reason: "InsufficientPods", message: describeShortage(status, pods) };
    return {
      status: withVerdict(status, cause, world),
      actions: lapsed.map(reportLapse),
      wait: spare < 0 ? waitForHealth(cause, pods) : undefined,
      revisitAtMs: earliest([...granted.values()].map(lapsesAtMs)),
    };
  },
};

function demandOf({ spec }: PodDisruptionBudget, pods: readonly Pod[], world: World): Demand | Wait {
  const { minAvailable, maxUnavailable } = spec;
  if (typeof minAvailable === "number") return { expectedPods: pods.length, desiredHealthy: minAvailable };
  if (minAvailable === undefined && maxUnavailable === undefined) return { expectedPods: 0, desiredHealthy: 0 };
  const expectedPods = expectedScale(pods, world);
  if (typeof expectedPods !== "number") return expectedPods;
  const amount = podCount(minAvailable ?? maxUnavailable, expectedPods, Math.ceil);
  return { expectedPods, desiredHealthy: minAvailable === undefined ? Math.max(0, expectedPods - amount) : amount };
}

const lapsesAtMs = (grantedAt: string): number => Date.parse(grantedAt) + DISRUPTION_TIMEOUT_MS;

/** The API notes an eviction in the budget before it deletes the pod. In between, the pod must not count as healthy. */
function evictionsOf(
  { status }: PodDisruptionBudget,
  pods: readonly Pod[],
  nowMs: number,
): { granted: Map<string, string>; lapsed: Pod[] } {
  const granted = new Map<string, string>();
  const lapsed: Pod[] = [];
  for (const pod of pods) {
    const grantedAt = getOwn(status?.disruptedPods, pod.metadata.name);
    // A pod that is younger than the eviction has merely taken the evicted one's name.
    if (grantedAt === undefined || isBeingDeleted(pod) || pod.metadata.creationTimestamp > grantedAt) continue;
    if (lapsesAtMs(grantedAt) > nowMs) granted.set(pod.metadata.name, grantedAt);
    else lapsed.push(pod);
  }
  return { granted, lapsed };
}

function reportLapse(pod: Pod): Action {
  const message = "Its eviction was granted, but it was not deleted. It counts for its disruption budget again";
  return event({ type: "Warning", reason: "NotDeleted", message, about: pod });
}

function describeShortage(status: PodDisruptionBudgetStatus, pods: readonly Pod[]): string {
  const example = first(pods, oldestFirst);
  if (!example) return "Its selector matches no pods";
  if (status.expectedPods === 0 && !controllerOf(example))
    return `Pod ${example.metadata.name} has no controller to tell how many there should be. Give minAvailable as a number`;
  return `It needs ${status.desiredHealthy} healthy pods and has ${status.currentHealthy}`;
}

function waitForHealth(shortage: Cause, pods: readonly Pod[]): Wait {
  const unready = waitForPods(pods.filter((pod) => isPodActive(pod) && !isPodReady(pod)));
  return unready ? { ...unready, message: `${shortage.message}. ${unready.message}` } : { ...shortage, on: [] };
}

function withVerdict(status: PodDisruptionBudgetStatus, cause: Cause, { nowMs }: World): PodDisruptionBudgetStatus {
  const condition = {
    type: "DisruptionAllowed",
    status: status.disruptionsAllowed > 0 ? "True" : "False",
    observedGeneration: status.observedGeneration,
    lastTransitionTime: timestamp(nowMs),
    ...cause,
  };
  return { ...status, conditions: withCondition(status.conditions, condition, nowMs) };
}
