import type { JsonObject } from "../../model/json.ts";
import { apiVersionOf, type Resource } from "../../model/object.ts";
import type { Kind } from "../kind.ts";
import { operationsOf, type Operation } from "./operations.ts";
import { Definitions, kindName, type OpenApiVersion } from "./schemas.ts";

const INFO = { title: "Kubernetes", version: "v1.34" };

export function groupVersionPath(resource: Resource): string {
  return `/${resource.group ? "apis" : "api"}/${apiVersionOf(resource)}`;
}

/** The OpenAPI document of some kinds. Properties that are undefined stand for absent ones. */
export function documentOf(kinds: readonly Kind[], version: OpenApiVersion): JsonObject {
  const definitions = new Definitions(version);
  const paths: Record<string, JsonObject> = {};
  for (const kind of kinds) {
    for (const operation of operationsOf(kind, groupVersionPath(kind.resource), definitions)) {
      const item = (paths[operation.path] ??= { parameters: pathParameters(operation.path, version) });
      item[operation.method] = {
        operationId: operation.id,
        ...(version === 2 ? inVersion2(operation) : inVersion3(operation)),
        "x-kubernetes-action": operation.action,
        "x-kubernetes-group-version-kind": kindName(operation.kind),
      };
    }
  }
  return version === 2
    ? { swagger: "2.0", info: INFO, paths, definitions: definitions.all() }
    : { openapi: "3.0.0", info: INFO, paths, components: { schemas: definitions.all() } };
}

function pathParameters(path: string, version: OpenApiVersion): JsonObject[] {
  const type = version === 2 ? { type: "string" } : { schema: { type: "string" } };
  return [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({ name, in: "path", required: true, ...type }));
}

function inVersion2({ query, body, answer }: Operation): JsonObject {
  const parameters = Object.entries(query).map(([name, type]) => ({ name, in: "query", type }));
  return {
    consumes: body?.types,
    produces: ["application/json"],
    parameters: body ? [{ name: "body", in: "body", schema: body.schema }, ...parameters] : parameters,
    responses: { 200: { description: "OK", schema: answer } },
  };
}

function inVersion3({ query, body, answer }: Operation): JsonObject {
  return {
    parameters: Object.entries(query).map(([name, type]) => ({ name, in: "query", schema: { type } })),
    requestBody: body && { content: Object.fromEntries(body.types.map((type) => [type, { schema: body.schema }])) },
    responses: { 200: { description: "OK", content: { "application/json": { schema: answer } } } },
  };
}
