// What the server says that it serves: in the aggregated form, and in the older one of a document for each group version.
import { apiVersionOf, type KubeObject } from "../model/object.ts";
import { acceptedTypes } from "./accept.ts";
import { isAvailable, learnedOf, prioritiesOf, remoteApiServices } from "./aggregation/registry.ts";
import type { ApiContext, Endpoint } from "./context.ts";
import { json } from "./exchange.ts";
import { verbsOf, verbsOfSubresource, type Kind, type Subresource } from "./kind.ts";
import { SCALE } from "./pipeline/scale.ts";

interface GroupVersionKind {
  readonly group: string;
  readonly version: string;
  readonly kind: string;
}

/** `apidiscovery.k8s.io/v2`. The older form is derived from it. */
export interface DiscoveredGroup {
  readonly metadata: { readonly name?: string };
  /** The preferred one first. */
  readonly versions: readonly DiscoveredVersion[];
}

export interface DiscoveredVersion {
  readonly version: string;
  readonly resources?: readonly DiscoveredResource[];
  readonly freshness: "Current" | "Stale";
}

export interface DiscoveredResource {
  readonly resource: string;
  readonly responseKind: GroupVersionKind;
  readonly scope: "Cluster" | "Namespaced";
  readonly singularResource: string;
  readonly verbs: readonly string[];
  readonly shortNames?: readonly string[];
  readonly categories?: readonly string[];
  readonly subresources?: readonly { subresource: string; responseKind: GroupVersionKind; verbs: readonly string[] }[];
}

const AGGREGATED = { as: "APIGroupDiscoveryList", g: "apidiscovery.k8s.io" };

export const discovery: Endpoint = (request, context) => {
  const [, root, name, version] = /^\/(?:(api)|apis(?:\/([^/]+))?)(?:\/([^/]+))?\/?$/.exec(request.path) ?? [];
  if (request.method !== "GET" || !/^\/apis?(\/|$)/.test(request.path)) return undefined;
  const groups = groupsOf(context);
  const group = groups.find(({ metadata }) => (metadata.name ?? "") === (root ? "" : name));
  if (version) {
    const served = group?.versions.find((candidate) => candidate.version === version);
    return served && json(resourceList(name ?? "", served));
  }
  if (name) return group && json({ kind: "APIGroup", apiVersion: "v1", ...groupSummary(group) });
  if (!/^\/apis?\/?$/.test(request.path)) return undefined;

  const items = groups.filter(({ metadata }) => Boolean(root) === !metadata.name);
  const [wanted] = acceptedTypes(request).filter(
    ({ as, g, v }) => !as || (as === AGGREGATED.as && g === AGGREGATED.g && v === "v2"),
  );
  if (wanted?.as) {
    const value = { kind: AGGREGATED.as, apiVersion: `${AGGREGATED.g}/v2`, metadata: {}, items };
    return {
      type: "json",
      code: 200,
      value,
      headers: { "content-type": `application/json;g=${AGGREGATED.g};v=v2;as=${AGGREGATED.as}` },
    };
  }
  if (!root) return json({ kind: "APIGroupList", apiVersion: "v1", groups: items.map(groupSummary) });
  const { address, port } = context.settings.advertise;
  return json({
    kind: "APIVersions",
    versions: ["v1"],
    serverAddressByClientCIDRs: [{ clientCIDR: "0.0.0.0/0", serverAddress: `${address}:${port}` }],
  });
};

