// How large each ReplicaSet should be next. This is arithmetic alone.
import type { ReplicaSet } from "../../model/generated/apps-v1.ts";
import { by, sumOf } from "../lists.ts";
import { DESIRED_REPLICAS, MAX_REPLICAS } from "./revisions.ts";
import { availableIn, podsIn, type Rollout, sizeOf, type Sizes } from "./rollout.ts";

/** The current set grows as far as the surge allows. */
export function surgeSize({ replicas, maxSurge, current, all }: Rollout): number {
  const room = Math.max(0, replicas + maxSurge - sumOf(all, podsIn));
  return Math.min(replicas, sizeOf(current) + room);
}

/** The old sets shrink as far as availability allows: first by their unavailable pods, which costs none. */
export function shrunkSizes({ replicas, maxUnavailable, old, all }: Rollout, current: ReplicaSet): Sizes {
  const needed = replicas - maxUnavailable;
  const sizes = new Map(old.map((set) => [set, sizeOf(set)]));
  const shrinkBy = (allowance: number, floorOf: (set: ReplicaSet) => number): void => {
    for (const [set, size] of sizes) {
      const cut = Math.max(0, Math.min(allowance, size - floorOf(set)));
      sizes.set(set, size - cut);
      allowance -= cut;
    }
  };
  // An unavailable old pod may yet recover, so it goes only for a new one that has proved itself.
  shrinkBy(sumOf(old, sizeOf) + availableIn(current) - needed, availableIn);
  shrinkBy(sumOf(all, availableIn) - needed, () => 0);
  return sizes;
}

/** Whether the Deployment's replicas have changed since its sets were sized. */
export function wasScaled({ replicas, all }: Rollout): boolean {
  return all.some((set) => {
    const sizedFor = set.metadata.annotations?.[DESIRED_REPLICAS];
    return sizeOf(set) > 0 && sizedFor !== undefined && Number(sizedFor) !== replicas;
  });
}

/** Follows a change of replicas without advancing the rollout: every set keeps its share of the pods. */
export function scaledSizes({ replicas, maxSurge, current, all }: Rollout): Sizes {
  const active = all.filter((set) => sizeOf(set) > 0);
  const only = active.length > 1 ? undefined : (active[0] ?? all.at(-1));
  if (only) return new Map([[only, replicas]]);
  if (current && sizeOf(current) === replicas && availableIn(current) === replicas) {
    return new Map(active.map((set) => [set, set === current ? replicas : 0]));
  }

  const total = sumOf(active, sizeOf);
  const allowed = replicas === 0 ? 0 : replicas + maxSurge;
  const isGrowing = allowed > total;
  // Among sets of one size, growth favours the newer and shrinking takes from the older.
  const largestFirst = (isGrowing ? active.toReversed() : active).toSorted(by((set) => -sizeOf(set)));
  const sizes = new Map<ReplicaSet, number>();
  let left = allowed - total;
  for (const set of largestFirst) {
    const allowedBefore = Number(set.metadata.annotations?.[MAX_REPLICAS]) || total;
    const share = Math.round((sizeOf(set) * allowed) / allowedBefore) - sizeOf(set);
    const change = left === 0 ? 0 : isGrowing ? Math.min(share, left) : Math.max(share, left);
    sizes.set(set, sizeOf(set) + change);
    left -= change;
  }
  // The largest set takes what rounding has left over.
  return new Map([...sizes].map(([set, size], index) => [set, index === 0 ? Math.max(0, size + left) : size]));
}
