import { PodDisruptionBudget } from "../../../model/generated/policy-v1.ts";
import { pathSegment } from "../../../model/names.ts";
import { statusSubresource, type Kind } from "../../kind.ts";
import { count } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { validateConditions, validateLabelSelector } from "../metadata.ts";
import { countOrShare, nonNegativeFields, optional, setFields } from "../rules.ts";

export const podDisruptionBudgetKind: Kind<PodDisruptionBudget> = {
  resource: PodDisruptionBudget,
  shortNames: ["pdb"],
  nameRule: pathSegment,
  needsResourceVersion: true,
  takesBareFinalizers: true,

  validate({ spec }, root) {
    const at = root.child("spec");
    const bounds = setFields(spec, ["minAvailable", "maxUnavailable"]);
    if (bounds.length > 1) at.invalid(spec, "minAvailable and maxUnavailable cannot be both set");
    for (const name of bounds) optional(at.child(name), spec[name], countOrShare);
    validateLabelSelector(spec.selector, at.child("selector"));
    at.child("unhealthyPodEvictionPolicy").oneOf(spec.unhealthyPodEvictionPolicy, ["AlwaysAllow", "IfHealthyBudget"]);
  },
  generationOf: ({ spec }) => spec,

  columns: [
    { name: "Min Available", cell: ({ spec }) => String(spec.minAvailable ?? "N/A") },
    { name: "Max Unavailable", cell: ({ spec }) => String(spec.maxUnavailable ?? "N/A") },
    count("Allowed Disruptions", ({ status }) => status?.disruptionsAllowed),
    ageColumn,
  ],
  subresources: {
    status: statusSubresource<PodDisruptionBudget>(({ status }, at) => {
      nonNegativeFields(
        at.child("status"),
        status,
        "disruptionsAllowed",
        "currentHealthy",
        "desiredHealthy",
        "expectedPods",
      );
      validateConditions(status?.conditions, at.child("status", "conditions"));
    }),
  },
};
