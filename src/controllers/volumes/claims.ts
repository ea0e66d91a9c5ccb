// A claim's way to its volume: an existing one if one suits, and otherwise a new one.
import { Node, PersistentVolume, PersistentVolumeClaim, Pod } from "../../model/generated/core-v1.ts";
import { StorageClass } from "../../model/generated/storage-v1.ts";
import { isBeingDeleted, keyOf } from "../../model/object.ts";
import {
  BIND_COMPLETED,
  BOUND_BY_CONTROLLER,
  classNameOf,
  DEFAULT_CLASS_MARKS,
  defaultAmong,
  isReachableFrom,
  isReservedFor,
  SELECTED_NODE,
} from "../../model/storage.ts";
import { event, patch, update } from "../../reconcile/actions.ts";
import type { Controller, Decision } from "../../reconcile/controller.ts";
import { awaiting, type Awaited, WAITING } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { type Call, callInProgress, type Storage } from "./calls.ts";
import { withExpansion } from "./expansion.ts";
import { podsUsing } from "./holders.ts";
import { freeVolumes, mismatchOf, requestOf, reserve, reservedVolume } from "./matching.ts";
import { provision } from "./provisioning.ts";

export type ClaimDecision = Decision<PersistentVolumeClaim, Call>;

export function claimController(storage: Storage): Controller<PersistentVolumeClaim, Call> {
  return {
    name: "persistentvolume-controller",
    resource: PersistentVolumeClaim,
    waitCondition: WAITING,
    // The wait of a claim that is being deleted is its protection's.
    selects: (claim) => !isBeingDeleted(claim),
    decide(claim, world) {
      const { volumeName: name } = claim.spec;
      const running = callInProgress(claim, world, storage);
      if (running) return running;
      if (!name) return findVolume(claim, world, storage);
      const volume = world.get(PersistentVolume, { name });
      const wasBound = claim.metadata.annotations?.[BIND_COMPLETED] !== undefined;
      return wasBound ? stayBound(claim, name, volume, world, storage) : takeNamedVolume(claim, name, volume);
    },
  };
}

function waitFor(reason: string, message: string, ...on: Awaited[]): ClaimDecision {
  return { wait: { reason, message, on } };
}

function bind(claim: PersistentVolumeClaim, volume: PersistentVolume): ClaimDecision {
  const { metadata, spec } = claim;
  const chosen = spec.volumeName ? undefined : { [BOUND_BY_CONTROLLER]: "yes" };
  const bound = {
    ...claim,
    metadata: { ...metadata, annotations: { ...metadata.annotations, ...chosen, [BIND_COMPLETED]: "yes" } },
    spec: { ...spec, volumeName: volume.metadata.name },
  };
  return { actions: [volume.spec.claimRef?.uid ? update(PersistentVolumeClaim, bound) : reserve(volume, claim)] };
}

function takeNamedVolume(claim: PersistentVolumeClaim, name: string, volume?: PersistentVolume): ClaimDecision {
  const on = awaiting(PersistentVolume, { name });
  if (!volume) return waitFor("VolumeMissing", `PersistentVolume ${name} does not exist.`, on);
  const { claimRef } = volume.spec;
  if (claimRef && !isReservedFor(volume, claim)) {
    const other = keyOf({ name: "", ...claimRef });
    const owner = other === keyOf(claim.metadata) ? "an earlier claim of this name" : `claim ${other}`;
    return waitFor("VolumeTaken", `PersistentVolume ${name} belongs to ${owner}, as its spec.claimRef says.`, on);
  }
  const mismatch = claimRef ? undefined : mismatchOf(volume, claim);
  if (mismatch) return waitFor("VolumeMismatch", `Cannot bind to requested volume "${name}": ${mismatch}`, on);
  return bind(claim, volume);
}

