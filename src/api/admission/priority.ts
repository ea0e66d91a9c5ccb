import { Pod } from "../../model/generated/core-v1.ts";
import { PriorityClass } from "../../model/generated/scheduling-v1.ts";
import { getOwn } from "../../model/json.ts";
import type { ApiContext } from "../context.ts";
import { SYSTEM_PRIORITY_CLASSES } from "../resources/scheduling/priority-class.ts";
import type { AdmissionPlugin } from "./admission.ts";
import { isAbout, refusal, writes } from "./requests.ts";

/** Copies a pod's priority from its class, and keeps the classes in order: one default, and the system's own. */
export const priority: AdmissionPlugin = {
  name: "Priority",

  mutate(request, context) {
    if (!writes(request, Pod) || !request.object.spec) return;
    const { spec } = request.object;
    if (request.oldObject) {
      spec.priority ??= request.oldObject.spec?.priority;
      spec.preemptionPolicy ??= request.oldObject.spec?.preemptionPolicy;
      return;
    }
    const named = spec.priorityClassName;
    const chosen = named ? context.table(PriorityClass).get(named) : defaultClass(context);
    if (named && !chosen) throw refusal(request, `no PriorityClass with name ${named} was found`);
    const { value = 0, preemptionPolicy = "PreemptLowerPriority" } = chosen ?? {};
    if (spec.priority !== undefined && spec.priority !== value)
      throw refusal(
        request,
        `the integer value of priority (${spec.priority}) must not be provided in pod spec; its class gives ${value}`,
      );
    if (spec.preemptionPolicy && spec.preemptionPolicy !== preemptionPolicy) {
      const sent = `the string value of PreemptionPolicy (${spec.preemptionPolicy})`;
      throw refusal(request, `${sent} must not be provided in pod spec; its class gives ${preemptionPolicy}`);
    }
    if (chosen) spec.priorityClassName = chosen.metadata.name;
    spec.priority = value;
    spec.preemptionPolicy = preemptionPolicy;
  },

  validate(request, context) {
    if (
      request.operation === "DELETE" &&
      isAbout(request, PriorityClass) &&
      getOwn(SYSTEM_PRIORITY_CLASSES, request.name)
    )
      throw refusal(request, "this is a system priority class and cannot be deleted");
    if (!writes(request, PriorityClass) || !request.object.globalDefault) return;
    const current = defaultClass(context)?.metadata.name;
    if (current && current !== request.name)
      throw refusal(request, `PriorityClass ${current} is already marked as default. Only one default can exist`);
  },
};

/** If a race has left several, the lowest. */
function defaultClass(context: ApiContext): PriorityClass | undefined {
  const defaults = context
    .table(PriorityClass)
    .all()
    .filter(({ globalDefault }) => globalDefault);
  return defaults.toSorted((a, b) => a.value - b.value)[0];
}
