// Eviction: a deletion that a PodDisruptionBudget can refuse.
import { timestamp } from "../../../../model/clock.ts";
import { withCondition } from "../../../../model/conditions.ts";
import type { DeletionCause } from "../../../../model/deletion.ts";
import { budgetsOver, drawsOn } from "../../../../model/disruption-budgets.ts";
import { Node, Pod } from "../../../../model/generated/core-v1.ts";
import type { DeleteOptions } from "../../../../model/generated/meta-v1.ts";
import { PodDisruptionBudget, type Eviction } from "../../../../model/generated/policy-v1.ts";
import { isBeingDeleted, referenceTo } from "../../../../model/object.ts";
import { badRequest, conflict, forbidden, statusError, StatusError } from "../../../../model/status.ts";
import { byNamespace } from "../../../../model/table.ts";
import type { ApiContext } from "../../../context.ts";
import type { ApiRequest } from "../../../exchange.ts";
import type { ActionSubresource } from "../../../kind.ts";
import { withProgramOf } from "../../../pipeline/delete-options.ts";
import { CREATED } from "./binding.ts";

/** The most evictions that a budget remembers while its controller has yet to see them. */
const MAX_DISRUPTED_PODS = 2000;

/** The budget that evicting the pod draws on, if any. */
function budgetToCharge(pod: Pod, context: ApiContext): PodDisruptionBudget | undefined {
  const nearby = context.table(PodDisruptionBudget).lookup(byNamespace, pod.metadata.namespace ?? "");
  const [budget, another] = budgetsOver(pod, nearby);
  if (another) {
    const message = "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
    throw new StatusError({ code: 500, message });
  }
  return budget && drawsOn(pod, budget) ? budget : undefined;
}

function refusal({ metadata }: PodDisruptionBudget, cause: string, retryAfterSeconds?: number): StatusError {
  return statusError("TooManyRequests", "Cannot evict pod as it would violate the pod's disruption budget.", {
    causes: [{ reason: "DisruptionBudget", message: `The disruption budget ${metadata.name} ${cause}` }],
    retryAfterSeconds,
  });
}

function charge(budget: PodDisruptionBudget, pod: Pod, nowMs: number): void {
  const { metadata, status } = budget;
  if (!status || (status.observedGeneration ?? 0) < (metadata.generation ?? 0))
    throw refusal(budget, "is still being processed by the server.", 10);
  if (Object.keys(status.disruptedPods ?? {}).length > MAX_DISRUPTED_PODS)
    throw forbidden(PodDisruptionBudget, metadata.name, "too many evictions are not yet confirmed by its controller");
  if (status.disruptionsAllowed <= 0)
    throw refusal(budget, `needs ${status.desiredHealthy} healthy pods and has ${status.currentHealthy} currently`);
  status.disruptionsAllowed--;
  status.disruptedPods = { ...status.disruptedPods, [pod.metadata.name]: timestamp(nowMs) };
  if (status.disruptionsAllowed > 0) return;
  const { observedGeneration } = status;
  const spent = {
    type: "DisruptionAllowed",
    status: "False",
    reason: "InsufficientPods",
    message: "",
    observedGeneration,
  };
  status.conditions = withCondition(status.conditions, { ...spent, lastTransitionTime: timestamp(nowMs) }, nowMs);
}

function checkPreconditions({ metadata }: Pod, preconditions: DeleteOptions["preconditions"]): void {
  for (const name of ["uid", "resourceVersion"] as const) {
    const wanted = preconditions?.[name];
    if (wanted !== undefined && wanted !== metadata[name])
      throw conflict(Pod, metadata.name, `Precondition failed: ${name} is ${metadata[name]}, not ${wanted}`);
  }
}

/** The API knows no drain. It sees a node cordoned, and then its pods evicted. */
function causeOfEviction(pod: Pod, request: ApiRequest, context: ApiContext): DeletionCause {
  const node = context.table(Node).get(pod.spec.nodeName ?? "");
  const evicted = `Evicted through the Eviction API${withProgramOf(request)}`;
  if (!node?.spec.unschedulable) return { reason: "Evicted", message: `${evicted}.` };
  const message = `${evicted} while its node, ${node.metadata.name}, was cordoned, as in a drain.`;
  return { reason: "Evicted", message, causedBy: referenceTo(node) };
}

export const podEviction: ActionSubresource<Pod> = {
  type: "action",
  body: { group: "policy", version: "v1", kind: "Eviction" },
  async run(body, pod, { context, request, ...call }) {
    const { metadata, deleteOptions = {} } = body as Eviction;
    if (metadata.name !== pod.metadata.name) throw badRequest("name in URL does not match name in Eviction object");
    checkPreconditions(pod, deleteOptions.preconditions);
    const dryRun = call.dryRun || Boolean(deleteOptions.dryRun?.length);
    const nowMs = context.clock.nowMs();
    const budget = budgetToCharge(pod, context);
    if (budget) await context.change(PodDisruptionBudget, budget.metadata, (now) => charge(now, pod, nowMs), dryRun);
    if (dryRun) return CREATED;

    // From here on only the pod's identity is a precondition, since marking it changes its version.
    const preconditions = { uid: pod.metadata.uid };
    const reason = "EvictionByEvictionAPI";
    await context.change(Pod, pod.metadata, (now) => {
      checkPreconditions(now, preconditions);
      if (isBeingDeleted(now)) return;
      const target = { type: "DisruptionTarget", status: "True", reason, message: "Eviction API: evicting" };
      now.status = { ...now.status, conditions: withCondition(now.status?.conditions, target, nowMs) };
    });
    const cause = causeOfEviction(pod, request, context);
    await context.remove(Pod, pod.metadata, { ...deleteOptions, preconditions }, request, cause);
    return CREATED;
  },
};
