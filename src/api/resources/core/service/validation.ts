import type { Field } from "../../../../model/field.ts";
import type { Service, ServiceSpec } from "../../../../model/generated/core-v1.ts";
import { dnsLabel, dnsSubdomain, portNumber, qualifiedKey } from "../../../../model/names.ts";
import { validateLabels } from "../../metadata.ts";
import {
  between,
  cidr,
  domainName,
  ipAddress,
  ipFamilyOf,
  optional,
  passes,
  PROTOCOLS,
  required,
  routableAddress,
  setFields,
  uniqueness,
} from "../../rules.ts";
import { portOrName } from "../pod/probes.ts";
import { hasClusterAddress, hasHealthCheck, hasNodePorts, isExternal, isHeadless, isLoadBalancer } from "./spec.ts";

const TRAFFIC_POLICIES = ["Cluster", "Local"];

function validatePorts(spec: ServiceSpec, at: Field): void {
  const { ports = [] } = spec;
  if (hasClusterAddress(spec) && !isHeadless(spec)) required(at, ports);
  const [uniqueName, uniquePort, uniqueNodePort] = [uniqueness(), uniqueness(), uniqueness()];
  at.each(ports, ({ name, port, protocol, targetPort, nodePort, appProtocol }, item) => {
    if (name || ports.length > 1) required(item.child("name"), name, dnsLabel);
    if (name) uniqueName(item.child("name"), name);
    item.child("port").check(port, portNumber);
    item.child("protocol").oneOf(protocol, PROTOCOLS);
    optional(item.child("targetPort"), targetPort, portOrName);
    optional(item.child("appProtocol"), appProtocol, qualifiedKey);
    uniquePort(item, { protocol, port });
    if (!nodePort) return;
    if (spec.type === "ClusterIP") item.child("nodePort").forbidden("may not be used when `type` is 'ClusterIP'");
    uniqueNodePort(item.child("nodePort"), { protocol, nodePort });
  });
}

/** The addresses and their families must agree with each other. */
function validateAddresses(spec: ServiceSpec, at: Field): void {
  const { clusterIP, clusterIPs = [], ipFamilies = [] } = spec;
  const list = at.child("clusterIPs");
  if (clusterIPs[0] !== clusterIP) list.invalid(clusterIPs, "first value must match `clusterIP`");
  const unique = uniqueness();
  at.child("ipFamilies").each(ipFamilies, (family, item) => {
    item.oneOf(family, ["IPv4", "IPv6"]);
    unique(item, family);
  });
  at.child("ipFamilyPolicy").oneOf(spec.ipFamilyPolicy, ["PreferDualStack", "RequireDualStack", "SingleStack"]);
  const families = clusterIPs.map(ipFamilyOf);
  if (
    clusterIPs.length > 1 &&
    (clusterIPs[0] === "None" || (!families.includes(undefined) && new Set(families).size < families.length))
  )
    list.invalid(clusterIPs, "may specify 'None' alone, or no more than one IP for each IP family");
  list.each(clusterIPs, (address, item, index) => {
    if (address !== "None" || index > 0) item.check(address, ipAddress);
    const expected = ipFamilies[index];
    if (families[index] && (expected === "IPv4" || expected === "IPv6") && expected !== families[index])
      item.invalid(address, `expected an ${expected} value as indicated by \`ipFamilies[${index}]\``);
  });
}

/** They must also be of the cluster's one family. */
function validateFamilies(spec: ServiceSpec, at: Field): void {
  const { clusterIPs = [], ipFamilies = [], ipFamilyPolicy } = spec;
  const policy = at.child("ipFamilyPolicy");
  if (ipFamilyPolicy === "SingleStack" && Math.max(ipFamilies.length, clusterIPs.length) > 1)
    policy.invalid(
      ipFamilyPolicy,
      "must be 'RequireDualStack' or 'PreferDualStack' when multiple IP families are specified",
    );
  if (isHeadless(spec) && !spec.selector) return;
  if (ipFamilyPolicy === "RequireDualStack")
    policy.invalid(ipFamilyPolicy, "this cluster is not configured for dual-stack services");
  at.child("ipFamilies").each(ipFamilies, (family, item) => {
    if (family === "IPv6") item.invalid(family, "not configured on this cluster");
  });
  at.child("clusterIPs").each(clusterIPs, (address, item) => {
    if (ipFamilyOf(address) === "IPv6") item.invalid(clusterIPs, "IPv6 is not configured on this cluster");
  });
}

