import { getOwn } from "../../model/json.ts";
import { memoized } from "../../model/memo.ts";
import { keyOf, type KubeObject } from "../../model/object.ts";
import { matchesRequirement, parseFieldSelector, parseLabelSelector } from "../../model/selectors.ts";
import { badRequest } from "../../model/status.ts";
import { byNamespace, type Index, type ReadonlyTable, type Scope } from "../../model/table.ts";
import type { Kind } from "../kind.ts";
import type { Operation } from "./operation.ts";

/** The objects that a list, a watch or a delete-collection is about. */
export interface Selection {
  /** The one name that can match, if the request pins it. */
  readonly name: string | undefined;
  /** The narrowest that is known to hold every match, if that is not the whole kind. */
  readonly scope?: Scope<KubeObject>;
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

type FieldReader = (object: KubeObject) => string | undefined;

const byKey: Index<KubeObject> = ({ metadata }) => [keyOf(metadata)];

/** A table knows an index by its identity, so each reader has only one. */
const byField = memoized((read: FieldReader): Index<KubeObject> => (object) => [read(object) ?? ""]);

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
  const indexed = fields.find(({ field, equals }) => equals && field === kind.indexedField);
  const scopeOf = (): Selection["scope"] => {
    if (name !== undefined && (namespace || !kind.resource.namespaced))
      return { index: byKey, value: keyOf({ namespace, name }) };
    if (indexed) return { index: byField(indexed.read), value: indexed.value };
    return namespace ? { index: byNamespace, value: namespace } : undefined;
  };
  return {
    name,
    scope: scopeOf(),
    isFiltered: labels.length + fields.length > 0 || kind.isShownTo !== undefined,
    mayMatch,
    matches: (object) =>
      mayMatch(object) &&
      kind.isShownTo?.(object, request.user) !== false &&
      labels.every((requirement) => matchesRequirement(requirement, object.metadata.labels)) &&
      fields.every(({ read, equals, value }) => ((read(object) ?? "") === value) === equals),
  };
}

/** The stored objects within a selection's scope. */
export function inScope(table: ReadonlyTable<KubeObject>, { scope }: Selection): readonly KubeObject[] {
  if (!scope) return table.all();
  if (scope.index !== byKey) return table.lookup(scope.index, scope.value);
  return [table.get(scope.value)].filter((object) => object !== undefined);
}

export function integerParameter(query: URLSearchParams, name: string): number | undefined {
  const text = query.get(name);
  if (!text) return undefined;
  if (!/^-?\d{1,15}$/.test(text)) throw badRequest(`${name} must be an integer, unlike ${JSON.stringify(text)}`);
  return Number(text);
}