function stayBound(
  claim: PersistentVolumeClaim,
  name: string,
  volume: PersistentVolume | undefined,
  world: World,
  storage: Storage,
): ClaimDecision {
  if (volume && (!volume.spec.claimRef || isReservedFor(volume, claim))) {
    if (!volume.spec.claimRef?.uid) return { actions: [reserve(volume, claim)] };
    // Whoever sees the claim Bound sees its volume Bound too.
    if (claim.status?.phase !== "Bound" && volume.status?.phase !== "Bound") return {};
    const capacity = claim.status?.phase === "Bound" ? claim.status.capacity : volume.spec.capacity;
    const status = { ...claim.status, phase: "Bound" as const, accessModes: volume.spec.accessModes, capacity };
    return withExpansion({ ...claim, status }, volume, world, storage);
  }
  const reason = volume ? "ClaimMisbound" : "ClaimLost";
  const message = `PersistentVolume ${name} ${volume ? "is now another claim's" : "no longer exists"}, so its data is out of reach.`;
  return {
    ...waitFor(reason, message, awaiting(PersistentVolume, { name })),
    actions: claim.status?.phase === "Lost" ? [] : [event({ type: "Warning", reason, message })],
    status: { ...claim.status, phase: "Lost", accessModes: undefined, capacity: undefined },
  };
}

function findVolume(claim: PersistentVolumeClaim, world: World, storage: Storage): ClaimDecision {
  const reserved = reservedVolume(claim, world);
  if (reserved) return bind(claim, reserved);
  const className = classNameOf(claim);
  const storageClass = className ? world.get(StorageClass, { name: className }) : undefined;
  if (storageClass?.volumeBindingMode === "WaitForFirstConsumer")
    return followConsumer(claim, storageClass, world, storage);
  const [free] = freeVolumes(claim, world);
  if (free) return bind(claim, free);
  if (storageClass) return provision(claim, storageClass, undefined, world, storage);

  const none = `No available PersistentVolume has ${requestOf(claim)} with ${claim.spec.accessModes?.join(" and ")}`;
  if (className) {
    const message = `${none}, and StorageClass ${className} does not exist.`;
    return waitFor("StorageClassMissing", message, awaiting(StorageClass, { name: className }));
  }
  if (className === "") return waitFor("NoMatchingVolume", `${none} and no class, and the claim asks for no class.`);
  const storageClassName = defaultAmong(world.list(StorageClass), DEFAULT_CLASS_MARKS);
  if (!storageClassName)
    return waitFor("NoMatchingVolume", `${none} and no class, and no StorageClass is the default.`);
  return { actions: [patch(PersistentVolumeClaim, claim, { spec: { storageClassName } })] };
}

function followConsumer(
  claim: PersistentVolumeClaim,
  storageClass: StorageClass,
  world: World,
  storage: Storage,
): ClaimDecision {
  const selected = claim.metadata.annotations?.[SELECTED_NODE];
  if (selected) {
    const node = world.get(Node, { name: selected });
    if (node) return provision(claim, storageClass, node, world, storage);
    return { actions: [patch(PersistentVolumeClaim, claim, { metadata: { annotations: { [SELECTED_NODE]: null } } })] };
  }
  const pods = podsUsing(claim.metadata, world);
  // A pod that names its node never meets the scheduler. Upstream leaves its claim pending for good.
  const name = world.profile === "default" ? pods.find(({ spec }) => spec.nodeName)?.spec.nodeName : undefined;
  const node = name ? world.get(Node, { name }) : undefined;
  if (node) {
    const free = freeVolumes(claim, world).find((volume) => isReachableFrom(volume, node));
    return free ? bind(claim, free) : provision(claim, storageClass, node, world, storage);
  }
  const [pod] = pods;
  if (!pod) return waitFor("WaitForFirstConsumer", "waiting for first consumer to be created before binding");
  const message = `waiting for pod ${pod.metadata.name} to be scheduled`;
  return waitFor("WaitForPodScheduled", message, awaiting(Pod, pod.metadata));
}
