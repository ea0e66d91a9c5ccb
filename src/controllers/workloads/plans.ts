import { Pod } from "../../model/generated/core-v1.ts";
import type { KubeObject } from "../../model/object.ts";
import { together } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import type { Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { earliest } from "../lists.ts";
import { MOST_PODS_AT_ONCE } from "./pods.ts";
import { waitAfterRefusal } from "./refusal.ts";

/** The part of a decision that concerns some of a workload's pods. */
export interface Plan {
  readonly actions?: readonly Action[];
  readonly wait?: Wait;
}

/**
 * Carries out plans side by side. Pods are created last, after their claims, and so that a refusal holds up no deletion.
 * The wait is that of the first plan to have one, and ends when any of them does.
 */
export function combine(owner: KubeObject, plans: readonly Plan[], world: World): Plan {
  const steps = plans.flatMap(({ actions = [] }) => actions);
  const createsPod = (step: Action): boolean => step.type === "create" && step.resource === Pod;
  const others = steps.filter((step) => !createsPod(step) && step.type !== "event");
  const creations = steps.filter(createsPod).slice(0, MOST_PODS_AT_ONCE);
  const waits = plans.flatMap(({ wait }) => wait ?? []);
  const deadlineMs = earliest(waits.map((wait) => wait.deadlineMs));
  return {
    actions: [
      together(others),
      ...steps.filter((step) => step.type === "event"),
      ...(creations.length > 0 ? [together(creations)] : []),
    ],
    wait: world.failure ? waitAfterRefusal(owner, world) : waits[0] && { ...waits[0], deadlineMs },
  };
}
