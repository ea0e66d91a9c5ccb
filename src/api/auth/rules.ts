// What RBAC's policy rules mean. Pure.
import type { PolicyRule } from "../../model/generated/rbac-v1.ts";
import type { Access } from "./auth.ts";

function lists(values: readonly string[] | undefined, value: string): boolean {
  return values !== undefined && (values.includes(value) || values.includes("*"));
}

export function ruleAllows(rule: PolicyRule, access: Access): boolean {
  if (!lists(rule.verbs, access.verb)) return false;
  if ("path" in access) {
    return (rule.nonResourceURLs ?? []).some((url) =>
      url.endsWith("*") ? access.path.startsWith(url.replace(/\*+$/, "")) : access.path === url,
    );
  }
  const { group, resource, subresource, name = "" } = access;
  if (!lists(rule.apiGroups, group)) return false;
  if (rule.resourceNames?.length && !rule.resourceNames.includes(name)) return false;
  if (!subresource) return lists(rule.resources, resource);
  return lists(rule.resources, `${resource}/${subresource}`) || lists(rule.resources, `*/${subresource}`);
}

/** Each resource, name and path that a rule speaks of, as a rule of its own. */
function* targetsOf({ apiGroups, resources, resourceNames, nonResourceURLs }: PolicyRule): Generator<Target> {
  for (const group of new Set(apiGroups)) {
    for (const resource of new Set(resources)) {
      if (!resourceNames?.length) yield { group, resource };
      for (const name of new Set(resourceNames)) yield { group, resource, name };
    }
  }
  for (const path of new Set(nonResourceURLs)) yield { path };
}

type Target = { group: string; resource: string; name?: string } | { path: string };

function holds(rule: PolicyRule, verb: string, target: Target): boolean {
  if ("path" in target) return ruleAllows(rule, { verb, path: target.path });
  // A right to some names, even to the empty one, is no right to all of them.
  if (target.name === undefined && rule.resourceNames?.length) return false;
  const [resource = "", ...rest] = target.resource.split("/");
  return ruleAllows(rule, { ...target, verb, version: "", resource, subresource: rest.join("/") });
}

const MOST_SHORTFALLS = 100;

/** Describes, as upstream does, what `wanted` grants beyond `held`: nothing, if whoever holds one may hand out the other. */
export function shortfalls(held: readonly PolicyRule[], wanted: readonly PolicyRule[]): string[] {
  const found = new Set<string>();
  for (const rule of wanted) {
    for (const target of targetsOf(rule)) {
      const missing = [...new Set(rule.verbs)].filter((verb) => !held.some((own) => holds(own, verb, target)));
      if (missing.length > 0) found.add(describe(target, missing));
      if (found.size === MOST_SHORTFALLS) return [...found].toSorted();
    }
  }
  return [...found].toSorted();
}

function describe(target: Target, verbs: readonly string[]): string {
  if ("path" in target) return `{NonResourceURLs:${quoted([target.path])}, Verbs:${quoted(verbs)}}`;
  const names = target.name === undefined ? "" : `ResourceNames:${quoted([target.name])}, `;
  return `{APIGroups:${quoted([target.group])}, Resources:${quoted([target.resource])}, ${names}Verbs:${quoted(verbs)}}`;
}

/** A list as upstream's messages show one: `["get" "list"]`. */
export function quoted(values: readonly string[]): string {
  return `[${values.map((value) => JSON.stringify(value)).join(" ")}]`;
}

export const READ = "get list watch";
export const WRITE = "create delete deletecollection patch update";

/** Builds a rule from lists of words. The core group is written `core`. */
export function allow(verbs: string, groups: string, resources: string, names?: string): PolicyRule {
  return {
    verbs: words(verbs),
    apiGroups: words(groups).map((group) => (group === "core" ? "" : group)),
    resources: words(resources),
    ...(names && { resourceNames: words(names) }),
  };
}

export function allowPaths(verbs: string, paths: string): PolicyRule {
  return { verbs: words(verbs), nonResourceURLs: words(paths) };
}

function words(text: string): string[] {
  return text.trim().split(/\s+/).toSorted();
}
