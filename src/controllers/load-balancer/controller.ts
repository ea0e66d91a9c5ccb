// A node may not write to Services. It reports the ports that it publishes on its own Node, and this copies them over.
import { Node, Service, type LoadBalancerIngress } from "../../model/generated/core-v1.ts";
import {
  canPublish,
  isPublishable,
  LOOPBACK,
  parseReport,
  PUBLISHED_AT,
  PUBLISHED_PORTS,
  tcpPortsOf,
  type PublishedPorts,
} from "../../model/load-balancer.ts";
import { internalAddressOf } from "../../model/nodes.ts";
import type { Index } from "../../model/table.ts";
import { patch } from "../../reconcile/actions.ts";
import type { Action, Controller } from "../../reconcile/controller.ts";
import type { Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";

const byPublishedService: Index<Node> = (node) => Object.keys(parseReport(node));

export const loadBalancerController: Controller<Service> = {
  name: "load-balancer-controller",
  resource: Service,
  selects: (service) => isPublishable(service) || service.metadata.annotations?.[PUBLISHED_PORTS] !== undefined,

  decide(service, world) {
    const isAtNodes = service.status?.loadBalancer?.ingress?.some(({ ip }) => ip !== LOOPBACK);
    // Where it is published at nodes' addresses, the annotation tells those from another load balancer's.
    const isAnothers = isAtNodes && service.metadata.annotations?.[PUBLISHED_PORTS] === undefined;
    if (!isPublishable(service) || isAnothers) return { actions: annotate(service, undefined) };

    const publishers = publishersOf(service, world);
    const ports = publishers[0]?.ports;
    const addresses = publishers
      .filter(({ isReady }) => isReady === publishers[0]?.isReady)
      .flatMap(({ address }) => address ?? []);
    const isWorthSaying = ports && (addresses.length > 0 || differs(ports));
    const actions = isAtNodes && addresses.length === 0 ? [] : annotate(service, isWorthSaying ? ports : undefined);
    // The annotation goes first, so that whoever sees the address can rely on the port.
    if (actions.length > 0) return { actions };
    if (!ports) return { status: { ...service.status, loadBalancer: {} }, wait: notPublished(service) };
    const ingress = (addresses.length > 0 ? addresses : [LOOPBACK]).map((ip) => ingressOf(service, ip));
    return { status: { ...service.status, loadBalancer: { ingress } } };
  },
};

interface Publisher {
  readonly ports: PublishedPorts;
  readonly isReady: boolean;
  /** Absent for a local node, which publishes on its machine's loopback. */
  readonly address?: string;
}

/** The nodes that publish all of the Service's ports: the ready ones first, and among those the ones with its own ports. */
function publishersOf(service: Service, world: World): Publisher[] {
  const { uid } = service.metadata;
  return world
    .lookup(Node, byPublishedService, uid)
    .map((node) => ({ node, ports: parseReport(node)[uid] ?? {} }))
    .filter(({ ports }) => tcpPortsOf(service).every((port) => ports[port] !== undefined))
    .map((each) => {
      const isReady = canPublish(each.node);
      const address = each.node.metadata.annotations?.[PUBLISHED_AT] && internalAddressOf(each.node);
      return {
        ...each,
        isReady,
        address: address || undefined,
        rank: (isReady ? 0 : 2) + (differs(each.ports) ? 1 : 0),
      };
    })
    .toSorted((a, b) => a.rank - b.rank || a.node.metadata.name.localeCompare(b.node.metadata.name));
}

function differs(ports: PublishedPorts): boolean {
  return Object.entries(ports).some(([own, published]) => Number(own) !== published);
}

function annotate(service: Service, ports: PublishedPorts | undefined): Action[] {
  const value = ports && JSON.stringify(ports);
  if (service.metadata.annotations?.[PUBLISHED_PORTS] === value) return [];
  return [patch(Service, service, { metadata: { annotations: { [PUBLISHED_PORTS]: value ?? null } } })];
}

function ingressOf({ spec }: Service, ip: string): LoadBalancerIngress {
  const ports = (spec?.ports ?? []).map(({ port, protocol = "TCP" }) =>
    protocol === "TCP" ? { port, protocol } : { port, protocol, error: "underway.dev/OnlyTCPIsPublished" },
  );
  return { ip, ipMode: ip === LOOPBACK ? "Proxy" : "VIP", ports };
}

function notPublished(service: Service): Wait {
  if (tcpPortsOf(service).length === 0) {
    const message = "Only TCP ports are published, and this Service has none.";
    return { reason: "NoTCPPort", message, on: [] };
  }
  const message =
    "No node has published all of this Service's TCP ports. A machine publishes only those that are free on it.";
  return { reason: "NotPublished", message, on: [] };
}
