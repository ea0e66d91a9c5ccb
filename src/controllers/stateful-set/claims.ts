// A member's claims. The retention policy is written into their owner references, and the garbage collector keeps it.
import type { StatefulSet } from "../../model/generated/apps-v1.ts";
import { PersistentVolumeClaim, Pod } from "../../model/generated/core-v1.ts";
import type { OwnerReference } from "../../model/generated/meta-v1.ts";
import { equal } from "../../model/json.ts";
import { controlledBy, isBeingDeleted } from "../../model/object.ts";
import { create, patch } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import type { Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { waitUntilGone } from "../deletion-wait.ts";
import { claimKey, isWanted, memberKey, ordinalOf } from "./members.ts";

function existingClaims(set: StatefulSet, ordinal: number, world: World): PersistentVolumeClaim[] {
  const templates = set.spec.volumeClaimTemplates ?? [];
  return templates.flatMap((template) => world.get(PersistentVolumeClaim, claimKey(set, template, ordinal)) ?? []);
}

/** What a member's claims are to be deleted with. */
function ownersByPolicy(set: StatefulSet, pod?: Pod): OwnerReference[] {
  const { whenDeleted, whenScaled } = set.spec.persistentVolumeClaimRetentionPolicy ?? {};
  if (whenScaled === "Delete" && pod && !isWanted(pod, set)) return [controlledBy(pod)];
  return whenDeleted === "Delete" ? [controlledBy(set)] : [];
}

export function createMissingClaims(set: StatefulSet, ordinal: number, world: World): Action[] {
  return (set.spec.volumeClaimTemplates ?? []).flatMap((template) => {
    const key = claimKey(set, template, ordinal);
    if (world.get(PersistentVolumeClaim, key)) return [];
    const { annotations, finalizers } = template.metadata;
    const labels = { ...template.metadata.labels, ...set.spec.selector?.matchLabels };
    const metadata = { ...key, labels, annotations, finalizers, ownerReferences: ownersByPolicy(set) };
    const message = `Created claim ${key.name} for pod ${memberKey(set, ordinal).name}`;
    return create(PersistentVolumeClaim, { metadata, spec: template.spec }, () => ({
      type: "Normal",
      reason: "SuccessfulCreate",
      message,
    }));
  });
}

/** A new pod must not start on a claim that is going, or that is about to go with the pod's predecessor. */
export function waitForDoomedClaims(set: StatefulSet, ordinal: number, world: World): Wait | undefined {
  const { name } = memberKey(set, ordinal);
  const isPredecessor = (owner: OwnerReference): boolean => owner.kind === Pod.kind && owner.name === name;
  const doomed = existingClaims(set, ordinal, world).filter(
    (claim) => isBeingDeleted(claim) || claim.metadata.ownerReferences?.some(isPredecessor),
  );
  const wait = waitUntilGone(doomed.map((object) => ({ resource: PersistentVolumeClaim, object })));
  return wait && { ...wait, message: `Pod ${name} needs a new claim, and ${wait.message}` };
}

/** A claim that something else controls is left to that. */
export function applyRetention(set: StatefulSet, pod: Pod, world: World): Action[] {
  const isOurs = ({ uid }: OwnerReference): boolean => uid === set.metadata.uid || uid === pod.metadata.uid;
  return existingClaims(set, ordinalOf(pod), world).flatMap((claim) => {
    const { resourceVersion, ownerReferences = [] } = claim.metadata;
    const others = ownerReferences.filter((owner) => !isOurs(owner));
    const ours = others.some(({ controller }) => controller) ? [] : ownersByPolicy(set, pod);
    if (equal(ours, ownerReferences.filter(isOurs))) return [];
    return patch(PersistentVolumeClaim, claim, {
      metadata: { resourceVersion, ownerReferences: [...others, ...ours] },
    });
  });
}
