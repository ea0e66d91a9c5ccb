import type { Schema } from "../../src/model/schema.ts";
import type { ProtoField } from "./descriptors.ts";

export interface OpenApiSchema {
  $ref?: string;
  allOf?: OpenApiSchema[];
  type?: Schema["type"];
  format?: string;
  properties?: Record<string, OpenApiSchema>;
  additionalProperties?: OpenApiSchema;
  items?: OpenApiSchema;
  required?: string[];
  enum?: unknown[];
  default?: unknown;
  "x-kubernetes-list-type"?: Schema["listType"];
  "x-kubernetes-list-map-keys"?: string[];
  "x-kubernetes-map-type"?: Schema["mapType"];
  "x-kubernetes-patch-strategy"?: string;
  "x-kubernetes-patch-merge-key"?: string;
  "x-kubernetes-group-version-kind"?: Schema["kinds"];
}

/** Definitions that are structs in Go and protobuf, but single values in JSON. */
export const SCALARS: Readonly<Record<string, Schema>> = {
  "io.k8s.apimachinery.pkg.api.resource.Quantity": { type: "quantity" },
  "io.k8s.apimachinery.pkg.util.intstr.IntOrString": { type: "int-or-string" },
  "io.k8s.apimachinery.pkg.apis.meta.v1.Time": { type: "string", format: "date-time" },
  "io.k8s.apimachinery.pkg.apis.meta.v1.MicroTime": { type: "string", format: "date-time-micro" },
};

/** Lists that get a default when they are absent, and are refused when they are empty. */
const KEPT_EMPTY = new Set(["io.k8s.api.autoscaling.v2.HPAScalingRules.policies"]);

type Messages = ReadonlyMap<string, ProtoField[]>;
type LocatedField = ProtoField & { path: number[]; declaredIn: string };

/** Joins the facts of OpenAPI definitions with those of their protobuf messages. */
export function deriveSchemas(openApi: Record<string, OpenApiSchema>, messages: Messages): Record<string, Schema> {
  const entries = Object.entries(openApi)
    .filter(([name]) => !(name in SCALARS))
    .toSorted(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(entries.map(([name, source]) => [name, deriveDefinition(name, source, messages)]));
}

function deriveDefinition(name: string, source: OpenApiSchema, messages: Messages): Schema {
  const definition = { ...convert(source), kinds: source["x-kubernetes-group-version-kind"] };
  if (!source.properties) return definition;
  const located = locateFields(name, Object.keys(source.properties), messages);
  const order = ["kind", "apiVersion"].filter((key) => !located.has(key)).concat([...located.keys()]);
  const properties = Object.entries(source.properties)
    .toSorted(([a], [b]) => order.indexOf(a) - order.indexOf(b))
    .map(([key, property]) => {
      const field = located.get(key);
      if (!field && messages.has(name) && !order.includes(key)) console.warn(`${name}.${key} has no protobuf field`);
      const schema = convert(property);
      const presence = KEPT_EMPTY.has(`${name}.${key}`)
        ? undefined
        : presenceOf(schema, property, field, source.required?.includes(key) ?? false);
      return [key, { ...schema, presence, protobuf: field?.path }];
    });
  return { ...definition, properties: Object.fromEntries(properties) };
}

/** Matches protobuf fields to JSON names. A message field that has no JSON name is a struct that JSON inlines. */
function locateFields(
  message: string,
  keys: string[],
  messages: Messages,
  path: number[] = [],
): Map<string, LocatedField> {
  const simplify = (text: string): string => text.toLowerCase().replace(/[^a-z0-9]/g, "");
  const located = new Map<string, LocatedField>();
  for (const field of messages.get(message) ?? []) {
    const key = keys.find((candidate) => simplify(candidate) === simplify(field.name));
    if (key) located.set(key, { ...field, path: [...path, field.number], declaredIn: message });
    else if (field.message && path.length < 2) {
      for (const [inner, found] of locateFields(field.message, keys, messages, [...path, field.number])) {
        if (!located.has(inner)) located.set(inner, found);
      }
    }
  }
  return located;
}

function presenceOf(
  schema: Schema,
  source: OpenApiSchema,
  field: LocatedField | undefined,
  required: boolean,
): Schema["presence"] {
  if (schema.type === "array" || schema.values) return required ? "always" : "nonZero";
  if (schema.format === "byte") return required ? "always" : "nonZero";
  if (!field || field.pointer || schema.format?.startsWith("date-time")) return undefined;
  if (schema.ref) return source.default === undefined ? undefined : "always";
  if (schema.type === "quantity" || schema.type === "int-or-string") return "always";
  // OpenAPI publishes the zero value as the default of the fields that lack `omitempty`, and of those in these two besides.
  if (/\.core\.v1\.(LocalObjectReference|ReplicationControllerSpec)$/.test(field.declaredIn)) return "nonZero";
  return source.default !== undefined && !source.default ? "always" : "nonZero";
}

function convert(source: OpenApiSchema): Schema {
  const ref = (source.$ref ?? source.allOf?.[0]?.$ref)?.split("/").at(-1);
  const meaningfulDefault = typeof source.default !== "object" && source.default ? source.default : undefined;
  return {
    ...(ref ? (SCALARS[ref] ?? { ref }) : { type: source.type, format: source.format }),
    values: source.additionalProperties && convert(source.additionalProperties),
    items: source.items && convert(source.items),
    required: source.required,
    enum: source.enum,
    default: meaningfulDefault,
    listType: source["x-kubernetes-list-type"],
    listMapKeys: source["x-kubernetes-list-map-keys"],
    mapType: source["x-kubernetes-map-type"],
    patchStrategy: source["x-kubernetes-patch-strategy"],
    patchMergeKey: source["x-kubernetes-patch-merge-key"],
  };
}
