import { ReplicaSet } from "../../../model/generated/apps-v1.ts";
import { withStatusOf, type Kind } from "../../kind.ts";
import { defaultTemplate, hostNameWarnings, prepareTemplate, templateWarnings } from "../core/pod/template.ts";
import {
  READINESS_BOUNDS,
  replicaColumns,
  selectorColumn,
  validateCounts,
  validateWorkload,
  workloadScale,
} from "./workload.ts";

export const replicaSetKind: Kind<ReplicaSet> = {
  resource: ReplicaSet,
  shortNames: ["rs"],
  categories: ["all"],

  defaults({ spec }) {
    spec.replicas ??= 1;
    defaultTemplate(spec.template);
  },
  prepare: ({ spec }) => prepareTemplate(spec.template),
  validate({ spec }, at, old) {
    validateWorkload(spec, at.child("spec"), old?.spec);
    at.child("spec", "minReadySeconds").nonNegative(spec.minReadySeconds);
  },
  warnings: (set, old) => [...hostNameWarnings(set, old), ...templateWarnings(set.spec.template, old?.spec.template)],
  generationOf: ({ spec }) => spec,

  columns: [...replicaColumns, selectorColumn],
  fields: { "status.replicas": ({ status }) => String(status?.replicas ?? 0) },
  subresources: {
    scale: workloadScale,
    status: {
      type: "part",
      // Its feature gate is off by default upstream.
      merge: (sent, old) =>
        withStatusOf({ ...sent, status: { replicas: 0, ...sent.status, terminatingReplicas: undefined } }, old),
      validate: ({ status }, at) =>
        validateCounts(status, at.child("status"), [["fullyLabeledReplicas", "replicas"], ...READINESS_BOUNDS]),
    },
  },
};
