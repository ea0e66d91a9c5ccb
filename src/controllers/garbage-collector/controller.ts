import type { Client } from "../../client/client.ts";
import type { DeletionCause } from "../../model/deletion.ts";
import { isBeingDeleted, type KubeObject, qualifiedName, type Resource } from "../../model/object.ts";
import { byUid } from "../../model/table.ts";
import { event, patch, remove, step, together } from "../../reconcile/actions.ts";
import type { Action, Controller, Decision } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import { DELETION_WAITING, waitUntilGone } from "../deletion-wait.ts";
import { isWatched, type Served } from "../kinds.ts";
import { waitToFinalize } from "./finalizing.ts";
import { waitForOtherParties } from "./held.ts";
import {
  awaits,
  byOwnerUid,
  FOREGROUND,
  isLost,
  ORPHAN,
  type Owner,
  ownersOf,
  type PresenceReader,
  type Whereabouts,
} from "./owners.ts";

/** A question to the API itself, where a stale cache would cost somebody an object. It fails unless the answer is no. */
export type Check = { readonly isThere: Whereabouts } | { readonly hasDependentsAmong: Resource };

type Verdict = Decision<KubeObject, Check>;

/** Deletes the objects of one kind whose owners are gone, and carries their own deletions to their dependents. */
export function garbageCollector(resource: Resource, readPresence: PresenceReader): Controller<KubeObject, Check> {
  return {
    name: "garbage-collector-controller",
    resource,
    waitCondition: DELETION_WAITING,
    selects: (object) => isBeingDeleted(object) || !!object.metadata.ownerReferences?.length,

    decide(object, world) {
      const subject = { resource, object };
      if (awaits(object, ORPHAN)) return orphanDependents(subject, world);
      if (awaits(object, FOREGROUND)) return outliveDependents(subject, world, readPresence);
      return isBeingDeleted(object)
        ? { wait: waitForOtherParties(object) }
        : followOwners(subject, world, readPresence);
    },

    perform: (check, { subject, client }) =>
      "isThere" in check
        ? confirmGone(check.isThere, client)
        : confirmNoDependents(subject, check.hasDependentsAmong, client),
  };
}

/** An object stays for as long as any of its owners does, and forgets the others. */
function followOwners(subject: Served, world: World, readPresence: PresenceReader): Verdict {
  const { resource, object } = subject;
  const owners = ownersOf(object, world, readPresence);
  const warnings = owners.filter((owner) => isMisplaced(owner, world)).map((owner) => warnOf(owner, object));
  const lost = owners.filter(isLost);
  const checks = owners.flatMap((owner) => (owner.state === "missing" ? [step<Check>({ isThere: owner })] : []));
  const [owner] = lost;
  if (!owner) return { actions: warnings };
  if (lost.length < owners.length) {
    const uids = lost.map(({ reference }) => reference.uid);
    return { actions: [...warnings, ...checks, disown(subject, uids)] };
  }

  const wait = waitToFinalize(object, world, readPresence);
  if (wait) return { wait };

  const { finalizers = [], resourceVersion } = object.metadata;
  const isAwaited = lost.some(({ state }) => state === "leaving") && dependentsOf(object, world).length > 0;
  const isForeground = isAwaited || finalizers.includes(FOREGROUND);
  const propagationPolicy = finalizers.includes(ORPHAN) ? "Orphan" : isForeground ? "Foreground" : "Background";
  // At another version, it may have been orphaned or adopted meanwhile.
  const options = { propagationPolicy, preconditions: { resourceVersion } };
  return { actions: [...warnings, ...checks, remove(resource, object, causeOf(owner, world), options)] };
}

function causeOf(owner: Owner, world: World): DeletionCause {
  const { apiVersion, kind, name, uid } = owner.reference;
  const causedBy = { apiVersion, kind, name, uid, namespace: "key" in owner ? owner.key.namespace : undefined };
  if (isMisplaced(owner, world)) {
    const message = `Its owner, ${kind} ${name}, is in another namespace, which counts as not existing`;
    return { reason: "OwnerInOtherNamespace", message, causedBy };
  }
  const fate = owner.state === "leaving" ? "is being deleted in the foreground" : "no longer exists";
  return { reason: "OwnerDeleted", message: `Its owner, ${kind} ${name}, ${fate}`, causedBy };
}

/** Whether the owner is in a namespace that the reference cannot reach. */
function isMisplaced(owner: Owner, world: World): boolean {
  if (owner.state !== "missing") return owner.state === "unreachable";
  const isElsewhere = ({ metadata }: KubeObject): boolean => metadata.namespace !== owner.key.namespace;
  return world.lookup(owner.resource, byUid, owner.reference.uid, isElsewhere).length > 0;
}

