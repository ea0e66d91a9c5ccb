import { getOwn } from "../../model/json.ts";
import type { KubeObject } from "../../model/object.ts";
import { matchesRequirement, parseFieldSelector, parseLabelSelector } from "../../model/selectors.ts";
import { badRequest } from "../../model/status.ts";
import type { Kind } from "../kind.ts";
import type { Operation } from "./operation.ts";

/** The objects that a list, a watch or a delete-collection is about. */
export interface Selection {
  /** The one name that can match, if the request pins it. */
  readonly name: string | undefined;
  /** Whether there are selectors beyond the namespace. */
  readonly isFiltered: boolean;
  /** A test by name and namespace alone, which holds for an object in any version. */
  mayMatch(object: KubeObject): boolean;
  matches(object: KubeObject): boolean;
}

const COMMON_FIELDS: NonNullable<Kind["fields"]> = {
  "metadata.name": ({ metadata }) => metadata.name,
  "metadata.namespace": ({ metadata }) => metadata.namespace,
};

export function selectionOf({
  kind,
  request,
  namespace,
  name: inPath,
}: Pick<Operation, "kind" | "request" | "namespace" | "name">): Selection {
  const labels = parseLabelSelector(request.query.get("labelSelector") ?? "");
  const fields = parseFieldSelector(request.query.get("fieldSelector") ?? "").map((requirement) => {
    const read = getOwn(COMMON_FIELDS, requirement.field) ?? getOwn(kind.fields, requirement.field);
    if (!read) throw badRequest(`field label not supported: ${requirement.field}`);
    return { ...requirement, read };
  });
  const name = inPath ?? fields.find(({ field, equals }) => equals && field === "metadata.name")?.value;
  const mayMatch = ({ metadata }: KubeObject): boolean =>
    (!namespace || metadata.namespace === namespace) && (name === undefined || metadata.name === name);
  return {
    name,
    isFiltered: labels.length + fields.length > 0 || kind.isShownTo !== undefined,
    mayMatch,
    matches: (object) =>
      mayMatch(object) &&
      kind.isShownTo?.(object, request.user) !== false &&
      labels.every((requirement) => matchesRequirement(requirement, object.metadata.labels)) &&
      fields.every(({ read, equals, value }) => ((read(object) ?? "") === value) === equals),
  };
}

export function integerParameter(query: URLSearchParams, name: string): number | undefined {
  const text = query.get(name);
  if (!text) return undefined;
  if (!/^-?\d{1,15}$/.test(text)) throw badRequest(`${name} must be an integer, unlike ${JSON.stringify(text)}`);
  return Number(text);
}
