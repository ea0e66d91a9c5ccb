import type { LabelSelector } from "../../model/generated/meta-v1.ts";
import { controlledBy, controllerOf, isBeingDeleted, type KubeObject, type Resource } from "../../model/object.ts";
import { matchesSelector } from "../../model/selectors.ts";
import { patch } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import { selectedBy } from "../selection.ts";

export interface Claim<T> {
  /** What the owner controls and still selects. */
  readonly owned: readonly T[];
  /** Adoptions and releases. While there are any, `owned` is about to change: do nothing else. */
  readonly transfers: readonly Action[];
}

/**
 * An owner adopts what its selector matches and nobody controls, and releases what it no longer matches.
 *
 * An owner that is being deleted does neither, or it would take back what the garbage collector has just orphaned. The
 * collector reads the same cache, so whenever it has seen the deletion, so has this.
 */
export function claim<T extends KubeObject>(
  world: World,
  owner: KubeObject,
  resource: Resource<T>,
  selector: LabelSelector | undefined,
  isMember: (item: T) => boolean = () => true,
  adoptionFinalizer?: string,
): Claim<T> {
  const belongs = (item: T): boolean => matchesSelector(selector, item.metadata.labels) && isMember(item);
  const controlled = world.controlled(resource, owner);
  const owned = controlled.filter(belongs);
  if (isBeingDeleted(owner)) return { owned, transfers: [] };

  const isOrphan = (item: T): boolean => !controllerOf(item) && !isBeingDeleted(item) && isMember(item);
  const orphans = selectedBy(world, resource, owner.metadata.namespace, selector, isOrphan);
  const strays = owned.length === controlled.length ? [] : controlled.filter((item) => !belongs(item));
  const transfer = (item: T, isAdopted: boolean): Action => {
    const { resourceVersion, ownerReferences = [], finalizers = [] } = item.metadata;
    const others = ownerReferences.filter(({ uid }) => uid !== owner.metadata.uid);
    const owners = isAdopted ? [...others, controlledBy(owner)] : others;
    const held = isAdopted && adoptionFinalizer ? { finalizers: [...new Set([...finalizers, adoptionFinalizer])] } : {};
    return patch(resource, item, { metadata: { resourceVersion, ownerReferences: owners, ...held } });
  };
  return {
    owned,
    transfers: [...orphans.map((item) => transfer(item, true)), ...strays.map((item) => transfer(item, false))],
  };
}
