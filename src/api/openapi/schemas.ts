import { definitions, schemaOfKind } from "../../model/definitions.ts";
import { getOwn, isJsonObject, type JsonObject } from "../../model/json.ts";
import type { Resource } from "../../model/object.ts";
import type { Schema } from "../../model/schema.ts";
import type { Kind } from "../kind.ts";

export type OpenApiVersion = 2 | 3;
type KindName = Pick<Resource, "group" | "version" | "kind">;

export const META = "io.k8s.apimachinery.pkg.apis.meta.v1";
const QUANTITY = "io.k8s.apimachinery.pkg.api.resource.Quantity";
const INT_OR_STRING = "io.k8s.apimachinery.pkg.util.intstr.IntOrString";
const STRING = { type: "string" } as const;

/** The definitions of one document: those that have been referred to, and all that they refer to in turn. */
export class Definitions {
  readonly version: OpenApiVersion;
  readonly #byName = new Map<string, JsonObject>();

  constructor(version: OpenApiVersion) {
    this.version = version;
  }

  all(): JsonObject {
    return Object.fromEntries([...this.#byName].sort(([a], [b]) => (a < b ? -1 : 1)));
  }

  /** A reference to a definition of the generated table. */
  builtIn(name: string): JsonObject {
    return this.#refer(name, () => this.#convert(definitions[name] ?? { type: "object" }));
  }

  /** A reference to the body of a subresource, such as a Scale. */
  body(name: KindName): JsonObject {
    const ref = schemaOfKind(name)?.ref;
    return ref ? this.builtIn(ref) : { type: "object" };
  }

  object({ resource, schema = schemaOfKind(resource), openApi }: Kind): JsonObject {
    if (schema?.ref && !openApi) return this.builtIn(schema.ref);
    return this.#refer(definitionName(resource), () => {
      const own = openApi ? this.#custom(openApi, true) : this.#convert(schema ?? { type: "object" });
      return { ...own, "x-kubernetes-group-version-kind": [kindName(resource)] };
    });
  }

