// A pod that is on its node, and waits there for a persistent volume.
import { timestamp } from "../../../model/clock.ts";
import { Node, PersistentVolume, PersistentVolumeClaim, Pod } from "../../../model/generated/core-v1.ts";
import { VolumeAttachment } from "../../../model/generated/storage-v1.ts";
import { controllerOf, isBeingDeleted, referenceTo } from "../../../model/object.ts";
import { claimsOf, isPodActive, isPodFinished } from "../../../model/pod.ts";
import { shell } from "../../../model/shell.ts";
import { attachmentsByVolume } from "../../../model/storage.ts";
import { citeEvent, citeField } from "../../evidence.ts";
import type { Snapshot } from "../../snapshot.ts";
import type { Cause, Evidence, Explainer, Inquiry, Trouble } from "../../trouble.ts";
import { msOf, settling, target, topOwnerOf, WILL_NOT_HELP } from "../../wording.ts";
import { explainSilence, fenceFixes, isUnderways, nodeLogsCommand } from "../nodes/silence.ts";
import { hasStarted } from "../pods/members.ts";
import { explainNoClaim } from "./claims.ts";

/** Upstream detaches a volume from an unhealthy node this long after its last pod there is gone or has ended. */
const FORCED_DETACH_MS = 360_000;

export const podVolumesExplainer: Explainer<Pod> = {
  kind: Pod,
  explain(pod, inquiry) {
    if (!pod.spec.nodeName || !isPodActive(pod) || hasStarted(pod)) return undefined;
    const because = claimsOf(pod).flatMap((name) => explainClaimed(pod, name, inquiry) ?? []);
    if (because.length === 0) return undefined;
    return {
      about: referenceTo(pod),
      reason: "VolumeUnavailable",
      says: `cannot start on ${pod.spec.nodeName} without its volume`,
      evidence: [citeField(pod, "spec.volumes[*].persistentVolumeClaim", claimsOf(pod).join(", "))],
      sinceMs: msOf(pod.metadata.creationTimestamp),
      because,
    };
  },
};

function explainClaimed(pod: Pod, name: string, inquiry: Inquiry): Trouble | undefined {
  const { snapshot, troubleOf } = inquiry;
  const about = { apiVersion: "v1", kind: "PersistentVolumeClaim", namespace: pod.metadata.namespace, name };
  const claim = snapshot.get(PersistentVolumeClaim, about);
  const complaints = snapshot
    .eventsAbout(referenceTo(pod))
    .filter(({ reason }) => reason === "FailedAttachVolume" || reason === "FailedMount");
  if (!claim)
    return complaints.length > 0 || snapshot.hasAll(PersistentVolumeClaim, about.namespace)
      ? explainNoClaim(about, inquiry)
      : undefined;
  if (claim.status?.phase !== "Bound") return troubleOf(claim);
  const { volumeName = "" } = claim.spec;
  const concerning = complaints.filter(({ message }) => message?.includes(`"${volumeName}"`));
  const attachments = snapshot.lookup(VolumeAttachment, attachmentsByVolume, volumeName);
  const own = attachments.find(({ spec }) => spec.nodeName === pod.spec.nodeName);
  const conflict = concerning.findLast(({ message }) => message?.includes("Multi-Attach"));
  const isShareable = claim.status.accessModes?.some((mode) => mode.endsWith("Many"));
  const other = own || isShareable ? undefined : attachments[0];
  if (other)
    return explainHeld(
      pod,
      claim,
      other.spec.nodeName,
      citeField(other, "spec.nodeName", other.spec.nodeName),
      inquiry,
    );
  const user = conflict && !own && usersOf(claim, snapshot).find(({ spec }) => spec.nodeName !== pod.spec.nodeName);
  if (user) return explainHeld(pod, claim, user.spec.nodeName ?? "", citeEvent(conflict), inquiry);
  const attaching = own && troubleOf(own);
  const failure = concerning.findLast((event) => event !== conflict);
  if (attaching || !failure) return attaching;
  const nodeName = pod.spec.nodeName ?? "";
  const driver = /driver name (\S+) not found/.exec(failure.message ?? "")?.[1];
  const command = driver
    ? shell`kubectl get csinode ${nodeName} -o yaml`
    : shell`kubectl describe persistentvolume ${volumeName}`;
  return {
    about: { apiVersion: "v1", kind: PersistentVolume.kind, name: volumeName },
    reason: driver ? "DriverNotOnNode" : "MountFails",
    says: driver ? `needs the driver ${driver}, which does not run on ${nodeName}` : `cannot be mounted on ${nodeName}`,
    evidence: [citeEvent(failure)],
    waiting: { helps: "perhaps", note: "The node keeps trying, which helps only once that is mended." },
    fixes: [
      {
        summary: driver
          ? "See which drivers the node has, and start that one there"
          : "Compare the volume with the message",
        command,
        risk: "none",
      },
    ],
    shared: driver,
  };
}

