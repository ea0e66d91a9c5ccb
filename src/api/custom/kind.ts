// The declaration of a custom kind. Making one walks no schema: that waits until the kind is used.
import {
  CustomResourceDefinition,
  type CustomResourceDefinitionVersion,
} from "../../model/generated/apiextensions-v1.ts";
import { asText, valueAt } from "../../model/json.ts";
import { isBeingDeleted, keyOf, qualifiedName, type KubeObject, type Resource } from "../../model/object.ts";
import type { Schema } from "../../model/schema.ts";
import { forbidden } from "../../model/status.ts";
import type { ApiContext } from "../context.ts";
import { compareVersions } from "../discovery.ts";
import { ALL_METADATA, type Kind, type Subresource } from "../kind.ts";
import { knownFinalizer } from "../resources/metadata.ts";
import { columnsOf } from "./columns.ts";
import { conversionOf } from "./conversion.ts";
import { fieldNamesOf } from "./json-path.ts";
import { applyDefaults, prune } from "./prune.ts";
import { mergeSchemaOf, schemaOfVersion } from "./schema.ts";

type CustomObject = KubeObject & { status?: unknown };

export function customKind(
  definition: CustomResourceDefinition,
  version: CustomResourceDefinitionVersion,
): Kind<CustomObject> {
  const { spec, status } = definition;
  const { kind, plural, singular, listKind, shortNames, categories } = status?.acceptedNames ?? spec.names;
  const resource = { group: spec.group, version: version.name, kind, plural, namespaced: spec.scope === "Namespaced" };
  const openApi = schemaOfVersion(version);
  const conversion = conversionOf(definition, resource);
  const hasStatus = version.subresources?.status !== undefined;
  let schema: Schema | undefined;
  return {
    resource,
    singular,
    listKind,
    shortNames,
    categories,
    verbs: ["delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"],
    deprecation: version.deprecated ? (version.deprecationWarning ?? deprecationOf(definition, resource)) : undefined,
    get schema() {
      return (schema ??= mergeSchemaOf({ ...openApi, "x-kubernetes-embedded-resource": true }));
    },
    openApi: {
      ...openApi,
      "x-kubernetes-selectable-fields": version.selectableFields?.map(({ jsonPath }) => ({
        fieldPath: jsonPath.slice(1),
      })),
    },
    normalize: (value) => prune(value, openApi) as { value: CustomObject; unknownFields: string[] },
    defaults: (object) => applyDefaults(object, openApi),
    prepare(object, old, { context }) {
      if (!old) refuseIfTerminating(resource, object, context);
    },
    takesBareFinalizers: true,
    warnings: finalizerWarnings,
    validate: async (object, at, old, call) =>
      (await import("./validation.ts")).validateObject(version, "object", object, at, old, call),
    generationOf: (object) => ({ ...object, metadata: undefined, ...(hasStatus && { status: undefined }) }),
    needsResourceVersion: true,
    columns: columnsOf(version.additionalPrinterColumns),
    fields: Object.fromEntries(
      (version.selectableFields ?? []).map(({ jsonPath }) => [jsonPath.slice(1), textAt(jsonPath)]),
    ),
    subresources: subresourcesOf(version),
    storedAs: {
      ...conversion,
      async toStored(object, context) {
        const stored = await conversion.toStored(object, context);
        // Again, since the definition may have been deleted while a webhook was thinking.
        if (!context.table(resource).get(keyOf(object.metadata))) refuseIfTerminating(resource, object, context);
        return stored;
      },
    },
  };
}

function refuseIfTerminating(resource: Resource, { metadata }: KubeObject, context: ApiContext): void {
  const definition = context.table(CustomResourceDefinition).get(qualifiedName(resource));
  if (!definition || isBeingDeleted(definition))
    throw forbidden(resource, metadata.name, "create not allowed while custom resource definition is terminating");
}

function finalizerWarnings({ metadata: { finalizers = [] } }: KubeObject, old: KubeObject | undefined): string[] {
  return finalizers
    .filter((name) => knownFinalizer(name).length > 0 && !old?.metadata.finalizers?.includes(name))
    .map(
      (name) => `metadata.finalizers: "${name}": prefer a domain-qualified finalizer name, such as example.com/name`,
    );
}

function textAt(path: string): (object: KubeObject) => string {
  const names = fieldNamesOf(path) ?? [];
  return (object) => asText(valueAt(object, names) ?? "");
}

function subresourcesOf(version: CustomResourceDefinitionVersion): Kind<CustomObject>["subresources"] {
  const { status, scale } = version.subresources ?? {};
  const subresources: Record<string, Subresource<CustomObject>> = {};
  if (status) {
    subresources["status"] = {
      type: "part",
      fixedMetadata: ALL_METADATA,
      merge: (sent, old) => ({ ...old, status: sent.status }),
      validate: async (object, at, old, call) =>
        (await import("./validation.ts")).validateObject(version, "status", object, at, old, call),
    };
  }
  if (scale) {
    const { specReplicasPath, statusReplicasPath, labelSelectorPath } = scale;
    subresources["scale"] = {
      type: "scale",
      replicasPath: specReplicasPath.split(".").slice(1),
      observe: (object) => ({
        replicas: Number(textAt(statusReplicasPath)(object)) || 0,
        selector: labelSelectorPath && textAt(labelSelectorPath)(object),
      }),
    };
  }
  return status || scale ? subresources : undefined;
}

/** Points to the newest version that is served and not deprecated, if that is newer than this one. */
function deprecationOf({ spec }: CustomResourceDefinition, { group, version, kind }: Resource): string {
  const [successor] = spec.versions
    .filter(({ name, served, deprecated }) => served && !deprecated && compareVersions(name, version) < 0)
    .map(({ name }) => name)
    .toSorted(compareVersions);
  return `${group}/${version} ${kind} is deprecated${successor ? `; use ${group}/${successor} ${kind}` : ""}`;
}
