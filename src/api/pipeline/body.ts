// From the bytes of a request to an object of the expected kind.
import { parseJson, parseYaml, type ParsedDocument } from "../../model/documents.ts";
import { Field, invalid } from "../../model/field.ts";
import { isJsonObject } from "../../model/json.ts";
import { normalize } from "../../model/normalize.ts";
import { apiVersionOf, type KubeObject, type Resource } from "../../model/object.ts";
import { badRequest, isStatus, statusError, type StatusError } from "../../model/status.ts";
import { header, type ApiRequest } from "../exchange.ts";
import type { Kind } from "../kind.ts";
import { schemaOf, type Operation } from "./operation.ts";

export type Body = Pick<ParsedDocument, "value" | "duplicateMessages">;

/** As much of a kind as is needed to read a body of it. */
export type BodyKind = Pick<Kind, "schema" | "normalize" | "defaults"> & {
  resource: Pick<Resource, "group" | "version" | "kind">;
};

const PROTOBUF = "application/vnd.kubernetes.protobuf";

export function mediaTypeOf(request: ApiRequest): string {
  return header(request, "content-type")?.split(";")[0]?.trim().toLowerCase() || "application/json";
}

export function unsupportedMediaType(accepted: readonly string[]): StatusError {
  return statusError(
    "UnsupportedMediaType",
    `the body of the request was in an unknown format - accepted media types include: ${accepted.join(", ")}`,
  );
}

/** Parses a body by its media type. Its value is undefined if there is none. */
export async function readBody(request: ApiRequest): Promise<Body> {
  const body = await request.body();
  if (!body || "value" in body) return { value: body?.value, duplicateMessages: [] };
  const type = mediaTypeOf(request);
  const encoding = header(request, "content-encoding")?.toLowerCase() || "identity";
  if (encoding !== "identity")
    throw statusError("UnsupportedMediaType", `a request's body may not be compressed, and this one is in ${encoding}`);
  const findsDuplicates = request.query.get("fieldValidation") !== "Ignore";
  if (type.endsWith("json")) return parseJson(body.bytes.toString(), findsDuplicates);
  if (type.endsWith("yaml")) return parseYaml(body.bytes.toString(), findsDuplicates);
  if (type !== PROTOBUF) throw unsupportedMediaType(["application/json", "application/yaml", PROTOBUF]);
  const { decodeProtobuf } = await import("../../model/protobuf.ts");
  return { value: decodeProtobuf(body.bytes), duplicateMessages: [] };
}

/** A fresh copy of an object in its stored form. */
export function tidy(kind: BodyKind, value: unknown): { value: KubeObject; unknownFields: string[] } {
  const result = kind.normalize?.(value) ?? normalize(value, schemaOf(kind));
  const object = result.value as KubeObject;
  object.metadata ??= {} as KubeObject["metadata"];
  return { value: object, unknownFields: result.unknownFields };
}

/**
 * Turns what was sent, or what a patch made, into an object of the kind with its defaults. Unknown and repeated fields
 * are dropped, with a warning or a refusal as the request's `fieldValidation` asks.
 */
export function decode({ request }: Operation, kind: BodyKind, { value, duplicateMessages }: Body): KubeObject {
  const { resource } = kind;
  const apiVersion = apiVersionOf(resource);
  if (!isJsonObject(value)) throw badRequest(`the body must be a ${resource.kind} object`);
  if (value["apiVersion"] && value["apiVersion"] !== apiVersion) {
    throw badRequest(
      `the API version in the data (${value["apiVersion"]}) does not match the expected API version (${apiVersion})`,
    );
  }
  const refusal = (cause: string): StatusError => {
    if (request.method !== "PATCH") {
      return badRequest(
        `${value["kind"] || resource.kind} in version "${resource.version}" cannot be handled as a ${resource.kind}: ${cause}`,
      );
    }
    const at = new Field("patch");
    at.invalid("", cause);
    return invalid({ group: "", kind: "" }, "", at.errors);
  };
  if (value["kind"] && value["kind"] !== resource.kind) throw refusal("the kinds differ");

  let tidied: ReturnType<typeof tidy>;
  try {
    tidied = tidy(kind, { ...value, apiVersion, kind: resource.kind });
  } catch (error) {
    throw isStatus(error, "BadRequest") ? refusal(error.message) : error;
  }
  const problems = [
    ...duplicateMessages,
    ...tidied.unknownFields.map((path) => `unknown field ${JSON.stringify(path)}`),
  ];
  const validation = request.query.get("fieldValidation");
  if (problems.length > 0 && validation === "Strict") throw refusal(`strict decoding error: ${problems.join(", ")}`);
  if (validation !== "Ignore") for (const problem of problems) request.warn(problem);
  if (request.method !== "PATCH") dropRepeatedOwners(tidied.value, request);
  kind.defaults?.(tidied.value);
  return tidied.value;
}

/** After a patch this waits until the managed fields have been worked out, as upstream's does. */
export function dropRepeatedOwners({ metadata }: KubeObject, request: ApiRequest): void {
  const { ownerReferences = [] } = metadata;
  if (ownerReferences.length < 2) return;
  const distinct = new Map(ownerReferences.map((owner) => [JSON.stringify(owner), owner]));
  if (distinct.size === ownerReferences.length) return;
  metadata.ownerReferences = [...distinct.values()];
  request.warn(".metadata.ownerReferences contains duplicate entries; one of each is kept");
}

/** Makes an object's namespace the path's, and holds its name to the path's. */
export function place({ metadata }: KubeObject, { namespace, name }: Operation): void {
  if (namespace && metadata.namespace && metadata.namespace !== namespace) {
    throw badRequest("the namespace of the provided object does not match the namespace sent on the request");
  }
  if (name !== undefined && metadata.name !== name) {
    throw badRequest(`the name of the object (${metadata.name ?? ""}) does not match the name on the URL (${name})`);
  }
  if (namespace) metadata.namespace = namespace;
  else delete metadata.namespace;
}