function validateAddressUse(spec: ServiceSpec, at: Field, old: ServiceSpec | undefined): void {
  const first = at.child("clusterIPs").index(0);
  if (isHeadless(spec) && hasNodePorts(spec))
    first.invalid("None", `may not be set to 'None' for ${spec.type} services`);
  if (old?.clusterIP && spec.clusterIP !== old.clusterIP) first.invalid(spec.clusterIPs, "may not change once set");
}

function validateExternalName(spec: ServiceSpec, at: Field): void {
  for (const name of setFields(spec, ["clusterIPs", "ipFamilies", "ipFamilyPolicy"]))
    at.child(name).forbidden("may not be set for ExternalName services");
  required(at.child("externalName"), spec.externalName, domainName);
}

function validateLoadBalancer(spec: ServiceSpec, at: Field, old: ServiceSpec | undefined): void {
  // Upstream spells this path with a capital.
  const ranges = at.child("LoadBalancerSourceRanges");
  ranges.each(spec.loadBalancerSourceRanges, (range, item) => item.check(range.trim(), cidr));
  const healthCheck = at.child("healthCheckNodePort");
  if (spec.healthCheckNodePort && !hasHealthCheck(spec))
    healthCheck.invalid(
      spec.healthCheckNodePort,
      "may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'",
    );
  if (!isLoadBalancer(spec)) {
    for (const name of setFields(spec, [
      "loadBalancerSourceRanges",
      "allocateLoadBalancerNodePorts",
      "loadBalancerClass",
    ]))
      (name === "loadBalancerSourceRanges" ? ranges : at.child(name)).forbidden(
        "may only be used when `type` is 'LoadBalancer'",
      );
    return;
  }
  optional(at.child("loadBalancerClass"), spec.loadBalancerClass, qualifiedKey);
  if (!old || !isLoadBalancer(old)) return;
  if (spec.loadBalancerClass !== old.loadBalancerClass)
    at.child("loadBalancerClass").invalid(spec.loadBalancerClass, "may not change once set");
  if (hasHealthCheck(spec) && hasHealthCheck(old) && spec.healthCheckNodePort !== old.healthCheckNodePort)
    healthCheck.forbidden("field is immutable");
}

function validateTraffic(spec: ServiceSpec, at: Field): void {
  at.child("sessionAffinity").oneOf(spec.sessionAffinity, ["ClientIP", "None"]);
  const timeoutSeconds = spec.sessionAffinityConfig?.clientIP?.timeoutSeconds;
  optional(at.child("sessionAffinityConfig", "clientIP", "timeoutSeconds"), timeoutSeconds, between(1, 86_400));
  at.child("externalIPs").each(spec.externalIPs, (address, item) => item.check(address, routableAddress));
  const external = at.child("externalTrafficPolicy");
  if (isExternal(spec)) external.oneOf(spec.externalTrafficPolicy, TRAFFIC_POLICIES);
  else if (spec.externalTrafficPolicy)
    external.invalid(spec.externalTrafficPolicy, "may only be set for externally-accessible services");
  at.child("internalTrafficPolicy").oneOf(spec.internalTrafficPolicy, TRAFFIC_POLICIES);
  at.child("trafficDistribution").oneOf(spec.trafficDistribution, ["PreferClose", "PreferSameZone", "PreferSameNode"]);
}

export function validateService({ spec }: Service, root: Field, old: Service | undefined): void {
  const at = root.child("spec");
  // The other rules wait until the Service has an address that it can use.
  for (const stage of hasClusterAddress(spec) ? [validateAddresses, validateFamilies] : [])
    if (!passes(at, () => stage(spec, at))) return;
  at.child("type").oneOf(spec.type, ["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"]);
  validatePorts(spec, at.child("ports"));
  validateLabels(spec.selector, at.child("selector"));
  if (hasClusterAddress(spec)) validateAddressUse(spec, at, old?.spec);
  else validateExternalName(spec, at);
  validateLoadBalancer(spec, at, old?.spec);
  validateTraffic(spec, at);
}

export function validateServiceStatus({ spec, status }: Service, root: Field): void {
  const at = root.child("status", "loadBalancer", "ingress");
  const ingress = status?.loadBalancer?.ingress;
  if (ingress && !isLoadBalancer(spec)) return at.forbidden("may only be used when `spec.type` is 'LoadBalancer'");
  at.each(ingress, ({ ip, ipMode, hostname }, item) => {
    optional(item.child("ip"), ip, ipAddress);
    if (ipMode && !ip) item.child("ipMode").forbidden("may not be specified when `ip` is not set");
    else item.child("ipMode").oneOf(ipMode, ["Proxy", "VIP"]);
    optional(item.child("hostname"), hostname, dnsSubdomain);
    if (hostname && ipFamilyOf(hostname))
      item.child("hostname").invalid(hostname, "must be a DNS name, not an IP address");
  });
}
