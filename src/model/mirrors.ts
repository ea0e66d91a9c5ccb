// Where images come from: the cluster's mirrors, and whom to trust there. Nodes, imports and builds all go by this.
import type { ConfigMap } from "./generated/core-v1.ts";
import type {
  Image as ImageConfig,
  ImageDigestMirrors,
  ImageDigestMirrorSet,
  ImageTagMirrorSet,
} from "./generated/openshift-config-v1.ts";
import type { KubeObject, ObjectKey } from "./object.ts";

const CONFIG_NAMESPACE = "openshift-config";

/** The one Image of config.openshift.io. */
export const IMAGE_CONFIG: ObjectKey = { name: "cluster" };
/** Credentials that nodes and the server use for every project. No user's pod may be given it. */
export const CLUSTER_PULL_SECRET: ObjectKey = { namespace: CONFIG_NAMESPACE, name: "pull-secret" };

/** The ConfigMap of authorities that the configuration names. */
export function authoritiesKey(config: ImageConfig | undefined): ObjectKey | undefined {
  const name = config?.spec.additionalTrustedCA?.name;
  return name ? { namespace: CONFIG_NAMESPACE, name } : undefined;
}

export interface RegistryObjects {
  readonly digestSets?: readonly ImageDigestMirrorSet[];
  readonly tagSets?: readonly ImageTagMirrorSet[];
  /** At IMAGE_CONFIG. */
  readonly config?: ImageConfig;
  /** At `authoritiesKey(config)`. */
  readonly authorities?: ConfigMap;
}

type AskedBy = "digest" | "tag";

interface MirroredSource {
  /** A host, a path under one, or `*.domain`. */
  readonly source: string;
  readonly mirrors: Readonly<Record<AskedBy, readonly string[]>>;
  readonly isBlocked: boolean;
}

export interface RegistryPolicy {
  /** The most specific first. */
  readonly sources: readonly MirroredSource[];
  /** Hosts, or `*.domain`, that may speak plain HTTP or show any certificate. */
  readonly insecure: readonly string[];
  /** PEM by host, with its port if it has one. */
  readonly authorities: Readonly<Record<string, string>>;
}

export function registryPolicy({
  digestSets = [],
  tagSets = [],
  config,
  authorities,
}: RegistryObjects): RegistryPolicy {
  const byName = (a: KubeObject, b: KubeObject): number => (a.metadata.name < b.metadata.name ? -1 : 1);
  const digest = digestSets.toSorted(byName).flatMap(({ spec }) => spec.imageDigestMirrors ?? []);
  const tag = tagSets.toSorted(byName).flatMap(({ spec }) => spec.imageTagMirrors ?? []);
  const rules = [...digest, ...tag].filter(({ mirrors }) => mirrors?.length);
  const mirrorsOf = (source: string, among: readonly ImageDigestMirrors[]): string[] => [
    ...new Set(among.flatMap((rule) => (rule.source === source ? (rule.mirrors ?? []) : []))),
  ];
  const sources = [...new Set(rules.map(({ source }) => source))]
    .toSorted((a, b) => b.length - a.length)
    .map((source) => ({
      source,
      mirrors: { digest: mirrorsOf(source, digest), tag: mirrorsOf(source, tag) },
      isBlocked: rules.some((rule) => rule.source === source && rule.mirrorSourcePolicy === "NeverContactSource"),
    }));
  // A ConfigMap's key cannot hold a colon, so two dots stand for it.
  const pems = Object.entries(authorities?.data ?? {}).map(([key, pem]) => [key.replace("..", ":"), pem]);
  return {
    sources,
    insecure: config?.spec.registrySources?.insecureRegistries ?? [],
    authorities: Object.fromEntries(pems),
  };
}

/** The start of a repository's full name that a scope covers, if it covers any. */
function coveredBy(scope: string, name: string): string | undefined {
  if (!scope.startsWith("*.")) return `${name}/`.startsWith(`${scope}/`) ? scope : undefined;
  const [host = ""] = name.split("/");
  return host.endsWith(scope.slice(1)) ? host : undefined;
}

export interface Location {
  readonly registry: string;
  readonly repository: string;
}

/** Where to look for an image, in order: its mirrors, and then its own repository unless that is never to be contacted. */
export function candidatesFor(
  { sources }: RegistryPolicy,
  { registry, repository, digest }: Location & { readonly digest?: string },
): Location[] {
  const name = `${registry}/${repository}`;
  const match = sources.find(({ source }) => coveredBy(source, name));
  if (!match) return [{ registry, repository }];
  const rest = name.slice(coveredBy(match.source, name)?.length);
  const mirrored = match.mirrors[digest ? "digest" : "tag"].map((mirror) => {
    const [host = "", ...path] = (mirror + rest).split("/");
    return { registry: host, repository: path.join("/") };
  });
  return match.isBlocked ? mirrored : [...mirrored, { registry, repository }];
}

/** `name` is a host, or starts with one. */
export function isInsecure({ insecure }: Pick<RegistryPolicy, "insecure">, name: string): boolean {
  return isAmong(insecure, name);
}

export function isAmong(scopes: readonly string[], name: string): boolean {
  return scopes.some((scope) => coveredBy(scope, name));
}

/** The hosts that the policy names as mirrors, as insecure, or with an authority. */
export function hostsIn({ sources, insecure, authorities }: RegistryPolicy): string[] {
  const mirrored = sources.flatMap(({ mirrors }) => [...mirrors.digest, ...mirrors.tag]);
  return [...mirrored, ...insecure, ...Object.keys(authorities)].map((scope) => scope.replace(/\/.*/, ""));
}

/** The policy as containers-registries.conf(5), for buildah. Authorities go to `certs.d/<host>/ca.crt` instead. */
export function registriesConf(policy: RegistryPolicy): string {
  const quoted = JSON.stringify;
  const lines = [`unqualified-search-registries = ["docker.io"]`];
  for (const scope of new Set([...policy.sources.map(({ source }) => source), ...policy.insecure])) {
    const { mirrors, isBlocked = false } = policy.sources.find(({ source }) => source === scope) ?? {};
    lines.push("", "[[registry]]", `prefix = ${quoted(scope)}`);
    if (!scope.startsWith("*.")) lines.push(`location = ${quoted(scope)}`);
    lines.push(`insecure = ${isInsecure(policy, scope)}`, `blocked = ${isBlocked}`);
    for (const askedBy of ["digest", "tag"] as const) {
      for (const mirror of mirrors?.[askedBy] ?? []) {
        lines.push("", "[[registry.mirror]]", `location = ${quoted(mirror)}`);
        lines.push(`insecure = ${isInsecure(policy, mirror)}`, `pull-from-mirror = "${askedBy}-only"`);
      }
    }
  }
  return `${lines.join("\n")}\n`;
}

/**
 * Where, in the integrated registry, a project's builds find another registry's repositories. A stream's path has only two
 * parts, so it is never one of these. A path cannot hold a colon, and a host cannot hold the underscores that stand for it.
 */
export function relayPath(namespace: string, registry: string): string {
  return `${namespace}/relay/${registry.toLowerCase().replace(":", "__")}`;
}

/** The project, and the image's name without a tag, for a repository under a `relayPath`. */
export function parseRelayPath(path: string): { namespace: string; name: string } | undefined {
  const [, namespace, host = "", repository] = /^([^/]+)\/relay\/([^/]+)\/(.+)$/.exec(path) ?? [];
  return namespace ? { namespace, name: `${host.replace("__", ":")}/${repository}` } : undefined;
}
