import type { Field } from "../../../model/field.ts";
import { EndpointSlice, type Endpoint, type EndpointPort } from "../../../model/generated/discovery-v1.ts";
import { equal } from "../../../model/json.ts";
import { dnsLabel, dnsSubdomain, labelValue, qualifiedKey } from "../../../model/names.ts";
import type { Kind } from "../../kind.ts";
import { abridged, UNSET } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { endpointAddressRule } from "../core/service/kubernetes-service.ts";
import {
  domainName,
  eachUpTo,
  ipFamilyOf,
  optional,
  PROTOCOLS,
  required,
  requiredChoice,
  uniqueness,
  type Rule,
} from "../rules.ts";

const LIMITS = { endpoints: 1000, addresses: 100, ports: 20_000, hints: 8 };

type AddressCheck = (address: string, at: Field, list: Field) => void;

const qualifiedDomain: Rule<string> = (name) =>
  /\../.test(name) ? domainName(name) : ["should be a domain with at least two segments"];

function checkForType(type: string, routable: Rule<string>): AddressCheck {
  if (type === "FQDN") return (name, at) => required(at, name, qualifiedDomain);
  if (type !== "IPv4" && type !== "IPv6") return () => {};
  return (address, at, list) => {
    at.check(address, routable);
    if ((ipFamilyOf(address) ?? type) !== type) list.invalid(address, `must be an ${type} address`);
  };
}

function validateEndpoint(
  { addresses, nodeName, hostname, hints }: Endpoint,
  at: Field,
  checkAddress: AddressCheck,
): void {
  if (addresses.length === 0) at.child("addresses").required("must contain at least 1 address");
  eachUpTo(LIMITS.addresses, addresses, at.child("addresses"), (address, item) =>
    checkAddress(address, item, at.child("addresses")),
  );
  optional(at.child("nodeName"), nodeName, dnsSubdomain);
  optional(at.child("hostname"), hostname, dnsLabel);
  for (const [list, rule] of [
    ["forZones", labelValue],
    ["forNodes", dnsSubdomain],
  ] as const) {
    const unique = uniqueness();
    eachUpTo(LIMITS.hints, hints?.[list], at.child("hints", list), ({ name }, item) => {
      item.child("name").check(name, rule);
      unique(item.child("name"), name);
    });
  }
}

function validatePorts(ports: readonly EndpointPort[] | undefined, at: Field): void {
  const unique = uniqueness();
  eachUpTo(LIMITS.ports, ports, at, ({ name = "", protocol, appProtocol }, item) => {
    if (name) item.child("name").check(name, dnsLabel);
    unique(item.child("name"), name);
    item.child("protocol").oneOf(protocol, PROTOCOLS);
    optional(item.child("appProtocol"), appProtocol, qualifiedKey);
  });
}

export const endpointSliceKind: Kind<EndpointSlice> = {
  resource: EndpointSlice,

  defaults({ ports = [] }) {
    for (const port of ports) {
      port.name ??= "";
      port.protocol ??= "TCP";
    }
  },
  prepare({ metadata, endpoints }, old) {
    if (equal(endpoints, old?.endpoints)) return;
    if (old) metadata.generation = (old.metadata.generation ?? 0) + 1;
    for (const endpoint of endpoints) delete endpoint.deprecatedTopology;
  },
  validate({ metadata, addressType, endpoints, ports }, at, old, { context }) {
    requiredChoice(at.child("addressType"), addressType, ["FQDN", "IPv4", "IPv6"]);
    if (old) at.child("addressType").immutable(addressType, old.addressType);
    const check = checkForType(addressType, endpointAddressRule(metadata, context));
    eachUpTo(LIMITS.endpoints, endpoints, at.child("endpoints"), (endpoint, item) =>
      validateEndpoint(endpoint, item, check),
    );
    validatePorts(ports, at.child("ports"));
  },
  warnings: ({ addressType }) => (addressType === "FQDN" ? ["spec.addressType: FQDN endpoints are deprecated"] : []),
  generationOf: ({ metadata, endpoints, ports }) => [metadata.labels, endpoints, ports],

  columns: [
    { name: "AddressType", cell: ({ addressType }) => addressType },
    {
      name: "Ports",
      cell: ({ ports = [] }) =>
        abridged(
          ports.map(({ port, name }) => String(port ?? name ?? "*")),
          UNSET,
        ),
    },
    {
      name: "Endpoints",
      cell: ({ endpoints }) =>
        abridged(
          endpoints.flatMap(({ addresses }) => addresses),
          UNSET,
        ),
    },
    ageColumn,
  ],
};
