// Finds where a Service answers, for the server's own calls to webhooks and aggregated APIs. They go straight to an
// endpoint, so they need no node on the server's machine, and a failure can say what is missing.
import { type Reach, reachBehindService } from "../model/dial.ts";
import { SERVICE_NAME } from "../model/endpoint-slices.ts";
import { Service } from "../model/generated/core-v1.ts";
import { EndpointSlice } from "../model/generated/discovery-v1.ts";
import { keyOf } from "../model/object.ts";
import type { Index } from "../model/table.ts";
import type { ApiContext } from "./context.ts";

export interface ServicePortKey {
  readonly namespace?: string;
  readonly name?: string;
  readonly port?: number;
}

export interface Address {
  readonly host: string;
  readonly port: number;
  readonly reach: Reach;
}

/** The reasons are those of an APIService's Available condition. */
export interface Unreachable {
  readonly reason: "ServiceNotFound" | "ServicePortError" | "EndpointsNotFound" | "MissingEndpoints";
  readonly message: string;
}

export const byService: Index<EndpointSlice> = ({ metadata: { namespace, labels } }) => {
  const name = labels?.[SERVICE_NAME];
  return name ? [keyOf({ namespace, name })] : [];
};

/** The ready addresses behind a Service's port, of which there is at least one, or why there are none. */
export function addressesOf(
  { namespace, name = "", port = 443 }: ServicePortKey,
  context: ApiContext,
): readonly Address[] | Unreachable {
  const key = keyOf({ namespace, name });
  const subject = `service/${name} in "${namespace}"`;
  const spec = context.table(Service).get(key)?.spec;
  if (!spec) return { reason: "ServiceNotFound", message: `${subject} is not present` };
  const { type, externalName = "" } = spec;
  if (type === "ExternalName") return [{ host: externalName, port, reach: reachBehindService(externalName) }];
  const served = spec.ports?.find((candidate) => candidate.port === port);
  if (!served) return { reason: "ServicePortError", message: `${subject} is not listening on port ${port}` };

  const slices = context.table(EndpointSlice).lookup(byService, key);
  if (slices.length === 0) return { reason: "EndpointsNotFound", message: `cannot find endpointslices for ${subject}` };
  const portName = served.name ?? "";
  const addresses = slices.flatMap(({ addressType, ports, endpoints }) => {
    const target = ports?.find((candidate) => (candidate.name ?? "") === portName)?.port;
    const ready = (endpoints ?? []).filter(({ conditions }) => conditions?.ready !== false);
    const hosts = ready.flatMap((endpoint) => endpoint.addresses[0] ?? []);
    // Validation takes any text with a dot for a domain, 127.0.0.1 too.
    const reachOf = (host: string): Reach => (addressType === "FQDN" ? "outward" : reachBehindService(host));
    return target ? hosts.map((host) => ({ host, port: target, reach: reachOf(host) })) : [];
  });
  if (addresses.length > 0) return addresses;
  return {
    reason: "MissingEndpoints",
    message: `endpointslices for ${subject} have no addresses with port name "${portName}"`,
  };
}
