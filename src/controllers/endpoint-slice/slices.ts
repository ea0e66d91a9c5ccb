// Spreading endpoints over slices. Every node watches every slice, so a change should rewrite as few as it can.
import type { DeletionCause } from "../../model/deletion.ts";
import { SERVICE_NAME } from "../../model/endpoint-slices.ts";
import { type Endpoint, type EndpointPort, EndpointSlice } from "../../model/generated/discovery-v1.ts";
import { equal } from "../../model/json.ts";
import { controlledBy, isBeingDeleted, type KubeObject, referenceTo } from "../../model/object.ts";
import { create, remove, update } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import { portsKey } from "../endpoints/backends.ts";
import { groupBy, oldestFirst } from "../lists.ts";

const MANAGED_BY = "endpointslice.kubernetes.io/managed-by";
const SLICE_SIZE = 100;

/** Endpoints that may share a slice. With none, it stands for one empty slice. */
export interface Group {
  readonly addressType: EndpointSlice["addressType"];
  readonly ports: readonly EndpointPort[];
  readonly endpoints: readonly Endpoint[];
}

export interface Wanted {
  /** Who manages the slices. Those of other managers are left alone. */
  readonly manager: string;
  readonly labels?: Readonly<Record<string, string>>;
  readonly groups: readonly Group[];
}

/** What one slice is to hold, and the slice that will, if there is one yet. */
interface Filling extends Group {
  readonly endpoints: Endpoint[];
  slice?: EndpointSlice;
}

const groupKey = ({ addressType, ports }: Group | EndpointSlice): string => `${addressType} ${portsKey(ports)}`;
const endpointKey = ({ addresses, targetRef }: Endpoint): string => `${addresses.join()} ${targetRef?.name ?? ""}`;

/** Makes the owner's slices hold exactly what is wanted. */
export function writeSlices(owner: KubeObject, { manager, groups, ...wanted }: Wanted, world: World): Action[] {
  const { namespace, name } = owner.metadata;
  const labels = { ...wanted.labels, [SERVICE_NAME]: name, [MANAGED_BY]: manager };
  const slices = world
    .controlled(EndpointSlice, owner)
    .filter((slice) => slice.metadata.labels?.[MANAGED_BY] === manager && !isBeingDeleted(slice))
    .toSorted(oldestFirst);

  const slicesByGroup = groupBy(slices, groupKey);
  const fillings = [...groupBy(groups, groupKey)].flatMap(([key, alike]) => fill(alike, slicesByGroup.get(key) ?? []));
  const spare = new Set(slices.filter((slice) => !fillings.some((filling) => filling.slice === slice)));
  for (const filling of fillings) {
    filling.slice ??= [...spare].find(({ addressType }) => addressType === filling.addressType);
    if (filling.slice) spare.delete(filling.slice);
  }

  const writes = fillings.flatMap(({ slice, addressType, endpoints, ...filling }): Action[] => {
    const ports = filling.ports.map((port) => ({ ...port, name: port.name ?? "" }));
    if (!slice) {
      const metadata = { namespace, generateName: `${name}-`, labels, ownerReferences: [controlledBy(owner)] };
      return [create(EndpointSlice, { metadata, addressType, ports, endpoints })];
    }
    const isUpToDate =
      portsKey(slice.ports) === portsKey(ports) &&
      equal(slice.endpoints ?? [], endpoints) &&
      equal(slice.metadata.labels, labels);
    if (isUpToDate) return [];
    return [update(EndpointSlice, { ...slice, metadata: { ...slice.metadata, labels }, ports, endpoints })];
  });
  const cause: DeletionCause = {
    reason: "SliceUnused",
    message: `${owner.kind} ${name} has no endpoints left for it to list`,
    causedBy: referenceTo(owner),
  };
  return [...writes, ...[...spare].map((slice) => remove(EndpointSlice, slice, cause))];
}

/** An endpoint stays in the slice that has it. New ones go where there is room, and only then into new slices. */
function fill(alike: readonly Group[], slices: readonly EndpointSlice[]): Filling[] {
  const [group] = alike;
  if (!group) return [];
  const unplaced = new Map(alike.flatMap(({ endpoints }) => endpoints).map((it) => [endpointKey(it), it]));
  const take = (key: string): Endpoint[] => {
    const endpoint = unplaced.get(key);
    unplaced.delete(key);
    return endpoint ? [endpoint] : [];
  };
  const fillings: Filling[] = slices
    .map((slice) => ({ ...group, slice, endpoints: (slice.endpoints ?? []).map(endpointKey).flatMap(take) }))
    .filter(({ endpoints }) => endpoints.length > 0);

  const rest = [...unplaced.values()];
  for (const { endpoints } of fillings) endpoints.push(...rest.splice(0, SLICE_SIZE - endpoints.length));
  while (rest.length > 0 || fillings.length === 0) fillings.push({ ...group, endpoints: rest.splice(0, SLICE_SIZE) });
  return fillings;
}
