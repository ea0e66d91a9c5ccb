import type { ParamKind, ParamRef } from "../../../model/generated/admissionregistration-v1.ts";
import { apiVersionOf, keyOf, type KubeObject } from "../../../model/object.ts";
import { matchesSelector } from "../../../model/selectors.ts";
import { byNamespace } from "../../../model/table.ts";
import type { ApiContext } from "../../context.ts";
import type { Kind } from "../../kind.ts";

/** A policy or a binding that cannot be applied as it is written. */
export class ConfigurationError extends Error {}

const byKindName = ({ resource }: Kind): string[] => [`${apiVersionOf(resource)}/${resource.kind}`];

export function kindOfParams({ apiVersion, kind }: ParamKind, { kinds }: ApiContext): Kind | undefined {
  return kinds.lookup(byKindName, `${apiVersion}/${kind}`).find(({ computed }) => !computed);
}

/** The objects that a binding names, in the policy's version of their kind. The policy is evaluated once for each. */
export async function paramsOf(
  kind: Kind,
  { name, namespace, selector, parameterNotFoundAction }: ParamRef,
  requestNamespace: string | undefined,
  context: ApiContext,
): Promise<readonly KubeObject[]> {
  const { resource, storedAs } = kind;
  const scope = resource.namespaced ? namespace || requestNamespace : undefined;
  if (resource.namespaced && !scope)
    throw new ConfigurationError(
      "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources",
    );
  if (!resource.namespaced && namespace)
    throw new ConfigurationError("paramRef.namespace must not be provided for a cluster-scoped `paramKind`");
  const table = context.table(storedAs?.resource ?? resource);
  const stored = name
    ? [table.get(keyOf({ namespace: scope, name }))].filter((object) => object !== undefined)
    : table.lookup(byNamespace, scope ?? "").filter(({ metadata }) => matchesSelector(selector, metadata.labels));
  if (stored.length === 0 && parameterNotFoundAction === "Deny")
    throw new ConfigurationError("no params found for policy binding with `Deny` parameterNotFoundAction");
  return storedAs ? storedAs.fromStored(stored, context) : stored;
}
