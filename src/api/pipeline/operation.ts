import { schemaOfKind } from "../../model/definitions.ts";
import { Field, invalid } from "../../model/field.ts";
import type { KubeObject, ObjectKey } from "../../model/object.ts";
import type { Schema } from "../../model/schema.ts";
import { notFound } from "../../model/status.ts";
import { header, type ApiRequest } from "../exchange.ts";
import type { Call, Kind } from "../kind.ts";
import { isTrue } from "../route.ts";
import type { Storage } from "./storage.ts";

/** One request for one kind, on its way through the pipeline. */
export interface Operation extends Call {
  readonly kind: Kind;
  readonly subresource?: string;
  readonly storage: Storage;
}

export function keyOfTarget({ namespace, name = "" }: Operation): ObjectKey {
  return { namespace, name };
}

/** The object that the path names. Throws a 404. */
export async function target(operation: Operation): Promise<KubeObject> {
  const object = await operation.storage.get(operation.kind, keyOfTarget(operation));
  if (!object || operation.kind.isShownTo?.(object, operation.request.user) === false)
    throw notFound(operation.kind.resource, operation.name ?? "");
  return object;
}

export function schemaOf({
  schema,
  resource,
}: Pick<Kind, "schema"> & { resource: Parameters<typeof schemaOfKind>[0] }): Schema {
  const found = schema ?? schemaOfKind(resource);
  if (!found) throw new Error(`the kind ${resource.kind} has no schema`);
  return found;
}

export interface WriteOptions {
  readonly manager: string;
  readonly force: boolean;
}

const OPTIONS_KINDS: Readonly<Record<string, string>> = {
  POST: "CreateOptions",
  PUT: "UpdateOptions",
  PATCH: "PatchOptions",
};

/** The options in the query of a create, update or patch. Throws a 422 for one that is wrong. */
export function writeOptions(request: ApiRequest, isApply: boolean = false): WriteOptions {
  const { query } = request;
  const manager = query.get("fieldManager") ?? "";
  const fieldValidation = query.get("fieldValidation") || "Warn";
  const at = new Field();
  if (isApply && !manager) at.child("fieldManager").required("is required for apply patch");
  if (manager.length > 128) at.child("fieldManager").tooLong(128);
  if (/\p{C}/u.test(manager)) at.child("fieldManager").invalid(manager, "must consist of printable characters");
  if (!isApply && request.method === "PATCH" && query.has("force"))
    at.child("force").forbidden("may not be specified for non-apply patch");
  at.child("fieldValidation").oneOf(fieldValidation, ["", "Ignore", "Strict", "Warn"]);
  checkDryRun(query.getAll("dryRun"), at);
  if (at.errors.length > 0)
    throw invalid({ group: "meta.k8s.io", kind: OPTIONS_KINDS[request.method] ?? "CreateOptions" }, "", at.errors);
  const program = header(request, "user-agent")?.split("/")[0]?.replace(/\p{C}/gu, "").slice(0, 128);
  return { manager: manager || program || "unknown", force: isTrue(query.get("force")) };
}

export function checkDryRun(values: readonly string[] | undefined, at: Field): void {
  if (values?.some((value) => value !== "All")) at.child("dryRun").unsupported(values, ["All"]);
}
