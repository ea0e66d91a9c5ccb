import { ReplicationController } from "../../../model/generated/core-v1.ts";
import { statusSubresource, type Kind } from "../../kind.ts";
import {
  labelsScale,
  READINESS_BOUNDS,
  replicaColumns,
  validateCounts,
  validateKeptPods,
  validateSelectedLabels,
} from "../apps/workload.ts";
import { selectorCell, wide } from "../cells.ts";
import { nonNegativeFields, required } from "../rules.ts";
import { defaultTemplate, hostNameWarnings, prepareTemplate, templateWarnings } from "./pod/template.ts";

export const replicationControllerKind: Kind<ReplicationController> = {
  resource: ReplicationController,
  shortNames: ["rc"],
  categories: ["all"],

  defaults({ metadata, spec }) {
    const labels = spec.template?.metadata?.labels;
    if (labels) {
      spec.selector ??= { ...labels };
      metadata.labels ??= { ...labels };
    }
    spec.replicas ??= 1;

    defaultTemplate(spec.template);
  },
  prepare: ({ spec }) => prepareTemplate(spec.template),
  validate({ spec }, root) {
    const at = root.child("spec");
    const { selector, template } = spec;
    nonNegativeFields(at, spec, "replicas", "minReadySeconds");
    required(at.child("selector"), selector);
    if (!template) return at.child("template").required();
    validateSelectedLabels({ selector: { matchLabels: selector }, template }, at);
    validateKeptPods(template, at.child("template"));
  },
  warnings: (controller, old) => [
    ...hostNameWarnings(controller, old),
    ...templateWarnings(controller.spec.template, old?.spec.template),
  ],
  generationOf: ({ spec }) => spec,

  deletion: { propagation: "Orphan" },
  columns: [...replicaColumns, wide("Selector", ({ spec }) => selectorCell({ matchLabels: spec.selector }))],
  fields: { "status.replicas": ({ status }) => String(status?.replicas ?? 0) },
  subresources: {
    scale: labelsScale,
    status: statusSubresource<ReplicationController>(({ status }, at) =>
      validateCounts(status, at.child("status"), [["fullyLabeledReplicas", "replicas"], ...READINESS_BOUNDS]),
    ),
  },
};
