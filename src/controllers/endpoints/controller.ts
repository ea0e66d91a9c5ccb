import type { Clock } from "../../model/clock.ts";
import { type EndpointAddress, Endpoints, type EndpointSubset, Service } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import { apiVersionOf } from "../../model/object.ts";
import { create, remove, update } from "../../reconcile/actions.ts";
import type { Action, Controller } from "../../reconcile/controller.ts";
import { by, groupBy } from "../lists.ts";
import { type Backend, backendsOf, familiesOf, labelsOf, portsKey, selectsPods } from "./backends.ts";
import { type Rest, restBy, thenRest } from "./batching.ts";

const NAME = "endpoint-controller";
const MANAGED_BY = "endpoints.kubernetes.io/managed-by";
const OVER_CAPACITY = "endpoints.kubernetes.io/over-capacity";
/** One object cannot grow without bound. EndpointSlices have the rest. */
export const MOST_ADDRESSES = 1000;

/** Lists a Service's pods in the Endpoints object of the same name, for the clients that predate EndpointSlices. */
export function endpointsController(clock: Clock): Controller<Service, Rest> {
  return {
    name: NAME,
    resource: Service,
    waitCondition: "EndpointsWaiting",
    selects: selectsPods,
    perform: restBy(clock),

    decide(service, world) {
      const { ports = [], clusterIP } = service.spec;
      const isOnlyNames = clusterIP === "None" && ports.length === 0;
      const backends = backendsOf(service, familiesOf(service)[0] ?? "IPv4", world).filter(
        (backend) => (backend.ready || !backend.terminating) && (backend.ports.length > 0 || isOnlyNames),
      );
      const writes = writeEndpoints(service, backends, world.get(Endpoints, service.metadata));
      return { actions: thenRest(writes, backends.length) };
    },
  };
}

function writeEndpoints(service: Service, backends: readonly Backend[], current: Endpoints | undefined): Action[] {
  const { namespace, name } = service.metadata;
  const subsets = subsetsOf(backends.toSorted(by(({ ready }) => !ready)).slice(0, MOST_ADDRESSES));
  const labels = { ...labelsOf(service), [MANAGED_BY]: NAME };
  const { [OVER_CAPACITY]: _stale, ...annotations } = current?.metadata.annotations ?? {};
  if (backends.length > MOST_ADDRESSES) annotations[OVER_CAPACITY] = "truncated";
  if (!current) return [create(Endpoints, { metadata: { namespace, name, labels, annotations }, subsets })];

  const isUpToDate =
    equal(current.subsets ?? [], subsets) &&
    equal(current.metadata.labels, labels) &&
    equal(current.metadata.annotations ?? {}, annotations);
  if (isUpToDate) return [];
  return [update(Endpoints, { ...current, metadata: { ...current.metadata, labels, annotations }, subsets })];
}

/** Endpoints have no owner reference, so the garbage collector does not take them away with their Service. */
export const endpointsCollector: Controller<Endpoints> = {
  name: NAME,
  resource: Endpoints,
  selects: ({ metadata }) => metadata.labels?.[MANAGED_BY] === NAME && !metadata.deletionTimestamp,

  decide(endpoints, world) {
    const { namespace, name } = endpoints.metadata;
    if (world.get(Service, { namespace, name })) return {};
    const causedBy = { apiVersion: apiVersionOf(Service), kind: Service.kind, namespace, name };
    const cause = { reason: "ServiceDeleted", message: `Its Service, ${name}, no longer exists`, causedBy };
    return { actions: [remove(Endpoints, endpoints, cause)] };
  },
};

function subsetsOf(backends: readonly Backend[]): EndpointSubset[] {
  const unlessEmpty = <T>(items: T[] | undefined): T[] | undefined => (items?.length ? items : undefined);
  return [...groupBy(backends, ({ ports }) => portsKey(ports)).values()].map((group) => ({
    addresses: unlessEmpty(group.filter(({ ready }) => ready).map(addressOf)),
    notReadyAddresses: unlessEmpty(group.filter(({ ready }) => !ready).map(addressOf)),
    ports: unlessEmpty(group[0]?.ports),
  }));
}

function addressOf({ ip, hostname, nodeName, targetRef }: Backend): EndpointAddress {
  return { ip, hostname, nodeName, targetRef };
}
