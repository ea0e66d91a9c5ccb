import type { Field } from "../../../model/field.ts";
import type { FlowSchema, PriorityLevelConfiguration } from "../../../model/generated/flowcontrol-v1.ts";
import { ALL_METADATA, statusSubresource, type PartSubresource } from "../../kind.ts";
import { required, uniqueness } from "../rules.ts";

/** Each of the two kinds always has an object of each of these names. */
export const EXEMPT = "exempt";
export const CATCH_ALL = "catch-all";

export function mandatory(name: string): { name: string; annotations: Record<string, string> } {
  return { name, annotations: { "apf.kubernetes.io/autoupdate-spec": "true" } };
}

export function conditionsSubresource<T extends FlowSchema | PriorityLevelConfiguration>(): PartSubresource<T> {
  return statusSubresource<T>(({ status }, at: Field) => {
    const unique = uniqueness();
    at.child("status", "conditions").each(status?.conditions, ({ type = "" }, condition) => {
      unique(condition.child("type"), type);
      required(condition.child("type"), type);
    });
  }, ALL_METADATA);
}
