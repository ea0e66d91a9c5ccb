import { clone, getOwn, isJsonObject, setOwn, type JsonObject } from "../json.ts";
import { badRequest } from "../status.ts";

/**
 * A JSON merge patch (RFC 7386), which like upstream's drops null fields inside lists too.
 * The result shares nothing with the arguments.
 */
export function applyMergePatch(document: unknown, patch: unknown): unknown {
  if (!isJsonObject(patch)) throw badRequest("a merge patch must be a JSON object");
  return mergeInto(clone(document), patch);
}

function mergeInto(target: unknown, patch: unknown): unknown {
  if (Array.isArray(patch)) return patch.map((item) => mergeInto(undefined, item));
  if (!isJsonObject(patch)) return patch;
  const result: JsonObject = isJsonObject(target) ? target : {};
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else if (value !== undefined) setOwn(result, key, mergeInto(getOwn(result, key), value));
  }
  return result;
}
