import type { AnyCondition } from "../model/conditions.ts";
import type { KubeObject } from "../model/object.ts";
import { statusOf } from "../reconcile/publish.ts";

/** The first of the conditions, given as `Type=Status`, that the object has. */
export function firstCondition(object: KubeObject, ...wanted: string[]): AnyCondition | undefined {
  const conditions = statusOf(object)?.conditions ?? [];
  return wanted.map((each) => conditions.find(({ type, status }) => `${type}=${status}` === each)).find(Boolean);
}
