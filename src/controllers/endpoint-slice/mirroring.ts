import { type EndpointAddress, Endpoints, type EndpointSubset, Service } from "../../model/generated/core-v1.ts";
import { isBeingDeleted } from "../../model/object.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { familyOf, selectsPods } from "../endpoints/backends.ts";
import { MOST_ADDRESSES } from "../endpoints/controller.ts";
import { type Group, writeSlices } from "./slices.ts";

const MANAGER = "endpointslicemirroring-controller.k8s.io";
const SKIP_MIRROR = "endpointslice.kubernetes.io/skip-mirror";
const LEADER_RECORD = "control-plane.alpha.kubernetes.io/leader";

/** Copies the Endpoints that users write themselves into EndpointSlices, which are all that the nodes read. */
export const mirroringController: Controller<Endpoints> = {
  name: "endpoint-slice-mirroring-controller",
  resource: Endpoints,
  waitCondition: "MirroringWaiting",
  selects: (endpoints) => !isBeingDeleted(endpoints),

  decide(endpoints, world) {
    const { labels, annotations } = endpoints.metadata;
    const service = world.get(Service, endpoints.metadata);
    const isExempt = labels?.[SKIP_MIRROR] === "true" || annotations?.[LEADER_RECORD] !== undefined;
    const groups = service && !selectsPods(service) && !isExempt ? (endpoints.subsets ?? []).flatMap(groupsOf) : [];
    return { actions: writeSlices(endpoints, { manager: MANAGER, labels, groups }, world) };
  },
};

function groupsOf({ addresses = [], notReadyAddresses = [], ports = [] }: EndpointSubset): Group[] {
  const groupOf = ({ ip, hostname, nodeName, targetRef }: EndpointAddress, ready: boolean): Group => ({
    addressType: familyOf(ip),
    ports,
    endpoints: [{ addresses: [ip], conditions: { ready }, hostname, nodeName, targetRef }],
  });
  const all = [...addresses.map((it) => groupOf(it, true)), ...notReadyAddresses.map((it) => groupOf(it, false))];
  return all.slice(0, MOST_ADDRESSES);
}
