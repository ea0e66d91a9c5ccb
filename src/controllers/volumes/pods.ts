// What pods need made for them: claims for their ephemeral volumes, and attachments of their volumes to their nodes.
import { findCondition } from "../../model/conditions.ts";
import { Deployment, ReplicaSet } from "../../model/generated/apps-v1.ts";
import { Node, PersistentVolume, PersistentVolumeClaim, Pod } from "../../model/generated/core-v1.ts";
import { VolumeAttachment } from "../../model/generated/storage-v1.ts";
import { controlledBy, controllerOf, isBeingDeleted, keyOf } from "../../model/object.ts";
import { claimsOf, isPodActive } from "../../model/pod.ts";
import {
  attachmentNameOf,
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
import { attachmentsOf } from "./holders.ts";

export const ephemeralController: Controller<Pod> = {
  name: "ephemeral-volume-controller",
  resource: Pod,
  waitCondition: "ClaimWaiting",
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
  const isStuck = wait.reason === "RolloutDeadlock" || wait.reason === "VolumeInUseElsewhere";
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
  const deployment = sharedRollout(pod, hold.pod, world);
  if (!deployment) {
    const message = `${fact} It is released by: kubectl -n ${namespace} delete pod ${name}`;
    return { reason: "VolumeInUseElsewhere", message, on };
  }
  const message =
    `${fact} The rolling update of Deployment ${deployment} keeps that pod until this one is ready, so each waits for the other. ` +
    `Run: kubectl -n ${namespace} patch deployment ${deployment} -p '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'`;
  return { reason: "RolloutDeadlock", message, on };
}

/** The name of the Deployment that is rolling from one of the pods to the other. */
function sharedRollout(pod: Pod, holder: Pod, world: World): string | undefined {
  const { namespace } = pod.metadata;
  const [own, other] = [pod, holder].map((each) => {
    const owner = controllerOf(each);
    return owner?.kind === ReplicaSet.kind ? world.get(ReplicaSet, { namespace, name: owner.name }) : undefined;
  });
  const owner = own && controllerOf(own);
  if (!owner || !other || own === other || controllerOf(other)?.uid !== owner.uid) return undefined;
  const strategy = world.get(Deployment, { namespace, name: owner.name })?.spec.strategy;
  return strategy?.type === "RollingUpdate" ? owner.name : undefined;
}
