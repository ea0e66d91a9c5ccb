// What Services and DNS both need to know about EndpointSlices.
import { SERVICE_NAME } from "../../model/endpoint-slices.ts";
import type { Service } from "../../model/generated/core-v1.ts";
import type { Endpoint, EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { parseIPv4 } from "../../model/ip.ts";
import { keyOf } from "../../model/object.ts";
import type { Index, ReadonlyTable } from "../../model/table.ts";

export interface ServiceTables {
  readonly services: ReadonlyTable<Service>;
  readonly slices: ReadonlyTable<EndpointSlice>;
}

export function serviceKeyOf({ metadata: { namespace, labels } }: EndpointSlice): string | undefined {
  const name = labels?.[SERVICE_NAME];
  return name ? keyOf({ namespace, name }) : undefined;
}

const byService: Index<EndpointSlice> = (slice) => {
  const key = serviceKeyOf(slice);
  return key && slice.addressType === "IPv4" ? [key] : [];
};

/** A Service's IPv4 slices. The array stays the same until they change. */
export function slicesOf(service: Service, { slices }: ServiceTables): readonly EndpointSlice[] {
  return slices.lookup(byService, keyOf(service.metadata));
}

/** A slice's endpoints, each with the one address that counts, which is its first. */
export function endpointsIn(slice: EndpointSlice): (Endpoint & { address: string })[] {
  return (slice.endpoints ?? [])
    .map((endpoint) => ({ ...endpoint, address: endpoint.addresses[0] ?? "" }))
    .filter(({ address }) => isIPv4(address));
}

export function isReady({ conditions }: Endpoint): boolean {
  return conditions?.ready ?? true;
}

/** Undefined for a headless or an ExternalName Service. */
export function clusterIpOf({ spec }: Service): string | undefined {
  return [spec?.clusterIP, ...(spec?.clusterIPs ?? [])].find(isIPv4);
}

export function isIPv4(text: string | undefined): text is string {
  return text !== undefined && parseIPv4(text) !== undefined;
}

/** The API lets a slice hold any number as a port. */
export function isPort(port: number | undefined): port is number {
  return port !== undefined && Number.isInteger(port) && port > 0 && port < 65_536;
}
