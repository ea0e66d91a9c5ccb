// ServiceCIDRs and IPAddresses report on the allocation of Services' addresses, which itself reads only the Services.
import { isIP } from "node:net";
import { withCondition } from "../../../model/conditions.ts";
import { Service } from "../../../model/generated/core-v1.ts";
import type { Condition } from "../../../model/generated/meta-v1.ts";
import { IPAddress, ServiceCIDR } from "../../../model/generated/networking-v1.ts";
import { shortestIPv6 } from "../../../model/ip.ts";
import { equal } from "../../../model/json.ts";
import { dnsSubdomain, pathSegment } from "../../../model/names.ts";
import type { Index } from "../../../model/table.ts";
import type { ApiContext } from "../../context.ts";
import { statusSubresource, type Kind } from "../../kind.ts";
import { startUpkeep } from "../../upkeep.ts";
import { NONE } from "../cells.ts";
import { ageColumn } from "../columns.ts";
import { cidr, ipAddress, ipFamilyOf, optional, required } from "../rules.ts";

const OWN_RANGE = "kubernetes";
const MANAGED_BY = "ipaddress.kubernetes.io/managed-by";
const ALLOCATOR = "ipallocator.k8s.io";

const isMirror = ({ metadata }: IPAddress): boolean => metadata.labels?.[MANAGED_BY] === ALLOCATOR;

/** Whether someone has set an address aside with an IPAddress of their own. */
export function isSetAside(address: string, context: ApiContext): boolean {
  const claim = context.table(IPAddress).get(address);
  return claim !== undefined && !isMirror(claim);
}

const byAddress: Index<Service> = ({ spec: { clusterIP = "" } }) => (isIP(clusterIP) ? [clusterIP] : []);

function mirrorServiceAddresses(context: ApiContext): Promise<void> {
  const services = context.table(Service);
  const addresses = context.table(IPAddress);
  const { wake, settle } = startUpkeep("IPAddress", context, async (name) => {
    const holder = services.lookup(byAddress, name)[0]?.metadata;
    const parentRef = holder && { resource: "services", namespace: holder.namespace, name: holder.name };
    const stored = addresses.get(name);
    if (parentRef && !stored) {
      const labels = { "ipaddress.kubernetes.io/ip-family": "IPv4", [MANAGED_BY]: ALLOCATOR };
      await context.client.create(IPAddress, { metadata: { name, labels }, spec: { parentRef } });
    } else if (stored && isMirror(stored) && !equal(stored.spec.parentRef, parentRef)) {
      await context.client.delete(IPAddress, { name }, { preconditions: { uid: stored.metadata.uid } });
    }
  });
  services.subscribe((_key, service, old) => {
    for (const changed of [service, old]) if (changed) byAddress(changed).forEach(wake);
  });
  addresses.subscribe(wake);
  return settle([...services.all().flatMap(byAddress), ...addresses.keys()]);
}

function canonicalAddress(name: string): string[] {
  if (!isIP(name) || name.includes("%")) return ipFamilyOf(name) ? ["must not have leading 0s"] : [...ipAddress(name)];
  const canonical = isIP(name) === 6 ? shortestIPv6(name) : name;
  return name === canonical ? [] : [`must be in canonical form ("${canonical}")`];
}

export const ipAddressKind: Kind<IPAddress> = {
  resource: IPAddress,
  shortNames: ["ip"],
  nameRule: canonicalAddress,
  validate({ spec: { parentRef } }, root, old) {
    const at = root.child("spec", "parentRef");
    if (old) at.immutable(parentRef, old.spec.parentRef);
    if (!parentRef) return at.required();
    optional(at.child("group"), parentRef.group, dnsSubdomain);
    required(at.child("resource"), parentRef.resource, pathSegment);
    required(at.child("name"), parentRef.name, pathSegment);
    optional(at.child("namespace"), parentRef.namespace, pathSegment);
  },
  deletion: { unrecorded: true },
  columns: [
    {
      name: "ParentRef",
      cell: ({ spec: { parentRef: it } }) =>
        it
          ? [`${it.resource}${it.group ? `.${it.group}` : ""}`.toLowerCase(), it.namespace, it.name]
              .filter(Boolean)
              .join("/")
          : NONE,
    },
  ],
  start: mirrorServiceAddresses,
};

const familyOf = (range: string): string | undefined => ipFamilyOf(range.split("/")[0] ?? "");

export const serviceCidrKind: Kind<ServiceCIDR> = {
  resource: ServiceCIDR,
  prepare(range, old, { context: { settings, clock } }) {
    if (old) return;
    const ready = equal(range.spec.cidrs, [settings.serviceCidr])
      ? { status: "True", reason: "", message: "Kubernetes Service CIDR is ready" }
      : {
          status: "False",
          reason: "NotSupported",
          message: `Services get addresses only from ${settings.serviceCidr}`,
        };
    range.status = { conditions: withCondition([], { type: "Ready", ...ready } as Condition, clock.nowMs()) };
  },
  validate({ spec: { cidrs = [] } }, root, old) {
    const at = root.child("spec", "cidrs");
    const [before = "", ...more] = old?.spec.cidrs ?? [];
    // A range of one family may gain one of the other.
    const isWidened = more.length === 0 && cidrs.length === 2;
    if (old && !isWidened && cidrs.length !== more.length + 1) return at.immutable(cidrs, old.spec.cidrs);
    if (old) at.each([before, ...more], (range, field, index) => field.immutable(cidrs[index], range));
    if (cidrs.length === 0) return at.required("at least one CIDR required");
    if (cidrs.length > 2) return at.invalid(cidrs, "may only hold up to 2 values");
    at.each(cidrs, (range, field) => field.check(range, cidr));
    if (new Set(cidrs.map(familyOf)).size < cidrs.length)
      at.invalid(cidrs, "may specify no more than one IP for each IP family");
  },
  warnings: ({ metadata, spec }, old) =>
    (old ? equal(spec, old.spec) : metadata.name === OWN_RANGE)
      ? []
      : ["spec.cidrs: has no effect; Services get addresses only from the cluster's one range"],
  columns: [{ name: "CIDRs", cell: ({ spec }) => spec.cidrs?.join(",") }, ageColumn],
  subresources: { status: statusSubresource<ServiceCIDR>() },
  seeds: ({ settings }) => [{ metadata: { name: OWN_RANGE }, spec: { cidrs: [settings.serviceCidr] } }],
};
