// A node may not write to Services. It reports the ports that it publishes on its own Node, and this copies them over.
import { isConditionTrue } from "../../model/conditions.ts";
import { Node, Service, type LoadBalancerIngress } from "../../model/generated/core-v1.ts";
import {
  isPublishable,
  LOOPBACK,
  parseReport,
  PUBLISHED_PORTS,
  tcpPortsOf,
  type PublishedPorts,
} from "../../model/load-balancer.ts";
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
    const isAnothers = service.status?.loadBalancer?.ingress?.some(({ ip }) => ip !== LOOPBACK);
    if (!isPublishable(service) || isAnothers) return { actions: annotate(service, {}) };

    const ports = publishedPortsOf(service, world);
    const actions = annotate(service, ports ?? {});
    // The annotation goes first, so that whoever sees the address can rely on the port.
    if (actions.length > 0) return { actions };
    if (!ports) return { status: { ...service.status, loadBalancer: {} }, wait: notPublished(service) };
    return { status: { ...service.status, loadBalancer: { ingress: [ingressOf(service)] } } };
  },
};

/** Every local node publishes the Service. A ready one is preferred, and then the one that got the Service's own ports. */
function publishedPortsOf(service: Service, world: World): PublishedPorts | undefined {
  const { uid } = service.metadata;
  const [best] = world
    .lookup(Node, byPublishedService, uid)
    .map((node) => ({ node, ports: parseReport(node)[uid] ?? {} }))
    .filter(({ ports }) => tcpPortsOf(service).every((port) => ports[port] !== undefined))
    .map((each) => {
      const isReady = isConditionTrue(each.node.status?.conditions, "Ready");
      return { ...each, rank: (isReady ? 0 : 2) + (differs(each.ports) ? 1 : 0) };
    })
    .toSorted((a, b) => a.rank - b.rank || a.node.metadata.name.localeCompare(b.node.metadata.name));
  return best?.ports;
}

function differs(ports: PublishedPorts): boolean {
  return Object.entries(ports).some(([own, published]) => Number(own) !== published);
}

function annotate(service: Service, ports: PublishedPorts): Action[] {
  const value = differs(ports) ? JSON.stringify(ports) : undefined;
  if (service.metadata.annotations?.[PUBLISHED_PORTS] === value) return [];
  return [patch(Service, service, { metadata: { annotations: { [PUBLISHED_PORTS]: value ?? null } } })];
}

function ingressOf({ spec }: Service): LoadBalancerIngress {
  const ports = (spec?.ports ?? []).map(({ port, protocol = "TCP" }) =>
    protocol === "TCP" ? { port, protocol } : { port, protocol, error: "underway.dev/OnlyTCPIsPublished" },
  );
  return { ip: LOOPBACK, ipMode: "Proxy", ports };
}

function notPublished(service: Service): Wait {
  if (tcpPortsOf(service).length === 0) {
    const message = "Only TCP ports are published on the machine's loopback, and this Service has none.";
    return { reason: "NoTCPPort", message, on: [] };
  }
  const message = "No node has published this Service on its machine's loopback. Only a local cluster's nodes do.";
  return { reason: "NotPublished", message, on: [] };
}