function usersOf({ metadata: { namespace, name } }: PersistentVolumeClaim, snapshot: Snapshot): Pod[] {
  return snapshot
    .list(Pod, namespace)
    .filter((pod) => pod.spec.nodeName && claimsOf(pod).includes(name) && (!isPodFinished(pod) || isBeingDeleted(pod)));
}

function explainHeld(
  pod: Pod,
  claim: PersistentVolumeClaim,
  nodeName: string,
  proof: Evidence,
  inquiry: Inquiry,
): Trouble {
  const { snapshot, troubleOf } = inquiry;
  const holder = usersOf(claim, snapshot).find(({ spec }) => spec.nodeName === nodeName);
  const node = snapshot.get(Node, { name: nodeName });
  const silence = explainSilence(node, snapshot);
  const link = {
    about: referenceTo(claim),
    reason: "MultiAttach",
    says: `can be attached to one node at a time, and ${nodeName} holds it`,
    evidence: [proof],
  };
  if (holder) {
    const isLeaving = isBeingDeleted(holder) || silence;
    const next = (isLeaving && troubleOf(holder)) || explainHolder(pod, holder, snapshot);
    return { ...link, says: `${link.says} for as long as pod ${holder.metadata.name} exists`, because: [next] };
  }
  if (!node || !silence) {
    const note = "It is detached once that node has unmounted it.";
    const fixes = [
      {
        summary: "Read that node's log for a failed unmount",
        command: nodeLogsCommand(nodeName, node),
        risk: "none",
      } as const,
    ];
    const isNew = snapshot.nowMs - (msOf(pod.metadata.creationTimestamp) ?? 0) < 60_000;
    if (isNew) return settling(claim, "Detaching", `is being detached from ${nodeName}`);
    return { ...link, says: `${link.says}, although no pod there uses it`, waiting: { helps: "perhaps", note }, fixes };
  }
  const dueMs = (msOf(pod.metadata.creationTimestamp) ?? 0) + FORCED_DETACH_MS;
  const until =
    isUnderways(node) || dueMs < snapshot.nowMs
      ? "until it confirms the unmount or is fenced"
      : `until the forced detach, at about ${timestamp(dueMs)}`;
  return { ...link, says: `${link.says} ${until}`, fixes: fenceFixes(node), because: [silence] };
}

function explainHolder(pod: Pod, holder: Pod, snapshot: Snapshot): Cause {
  const about = referenceTo(holder);
  const owner = topOwnerOf(pod, snapshot);
  const link = { about, evidence: [citeField(holder, "spec.nodeName", holder.spec.nodeName)], waiting: WILL_NOT_HELP };
  const isRollout =
    owner.kind.startsWith("Deployment") &&
    topOwnerOf(holder, snapshot).uid === owner.uid &&
    controllerOf(holder)?.uid !== controllerOf(pod)?.uid;
  if (!isRollout) {
    const summary = "Give each pod a claim of its own, or keep them on one node, or use a ReadWriteMany volume";
    const fixes = [
      {
        summary,
        command: shell`kubectl edit ${target(owner)}`,
        risk: "low",
        caution: "its pods are replaced",
      } as const,
    ];
    return { ...link, reason: "VolumeInUseElsewhere", says: "runs there, and nothing is about to stop it", fixes };
  }
  const strategy =
    owner.kind === "Deployment" ? { type: "Recreate", rollingUpdate: null } : { type: "Recreate", rollingParams: null };
  return {
    ...link,
    reason: "RolloutDeadlock",
    says: `is kept by the rolling update until ${pod.metadata.name} is Ready, so each waits for the other`,
    fixes: [
      {
        summary: "Stop the old pod before the new one starts",
        command: shell`kubectl patch ${target(owner)} -p ${JSON.stringify({ spec: { strategy } })}`,
        risk: "low",
        caution: "every rollout then has a moment with no pod",
      },
    ],
  };
}
