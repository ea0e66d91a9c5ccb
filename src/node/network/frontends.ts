// Where each Service can be reached, and where that leads, as seen from one node. Pure.
import type { Service, ServicePort } from "../../model/generated/core-v1.ts";
import type { EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { keyOf } from "../../model/object.ts";
import { clusterIpOf, endpointsIn, isIPv4, isPort, isReady, slicesOf, type ServiceTables } from "./slices.ts";

export interface Backend {
  readonly address: string;
  readonly port: number;
}

/** A connection is refused when the Service has no endpoints, and dropped when a Local policy rules them all out. */
export type Outcome = readonly Backend[] | "refuse" | "drop";

/** Its addresses and numbers have been checked, so they can go into a rule as they are. */
export interface Frontend {
  /** Its `frontendKey`. */
  readonly key: string;
  readonly address: string;
  readonly protocol: "tcp" | "udp";
  readonly port: number;
  readonly isClusterIp: boolean;
  readonly outcome: Outcome;
  /** For clients outside the cluster, where a Local external policy treats them differently and keeps their address. */
  readonly outsideOutcome?: Outcome;
  /** Keeps a client with one backend. The frontends of one Service port have the same `group`. */
  readonly affinity?: { readonly group: string; readonly seconds: number };
}

export interface ThisNode {
  readonly name: string;
  readonly address: string;
}

const DEFAULT_AFFINITY_SECONDS = 10_800;

/** Returns a function that lists all frontends, and works out again only those of the Services that have changed. */
export function frontendLister(
  tables: ServiceTables,
  node: ThisNode,
): (substitutes?: ReadonlyMap<string, Frontend[]>) => Frontend[] {
  const known = new WeakMap<Service, { slices: readonly EndpointSlice[]; frontends: Frontend[] }>();
  const cached = (service: Service): Frontend[] => {
    const slices = slicesOf(service, tables);
    let entry = known.get(service);
    if (entry?.slices !== slices)
      known.set(service, (entry = { slices, frontends: frontendsOf(service, slices, node) }));
    return entry.frontends;
  };
  return (substitutes) =>
    tables.services.all().flatMap((service) => substitutes?.get(keyOf(service.metadata)) ?? cached(service));
}

export function frontendsOf(service: Service, slices: readonly EndpointSlice[], node: ThisNode): Frontend[] {
  const { spec = {}, metadata } = service;
  const clusterIp = clusterIpOf(service);
  if (!clusterIp || metadata.labels?.["service.kubernetes.io/service-proxy-name"] !== undefined) return [];
  const seconds = spec.sessionAffinityConfig?.clientIP?.timeoutSeconds ?? DEFAULT_AFFINITY_SECONDS;

  return (spec.ports ?? []).flatMap((servicePort): Frontend[] => {
    const { port, nodePort, protocol: named = "TCP" } = servicePort;
    if (named === "SCTP" || !isPort(port)) return [];
    const protocol = named === "UDP" ? "udp" : "tcp";
    const group = `${clusterIp}-${protocol}-${port}`;
    const affinity = spec.sessionAffinity === "ClientIP" ? { group, seconds } : undefined;
    const at = (address: string, number: number): Omit<Frontend, "isClusterIp" | "outcome"> => {
      const place = { address, protocol, port: number } as const;
      return { ...place, key: frontendKey(place), affinity };
    };
    const { anywhere, here } = outcomesOf(servicePort, slices, node);
    const external = (address: string, externalPort: number): Frontend => ({
      ...at(address, externalPort),
      isClusterIp: false,
      outcome: anywhere,
      outsideOutcome: spec.externalTrafficPolicy === "Local" ? here : undefined,
    });
    const outcome = spec.internalTrafficPolicy === "Local" ? here : anywhere;
    return [
      { ...at(clusterIp, port), isClusterIp: true, outcome },
      ...(isPort(nodePort) ? [external(node.address, nodePort)] : []),
      ...externalAddressesOf(service, servicePort).map((address) => external(address, port)),
    ];
  });
}

function externalAddressesOf({ spec, status }: Service, { port, protocol = "TCP" }: ServicePort): string[] {
  // Only the balancer itself can keep to source ranges, so then no traffic takes the short cut around it.
  const balancers = spec?.loadBalancerSourceRanges?.length ? [] : (status?.loadBalancer?.ingress ?? []);
  const virtual = balancers
    .filter(({ ipMode }) => ipMode !== "Proxy")
    .filter(
      ({ ports }) => !ports || ports.some((each) => each.port === port && each.protocol === protocol && !each.error),
    )
    .map(({ ip }) => ip);
  return [...(spec?.externalIPs ?? []), ...virtual].filter(isIPv4).filter((address) => !address.startsWith("127."));
}

interface Candidate extends Backend {
  readonly nodeName?: string;
  readonly isReady: boolean;
}

function candidatesOf({ name = "", protocol = "TCP" }: ServicePort, slices: readonly EndpointSlice[]): Candidate[] {
  return slices.flatMap((slice): Candidate[] => {
    const port = slice.ports?.find((each) => (each.name ?? "") === name && (each.protocol ?? "TCP") === protocol)?.port;
    if (!isPort(port)) return [];
    return endpointsIn(slice)
      .filter((each) => isReady(each) || (each.conditions?.terminating && (each.conditions.serving ?? true)))
      .map((each) => ({ address: each.address, port, nodeName: each.nodeName, isReady: isReady(each) }));
  });
}

/** Where a Service's port leads, on any node. The router asks this too, so a Route and its Service always agree. */
export function backendsAt(port: ServicePort, slices: readonly EndpointSlice[]): Backend[] {
  return bestOf(candidatesOf(port, slices));
}

function outcomesOf(
  port: ServicePort,
  slices: readonly EndpointSlice[],
  node: ThisNode,
): { anywhere: Outcome; here: Outcome } {
  const candidates = candidatesOf(port, slices);
  if (candidates.length === 0) return { anywhere: "refuse", here: "refuse" };
  const local = candidates.filter(({ nodeName }) => nodeName === node.name);
  return { anywhere: bestOf(candidates), here: local.length > 0 ? bestOf(local) : "drop" };
}

/** The ready ones or, failing those, the ones that still serve while they terminate. Each once, in a stable order. */
function bestOf(candidates: readonly Candidate[]): Backend[] {
  const ready = candidates.filter((candidate) => candidate.isReady);
  const distinct = new Map<string, Backend>();
  for (const { address, port } of ready.length > 0 ? ready : candidates)
    distinct.set(`${address}:${port}`, { address, port });
  return [...distinct].toSorted(([a], [b]) => (a < b ? -1 : 1)).map(([, backend]) => backend);
}

export function frontendKey({ address, protocol, port }: Pick<Frontend, "address" | "protocol" | "port">): string {
  return `${address} . ${protocol} . ${port}`;
}

/** One frontend for each address and port. No Service can take over another's cluster IP by naming it as external. */
export function byKey(frontends: readonly Frontend[]): Map<string, Frontend> {
  const chosen = new Map<string, Frontend>();
  for (const frontend of frontends) {
    if (frontend.isClusterIp || !chosen.has(frontend.key)) chosen.set(frontend.key, frontend);
  }
  return chosen;
}

export function backendsOf({ outcome, outsideOutcome = [] }: Frontend): Backend[] {
  return [outcome, outsideOutcome].flatMap((each) => (typeof each === "string" ? [] : each));
}