  list(kind: Kind): JsonObject {
    const name = { ...kindName(kind.resource), kind: kind.listKind ?? `${kind.resource.kind}List` };
    if (schemaOfKind(name)) return this.body(name);
    return this.#refer(definitionName(name), () => ({
      type: "object",
      required: ["items"],
      properties: {
        apiVersion: STRING,
        items: { type: "array", items: this.object(kind) },
        kind: STRING,
        metadata: this.builtIn(`${META}.ListMeta`),
      },
      "x-kubernetes-group-version-kind": [name],
    }));
  }

  #refer(name: string, define: () => JsonObject): JsonObject {
    if (!this.#byName.has(name)) {
      // Definitions can be recursive, so the name is taken before it is defined.
      this.#byName.set(name, {});
      this.#byName.set(name, define());
    }
    return { $ref: `${this.version === 2 ? "#/definitions" : "#/components/schemas"}/${name}` };
  }

  /** Upstream gives a name of its own to each scalar that is a struct in Go, and clients know them by it. */
  #referenceOf({ ref, type, format }: Schema): JsonObject | undefined {
    const either = (other: string): JsonObject => (this.version === 2 ? STRING : { oneOf: [{ type: other }, STRING] });
    if (ref) return this.builtIn(ref);
    if (type === "quantity") return this.#refer(QUANTITY, () => either("number"));
    if (type === "int-or-string") return this.#refer(INT_OR_STRING, () => ({ format: type, ...either("integer") }));
    if (!format?.startsWith("date-time")) return undefined;
    return this.#refer(`${META}.${format === "date-time" ? "Time" : "MicroTime"}`, () => ({
      type,
      format: "date-time",
    }));
  }

  #convert(schema: Schema): JsonObject {
    const facts = {
      description: schema.description,
      default: this.version === 3 ? (schema.default ?? zeroDefault(schema)) : undefined,
      "x-kubernetes-group-version-kind": schema.kinds,
      "x-kubernetes-list-map-keys": schema.listMapKeys,
      "x-kubernetes-list-type": schema.listType,
      "x-kubernetes-map-type": schema.mapType,
      "x-kubernetes-patch-merge-key": schema.patchMergeKey,
      "x-kubernetes-patch-strategy": schema.patchStrategy,
      "x-kubernetes-preserve-unknown-fields": schema.preserveUnknown,
    };
    const reference = this.#referenceOf(schema);
    if (reference) {
      // In version 3 a reference may have nothing beside it.
      const standsAlone = this.version === 2 || Object.values(facts).every((fact) => fact === undefined);
      return { ...(standsAlone ? reference : { allOf: [reference] }), ...facts };
    }
    const isOpen = this.version === 2 && schema.preserveUnknown;
    return {
      type: schema.type,
      format: schema.format,
      enum: schema.enum,
      required: schema.required,
      properties: isOpen ? undefined : mapValues(schema.properties, (property) => this.#convert(property)),
      additionalProperties: schema.values && this.#convert(schema.values),
      items: schema.items && this.#convert(schema.items),
      ...facts,
    };
  }

  /** A CRD's own schema, with the fields that every object has. */
  #custom(source: JsonObject, isResource: boolean): JsonObject {
    const nested = (value: unknown): unknown => (isJsonObject(value) ? this.#custom(value, false) : value);
    const isEmbedded = source["x-kubernetes-embedded-resource"] === true;
    const own = isJsonObject(source.properties) ? mapValues(source.properties, nested) : undefined;
    const result = {
      ...source,
      items: nested(source.items),
      additionalProperties: nested(source.additionalProperties),
      required: this.version === 2 ? requiredAndNeverNull(source) : source.required,
      ...(source["x-kubernetes-int-or-string"] === true && !source.anyOf && { anyOf: [{ type: "integer" }, STRING] }),
    };
    if (!isResource && !isEmbedded) return this.#forVersion({ ...result, properties: own });
    const properties = { apiVersion: STRING, kind: STRING, ...own, metadata: this.builtIn(`${META}.ObjectMeta`) };
    if (!isEmbedded) return { ...this.#forVersion({ ...result, properties }), type: "object" };
    const required = [...new Set([...listOf(result.required), "kind", "apiVersion"])];
    return this.#forVersion({ ...result, properties, required });
  }

  /** Version 2 cannot say some things. It then says less, so that no client refuses an object that the server takes. */
  #forVersion(schema: JsonObject): JsonObject {
    if (this.version === 3) return schema;
    const { allOf: _allOf, anyOf: _anyOf, oneOf: _oneOf, not: _not, nullable, default: _default, ...result } = schema;
    const isOpen = result["x-kubernetes-preserve-unknown-fields"] === true;
    if (nullable || isOpen) Object.assign(result, { properties: undefined, items: undefined });
    if (nullable || (isOpen && (result.type === "object" || result.type === "array"))) result.type = undefined;
    return result;
  }
}

/** Clients take a null for a missing field. */
function requiredAndNeverNull({ required, properties, additionalProperties }: JsonObject): unknown[] | undefined {
  const names = listOf(required).filter((name) => {
    const field = (isJsonObject(properties) && getOwn(properties, String(name))) || additionalProperties;
    return !isJsonObject(field) || !field.nullable;
  });
  return names.length > 0 ? names : undefined;
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function mapValues<V>(
  object: Readonly<Record<string, V>> | undefined,
  convert: (value: V) => unknown,
): JsonObject | undefined {
  return object && Object.fromEntries(Object.entries(object).map(([key, value]) => [key, convert(value)]));
}

/** Clients that work out managed fields complete the keys of list items from these. */
function zeroDefault({ presence, ref, type, format }: Schema): unknown {
  if (presence !== "always" || format === "byte") return undefined;
  return ref ? {} : ({ string: "", integer: 0, boolean: false } as JsonObject)[type ?? ""];
}

export function kindName({ group, version, kind }: KindName): KindName {
  return { group, version, kind };
}

function definitionName({ group, version, kind }: KindName): string {
  return [...(group || "core").split(".").reverse(), version, kind].join(".");
}
