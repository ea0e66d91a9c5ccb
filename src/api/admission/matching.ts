// Which requests a webhook or an admission policy is asked about, and in which version it sees their objects.
import type { MatchResources, NamedRuleWithOperations } from "../../model/generated/admissionregistration-v1.ts";
import { Namespace } from "../../model/generated/core-v1.ts";
import type { LabelSelector } from "../../model/generated/meta-v1.ts";
import { clone, getOwn } from "../../model/json.ts";
import { apiVersionOf, type KubeObject, type Resource } from "../../model/object.ts";
import { matchesSelector } from "../../model/selectors.ts";
import { notFound } from "../../model/status.ts";
import { WaitReport } from "../../model/waits.ts";
import type { ApiContext } from "../context.ts";
import { kindKey, type Kind } from "../kind.ts";
import { collectionOf } from "../pipeline/storage.ts";
import type { AdmissionRequest } from "./admission.ts";
import { isAbout } from "./requests.ts";

/**
 * Returns the resource by which the request matches: its own, or with `matchPolicy: Equivalent` another version or group
 * of the same objects. Absent `resourceRules` match everything, as a policy binding's do, so a webhook passes `rules ?? []`.
 */
export function matchRequest(
  criteria: MatchResources,
  request: AdmissionRequest,
  context: ApiContext,
): Resource | undefined {
  // A wait for a broken webhook has to be seen.
  if (isAbout(request, WaitReport)) return undefined;
  const { resourceRules, excludeResourceRules, matchPolicy, namespaceSelector, objectSelector } = criteria;
  const matchIn = (rules: readonly NamedRuleWithOperations[]): Resource | undefined => {
    const applicable = rules.filter((rule) => coversRequest(rule, request));
    if (applicable.some((rule) => coversResource(rule, request.resource, request.subresource))) return request.resource;
    if (matchPolicy === "Exact" || applicable.length === 0) return undefined;
    const others = equivalentsOf(request, context);
    return applicable.flatMap((rule) => others.filter((other) => coversResource(rule, other, request.subresource)))[0];
  };
  const resource = resourceRules ? matchIn(resourceRules) : request.resource;
  if (!resource || (excludeResourceRules && matchIn(excludeResourceRules))) return undefined;
  return selectsObject(objectSelector, request) && selectsNamespace(namespaceSelector, request, context)
    ? resource
    : undefined;
}

/** Webhooks and policies are never asked about their own configuration, so that a broken one can always be mended. */
export function isAdmissionConfiguration({ resource }: AdmissionRequest): boolean {
  return resource.group === "admissionregistration.k8s.io";
}

function lists(values: readonly string[] | undefined, value: string): boolean {
  return values?.some((listed) => listed === "*" || listed === value) ?? false;
}

function coversRequest(
  { operations, scope = "*", resourceNames }: NamedRuleWithOperations,
  request: AdmissionRequest,
): boolean {
  return (
    lists(operations, request.operation) &&
    lists([scope], request.resource.namespaced ? "Namespaced" : "Cluster") &&
    (!resourceNames?.length || resourceNames.includes(request.name))
  );
}

function coversResource(
  rule: NamedRuleWithOperations,
  { group, version, plural }: Resource,
  subresource = "",
): boolean {
  const names = (listed: string): boolean => {
    const [main = "", part = ""] = listed.split("/");
    return lists([main], plural) && lists([part], subresource);
  };
  return lists(rule.apiGroups, group) && lists(rule.apiVersions, version) && (rule.resources ?? []).some(names);
}

const byCollection = (kind: Kind): string[] => [collectionOf(kind)];

function equivalentsOf({ resource, subresource }: AdmissionRequest, { kinds }: ApiContext): Resource[] {
  const own = kinds.get(kindKey(resource));
  return (own ? kinds.lookup(byCollection, collectionOf(own)) : [])
    .filter((kind) => kind !== own && (!subresource || getOwn(kind.subresources, subresource)))
    .map((kind) => kind.resource);
}

function isEmpty(selector: LabelSelector | undefined): boolean {
  return !selector?.matchExpressions?.length && Object.keys(selector?.matchLabels ?? {}).length === 0;
}

function selectsObject(selector: LabelSelector | undefined, { object, oldObject }: AdmissionRequest): boolean {
  return (
    isEmpty(selector) ||
    [object, oldObject].some((shown) => shown?.metadata && matchesSelector(selector, shown.metadata.labels))
  );
}

function selectsNamespace(
  selector: LabelSelector | undefined,
  request: AdmissionRequest,
  context: ApiContext,
): boolean {
  if (isEmpty(selector)) return true;
  if (isAbout(request, Namespace)) {
    const shown = request.subresource ? request.oldObject : (request.object ?? request.oldObject);
    return matchesSelector(selector, shown?.metadata.labels);
  }
  if (!request.namespace) return true;
  const namespace = context.table(Namespace).get(request.namespace);
  if (!namespace) throw notFound(Namespace, request.namespace);
  return matchesSelector(selector, namespace.metadata.labels);
}

/** An object as an equivalent resource shows it. A body of another kind, such as a Scale, is the same for both. */
export async function convertObject(
  object: KubeObject | undefined,
  from: Resource,
  to: Resource,
  context: ApiContext,
): Promise<KubeObject | undefined> {
  if (kindKey(from) === kindKey(to) || object?.kind !== from.kind || object.apiVersion !== apiVersionOf(from))
    return object;
  const stored = (await context.kinds.get(kindKey(from))?.storedAs?.toStored(object, context)) ?? object;
  const [shown = stored] = (await context.kinds.get(kindKey(to))?.storedAs?.fromStored([stored], context)) ?? [];
  return clone(shown);
}
