// Cluster addresses and node ports. What is taken is read from the stored Services, so there is no second record to
// repair after a crash: only the writes in flight are held apart, in memory.
import { Field, invalid } from "../../../../model/field.ts";
import { Service, type ServiceSpec } from "../../../../model/generated/core-v1.ts";
import { addressIn, parseCidr, parseIPv4 } from "../../../../model/ip.ts";
import { keyOf } from "../../../../model/object.ts";
import { internalError } from "../../../../model/status.ts";
import type { Index } from "../../../../model/table.ts";
import { perServer } from "../../../context.ts";
import type { Call } from "../../../kind.ts";
import { isSetAside } from "../../networking/addresses.ts";
import { ipFamilyOf } from "../../rules.ts";
import { hasClusterAddress, hasHealthCheck, hasNodePorts } from "./spec.ts";

const NODE_PORTS = { first: 30_000, count: 2768, keptForRequests: 86 };
/** The places in the range of the `kubernetes` Service and of cluster DNS, which are never given out unasked. */
const WELL_KNOWN_OFFSETS = [1, 10];

/** Addresses and ports, as text. The two cannot be mistaken for each other. */
function holdingsOf({ clusterIP, ports = [], healthCheckNodePort }: ServiceSpec): string[] {
  const held = [clusterIP, healthCheckNodePort, ...ports.map(({ nodePort }) => nodePort)];
  return [...new Set(held.filter((value) => value && value !== "None").map(String))];
}

const byHolding: Index<Service> = ({ spec }) => holdingsOf(spec);

const writesInFlight = perServer(() => new Set<{ key: string; holdings: string[] }>());

type IsFree = (value: string | number) => boolean;

/** Picks at random, and from the first `keptForRequests` places only when the rest are taken. */
function pick(count: number, keptForRequests: number, isFree: (offset: number) => boolean): number | undefined {
  for (const [first, size] of [
    [keptForRequests, count - keptForRequests],
    [0, keptForRequests],
  ] as const) {
    const start = Math.floor(Math.random() * size);
    for (let step = 0; step < size; step++) {
      const offset = first + ((start + step) % size);
      if (isFree(offset)) return offset;
    }
  }
  return undefined;
}

function allocateAddress(spec: ServiceSpec, at: Field, serviceCidr: string, isFree: IsFree): void {
  const range = parseCidr(serviceCidr);
  const isUsable = (offset: number): boolean => offset > 0 && offset < range.size - 1;
  const wanted = spec.clusterIP;
  if (wanted === undefined && !spec.clusterIPs) {
    const kept = range.size <= 16 ? 0 : Math.min(Math.max(16, range.size / 16), 256) + 1;
    const offset = pick(
      range.size,
      kept,
      (place) => isUsable(place) && !WELL_KNOWN_OFFSETS.includes(place) && isFree(addressIn(range, place)),
    );
    if (offset === undefined) throw internalError(`failed to allocate a serviceIP: range is full (${serviceCidr})`);
    spec.clusterIP = addressIn(range, offset);
    spec.clusterIPs = [spec.clusterIP];
  } else if (wanted && ipFamilyOf(wanted) === "IPv4") {
    const refuse = (problem: string): void => at.invalid([wanted], `failed to allocate IP ${wanted}: ${problem}`);
    if (!isUsable((parseIPv4(wanted) ?? 0) - range.network))
      refuse(`the provided IP is not in the valid range, ${serviceCidr}`);
    else if (!isFree(wanted)) refuse("provided IP is already allocated");
  }
}

function allocatePorts(spec: ServiceSpec, at: Field, isFree: IsFree): void {
  const { first, count, keptForRequests } = NODE_PORTS;
  const { ports = [] } = spec;
  const check = (port: number | undefined, field: Field): void => {
    if (port === undefined) return;
    if (port < first || port >= first + count)
      field.invalid(
        port,
        `provided port is not in the valid range. The range of valid ports is ${first}-${first + count - 1}`,
      );
    else if (!isFree(port)) field.invalid(port, "provided port is already allocated");
  };
  const own = new Set(holdingsOf(spec));
  const choose = (): number => {
    const offset = pick(count, keptForRequests, (place) => isFree(first + place) && !own.has(String(first + place)));
    if (offset === undefined) throw internalError("failed to allocate a nodePort: range is full");
    own.add(String(first + offset));
    return first + offset;
  };

  at.child("ports").each(ports, ({ nodePort }, item) => check(nodePort, item.child("nodePort")));
  if (spec.allocateLoadBalancerNodePorts !== false) {
    // The protocols of one port number share a node port.
    const shared = new Map(ports.filter(({ nodePort }) => nodePort).map(({ port, nodePort }) => [port, nodePort]));
    for (const port of ports) shared.set(port.port, (port.nodePort ??= shared.get(port.port) ?? choose()));
  }
  if (!hasHealthCheck(spec)) return;
  const healthCheck = at.child("healthCheckNodePort");
  check(spec.healthCheckNodePort, healthCheck);
  if (ports.some(({ nodePort }) => nodePort && nodePort === spec.healthCheckNodePort))
    healthCheck.invalid(spec.healthCheckNodePort, "provided port is already allocated");
  spec.healthCheckNodePort ??= choose();
}

export function reserveForService(
  service: Service,
  old: Service | undefined,
  { context, dryRun }: Call,
): (() => void) | undefined {
  const { metadata, spec } = service;
  const key = keyOf(metadata);
  const stored = context.table(Service);
  const inFlight = writesInFlight(context);
  // Of two writes to one Service only one can succeed, so they may ask for the same things.
  const promised = new Set([...inFlight].flatMap((write) => (write.key === key ? [] : write.holdings)));
  const isFree: IsFree = (value) =>
    !promised.has(String(value)) &&
    !isSetAside(String(value), context) &&
    stored.lookup(byHolding, String(value)).every((holder) => keyOf(holder.metadata) === key);

  const at = new Field("spec");
  if (hasClusterAddress(spec) && !old?.spec.clusterIP)
    allocateAddress(spec, at.child("clusterIPs"), context.settings.serviceCidr, isFree);
  if (hasNodePorts(spec)) allocatePorts(spec, at, isFree);
  if (at.errors.length > 0) throw invalid(Service, metadata.name, at.errors.slice(0, 1));
  if (dryRun) return undefined;
  const write = { key, holdings: holdingsOf(spec) };
  inFlight.add(write);
  return () => inFlight.delete(write);
}
