import type { Clock } from "../../model/clock.ts";
import { Node, Service } from "../../model/generated/core-v1.ts";
import type { Endpoint, EndpointHints } from "../../model/generated/discovery-v1.ts";
import { isBeingDeleted } from "../../model/object.ts";
import type { Index } from "../../model/table.ts";
import type { Controller } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import { type Backend, backendsOf, familiesOf, type Family, labelsOf, selectsPods } from "../endpoints/backends.ts";
import { type Rest, restBy, thenRest } from "../endpoints/batching.ts";
import { type Group, writeSlices } from "./slices.ts";

const ZONE = "topology.kubernetes.io/zone";

const zonedByName: Index<Node> = ({ metadata }) => (metadata.labels?.[ZONE] ? [metadata.name] : []);

/** Lists a Service's pods in EndpointSlices, from which the nodes route its traffic and answer for its name. */
export function endpointSliceController(clock: Clock): Controller<Service, Rest> {
  return {
    name: "endpoint-slice-controller",
    resource: Service,
    waitCondition: "EndpointSlicesWaiting",
    selects: (service) => !isBeingDeleted(service),
    perform: restBy(clock),

    decide(service, world) {
      const groups = selectsPods(service) ? familiesOf(service).flatMap((it) => groupsOf(service, it, world)) : [];
      const wanted = { manager: "endpointslice-controller.k8s.io", labels: labelsOf(service), groups };
      return { actions: thenRest(writeSlices(service, wanted, world), groups.length) };
    },
  };
}

/** A Service with no pods has an empty slice, which tells its readers that this is known, and not merely late. */
function groupsOf(service: Service, addressType: Family, world: World): Group[] {
  const backends = backendsOf(service, addressType, world);
  if (backends.length === 0) return [{ addressType, ports: [], endpoints: [] }];
  return backends.map((it) => ({ addressType, ports: it.ports, endpoints: [endpointOf(it, service, world)] }));
}

function endpointOf(backend: Backend, service: Service, world: World): Endpoint {
  const { ip, ready, serving, terminating, hostname, nodeName, targetRef } = backend;
  const zone = world.lookup(Node, zonedByName, nodeName ?? "")[0]?.metadata.labels?.[ZONE];
  const hints = ready ? hintsFor(service, nodeName, zone) : undefined;
  return { addresses: [ip], conditions: { ready, serving, terminating }, hostname, nodeName, targetRef, zone, hints };
}

function hintsFor({ spec }: Service, nodeName?: string, zone?: string): EndpointHints | undefined {
  const forZones = spec.trafficDistribution && zone ? [{ name: zone }] : undefined;
  const forNodes = spec.trafficDistribution === "PreferSameNode" && nodeName ? [{ name: nodeName }] : undefined;
  return forZones || forNodes ? { forZones, forNodes } : undefined;
}
