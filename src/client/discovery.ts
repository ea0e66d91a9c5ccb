import type { Resource } from "../model/object.ts";
import type { Client } from "./client.ts";

export interface ServedResource extends Resource {
  readonly verbs: readonly string[];
  readonly subresources: readonly string[];
  readonly shortNames?: readonly string[];
  /** Its aggregated API is down, and this is what it last served. */
  readonly isStale?: boolean;
}

/** The parts of `apidiscovery.k8s.io/v2` that are read here. Versions come in order of preference. */
interface AggregatedDiscovery {
  items?: {
    metadata?: { name?: string };
    versions?: {
      version: string;
      freshness?: string;
      resources?: {
        resource: string;
        responseKind?: { kind: string };
        scope: string;
        verbs?: string[];
        shortNames?: string[];
        subresources?: { subresource: string }[];
      }[];
    }[];
  }[];
}

const AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/** Every resource that the API serves, each once, in the most preferred version that has it. */
export async function discover(client: Client): Promise<ServedResource[]> {
  const documents = await Promise.all(
    ["/api", "/apis"].map((path) =>
      client.request<AggregatedDiscovery>({ method: "GET", path, headers: { accept: AGGREGATED } }),
    ),
  );
  return documents
    .flatMap(({ items = [] }) => items)
    .flatMap(({ metadata, versions = [] }) => {
      const served = new Map<string, ServedResource>();
      for (const { version, freshness, resources = [] } of versions) {
        for (const { resource: plural, responseKind, scope, verbs = [], shortNames, subresources = [] } of resources) {
          if (served.has(plural) || !responseKind?.kind) continue;
          served.set(plural, {
            group: metadata?.name ?? "",
            version,
            kind: responseKind.kind,
            plural,
            namespaced: scope === "Namespaced",
            verbs,
            ...(shortNames && { shortNames }),
            ...(freshness === "Stale" && { isStale: true }),
            subresources: subresources.map(({ subresource }) => subresource),
          });
        }
      }
      return [...served.values()];
    });
}
