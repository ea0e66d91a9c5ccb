import { timestamp } from "./clock.ts";

/** What the conditions of all kinds have in common. */
export interface AnyCondition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

export function findCondition<C extends AnyCondition>(
  conditions: readonly C[] | undefined,
  type: string,
): C | undefined {
  return conditions?.find((condition) => condition.type === type);
}

export function isConditionTrue(conditions: readonly AnyCondition[] | undefined, type: string): boolean {
  return findCondition(conditions, type)?.status === "True";
}

/** Adds a condition or replaces it in place. Its transition time moves only when its status does. */
export function withCondition<C extends AnyCondition>(
  conditions: readonly C[] | undefined,
  next: C,
  nowMs: number,
): C[] {
  const current = findCondition(conditions, next.type);
  const unchangedSince = current?.status === next.status ? current.lastTransitionTime : undefined;
  const stamped = { ...next, lastTransitionTime: unchangedSince ?? timestamp(nowMs) };
  if (!current) return [...(conditions ?? []), stamped];
  return (conditions ?? []).map((condition) => (condition === current ? stamped : condition));
}

/** Returns undefined rather than an empty list, as the API would. */
export function withoutCondition<C extends AnyCondition>(
  conditions: readonly C[] | undefined,
  type: string,
): C[] | undefined {
  const rest = conditions?.filter((condition) => condition.type !== type);
  return rest?.length ? rest : undefined;
}