/** In order of priority, which is the order in which kubectl resolves an ambiguous name. */
function groupsOf(context: ApiContext): DiscoveredGroup[] {
  const groups = new Map<string, Map<string, DiscoveredVersion>>();
  const add = (group: string, served: DiscoveredVersion): void =>
    void groups.set(group, (groups.get(group) ?? new Map<string, DiscoveredVersion>()).set(served.version, served));
  for (const kind of context.kinds.all().toSorted((a, b) => (a.resource.plural < b.resource.plural ? -1 : 1))) {
    const { group, version } = kind.resource;
    const resources = [...(groups.get(group)?.get(version)?.resources ?? []), describe(kind)];
    add(group, { version, resources, freshness: "Current" });
  }
  for (const remote of remoteApiServices(context)) {
    const { metadata, spec } = remote;
    const resources = learnedOf(context).get(metadata.name)?.resources;
    const freshness = resources && isAvailable(remote) ? "Current" : "Stale";
    add(spec.group ?? "", { version: spec.version ?? "", resources, freshness });
  }
  return [...groups]
    .map(([group, versions]) => {
      const ranked = [...versions.values()].map((served) => ({
        served,
        ...prioritiesOf({ group, version: served.version }, context),
      }));
      ranked.sort(
        (a, b) => b.versionPriority - a.versionPriority || compareVersions(a.served.version, b.served.version),
      );
      return { group, ranked, priority: Math.max(...ranked.map(({ groupPriorityMinimum }) => groupPriorityMinimum)) };
    })
    .toSorted((a, b) => b.priority - a.priority || (a.group < b.group ? -1 : 1))
    .map(({ group, ranked }) => ({
      metadata: { name: group || undefined },
      versions: ranked.map(({ served }) => served),
    }));
}

/** Kubernetes' order of preference: stable before beta before alpha, higher numbers first, and then other names by alphabet. */
export function compareVersions(a: string, b: string): number {
  const rank = (version: string): number => {
    const [, major, level, minor = 0] = /^v(\d+)(?:(alpha|beta)(\d+))?$/.exec(version) ?? [];
    return major === undefined
      ? -1
      : (level === "alpha" ? 0 : level ? 1 : 2) * 1e12 + Number(major) * 1e6 + Number(minor);
  };
  return rank(b) - rank(a) || (a < b ? -1 : 1);
}

function describe(declared: Kind): DiscoveredResource {
  const { resource, singular, shortNames, categories, subresources } = declared;
  const { group, version, kind } = resource;
  return {
    resource: resource.plural,
    responseKind: { group, version, kind },
    scope: resource.namespaced ? "Namespaced" : "Cluster",
    singularResource: singular ?? kind.toLowerCase(),
    verbs: verbsOf(declared),
    shortNames,
    categories,
    subresources:
      subresources &&
      Object.entries(subresources)
        .toSorted(([a], [b]) => (a < b ? -1 : 1))
        .map(([name, subresource]) => ({
          subresource: name,
          responseKind: kindOfSubresource(subresource, { group, version, kind }),
          verbs: verbsOfSubresource(subresource),
        })),
  };
}

export function kindOfSubresource(subresource: Subresource<KubeObject>, parent: GroupVersionKind): GroupVersionKind {
  const { group, version, kind } =
    subresource.type === "scale" ? SCALE.resource : subresource.type === "action" ? subresource.body : parent;
  return { group, version, kind: subresource.type === "connect" ? subresource.kind : kind };
}

function groupSummary({ metadata: { name = "" }, versions }: DiscoveredGroup): object {
  const listed = versions.map(({ version }) => ({ groupVersion: `${name}/${version}`, version }));
  return { name, versions: listed, preferredVersion: listed[0] };
}

function resourceList(group: string, { version, resources = [] }: DiscoveredVersion): object {
  const rows = resources.flatMap(
    ({ resource, responseKind, scope, singularResource, verbs, shortNames, categories, subresources = [] }) => {
      const namespaced = scope === "Namespaced";
      return [
        {
          name: resource,
          singularName: singularResource,
          namespaced,
          kind: responseKind.kind,
          verbs,
          shortNames,
          categories,
        },
        ...subresources.map(({ subresource, responseKind: answer, verbs: allowed }) => {
          const elsewhere = answer.group !== group && { group: answer.group, version: answer.version };
          return {
            name: `${resource}/${subresource}`,
            singularName: "",
            namespaced,
            ...elsewhere,
            kind: answer.kind,
            verbs: allowed,
          };
        }),
      ];
    },
  );
  return { kind: "APIResourceList", apiVersion: "v1", groupVersion: apiVersionOf({ group, version }), resources: rows };
}
