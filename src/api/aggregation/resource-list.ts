import { isJsonObject, type JsonObject } from "../../model/json.ts";
import type { DiscoveredResource } from "../discovery.ts";
import type { GroupVersion } from "./registry.ts";

const textIn = (row: JsonObject, name: string): string => (typeof row[name] === "string" ? row[name] : "");

const textsIn = (row: JsonObject, name: string): string[] | undefined =>
  Array.isArray(row[name]) ? row[name].filter((item) => typeof item === "string") : undefined;

/**
 * Reads another server's APIResourceList. Only values of the right types are taken over, since one of a wrong type
 * would make clients refuse the whole merged document.
 */
export function resourcesIn(list: unknown, { group = "", version = "" }: GroupVersion): DiscoveredResource[] {
  const rows = isJsonObject(list) && Array.isArray(list["resources"]) ? list["resources"].filter(isJsonObject) : [];
  const kindIn = (row: JsonObject): DiscoveredResource["responseKind"] => ({
    group: textIn(row, "group") || group,
    version: textIn(row, "version") || version,
    kind: textIn(row, "kind"),
  });
  const resources = new Map<string, DiscoveredResource>();
  for (const row of rows) {
    const [resource, subresource] = textIn(row, "name").split(/\/(.*)/);
    if (!resource) continue;
    const verbs = textsIn(row, "verbs") ?? [];
    const scope = row["namespaced"] === true ? "Namespaced" : "Cluster";
    // Some APIs, such as custom metrics, list subresources of a resource that they do not list itself.
    const unlisted = { responseKind: { group: "", version: "", kind: "" }, singularResource: "", verbs: [] };
    const known: DiscoveredResource = resources.get(resource) ?? { resource, scope, ...unlisted };
    const addition = subresource
      ? { subresources: [...(known.subresources ?? []), { subresource, responseKind: kindIn(row), verbs }] }
      : {
          responseKind: kindIn(row),
          singularResource: textIn(row, "singularName"),
          verbs,
          shortNames: textsIn(row, "shortNames"),
          categories: textsIn(row, "categories"),
        };
    resources.set(resource, { ...known, ...addition });
  }
  return [...resources.values()];
}
