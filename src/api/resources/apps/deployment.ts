import type { Field } from "../../../model/field.ts";
import { Deployment, type DeploymentStrategy } from "../../../model/generated/apps-v1.ts";
import type { Kind } from "../../kind.ts";
import { count } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { defaultTemplate, hostNameWarnings, prepareTemplate, templateWarnings } from "../core/pod/template.ts";
import { amountOf, countOrPercent, countOrShare, nonNegativeFields, optional } from "../rules.ts";
import {
  READINESS_BOUNDS,
  readyColumn,
  selectorColumn,
  templateColumns,
  validateCollisionCount,
  validateCounts,
  validateWorkload,
  workloadScale,
} from "./workload.ts";

function validateStrategy({ type, rollingUpdate }: DeploymentStrategy = {}, at: Field): void {
  at.oneOf(type, ["Recreate", "RollingUpdate"]);
  const field = at.child("rollingUpdate");
  if (rollingUpdate && type === "Recreate") field.forbidden("may not be specified when strategy `type` is 'Recreate'");
  if (!rollingUpdate || type !== "RollingUpdate") return;
  const { maxUnavailable, maxSurge } = rollingUpdate;
  optional(field.child("maxUnavailable"), maxUnavailable, countOrShare);
  optional(field.child("maxSurge"), maxSurge, countOrPercent);
  if (amountOf(maxUnavailable) === 0 && amountOf(maxSurge) === 0)
    field.child("maxUnavailable").invalid(maxUnavailable, "may not be 0 when `maxSurge` is 0");
}

export const deploymentKind: Kind<Deployment> = {
  resource: Deployment,
  shortNames: ["deploy"],
  categories: ["all"],

  defaults({ spec }) {
    spec.replicas ??= 1;
    spec.revisionHistoryLimit ??= 10;
    spec.progressDeadlineSeconds ??= 600;
    const strategy = (spec.strategy ??= {});
    strategy.type ??= "RollingUpdate";
    if (strategy.type === "RollingUpdate")
      strategy.rollingUpdate = { maxUnavailable: "25%", maxSurge: "25%", ...strategy.rollingUpdate };
    defaultTemplate(spec.template);
  },
  prepare: ({ spec }) => prepareTemplate(spec.template),
  validate({ spec }, root, old) {
    const at = root.child("spec");
    validateWorkload(spec, at, old?.spec);
    validateStrategy(spec.strategy, at.child("strategy"));
    nonNegativeFields(at, spec, "minReadySeconds", "revisionHistoryLimit", "progressDeadlineSeconds");
    if ((spec.progressDeadlineSeconds ?? 0) <= (spec.minReadySeconds ?? 0))
      at.child("progressDeadlineSeconds").invalid(spec.progressDeadlineSeconds, "must be greater than minReadySeconds");
  },
  warnings: (deployment, old) => [
    ...hostNameWarnings(deployment, old),
    ...templateWarnings(deployment.spec.template, old?.spec.template),
  ],
  // Annotations count, because the controller copies them to the ReplicaSets.
  generationOf: ({ metadata, spec }) => [spec, metadata.annotations],

  columns: [
    readyColumn,
    count("Up-to-date", ({ status }) => status?.updatedReplicas),
    count("Available", ({ status }) => status?.availableReplicas),
    ageColumn,
    ...templateColumns,
    selectorColumn,
  ],
  subresources: {
    scale: workloadScale,
    status: {
      type: "part",
      fixedMetadata: ["labels"],
      merge: ({ metadata, status }, old) => ({
        ...old,
        metadata,
        status: { ...status, terminatingReplicas: undefined },
      }),
      validate({ status }, at, old) {
        validateCounts(status, at.child("status"), [["updatedReplicas", "replicas"], ...READINESS_BOUNDS]);
        validateCollisionCount(status, at.child("status"), old.status);
      },
    },
  },
};
