// An operator that is deleted together with the objects that it must finalize leaves them stuck for ever. So namespace
// deletion and the garbage collector give it a while to finish.
import type { ServedResource } from "../client/discovery.ts";
import { timestamp } from "../model/clock.ts";
import { CustomResourceDefinition } from "../model/generated/apiextensions-v1.ts";
import { qualifiedName, type KubeObject } from "../model/object.ts";
import type { Wait } from "../reconcile/wait.ts";
import type { World } from "../reconcile/world.ts";
import { waitUntilGone } from "./deletion-wait.ts";
import { FOREGROUND, ORPHAN } from "./garbage-collector/owners.ts";
import { isWatched, type Served } from "./kinds.ts";

export const OPERATOR_GRACE_MS = 30_000;

/** The custom kinds whose operators are given time. Upstream gives none any. */
export function operatedKinds(world: World): ServedResource[] {
  if (world.profile === "upstream") return [];
  const defined = new Set(world.list(CustomResourceDefinition).map(({ metadata }) => metadata.name));
  if (defined.size === 0) return [];
  return world
    .kinds()
    .filter((kind) => defined.has(qualifiedName(kind)) && isWatched(kind) && !world.problemWith(kind));
}

export function needsOperator({ metadata: { finalizers = [] } }: KubeObject): boolean {
  return finalizers.some((finalizer) => finalizer !== FOREGROUND && finalizer !== ORPHAN);
}

/** `kept` begins the sentence: `The pods are kept`. */
export function waitForOperators(
  unfinalized: readonly Served[],
  kept: string,
  deadlineMs: number | undefined,
): Wait | undefined {
  const wait = waitUntilGone(unfinalized);
  const limit = deadlineMs ? `, until ${timestamp(deadlineMs)} at the latest` : "";
  const message = `${kept} so that an operator can finish${limit}: ${wait?.message}`;
  return wait && { ...wait, reason: "OperatorFinalizing", message, deadlineMs };
}