function warnOf({ reference: { apiVersion, kind, name, uid } }: Owner, { metadata }: KubeObject): Action {
  const namespace = metadata.namespace ?? "";
  const owner = `[${apiVersion}/${kind}, namespace: ${namespace}, name: ${name}, uid: ${uid}]`;
  const message = `ownerRef ${owner} does not exist in namespace "${namespace}"`;
  return event({ type: "Warning", reason: "OwnerRefInvalidNamespace", message });
}

/** A dependent that was overlooked would be collected once its owner is gone, so the kinds with no cache are checked. */
function orphanDependents(subject: Served, world: World): Verdict {
  const { uid } = subject.object.metadata;
  const releases = dependentsOf(subject.object, world).map((dependent) => disown(dependent, [uid]));
  if (releases.length > 0) return { actions: [together(releases)] };
  const unreadable = kindsBelow(subject.object, world).filter((kind) => world.problemWith(kind));
  const checks = unreadable.map((kind) => step<Check>({ hasDependentsAmong: kind }));
  return { actions: [...checks, finish(subject, ORPHAN)] };
}

/** The dependents see that their owner is leaving and delete themselves. The owner has only to wait. */
function outliveDependents(subject: Served, world: World, readPresence: PresenceReader): Verdict {
  const { object } = subject;
  // In a cycle of owners, somebody has to go first: whoever finds that its dependent is in turn waiting for it.
  const waiting = ownersWaitingFor(object, world, readPresence);
  const blocking = dependentsOf(object, world).filter(
    ({ object: { metadata } }) =>
      !waiting.has(metadata.uid) &&
      metadata.ownerReferences?.some(
        ({ uid, blockOwnerDeletion }) => blockOwnerDeletion && uid === object.metadata.uid,
      ),
  );
  const wait = waitUntilGone(blocking);
  return wait ? { wait } : { actions: [finish(subject, FOREGROUND)] };
}

/** The uids of the object's owners, their owners and so on, as far as each deletion is held up by the next. */
function ownersWaitingFor(object: KubeObject, world: World, readPresence: PresenceReader): Set<string> {
  const waiting = new Set<string>();
  const visit = (dependent: KubeObject | undefined): void => {
    for (const owner of dependent ? ownersOf(dependent, world, readPresence) : []) {
      const { uid, blockOwnerDeletion } = owner.reference;
      if (owner.state !== "leaving" || !blockOwnerDeletion || waiting.has(uid)) continue;
      waiting.add(uid);
      visit(world.get(owner.resource, owner.key));
    }
  };
  visit(object);
  return waiting;
}

/** The kinds whose objects could depend on this one. */
function kindsBelow(owner: KubeObject, world: World): Resource[] {
  return world.kinds().filter((kind) => isWatched(kind) && (kind.namespaced || !owner.metadata.namespace));
}

function dependentsOf(owner: KubeObject, world: World): Served[] {
  const { namespace, uid } = owner.metadata;
  const isNear = ({ metadata }: KubeObject): boolean => !namespace || metadata.namespace === namespace;
  return kindsBelow(owner, world)
    .filter((resource) => !world.problemWith(resource))
    .flatMap((resource) => world.lookup(resource, byOwnerUid, uid, isNear).map((object) => ({ resource, object })));
}

function disown({ resource, object }: Served, uids: readonly string[]): Action {
  const { resourceVersion, ownerReferences = [] } = object.metadata;
  const kept = ownerReferences.filter(({ uid }) => !uids.includes(uid));
  return patch(resource, object, { metadata: { resourceVersion, ownerReferences: kept.length > 0 ? kept : null } });
}

function finish({ resource, object }: Served, finalizer: string): Action {
  const { resourceVersion, finalizers = [] } = object.metadata;
  const kept = finalizers.filter((it) => it !== finalizer);
  return patch(resource, object, { metadata: { resourceVersion, finalizers: kept.length > 0 ? kept : null } });
}

async function confirmGone({ resource, key, reference }: Whereabouts, client: Client): Promise<void> {
  const owner = await client.find(resource, key);
  if (owner?.metadata.uid === reference.uid) throw new Error(`its owner ${key.name} exists, but has not been seen yet`);
}

async function confirmNoDependents(owner: KubeObject, kind: Resource, client: Client): Promise<void> {
  const { namespace, uid } = owner.metadata;
  const { items } = await client.list(kind, { namespace });
  const dependent = items.find((item) => byOwnerUid(item).includes(uid));
  if (dependent) throw new Error(`${qualifiedName(kind)} "${dependent.metadata.name}" has not been orphaned yet`);
}
