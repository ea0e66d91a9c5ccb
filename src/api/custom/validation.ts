// All that is checked of a custom object. Loaded on the first write of one, since it brings a regular expression engine.
import { Field } from "../../model/field.ts";
import type {
  CustomResourceDefinitionVersion,
  CustomResourceSubresourceScale,
} from "../../model/generated/apiextensions-v1.ts";
import type { ObjectMeta } from "../../model/generated/meta-v1.ts";
import { isJsonObject, type JsonObject, valueAt } from "../../model/json.ts";
import { dns1035Label, dnsLabel, pathSegment } from "../../model/names.ts";
import type { KubeObject } from "../../model/object.ts";
import type { Call } from "../kind.ts";
import { validateAnnotations, validateLabels } from "../resources/metadata.ts";
import { INT32_MAX } from "../resources/rules.ts";
import { fieldOf, hasRules, itemsOf, keysOfItem, schemaOfVersion, valuesOf, type OpenApiSchema } from "./schema.ts";
import { validateApart, validateValue } from "./values.ts";

/** Checks a write of a whole object, or of its status alone. */
export async function validateObject(
  version: CustomResourceDefinitionVersion,
  part: "object" | "status",
  object: KubeObject,
  at: Field,
  old: KubeObject | undefined,
  { request }: Call,
): Promise<void> {
  const schema = schemaOfVersion(version);
  if (part === "object") {
    validateValue(object, schema, at, old);
    validateEmbedded(object, schema, at);
  } else {
    const [status, oldStatus] = [object, old].map((it) => valueAt(it, ["status"]));
    validateApart(status, fieldOf(schema, "status"), at.child("status"), oldStatus);
  }
  if (version.subresources?.scale) validateScale(object, version.subresources.scale, part, at);

  // An object whose lists had repeats before the schema forbade them can still be changed.
  const earlier = new Field();
  validateUniqueness(old, schema, earlier);
  if (earlier.errors.length === 0) validateUniqueness(object, schema, at);

  if (hasRules(schema)) {
    const { validateByRules } = await import("./rules.ts");
    validateByRules(object, schema, at, { old, isRoot: true, warn: (message) => request.warn(message) });
  }
}

/** Calls `visit` for a value and for each value within it that the schema describes. */
function walk(
  value: unknown,
  schema: OpenApiSchema | undefined,
  at: Field,
  visit: (value: unknown, schema: OpenApiSchema, at: Field) => void,
): void {
  if (!schema || typeof value !== "object") return;
  visit(value, schema, at);
  if (Array.isArray(value)) at.each(value, (item, place) => walk(item, itemsOf(schema), place, visit));
  else {
    for (const [name, field] of Object.entries(value ?? {}))
      walk(field, fieldOf(schema, name), valuesOf(schema) ? at.index(name) : at.child(name), visit);
  }
}

function validateUniqueness(object: unknown, root: OpenApiSchema, rootAt: Field): void {
  walk(object, root, rootAt, (items, list, at) => {
    const type = list["x-kubernetes-list-type"];
    if (!Array.isArray(items) || (type !== "set" && type !== "map")) return;
    const counts = new Map<string, number>();
    at.each(items, (item, place) => {
      if (type === "map" && item !== null && !isJsonObject(item))
        return place.invalid(item, "must be an object for an array of list-type map");
      const identity = type === "set" ? item : keysOfItem(item, list);
      const key = JSON.stringify(identity);
      const count = (counts.get(key) ?? 0) + 1;
      counts.set(key, count);
      if (count === 2) place.duplicate(identity);
    });
  });
}

/** Checks the objects that a value holds under `x-kubernetes-embedded-resource`. */
export function validateEmbedded(value: unknown, root: OpenApiSchema, rootAt: Field): void {
  walk(value, root, rootAt, (object, schema, at) => {
    if (schema["x-kubernetes-embedded-resource"] && isJsonObject(object)) validateResourceFields(object, at);
  });
}

function validateResourceFields({ apiVersion, kind, metadata }: JsonObject, at: Field): void {
  for (const [name, value] of Object.entries({ apiVersion, kind })) {
    if (value === undefined) at.child(name).required();
    else if (value === "") at.child(name).invalid(value, "must not be empty");
  }
  if (typeof apiVersion === "string" && apiVersion.split("/").length > 2)
    at.child("apiVersion").invalid(apiVersion, `unexpected GroupVersion string: ${apiVersion}`);
  if (kind && typeof kind === "string") at.child("kind").check(kind, kindName);

  const { name, generateName, namespace, labels, annotations } = (metadata ?? {}) as ObjectMeta;
  if (name) at.child("metadata", "name").check(name, pathSegment);
  if (generateName) at.child("metadata", "generateName").check(generateName, (prefix) => pathSegment(`${prefix}x`));
  if (namespace) at.child("metadata", "namespace").check(namespace, dnsLabel);
  validateLabels(labels, at.child("metadata", "labels"));
  validateAnnotations(annotations, at.child("metadata", "annotations"));
}

export function kindName(kind: string): string[] {
  return dns1035Label(kind.toLowerCase()).map(
    (problem) => `may have mixed case, but should otherwise match: ${problem}`,
  );
}

function validateScale(object: KubeObject, scale: CustomResourceSubresourceScale, part: string, at: Field): void {
  const read = (path: string): unknown => valueAt(object, path.split(".").slice(1));
  for (const path of part === "object"
    ? [scale.specReplicasPath, scale.statusReplicasPath]
    : [scale.statusReplicasPath]) {
    const parent = read(path.replace(/\.[^.]*$/, "")) ?? {};
    const replicas = isJsonObject(parent) ? (read(path) ?? 0) : parent;
    if (typeof replicas !== "number" || !Number.isInteger(replicas))
      at.child(path).invalid(replicas, "should be an integer");
    else if (replicas < 0) at.child(path).invalid(replicas, "should be a non-negative integer");
    else if (replicas > INT32_MAX) at.child(path).invalid(replicas, `should be less than or equal to ${INT32_MAX}`);
  }
  const { labelSelectorPath = "" } = scale;
  const selector = labelSelectorPath && (read(labelSelectorPath) ?? "");
  if (typeof selector !== "string") at.child(labelSelectorPath).invalid(selector, "should be a string");
}
