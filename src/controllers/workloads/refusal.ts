import { Pod } from "../../model/generated/core-v1.ts";
import type { KubeObject } from "../../model/object.ts";
import { obstacleOf } from "../../reconcile/obstacles.ts";
import type { Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";

/** A refusal without the generated name of the refused pod, which differs at each try. */
export function gistOf(refusal: string): string {
  return refusal.replace(/^(?:pods|Pod) "[^"]*" is (?:forbidden|invalid): /, "");
}

/** If the API has just refused to create a pod, waits for what would change its mind. The loop retries in any case. */
export function waitAfterRefusal(owner: KubeObject, world: World): Wait | undefined {
  const { failure } = world;
  if (failure?.action.type !== "create" || failure.action.resource !== Pod) return undefined;
  const gist = gistOf(failure.message);
  const message = `Its pods cannot be created: ${gist}`;
  const failureEvent = { type: "Warning", reason: "FailedCreate", message: `Error creating: ${gist}` } as const;
  return { reason: "FailedCreate", on: [], ...obstacleOf(failure, owner, world), message, failureEvent };
}
