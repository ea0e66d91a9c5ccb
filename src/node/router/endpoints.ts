// Where a Route leads. It reads the tables, and uses the choice of endpoints, from which the Services' rules are made. Pure.
import type { Service } from "../../model/generated/core-v1.ts";
import type { Route } from "../../model/generated/openshift-route-v1.ts";
import { keyOf } from "../../model/object.ts";
import { targetsOf } from "../../model/routes.ts";
import { type Backend, backendsAt } from "../network/frontends.ts";
import { type ServiceTables, slicesOf } from "../network/slices.ts";

export interface Destination extends Backend {
  readonly service: string;
  readonly weight: number;
}

export interface Destinations {
  readonly destinations: readonly Destination[];
  /** What to tell a client if none has weight. Clients are strangers, so it names nothing. */
  readonly problem: string;
}

export interface EndpointFacts extends ServiceTables {
  /** Whether the namespace's NetworkPolicies let the router connect. */
  admitsRouter(namespace: string, backend: Backend): boolean;
}

export function destinationsOf(route: Route, facts: EndpointFacts): Destinations {
  const { namespace = "" } = route.metadata;
  let problem: string | undefined;
  const none = (why: string): [] => ((problem ??= why), []);
  const destinations = targetsOf(route).flatMap(({ name, weight = 100 }) => {
    const service = facts.services.get(keyOf({ namespace, name }));
    if (!service) return none("The Route's Service does not exist.");
    const backends = backendsOf(service, route.spec.port?.targetPort, facts);
    if (!backends) return none("The Route's Service does not have the Route's target port.");
    if (backends.length === 0) return none("The Route's Service has no ready endpoint.");
    const open = backends.filter((backend) => facts.admitsRouter(namespace, backend));
    if (open.length === 0) return none("No NetworkPolicy lets the router reach the Route's pods.");
    return open.map((backend) => ({ ...backend, service: name, weight: weight / open.length }));
  });
  return { destinations, problem: problem ?? "All of the Route's Services have the weight 0." };
}

/** A name is that of a Service's port, and a number is the pods' own. Without either, the Service's first TCP port. */
function backendsOf(
  service: Service,
  target: string | number | undefined,
  tables: ServiceTables,
): Backend[] | undefined {
  const slices = slicesOf(service, tables);
  const ports = (service.spec?.ports ?? []).filter(({ protocol = "TCP" }) => protocol === "TCP");
  if (typeof target !== "number") {
    // For a port without a name, `oc expose` writes the name that the pods give it.
    const port =
      ports.find(({ name }) => target === undefined || name === target) ??
      ports.find(({ targetPort }) => targetPort === target);
    return port && backendsAt(port, slices);
  }
  for (const port of ports) {
    const backends = backendsAt(port, slices).filter((backend) => backend.port === target);
    if (backends.length > 0) return backends;
  }
  const mayYetHave = ports.some(
    (port) =>
      port.targetPort === target || (typeof port.targetPort === "string" && backendsAt(port, slices).length === 0),
  );
  return mayYetHave ? [] : undefined;
}
