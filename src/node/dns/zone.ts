// The cluster's names, as the Kubernetes DNS specification 1.1.0 defines them. Pure.
import type { Answer, SrvAnswer } from "dns-packet";
import type { Service } from "../../model/generated/core-v1.ts";
import type { Endpoint, EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { cidrContains, type Cidr } from "../../model/ip.ts";
import { keyOf } from "../../model/object.ts";
import { byNamespace, type Index } from "../../model/table.ts";
import {
  clusterIpOf,
  endpointsIn,
  isIPv4,
  isPort,
  isReady,
  serviceKeyOf,
  slicesOf,
  type ServiceTables,
} from "../network/slices.ts";

export interface Zone extends ServiceTables {
  readonly domain: string;
  /** The ranges of pods and of Services, whose reverse names are the cluster's. */
  readonly ranges: readonly Cidr[];
}

export interface Resolution {
  /** False for NXDOMAIN. A name that exists may still have no answers of the type that was asked for. */
  readonly exists: boolean;
  readonly answers: readonly Answer[];
  readonly authorities?: readonly Answer[];
  readonly additionals?: readonly Answer[];
  /** The answers end in an alias for this name, which another server must resolve. */
  readonly continueAt?: string;
}

const TTL_SECONDS = 5;
const MOST_ALIASES = 8;

/** Whether the cluster answers for a name. Any other is forwarded. */
export function isClusterName(name: string, { domain, ranges }: Pick<Zone, "domain" | "ranges">): boolean {
  const address = reversed(name);
  if (address) return ranges.some((range) => cidrContains(range, address));
  return `.${name.toLowerCase()}`.endsWith(`.${domain}`);
}

/** Answers a question about a cluster name, which has no final dot. */
export function resolve(name: string, type: string, zone: Zone, aliasesLeft: number = MOST_ALIASES): Resolution {
  const records = recordsAt(name, zone);
  const alias = records?.find((record) => record.type === "CNAME");
  if (alias?.type === "CNAME" && type !== "CNAME") {
    if (!isClusterName(alias.data, zone)) return { exists: true, answers: [alias], continueAt: alias.data };
    if (aliasesLeft === 0) return { exists: true, answers: [] };
    const target = resolve(alias.data, type, zone, aliasesLeft - 1);
    return { ...target, answers: [alias, ...target.answers] };
  }
  const answers = (records ?? []).filter((record) => type === "ANY" || record.type === type);
  if (answers.length === 0) {
    const apex = reversed(name) ? "in-addr.arpa" : zone.domain;
    return { exists: records !== undefined, answers, authorities: [startOfAuthority(apex, zone)] };
  }
  const targets = new Set(answers.flatMap((record) => (record.type === "SRV" ? [record.data.target] : [])));
  // Each lookup goes through all endpoints, and a client can do without these.
  const offered = targets.size > 32 ? [] : [...targets];
  const additionals = offered.flatMap((target) => recordsAt(target, zone) ?? []).filter((each) => each.type === "A");
  return { exists: true, answers, additionals };
}

/** Undefined outside the apps domain: a Route may claim any host, and must not draw other projects' traffic by that. */
export function resolveRouteHost(
  { name, type }: { name: string; type: string },
  appsDomain: string,
  router: string,
): Answer[] | undefined {
  if (!name.toLowerCase().endsWith(`.${appsDomain}`)) return undefined;
  return type === "A" || type === "ANY" ? addressRecords(name, [router]) : [];
}

/** Undefined if there is no such name. */
function recordsAt(name: string, zone: Zone): Answer[] | undefined {
  const address = reversed(name);
  if (address) return orAbsent(namesOf(address, zone).map((data) => ({ type: "PTR", name, ttl: TTL_SECONDS, data })));

  const labels = name.toLowerCase().split(".").slice(0, -zone.domain.split(".").length);
  const [branch, namespace, subject, ...prefix] = labels.toReversed();
  if (branch === undefined) return [startOfAuthority(name, zone)];
  if (branch === "dns-version" && namespace === undefined)
    return [{ type: "TXT", name, ttl: TTL_SECONDS, data: "1.1.0" }];
  if (branch !== "svc" && branch !== "pod") return undefined;
  if (namespace === undefined) return [];
  if (subject === undefined)
    return branch === "pod" || zone.services.lookup(byNamespace, namespace)[0] ? [] : undefined;
  if (branch === "pod") {
    const podAddress = subject.replaceAll("-", ".");
    return isIPv4(podAddress) && prefix.length === 0 ? addressRecords(name, [podAddress]) : undefined;
  }
  const service = zone.services.get(keyOf({ namespace, name: subject }));
  return service && serviceRecords(name, service, prefix, zone);
}

/** `prefix` is the labels in front of the Service's name, nearest first. */
function serviceRecords(name: string, service: Service, prefix: readonly string[], zone: Zone): Answer[] | undefined {
  const [first, second] = prefix;
  if (service.spec?.type === "ExternalName") {
    const data = (service.spec.externalName ?? "").replace(/\.$/, "");
    return first === undefined ? [{ type: "CNAME", name, ttl: TTL_SECONDS, data }] : undefined;
  }
  const clusterIp = clusterIpOf(service);
  const ready = (): ReturnType<typeof endpointsIn> => slicesOf(service, zone).flatMap(endpointsIn).filter(isReady);
  if (first === undefined) {
    const addresses = clusterIp ? [clusterIp] : ready().map(({ address }) => address);
    return orAbsent([...addressRecords(name, addresses), ...portRecords(name, service, zone, () => true)]);
  }
  if (prefix.length > 2) return undefined;
  if (first.startsWith("_")) {
    const matches: PortFilter = (portName, protocol) =>
      first === `_${protocol.toLowerCase()}` &&
      (second === undefined || (portName !== "" && second === `_${portName}`));
    const records = orAbsent(portRecords(name, service, zone, matches));
    return second === undefined ? records && [] : records;
  }
  if (second !== undefined) return undefined;
  const named = ready().filter((endpoint) => [hostnameOf(endpoint), dashed(endpoint.address)].includes(first));
  return orAbsent(
    addressRecords(
      name,
      named.map(({ address }) => address),
    ),
  );
}

type PortFilter = (name: string, protocol: string) => boolean;

/** A Service with a cluster IP has one record for each port, and a headless one has one for each endpoint too. */
function portRecords(name: string, service: Service, zone: Zone, matches: PortFilter): SrvAnswer[] {
  const serviceName = nameOf(service, zone);
  const groups = clusterIpOf(service)
    ? [{ ports: service.spec?.ports, targets: [serviceName] }]
    : slicesOf(service, zone).map((slice) => ({
        ports: slice.ports,
        targets: endpointsIn(slice)
          .filter(isReady)
          .map((endpoint) => `${hostnameOf(endpoint)}.${serviceName}`),
      }));
  const distinct = new Map<string, { port: number; target: string }>();
  for (const { ports, targets } of groups) {
    for (const { name: portName = "", protocol = "TCP", port } of ports ?? []) {
      if (!isPort(port) || !matches(portName, protocol)) continue;
      for (const target of targets) distinct.set(`${target}:${port}`, { port, target });
    }
  }
  const weight = Math.max(1, Math.floor(100 / distinct.size));
  return [...distinct.values()].map((each) => ({
    type: "SRV",
    name,
    ttl: TTL_SECONDS,
    data: { priority: 0, weight, ...each },
  }));
}

const byClusterIp: Index<Service> = (service) => [clusterIpOf(service) ?? ""];
const byAddress: Index<EndpointSlice> = (slice) => endpointsIn(slice).map(({ address }) => address);

/** The names that a pod has chosen, if it has any, since programs take the first answer for their own name. */
function namesOf(address: string, zone: Zone): string[] {
  const [owner] = zone.services.lookup(byClusterIp, address);
  if (owner) return [nameOf(owner, zone)];
  const found = zone.slices.lookup(byAddress, address).flatMap((slice) => {
    const service = zone.services.get(serviceKeyOf(slice) ?? "");
    const endpoint = endpointsIn(slice).find((each) => each.address === address && isReady(each));
    return service && endpoint ? [{ service, endpoint }] : [];
  });
  const chosen = found.filter(({ endpoint }) => endpoint.hostname);
  const names = (chosen.length > 0 ? chosen : found).map(
    ({ service, endpoint }) => `${hostnameOf(endpoint)}.${nameOf(service, zone)}`,
  );
  return [...new Set(names)];
}

function addressRecords(name: string, addresses: readonly string[]): Answer[] {
  return [...new Set(addresses)].map((data) => ({ type: "A", name, ttl: TTL_SECONDS, data }));
}

/** Its `minimum` is how long a resolver may remember that something does not exist. */
function startOfAuthority(name: string, { domain }: Zone): Answer {
  const timers = { serial: 1, refresh: 7200, retry: 1800, expire: 86_400, minimum: TTL_SECONDS };
  const data = { mname: `ns.dns.${domain}`, rname: `hostmaster.${domain}`, ...timers };
  return { type: "SOA", name, ttl: TTL_SECONDS, data };
}

function nameOf({ metadata }: Service, { domain }: Zone): string {
  return `${metadata.name}.${metadata.namespace}.svc.${domain}`;
}

function hostnameOf({ hostname, address }: Endpoint & { address: string }): string {
  return hostname || dashed(address);
}

function dashed(address: string): string {
  return address.replaceAll(".", "-");
}

/** The address that a name such as `4.3.2.1.in-addr.arpa` stands for. */
function reversed(name: string): string | undefined {
  const address = /^(.*)\.in-addr\.arpa$/i.exec(name)?.[1]?.split(".").toReversed().join(".");
  return isIPv4(address) ? address : undefined;
}

function orAbsent<T>(records: T[]): T[] | undefined {
  return records.length > 0 ? records : undefined;
}
