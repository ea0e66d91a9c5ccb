import { findCondition } from "../../model/conditions.ts";
import type { Job, PodFailurePolicyRule } from "../../model/generated/batch-v1.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import { keyOf } from "../../model/object.ts";

export interface Ruling {
  readonly action: PodFailurePolicyRule["action"];
  /** Which rule applies and why, in upstream's words. Absent if none does. */
  readonly message?: string;
}

/** What the Job's `podFailurePolicy` makes of a failed pod. The first rule that matches decides. */
export function ruleOn(pod: Pod, { spec }: Job): Ruling {
  for (const [place, rule] of (spec.podFailurePolicy?.rules ?? []).entries()) {
    const match = matchExitCode(rule, pod) ?? matchCondition(rule, pod);
    if (match) return { action: rule.action, message: `${match} matching ${rule.action} rule at index ${place}` };
  }
  return { action: "Count" };
}

function matchExitCode({ onExitCodes }: PodFailurePolicyRule, { metadata, status }: Pod): string | undefined {
  if (!onExitCodes) return undefined;
  const { containerName, operator, values } = onExitCodes;
  for (const { name, state } of [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])]) {
    const code = state?.terminated?.exitCode;
    if (code && (containerName ?? name) === name && values.includes(code) === (operator === "In"))
      return `Container ${name} for pod ${keyOf(metadata)} failed with exit code ${code}`;
  }
  return undefined;
}

function matchCondition({ onPodConditions }: PodFailurePolicyRule, pod: Pod): string | undefined {
  const match = onPodConditions?.find(
    ({ type, status }) => findCondition(pod.status?.conditions, type)?.status === status,
  );
  return match && `Pod ${keyOf(pod.metadata)} has condition ${match.type}`;
}
