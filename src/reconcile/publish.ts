// How a decision's status and wait become the subject's status.
import { findCondition, withCondition, withoutCondition, type AnyCondition } from "../model/conditions.ts";
import { resolveSchema, schemaOfKind } from "../model/definitions.ts";
import { equal } from "../model/json.ts";
import { normalize } from "../model/normalize.ts";
import type { KubeObject, Resource } from "../model/object.ts";
import type { Schema } from "../model/schema.ts";
import { type Wait, WAITING } from "./wait.ts";

export interface Status {
  conditions?: AnyCondition[];
}

export function statusOf(subject: KubeObject): Status | undefined {
  return (subject as { status?: Status }).status;
}

function statusSchema(resource: Resource): Schema | undefined {
  const schema = schemaOfKind(resource);
  return schema && resolveSchema(schema).properties?.["status"];
}

/** A custom kind's conditions belong to its own controller, so only built-in kinds count. */
export function hasConditions(resource: Resource): boolean {
  const schema = statusSchema(resource);
  return schema !== undefined && resolveSchema(schema).properties?.["conditions"] !== undefined;
}

/** A condition of an object of any kind. The status of a custom one may have any shape. */
export function conditionIn(object: KubeObject, type: string): AnyCondition | undefined {
  const conditions: unknown = statusOf(object)?.conditions;
  if (!Array.isArray(conditions)) return undefined;
  return (conditions as (AnyCondition | null)[]).find((condition) => condition?.type === type) ?? undefined;
}

/** The waits that an object of a built-in kind shows. */
export function waitConditionsOf(object: KubeObject): AnyCondition[] {
  return statusOf(object)?.conditions?.filter(({ type, status }) => status === "True" && type.endsWith(WAITING)) ?? [];
}

/** The condition in which the loop has shown a wait. */
export function shownWait(subject: KubeObject, resource: Resource, type: string): AnyCondition | undefined {
  const shown = conditionIn(subject, type);
  return shown && hasConditions(resource) ? shown : undefined;
}

/** The status with the wait as a condition, or without that condition if there is no wait. */
export function withWait(
  status: Status | undefined,
  subject: KubeObject,
  type: string,
  wait: Wait | undefined,
  nowMs: number,
): Status | undefined {
  if (!wait)
    return findCondition(status?.conditions, type)
      ? { ...status, conditions: withoutCondition(status?.conditions, type) }
      : status;
  // The condition's age is that of the whole wait, even where the decision built its conditions afresh.
  const published = findCondition(statusOf(subject)?.conditions, type);
  const conditions =
    published && !findCondition(status?.conditions, type)
      ? [...(status?.conditions ?? []), published]
      : status?.conditions;
  return {
    ...status,
    conditions: withCondition(conditions, { type, status: "True", reason: wait.reason, message: wait.message }, nowMs),
  };
}

/** Whether writing this status would change nothing, once the API has dropped its zero values and nulls. */
export function isCurrent(status: Status | undefined, subject: KubeObject, resource: Resource): boolean {
  if (equal(status, statusOf(subject))) return true;
  const schema = statusSchema(resource);
  return (
    schema !== undefined &&
    equal(normalize(status ?? {}, schema).value, normalize(statusOf(subject) ?? {}, schema).value)
  );
}
