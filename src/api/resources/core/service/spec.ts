// A Service's defaults, and the fields that go with each type.
import type { Service, ServiceSpec } from "../../../../model/generated/core-v1.ts";
import { equal } from "../../../../model/json.ts";

export function isHeadless(spec: ServiceSpec): boolean {
  return spec.clusterIP === "None";
}

export function hasClusterAddress({ type }: ServiceSpec): boolean {
  return type !== "ExternalName";
}

export function hasNodePorts({ type }: ServiceSpec): boolean {
  return type === "NodePort" || type === "LoadBalancer";
}

export function isLoadBalancer({ type }: ServiceSpec): boolean {
  return type === "LoadBalancer";
}

export function isExternal(spec: ServiceSpec): boolean {
  return hasNodePorts(spec) || (spec.type === "ClusterIP" && spec.externalIPs !== undefined);
}

export function hasHealthCheck(spec: ServiceSpec): boolean {
  return isLoadBalancer(spec) && spec.externalTrafficPolicy === "Local";
}

export function defaultService({ spec, status }: Service): void {
  spec.type ??= "ClusterIP";
  spec.sessionAffinity ??= "None";
  if (spec.sessionAffinity === "None") delete spec.sessionAffinityConfig;
  if (spec.sessionAffinity === "ClientIP")
    ((spec.sessionAffinityConfig ??= {}).clientIP ??= {}).timeoutSeconds ??= 10_800;
  for (const port of spec.ports ?? []) {
    port.protocol ??= "TCP";
    port.targetPort ||= port.port;
  }
  if (isExternal(spec)) spec.externalTrafficPolicy ??= "Cluster";
  if (hasClusterAddress(spec)) spec.internalTrafficPolicy ??= "Cluster";
  if (!isLoadBalancer(spec)) return;
  spec.allocateLoadBalancerNodePorts ??= true;
  for (const ingress of status?.loadBalancer?.ingress ?? []) {
    if (ingress.ip) ingress.ipMode ??= "VIP";
  }
}

/** Fields that the server fills in, and the Services that have them. */
const TYPE_BOUND_FIELDS = [
  ["clusterIP", hasClusterAddress],
  ["clusterIPs", hasClusterAddress],
  ["ipFamilies", hasClusterAddress],
  ["ipFamilyPolicy", hasClusterAddress],
  ["healthCheckNodePort", hasHealthCheck],
  ["allocateLoadBalancerNodePorts", isLoadBalancer],
  ["loadBalancerClass", isLoadBalancer],
  ["externalTrafficPolicy", isExternal],
] as const;

/** An update need not repeat what the server allocated. */
function keepAllocated(spec: ServiceSpec, old: ServiceSpec): void {
  if (hasClusterAddress(spec) && hasClusterAddress(old)) {
    spec.clusterIP ??= old.clusterIP;
    spec.clusterIPs ??= old.clusterIPs;
    spec.ipFamilyPolicy ??= old.ipFamilyPolicy;
  }
  if (hasHealthCheck(spec) && hasHealthCheck(old)) spec.healthCheckNodePort ??= old.healthCheckNodePort;
  if (!hasNodePorts(spec) || !hasNodePorts(old) || spec.allocateLoadBalancerNodePorts === false) return;
  const named = new Set(spec.ports?.map(({ nodePort }) => nodePort));
  for (const port of spec.ports ?? []) {
    const had = old.ports?.find(({ name }) => name === port.name)?.nodePort;
    if (!named.has(had)) port.nodePort ??= had;
  }
}

/** Nor need a change of type clear what only the old type had. A value that the update changed stays, and is refused. */
function dropLeftovers(spec: ServiceSpec, old: ServiceSpec): void {
  for (const [name, applies] of TYPE_BOUND_FIELDS) {
    if (applies(old) && !applies(spec) && equal(spec[name], old[name])) delete spec[name];
  }
  const { ports = [] } = spec;
  const areOld = ports.every(({ nodePort }) => !nodePort || old.ports?.some((had) => had.nodePort === nodePort));
  if (hasNodePorts(old) && !hasNodePorts(spec) && areOld) for (const port of ports) delete port.nodePort;
}

export function prepareService(service: Service, old: Service | undefined): void {
  const { spec } = service;
  if (old) keepAllocated(spec, old.spec);
  // A client that knows only `clusterIP` leaves `clusterIPs` as it was.
  if (spec.clusterIP !== old?.spec.clusterIP && equal(spec.clusterIPs, old?.spec.clusterIPs))
    spec.clusterIPs = spec.clusterIP === undefined ? undefined : [spec.clusterIP];
  if (old) dropLeftovers(spec, old.spec);
  if (!old || !isLoadBalancer(spec)) service.status = { ...service.status, loadBalancer: {} };
  if (!hasClusterAddress(spec)) {
    delete spec.internalTrafficPolicy;
    return;
  }
  // With neither an address nor a selector, nothing ties a Service to the cluster's one family.
  const isUnbound = isHeadless(spec) && !spec.selector;
  spec.ipFamilyPolicy ??= isUnbound ? "RequireDualStack" : "SingleStack";
  // Validation refuses this, as an address that the cluster cannot give.
  if (!spec.ipFamilies && spec.clusterIPs?.[0]?.includes(":")) return;
  const [first = "IPv4", ...others] = spec.ipFamilies ?? [];
  if (isUnbound && others.length === 0 && spec.ipFamilyPolicy !== "SingleStack")
    others.push(first === "IPv4" ? "IPv6" : "IPv4");
  const isNarrowed = spec.ipFamilyPolicy === "SingleStack" && equal(spec.ipFamilies, old?.spec.ipFamilies);
  spec.ipFamilies = isNarrowed ? [first] : [first, ...others];
}
