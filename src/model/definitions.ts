import table from "./generated/definitions.json" with { type: "json" };
import type { Schema } from "./schema.ts";

/** The schema of every built-in type, by its OpenAPI name, such as `io.k8s.api.core.v1.Pod`. */
export const definitions = table as unknown as Readonly<Record<string, Schema>>;

const resolved = new WeakMap<Schema, Schema>();

/** Follows a schema's `ref`, if it has one. The result has none. */
export function resolveSchema(schema: Schema): Schema {
  if (schema.ref === undefined) return schema;
  let result = resolved.get(schema);
  if (!result) {
    const { ref, ...own } = schema;
    const definition = definitions[ref];
    if (!definition) throw new Error(`no schema is defined for ${ref}`);
    result = { ...definition, ...own };
    resolved.set(schema, result);
  }
  return result;
}

let byKind: Map<string, Schema> | undefined;

/** The schema of a built-in kind, as a reference to its definition. */
export function schemaOfKind(kind: { group: string; version: string; kind: string }): Schema | undefined {
  byKind ??= new Map(
    Object.entries(definitions).flatMap(([ref, { kinds = [] }]) =>
      kinds.map((known): [string, Schema] => [`${known.group}/${known.version}/${known.kind}`, { ref }]),
    ),
  );
  return byKind.get(`${kind.group}/${kind.version}/${kind.kind}`);
}
