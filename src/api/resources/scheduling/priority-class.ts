import { PriorityClass } from "../../../model/generated/scheduling-v1.ts";
import { getOwn } from "../../../model/json.ts";
import type { Kind } from "../../kind.ts";
import { ageColumn } from "../columns.ts";

const HIGHEST_USER_PRIORITY = 1_000_000_000;

export const SYSTEM_PRIORITY_CLASSES: Readonly<Record<string, { value: number; description: string }>> = {
  "system-cluster-critical": { value: 2_000_000_000, description: "For pods that the cluster needs on some node." },
  "system-node-critical": { value: 2_000_001_000, description: "For pods that their own node needs." },
};

export const priorityClassKind: Kind<PriorityClass> = {
  resource: PriorityClass,
  shortNames: ["pc"],
  defaults(priorityClass) {
    priorityClass.preemptionPolicy ??= "PreemptLowerPriority";
  },
  prepare({ metadata }) {
    metadata.generation ??= 1;
  },
  validate({ metadata: { name }, value, globalDefault, preemptionPolicy }, at, old) {
    if (old) {
      if (value !== old.value) at.child("value").forbidden("may not be changed in an update.");
      at.child("preemptionPolicy").immutable(preemptionPolicy, old.preemptionPolicy);
      return;
    }
    if (name.startsWith("system-")) {
      if (globalDefault || getOwn(SYSTEM_PRIORITY_CLASSES, name)?.value !== value)
        at.child("metadata", "name").forbidden(
          "priority class names with 'system-' prefix are reserved for system use only",
        );
    } else if (value > HIGHEST_USER_PRIORITY) {
      at.child("value").forbidden(`maximum allowed value of a user defined priority is ${HIGHEST_USER_PRIORITY}`);
    }
    at.child("preemptionPolicy").oneOf(preemptionPolicy, ["PreemptLowerPriority", "Never"]);
  },
  columns: [
    { name: "Value", type: "integer", cell: ({ value }) => value },
    { name: "Global-Default", type: "boolean", cell: ({ globalDefault = false }) => globalDefault },
    ageColumn,
    { name: "PreemptionPolicy", cell: ({ preemptionPolicy }) => preemptionPolicy },
  ],
  seeds: () => Object.entries(SYSTEM_PRIORITY_CLASSES).map(([name, rest]) => ({ metadata: { name }, ...rest })),
};
