import { Pod } from "../model/generated/core-v1.ts";
import { isBeingDeleted, isKind } from "../model/object.ts";
import { conditionIn } from "../reconcile/publish.ts";
import { awaiting, type Wait, WAITING } from "../reconcile/wait.ts";
import { nameOf, type Served } from "./kinds.ts";
import { by, first } from "./lists.ts";
import { statedWaitOf } from "./workloads/waits.ts";

/** The condition under which the garbage collector says what a deletion waits for. */
export const DELETION_WAITING = "DeletionWaiting";
export const HELD_BY_FINALIZER = "HeldByFinalizer";

/** Waits for objects to be gone. It speaks of one, by preference one that a finalizer holds, and repeats its own wait. */
export function waitUntilGone(remaining: readonly Served[]): Wait | undefined {
  const chosen = first(
    remaining,
    by(({ object }) => !object.metadata.finalizers?.length, nameOf),
  );
  if (!chosen) return undefined;
  const { resource, object } = chosen;
  const { finalizers = [] } = object.metadata;
  const own = [
    conditionIn(object, DELETION_WAITING),
    isKind(object, Pod) ? statedWaitOf(object) : conditionIn(object, WAITING),
  ].find((wait) => wait && wait.reason !== HELD_BY_FINALIZER);

  const isHeld = isBeingDeleted(object) && finalizers.length > 0;
  const others = remaining.length > 1 ? ` (and ${remaining.length - 1} more)` : "";
  const state = isHeld ? `is held by the finalizer ${finalizers.join(", ")}` : "is not gone yet";
  return {
    reason: isHeld ? "FinalizerPending" : "DeletionPending",
    message: `${nameOf(chosen)}${others} ${state}${own?.message ? `: ${own.message}` : ""}`,
    on: [awaiting(resource, object.metadata)],
  };
}
