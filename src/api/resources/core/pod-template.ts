import { PodTemplate } from "../../../model/generated/core-v1.ts";
import type { Kind } from "../../kind.ts";
import { containerColumns, selectorCell } from "../cells.ts";
import { defaultTemplate, prepareTemplate, templateWarnings, validateTemplate } from "./pod/template.ts";

export const podTemplateKind: Kind<PodTemplate> = {
  resource: PodTemplate,

  defaults: ({ template }) => defaultTemplate(template),
  prepare: ({ template }) => prepareTemplate(template),
  validate: ({ template }, at) => validateTemplate(template, at.child("template")),
  warnings: ({ template }, old) => templateWarnings(template, old?.template, "template"),
  generationOf: ({ template }) => template,

  deletion: { answersWithObject: true },
  columns: [
    ...containerColumns<PodTemplate>(({ template }) => template).map((column) => ({ ...column, priority: 0 })),
    { name: "Pod Labels", cell: ({ template }) => selectorCell({ matchLabels: template?.metadata?.labels }) },
  ],
};
