// Volumes that cannot be reclaimed, and attachments whose driver fails.
import { PersistentVolume } from "../../../model/generated/core-v1.ts";
import { VolumeAttachment } from "../../../model/generated/storage-v1.ts";
import { isBeingDeleted, referenceTo } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import { isOwnDriver } from "../../../model/storage.ts";
import { citeEvent, citeField } from "../../evidence.ts";
import type { Explainer } from "../../trouble.ts";
import { ageMs, msOf, target, WILL_NOT_HELP } from "../../wording.ts";

const ATTACHING_MS = 60_000;

export const volumeExplainer: Explainer<PersistentVolume> = {
  kind: PersistentVolume,
  explain(volume, { snapshot }) {
    const about = referenceTo(volume);
    const { phase, message } = volume.status ?? {};
    const isDoomed = phase === "Released" && volume.spec.persistentVolumeReclaimPolicy === "Delete";
    const failure = isDoomed
      ? snapshot.eventsAbout(about).findLast(({ reason }) => reason === "VolumeFailedDelete")
      : undefined;
    if (phase !== "Failed" && !failure) return undefined;
    const keep = shell`kubectl patch ${target(about)} -p ${'{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'}`;
    return {
      about,
      reason: "ReclaimFails",
      says: "has lost its claim, and its storage cannot be deleted",
      evidence: [failure ? citeEvent(failure) : citeField(volume, "status.message", message)],
      waiting: failure ? { helps: "perhaps", note: "The driver keeps trying." } : WILL_NOT_HELP,
      fixes: [
        {
          summary: "Keep the storage, and delete it by hand",
          command: keep,
          risk: "low",
          caution: "it stays until you do",
        },
      ],
    };
  },
};

export const attachmentExplainer: Explainer<VolumeAttachment> = {
  kind: VolumeAttachment,
  explain(attachment, { snapshot }) {
    const { spec, status, metadata } = attachment;
    const field = isBeingDeleted(attachment) ? "detachError" : "attachError";
    const error = status?.[field];
    const isOverdue =
      !status?.attached && !isBeingDeleted(attachment) && ageMs(metadata.creationTimestamp, snapshot) > ATTACHING_MS;
    if (!error && (!isOverdue || isOwnDriver(spec.attacher))) return undefined;
    const step = field === "detachError" ? `detach it from` : `attach it to`;
    const summary = `Find the controller of ${spec.attacher}, and read its attacher's log`;
    return {
      about: referenceTo(attachment),
      reason: error ? (field === "detachError" ? "DetachFails" : "AttachFails") : "AttacherSilent",
      says: `is for volume ${spec.source.persistentVolumeName}, and ${spec.attacher} ${error ? "fails" : "has not tried"} to ${step} ${spec.nodeName}`,
      evidence: [
        error
          ? citeField(attachment, `status.${field}`, error.message)
          : citeField(attachment, "status.attached", false),
      ],
      sinceMs: msOf(metadata.deletionTimestamp ?? metadata.creationTimestamp),
      waiting: error ? { helps: "perhaps", note: "The driver keeps trying." } : WILL_NOT_HELP,
      fixes: [{ summary, command: "kubectl get pods -A", risk: "none" }],
      shared: error ? undefined : spec.attacher,
    };
  },
};
