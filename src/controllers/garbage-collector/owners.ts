import type { Informers } from "../../client/informers.ts";
import type { OwnerReference } from "../../model/generated/meta-v1.ts";
import { equal } from "../../model/json.ts";
import {
  isBeingDeleted,
  keyOf,
  type KubeObject,
  type ObjectKey,
  parseApiVersion,
  type Resource,
} from "../../model/object.ts";
import { type Index, type ReadonlyTable, Table } from "../../model/table.ts";
import type { World } from "../../reconcile/world.ts";
import { isWatched } from "../kinds.ts";

export const FOREGROUND = "foregroundDeletion";
export const ORPHAN = "orphan";

/** Whether an object is being deleted and waits for the collector to do what the finalizer stands for. */
export function awaits(object: KubeObject, finalizer: typeof FOREGROUND | typeof ORPHAN): boolean {
  return isBeingDeleted(object) && !!object.metadata.finalizers?.includes(finalizer);
}

/** All that a dependent needs to know of its owner. */
export interface Presence {
  readonly uid: string;
  readonly awaitsDependents: boolean;
}

export type PresenceReader = (world: World, resource: Resource, key: ObjectKey) => Presence | undefined;

export function presenceOf(object: KubeObject | undefined): Presence | undefined {
  return object && { uid: object.metadata.uid, awaitsDependents: awaits(object, FOREGROUND) };
}

/**
 * Reads presences from tables of their own. If dependents read the owner itself, each change of a ReplicaSet's status
 * would have all its pods decided again.
 */
export function presenceReader(informers: Informers): PresenceReader {
  const tables = new WeakMap<ReadonlyTable<KubeObject>, Table<Presence>>();
  const follow = (objects: ReadonlyTable<KubeObject>): Table<Presence> => {
    const presences = new Table<Presence>();
    const note = (key: string): void => {
      const presence = presenceOf(objects.get(key));
      if (!equal(presence, presences.get(key))) presences.set(key, presence);
    };
    for (const key of objects.keys()) note(key);
    objects.subscribe(note);
    tables.set(objects, presences);
    return presences;
  };
  return (world, resource, key) => {
    const objects = informers.of(resource).table;
    return world.read(tables.get(objects) ?? follow(objects), keyOf(key));
  };
}

/** Where the owner that a reference names would be. */
export interface Whereabouts {
  readonly reference: OwnerReference;
  readonly resource: Resource;
  readonly key: ObjectKey;
}

export type Owner =
  /** `leaving`: it is being deleted in the foreground. `missing`: as far as the cache knows. */
  | (Whereabouts & { readonly state: "present" | "leaving" | "missing" })
  /** `unknown`: its kind is not served or cannot be read. `unreachable`: it is in a namespace, and the dependent is not. */
  | { readonly reference: OwnerReference; readonly state: "unknown" | "unreachable" };

export function isLost({ state }: Owner): boolean {
  return state === "missing" || state === "leaving";
}

export const byOwnerUid: Index<KubeObject> = ({ metadata }) => metadata.ownerReferences?.map(({ uid }) => uid) ?? [];

export function ownersOf(dependent: KubeObject, world: World, readPresence: PresenceReader): Owner[] {
  const { namespace, ownerReferences = [] } = dependent.metadata;
  return ownerReferences.map((reference): Owner => {
    const { group } = parseApiVersion(reference.apiVersion);
    const resource = world.kinds().find((it) => it.kind === reference.kind && it.group === group && isWatched(it));
    if (resource?.namespaced && !namespace) return { reference, state: "unreachable" };
    if (!resource || world.problemWith(resource)) return { reference, state: "unknown" };

    const key = { namespace: resource.namespaced ? namespace : undefined, name: reference.name };
    const presence = readPresence(world, resource, key);
    if (presence?.uid !== reference.uid) return { reference, resource, key, state: "missing" };
    return { reference, resource, key, state: presence.awaitsDependents ? "leaving" : "present" };
  });
}
