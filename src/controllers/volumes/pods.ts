// What pods need made for them: claims for their ephemeral volumes, and attachments of their volumes to their nodes.
import { findCondition } from "../../model/conditions.ts";
import { Node, PersistentVolume, PersistentVolumeClaim, Pod } from "../../model/generated/core-v1.ts";
import { VolumeAttachment } from "../../model/generated/storage-v1.ts";
import { controlledBy, isBeingDeleted, keyOf } from "../../model/object.ts";
import { claimsOf, isPodActive } from "../../model/pod.ts";
import {
  attachmentNameOf,
  CLAIM_WAITING,
  claimNameOf,
  isAttachedTo,
  isClaimBound,
  isReservedFor,
  uniqueNameOf,
  VOLUME_WAITING,
} from "../../model/storage.ts";
import { create, event } from "../../reconcile/actions.ts";
import type { Action, Controller, Decision } from "../../reconcile/controller.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import type { Driver } from "../../storage/driver.ts";
import { isShareable, needsAttaching } from "../../storage/volume.ts";
import { type Attached, DETACH_FINALIZER, holdOf } from "./attachments.ts";
import type { Storage } from "./calls.ts";
import { crossedVolume, rolloutCycle } from "./cycles.ts";
import { attachmentsOf } from "./holders.ts";

export const ephemeralController: Controller<Pod> = {
  name: "ephemeral-volume-controller",
  resource: Pod,
  waitCondition: CLAIM_WAITING,
  selects: ({ spec }) => spec.volumes?.some(({ ephemeral }) => ephemeral) ?? false,
  decide(pod, world) {
    const actions: Action[] = [];
    for (const volume of isPodActive(pod) ? (pod.spec.volumes ?? []) : []) {
      const template = volume.ephemeral?.volumeClaimTemplate;
      const key = { namespace: pod.metadata.namespace, name: claimNameOf(pod, volume) ?? "" };
      if (!template || world.get(PersistentVolumeClaim, key)) continue;
      const { labels, annotations } = template.metadata ?? {};
      const metadata = { ...key, labels, annotations, ownerReferences: [controlledBy(pod)] };
      actions.push(create(PersistentVolumeClaim, { metadata, spec: template.spec }));
    }
    return { actions };
  },
};

/** Pods are taken one at a time, so that two nodes never both find a volume unattached. */
export function podAttachController(storage: Storage): Controller<Pod> {
  return {
    name: "attachdetach-controller",
    resource: Pod,
    waitCondition: VOLUME_WAITING,
    concurrency: 1,
    selects: (pod) => !!pod.spec.nodeName && claimsOf(pod).length > 0,
    decide(pod, world) {
      const decisions = (isPodActive(pod) ? [...new Set(claimsOf(pod))] : []).map((name) => {
        const claim = world.get(PersistentVolumeClaim, { namespace: pod.metadata.namespace, name });
        if (!claim || !isClaimBound(claim)) return {};
        const volume = world.get(PersistentVolume, { name: claim.spec.volumeName ?? "" });
        const driver = storage.drivers.named(volume?.spec.csi?.driver);
        if (!volume || !driver || !isReservedFor(volume, claim) || !needsAttaching(volume, driver)) return {};
        return attachFor(pod, volume, driver, world, storage);
      });
      return {
        actions: decisions.flatMap(({ actions = [] }) => actions),
        wait: decisions.find(({ wait }) => wait)?.wait,
      };
    },
  };
}

function attachFor(pod: Pod, volume: PersistentVolume, driver: Driver, world: World, storage: Storage): Decision<Pod> {
  const { nodeName = "" } = pod.spec;
  const attachments = attachmentsOf(volume, world);
  const own = attachments.find(({ spec }) => spec.nodeName === nodeName);
  // One that has been deleted serves the pod for as long as the Node lists it.
  const isListed = (): boolean => isAttachedTo(world.get(Node, { name: nodeName }), uniqueNameOf(volume));
  if (own?.status?.attached && (!isBeingDeleted(own) || isListed())) return {};
  if (own) return { wait: waitForDriver(own, world, storage) };
  const [other] = isShareable(volume, driver) ? [] : attachments;
  if (!other) {
    const metadata = { name: attachmentNameOf(volume, nodeName), finalizers: [DETACH_FINALIZER] };
    const spec = { attacher: driver.name, nodeName, source: { persistentVolumeName: volume.metadata.name } };
    return { actions: [create(VolumeAttachment, { metadata, spec })] };
  }
  const wait = waitForHolder(pod, { attachment: other, volume, driver }, world, storage);
  const isNews = findCondition(pod.status?.conditions, VOLUME_WAITING)?.message !== wait.message;
  const message = `Multi-Attach error for volume "${volume.metadata.name}" ${wait.message}`;
  const isStuck = ["RolloutDeadlock", "VolumeDeadlock", "VolumeInUseElsewhere"].includes(wait.reason);
  return {
    wait,
    actions: isNews && isStuck ? [event({ type: "Warning", reason: "FailedAttachVolume", message })] : [],
  };
}

function waitForDriver(attachment: VolumeAttachment, world: World, { calls }: Storage): Wait {
  const { metadata, spec } = attachment;
  const [reason, verb] = isBeingDeleted(attachment) ? ["Detaching", "detached from"] : ["Attaching", "attached to"];
  const failure = world.read(calls, metadata.uid)?.failure;
  const problem = failure ? ` The last try failed: ${failure.message}` : "";
  const message = `Volume ${spec.source.persistentVolumeName} is being ${verb} node ${spec.nodeName}.${problem}`;
  return { reason, message, on: [awaiting(VolumeAttachment, metadata)] };
}

function waitForHolder(pod: Pod, attached: Attached, world: World, storage: Storage): Wait {
  const { attachment, volume } = attached;
  const hold = holdOf(attached, world);
  if (hold.state === "free") return waitForDriver(attachment, world, storage);
  if (hold.state === "held") return hold.wait;
  const { namespace, name } = hold.pod.metadata;
  const on = [awaiting(Pod, hold.pod.metadata)];
  const fact = `Volume ${volume.metadata.name} can be on one node only, and pod ${keyOf(hold.pod.metadata)} uses it on node ${attachment.spec.nodeName}.`;
  const cycle = rolloutCycle(pod, hold.pod, world);
  if (cycle) return { reason: "RolloutDeadlock", message: `${fact} ${cycle}`, on };
  const release = `It is released by: kubectl -n ${namespace} delete pod ${name}`;
  const isExclusive = (other: PersistentVolume): boolean => {
    const driver = storage.drivers.named(other.spec.csi?.driver);
    return !!driver && !isShareable(other, driver);
  };
  const crossed = crossedVolume(pod, hold.pod, isExclusive, world);
  if (!crossed) return { reason: "VolumeInUseElsewhere", message: `${fact} ${release}`, on };
  const knot = `That pod in turn needs volume ${crossed.metadata.name}, which this one has, so each waits for the other.`;
  return { reason: "VolumeDeadlock", message: `${fact} ${knot} ${release}`, on };
}
