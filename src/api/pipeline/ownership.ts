import { getOwn } from "../../model/json.ts";
import { recordUpdate, serverSideApply, type OtherVersion } from "../../model/managed/index.ts";
import { parseApiVersion, type KubeObject } from "../../model/object.ts";
import { tidy } from "./body.ts";
import { schemaOf, type Operation, type WriteOptions } from "./operation.ts";

/** What the managed fields need to know of a write. A writer cannot come to own what its endpoint cannot change. */
function writeOf(
  { kind, subresource, context }: Operation,
  live: KubeObject | undefined,
  { manager }: WriteOptions,
): Omit<Parameters<typeof recordUpdate>[0], "next"> {
  const ignores = (field: string): boolean => {
    if (kind.unownedFields?.includes(field)) return true;
    if (subresource === "status") return !["status", "metadata", "apiVersion", "kind"].includes(field);
    return field === "status" && !subresource && !kind.updatesWithStatus && kind.subresources?.["status"] !== undefined;
  };
  const otherVersion = (apiVersion: string): OtherVersion | undefined => {
    const convert = getOwn(kind.inOtherVersions, apiVersion);
    if (!convert) return undefined;
    const schema = schemaOf({ resource: { ...parseApiVersion(apiVersion), kind: kind.resource.kind } });
    return { schema, convert: (object) => convert(tidy(kind, object).value) };
  };
  return { live, schema: schemaOf(kind), manager, subresource, ignores, otherVersion, nowMs: context.clock.nowMs() };
}

/** Notes in an object's managed fields what this write changes. */
export function withOwnership(
  operation: Operation,
  next: KubeObject,
  live: KubeObject | undefined,
  options: WriteOptions,
): KubeObject {
  const managedFields = recordUpdate({
    ...writeOf(operation, live, options),
    next: operation.kind.asWritten?.(next) ?? next,
  });
  return { ...next, metadata: { ...next.metadata, managedFields } };
}

/** Merges an applied configuration into the live object. Throws a 409 if it would take fields from another manager. */
export function applied(
  operation: Operation,
  configuration: unknown,
  live: KubeObject | undefined,
  options: WriteOptions,
): KubeObject {
  return serverSideApply({ ...writeOf(operation, live, options), applied: configuration, force: options.force });
}
