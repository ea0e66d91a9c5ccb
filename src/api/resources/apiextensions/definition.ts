import { isConditionTrue } from "../../../model/conditions.ts";
import { CLEANUP_FINALIZER } from "../../../model/custom-resources.ts";
import { Field } from "../../../model/field.ts";
import { CustomResourceDefinition } from "../../../model/generated/apiextensions-v1.ts";
import { stringFormat } from "../../custom/formats.ts";
import { childrenOf, schemaOfVersion, type OpenApiSchema } from "../../custom/schema.ts";
import { builtInsOf, serveCustomKinds } from "../../custom/serve.ts";
import { ALL_METADATA, statusSubresource, type Kind } from "../../kind.ts";
import { claimNames, settleNames } from "./names.ts";

export const customResourceDefinitionKind: Kind<CustomResourceDefinition> = {
  resource: CustomResourceDefinition,
  shortNames: ["crd", "crds"],
  categories: ["api-extensions"],
  needsResourceVersion: true,
  takesBareFinalizers: true,
  generationOf: ({ spec }) => spec,

  defaults(definition) {
    const { spec, status } = definition;
    if (!status?.storedVersions?.length) noteStorageVersion(definition);
    spec.names.singular ||= spec.names.kind.toLowerCase();
    if (spec.names.kind) spec.names.listKind ||= `${spec.names.kind}List`;
    spec.conversion ??= { strategy: "None" };
    const service = spec.conversion.webhook?.clientConfig?.service;
    if (service) service.port ??= 443;
  },

  prepare: noteStorageVersion,

  // The write that stores a definition also establishes it. Upstream takes a second write, and so does its profile.
  reserve: (definition, _old, { context, dryRun }) =>
    dryRun || context.settings.profile === "upstream" ? undefined : claimNames(definition, context),

  validate: async (definition, at, old) => (await import("./validation.ts")).validateDefinition(definition, at, old),

  warnings(definition, old) {
    const known = unknownFormatsOf(old);
    return [...unknownFormatsOf(definition)].filter((it) => !known.has(it)).map((it) => `unrecognized format "${it}"`);
  },

  subresources: {
    status: statusSubresource(async (definition, at, _old, { context }) => {
      // Its deletion would otherwise take the built-in kind's objects with it.
      if (
        builtInsOf(context).has(definition.metadata.name) &&
        isConditionTrue(definition.status?.conditions, "Established")
      )
        at.child("status", "conditions").forbidden(
          "a definition with the name of a built-in resource cannot be established",
        );
      (await import("./validation.ts")).validateStatus(definition, at);
    }, ALL_METADATA),
  },

  deletion: {
    setsOnlyTimestamp: true,
    answersWithObject: true,
    begin(definition) {
      const { metadata, status } = definition;
      // One that never had its names has no objects, and what is served under those names is not its own.
      if (!isConditionTrue(status?.conditions, "Established")) return;
      metadata.finalizers = [...new Set([...(metadata.finalizers ?? []), CLEANUP_FINALIZER])];
      const terminating = {
        type: "Terminating",
        status: "True",
        lastTransitionTime: metadata.deletionTimestamp,
        reason: "InstanceDeletionPending",
        message: "Its objects are about to be deleted",
      };
      const others = status?.conditions?.filter(({ type }) => type !== terminating.type) ?? [];
      definition.status = { ...status, conditions: [...others, terminating] };
    },
  },

  start(context) {
    serveCustomKinds(context);
    settleNames(context);
  },
};

function noteStorageVersion(definition: CustomResourceDefinition): void {
  const { storedVersions = [] } = definition.status ?? {};
  const storage = definition.spec.versions.find((version) => version.storage)?.name;
  if (storage !== undefined && !storedVersions.includes(storage))
    definition.status = { ...definition.status, storedVersions: [...storedVersions, storage] };
}

/** The string formats that a definition names and nothing checks. */
function unknownFormatsOf(definition: CustomResourceDefinition | undefined): Set<string> {
  const formats = new Set<string>();
  const visit = (schema: OpenApiSchema): void => {
    if (schema.type === "string" && schema.format && !stringFormat(schema.format)) formats.add(schema.format);
    for (const child of childrenOf(schema, new Field())) visit(child.schema);
  };
  for (const version of definition?.spec.versions ?? []) visit(schemaOfVersion(version));
  return formats;
}
