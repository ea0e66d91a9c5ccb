import { isJsonObject } from "../../model/json.ts";
import { applyJsonPatch } from "../../model/patch/json.ts";
import { applyMergePatch } from "../../model/patch/merge.ts";
import { applyStrategicPatch } from "../../model/patch/strategic.ts";
import { badRequest } from "../../model/status.ts";
import { mediaTypeOf, readBody, unsupportedMediaType, type Body, type BodyKind } from "./body.ts";
import { schemaOf, writeOptions, type Operation, type WriteOptions } from "./operation.ts";

const JSON_PATCH = "application/json-patch+json";
const MERGE_PATCH = "application/merge-patch+json";
const APPLY = "application/apply-patch+yaml";
const STRATEGIC_PATCH = "application/strategic-merge-patch+json";

export interface Patch {
  readonly body: Body;
  readonly options: WriteOptions;
  /** Absent for a server-side apply, which is no function of the document alone. */
  readonly applyTo?: (document: unknown) => unknown;
}

export async function readPatch({ request, kind: served }: Operation, kind: BodyKind): Promise<Patch> {
  const type = mediaTypeOf(request);
  // A strategic patch needs the merge keys that only built-in kinds have.
  const accepted = [JSON_PATCH, MERGE_PATCH, APPLY, ...(served.schema ? [] : [STRATEGIC_PATCH])];
  if (!accepted.includes(type)) throw unsupportedMediaType(accepted);
  const options = writeOptions(request, type === APPLY);
  const body = await readBody(request);
  const { value } = body;
  if (type === JSON_PATCH) return { body, options, applyTo: (document) => applyJsonPatch(document, value) };
  if (!isJsonObject(value)) throw badRequest("the patch must be an object");
  if (type === MERGE_PATCH) return { body, options, applyTo: (document) => applyMergePatch(document, value) };
  if (type === STRATEGIC_PATCH)
    return { body, options, applyTo: (document) => applyStrategicPatch(document, value, schemaOf(kind)) };
  return { body, options };
}
