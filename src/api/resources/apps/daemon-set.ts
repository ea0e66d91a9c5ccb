import type { Field } from "../../../model/field.ts";
import { DaemonSet, type DaemonSetUpdateStrategy } from "../../../model/generated/apps-v1.ts";
import { equal } from "../../../model/json.ts";
import { statusSubresource, type Kind } from "../../kind.ts";
import { count, selectorCell } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { defaultTemplate, prepareTemplate, templateWarnings } from "../core/pod/template.ts";
import { amountOf, countOrShare, nonNegativeFields, optional } from "../rules.ts";
import {
  selectorColumn,
  templateColumns,
  validateCollisionCount,
  validateCounts,
  validateKeptPods,
  validateSelection,
  validateSelectorValue,
} from "./workload.ts";

/** Counts the changes of the template. Upstream's controller labels pods with it. */
const TEMPLATE_GENERATION = "deprecated.daemonset.template.generation";

function templateGeneration({ metadata, spec }: DaemonSet, old: DaemonSet | undefined): number {
  const last = Math.max(1, Math.trunc(Number((old?.metadata ?? metadata).annotations?.[TEMPLATE_GENERATION])) || 1);
  return old && !equal(spec.template, old.spec.template) ? last + 1 : last;
}

function validateStrategy({ type, rollingUpdate = {} }: DaemonSetUpdateStrategy = {}, at: Field): void {
  at.oneOf(type, ["RollingUpdate", "OnDelete"]);
  if (type !== "RollingUpdate") return;
  const { maxUnavailable, maxSurge } = rollingUpdate;
  const [unavailable, surge] = [at.child("rollingUpdate", "maxUnavailable"), at.child("rollingUpdate", "maxSurge")];
  optional(unavailable, maxUnavailable, countOrShare);
  optional(surge, maxSurge, countOrShare);
  if (amountOf(maxUnavailable) && amountOf(maxSurge))
    surge.invalid(maxSurge, "may not be set when maxUnavailable is non-zero");
  if (!amountOf(maxUnavailable) && !amountOf(maxSurge)) unavailable.required("cannot be 0 when maxSurge is 0");
}

export const daemonSetKind: Kind<DaemonSet> = {
  resource: DaemonSet,
  shortNames: ["ds"],
  categories: ["all"],

  defaults({ spec }) {
    spec.revisionHistoryLimit ??= 10;
    const strategy = (spec.updateStrategy ??= {});
    strategy.type ??= "RollingUpdate";
    if (strategy.type === "RollingUpdate")
      strategy.rollingUpdate = { maxUnavailable: 1, maxSurge: 0, ...strategy.rollingUpdate };
    defaultTemplate(spec.template);
  },
  asWritten: (set) => ({
    ...set,
    metadata: { ...set.metadata, annotations: { [TEMPLATE_GENERATION]: "0", ...set.metadata.annotations } },
  }),
  prepare(set, old) {
    prepareTemplate(set.spec.template);
    set.metadata.annotations = {
      ...set.metadata.annotations,
      [TEMPLATE_GENERATION]: String(templateGeneration(set, old)),
    };
  },
  validate({ spec }, root, old) {
    const at = root.child("spec");
    validateSelection(spec, at);
    validateSelectorValue(spec, at, old?.spec);
    validateKeptPods(spec.template, at.child("template"));
    validateStrategy(spec.updateStrategy, at.child("updateStrategy"));
    nonNegativeFields(at, spec, "minReadySeconds", "revisionHistoryLimit");
  },
  warnings: ({ spec }, old) => templateWarnings(spec.template, old?.spec.template),
  generationOf: ({ spec }) => spec,

  columns: [
    count("Desired", ({ status }) => status?.desiredNumberScheduled),
    count("Current", ({ status }) => status?.currentNumberScheduled),
    count("Ready", ({ status }) => status?.numberReady),
    count("Up-to-date", ({ status }) => status?.updatedNumberScheduled),
    count("Available", ({ status }) => status?.numberAvailable),
    { name: "Node Selector", cell: ({ spec }) => selectorCell({ matchLabels: spec.template.spec?.nodeSelector }) },
    ageColumn,
    ...templateColumns,
    selectorColumn,
  ],
  subresources: {
    status: statusSubresource<DaemonSet>(({ status }, at, old) => {
      validateCounts(status, at.child("status"));
      validateCollisionCount(status, at.child("status"), old.status);
    }),
  },
};
