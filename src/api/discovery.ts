// What the server says that it serves: in the aggregated form, and in the older one of a document for each group version.
import { apiVersionOf, type KubeObject } from "../model/object.ts";
import { acceptedTypes } from "./accept.ts";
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

/** Groups keep the order in which their kinds were added. That is the order in which kubectl resolves an ambiguous name. */
function groupsOf({ kinds }: ApiContext): DiscoveredGroup[] {
  const groups = new Map<string, Map<string, DiscoveredResource[]>>();
  for (const kind of kinds.all()) {
    const { group, version } = kind.resource;
    const versions = groups.get(group) ?? new Map<string, DiscoveredResource[]>();
    groups.set(group, versions.set(version, [...(versions.get(version) ?? []), describe(kind)]));
  }
  return [...groups].map(([name, versions]) => ({
    metadata: { name: name || undefined },
    versions: [...versions]
      .toSorted(([a], [b]) => compareVersions(a, b))
      .map(([version, resources]) => ({
        version,
        resources: resources.toSorted((a, b) => (a.resource < b.resource ? -1 : 1)),
        freshness: "Current",
      })),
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
