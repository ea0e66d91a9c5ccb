import type { Field } from "../../../model/field.ts";
import { Endpoints, type EndpointSubset } from "../../../model/generated/core-v1.ts";
import { dnsLabel, dnsSubdomain, portNumber, qualifiedKey } from "../../../model/names.ts";
import type { Kind } from "../../kind.ts";
import { abridged, NONE } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { optional, PROTOCOLS, required, type Rule } from "../rules.ts";
import { endpointAddressRule } from "./service/kubernetes-service.ts";

function validateSubset(subset: EndpointSubset, at: Field, addressRule: Rule<string>): void {
  if (!subset.addresses && !subset.notReadyAddresses) at.required("must specify `addresses` or `notReadyAddresses`");
  for (const list of ["addresses", "notReadyAddresses"] as const) {
    at.child(list).each(subset[list], ({ ip, hostname, nodeName }, item) => {
      item.child("ip").check(ip, addressRule);
      optional(item.child("hostname"), hostname, dnsLabel);
      optional(item.child("nodeName"), nodeName, dnsSubdomain);
    });
  }
  const { ports = [] } = subset;
  at.child("ports").each(ports, ({ name, port, protocol, appProtocol }, item) => {
    if (name || ports.length > 1) required(item.child("name"), name, dnsLabel);
    item.child("port").check(port, portNumber);
    item.child("protocol").oneOf(protocol, PROTOCOLS);
    optional(item.child("appProtocol"), appProtocol, qualifiedKey);
  });
}

function targetsOf({ addresses = [], ports }: EndpointSubset): string[] {
  if (!ports) return addresses.map(({ ip }) => ip);
  return ports.flatMap(({ port }) => addresses.map(({ ip }) => `${ip.includes(":") ? `[${ip}]` : ip}:${port}`));
}

export const endpointsKind: Kind<Endpoints> = {
  resource: Endpoints,
  shortNames: ["ep"],
  createsOnUpdate: true,
  deprecation: "v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice",

  defaults({ subsets = [] }) {
    for (const port of subsets.flatMap(({ ports = [] }) => ports)) port.protocol ??= "TCP";
  },
  validate({ metadata, subsets }, at, _old, { context }) {
    const addressRule = endpointAddressRule(metadata, context);
    at.child("subsets").each(subsets, (subset, item) => validateSubset(subset, item, addressRule));
  },

  columns: [
    { name: "Endpoints", cell: ({ subsets }) => (subsets ? abridged(subsets.flatMap(targetsOf), "") : NONE) },
    ageColumn,
  ],
};
