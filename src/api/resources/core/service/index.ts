import { Service } from "../../../../model/generated/core-v1.ts";
import { idlingWarnings } from "../../../../model/idling.ts";
import { dns1035Label } from "../../../../model/names.ts";
import { statusSubresource, type Kind } from "../../../kind.ts";
import { serviceProxy } from "../../../streams/index.ts";
import { NONE, selectorCell, wide } from "../../cells.ts";
import { ageColumn } from "../../columns.ts";
import { setFields } from "../../rules.ts";
import { reserveForService } from "./allocation.ts";
import { kubernetesService, maintainKubernetesService } from "./kubernetes-service.ts";
import { defaultService, hasClusterAddress, isHeadless, isLoadBalancer, prepareService } from "./spec.ts";
import { validateService, validateServiceStatus } from "./validation.ts";

function serviceWarnings({ spec }: Service): string[] {
  const ignored = (names: readonly string[], sort: string): string[] =>
    names.map((name) => `spec.${name} is ignored for ${sort} services`);
  if (!hasClusterAddress(spec)) return ignored(setFields(spec, ["externalIPs"]), "ExternalName");
  const warnings = spec.externalName ? ['spec.externalName is ignored when spec.type is not "ExternalName"'] : [];
  if (!isHeadless(spec)) return [...warnings, ...noEffectWarnings(spec)];
  const affinity = spec.sessionAffinity === "ClientIP" ? ["sessionAffinity"] : [];
  return [...warnings, ...ignored([...setFields(spec, ["loadBalancerIP", "externalIPs"]), ...affinity], "headless")];
}

function noEffectWarnings(spec: Service["spec"]): string[] {
  const isOurs = isLoadBalancer(spec) && !spec.loadBalancerClass;
  const ignored = setFields(spec, isOurs ? ["trafficDistribution", "loadBalancerIP"] : ["trafficDistribution"]);
  const warnings = ignored.map((name) => `spec.${name}: has no effect on Underway`);
  if (spec.healthCheckNodePort) warnings.push("spec.healthCheckNodePort: nothing answers at this port on Underway");
  for (const [n, { protocol }] of (spec.ports ?? []).entries()) {
    if (protocol === "SCTP") warnings.push(`spec.ports[${n}].protocol: Underway's Services do not carry SCTP`);
    else if (protocol === "UDP" && isOurs)
      warnings.push(`spec.ports[${n}].protocol: Underway's load balancer publishes only TCP ports`);
  }
  return warnings;
}

function externalCell({ spec, status }: Service): string {
  if (!hasClusterAddress(spec)) return spec.externalName ?? "";
  const balancers = new Set(status?.loadBalancer?.ingress?.flatMap(({ ip, hostname }) => ip ?? hostname ?? []));
  const addresses = [...[...balancers].toSorted(), ...(spec.externalIPs ?? [])];
  return addresses.join(",") || (isLoadBalancer(spec) ? "<pending>" : NONE);
}

function portsCell({ spec: { ports = [] } }: Service): string {
  return (
    ports.map(({ port, nodePort, protocol }) => `${port}${nodePort ? `:${nodePort}` : ""}/${protocol}`).join(",") ||
    NONE
  );
}

export const serviceKind: Kind<Service> = {
  resource: Service,
  shortNames: ["svc"],
  categories: ["all"],
  nameRule: dns1035Label,
  createsOnUpdate: true,

  defaults: defaultService,
  prepare: prepareService,
  reserve: reserveForService,
  validate: validateService,
  warnings: (service) => [...serviceWarnings(service), ...idlingWarnings(service)],

  deletion: { answersWithObject: true },
  columns: [
    { name: "Type", cell: ({ spec }) => spec.type },
    { name: "Cluster-IP", cell: ({ spec }) => spec.clusterIP ?? NONE },
    { name: "External-IP", cell: externalCell },
    { name: "Port(s)", cell: portsCell },
    ageColumn,
    wide("Selector", ({ spec }) => selectorCell({ matchLabels: spec.selector })),
  ],
  fields: { "spec.clusterIP": ({ spec }) => spec.clusterIP, "spec.type": ({ spec }) => spec.type },
  subresources: { proxy: serviceProxy, status: statusSubresource<Service>(validateServiceStatus) },

  seeds: (context) => [kubernetesService(context)],
  start: maintainKubernetesService,
};
