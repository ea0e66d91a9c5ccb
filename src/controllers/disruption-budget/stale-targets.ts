import { findCondition, isConditionTrue, withCondition } from "../../model/conditions.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { isPodActive } from "../../model/pod.ts";
import { update } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { DISRUPTION_TARGET, DISRUPTION_TIMEOUT_MS } from "../disruption.ts";

/** Unmarks a pod whose announced deletion never came, or a Job would put a later failure down to the disruption. */
export const staleDisruptionCleaner: Controller<Pod> = {
  name: "stale-disruption-cleaner",
  resource: Pod,
  waitCondition: "DisruptionWaiting",
  selects: (pod) => isPodActive(pod) && isConditionTrue(pod.status?.conditions, DISRUPTION_TARGET),

  decide(pod, { nowMs }) {
    const { reason, lastTransitionTime = "" } = findCondition(pod.status?.conditions, DISRUPTION_TARGET) ?? {};
    // A node ends a pod without deleting it, and may take longer.
    if (reason === "TerminationByKubelet") return {};
    const staleAtMs = Date.parse(lastTransitionTime) + DISRUPTION_TIMEOUT_MS;
    if (nowMs < staleAtMs) return { revisitAtMs: staleAtMs };
    const conditions = withCondition(pod.status?.conditions, { type: DISRUPTION_TARGET, status: "False" }, nowMs);
    return { actions: [update(Pod, { ...pod, status: { ...pod.status, conditions } }, "status")] };
  },
};
