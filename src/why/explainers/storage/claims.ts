// A claim that has no volume.
import { CSIDriver, StorageClass } from "../../../model/generated/storage-v1.ts";
import { PersistentVolume, PersistentVolumeClaim } from "../../../model/generated/core-v1.ts";
import { keyOf, referenceTo } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import { classNameOf, isOwnDriver, isReservedFor, NO_PROVISIONER, SELECTED_NODE } from "../../../model/storage.ts";
import { citeEvent, citeField } from "../../evidence.ts";
import type { Snapshot } from "../../snapshot.ts";
import type { Cause, Explainer, Fix, Inquiry, Trouble } from "../../trouble.ts";
import { ageMs, msOf, notCaptured, settling, target, WILL_NOT_HELP } from "../../wording.ts";
import { explainMissing } from "../missing.ts";
import { explainPublishedWait } from "../published.ts";

const BINDING_MS = 10_000;
const PROVISIONING_MS = 30_000;
const MAKE_VOLUME: Fix = {
  summary: "Create a volume that suits it",
  command: "kubectl apply -f VOLUME_FILE",
  risk: "none",
};

export const claimExplainer: Explainer<PersistentVolumeClaim> = {
  kind: PersistentVolumeClaim,
  explain(claim, { snapshot }) {
    const { phase = "Pending" } = claim.status ?? {};
    if (phase === "Bound") return undefined;
    if (ageMs(claim.metadata.creationTimestamp, snapshot) < BINDING_MS)
      return settling(claim, "Binding", "is being bound");
    const { volumeName } = claim.spec;
    const cause = volumeName ? explainNamedVolume(claim, volumeName, snapshot) : explainClass(claim, snapshot);
    if ("verdict" in cause && cause.verdict === "settling") return cause;
    return {
      about: referenceTo(claim),
      reason: phase === "Lost" ? "ClaimLost" : "ClaimUnbound",
      says: phase === "Lost" ? "has lost its volume" : "has no volume",
      evidence: [
        volumeName
          ? citeField(claim, "spec.volumeName", volumeName)
          : citeField(claim, "spec.storageClassName", classNameOf(claim)),
      ],
      sinceMs: phase === "Lost" ? undefined : msOf(claim.metadata.creationTimestamp),
      because: [cause],
    };
  },
};

function explainNamedVolume(claim: PersistentVolumeClaim, name: string, snapshot: Snapshot): Trouble {
  const about = { apiVersion: "v1", kind: "PersistentVolume", name };
  const volume = snapshot.get(PersistentVolume, about);
  if (!volume) {
    if (!snapshot.hasAll(PersistentVolume) && claim.status?.phase !== "Lost")
      return notCaptured(about, "was not captured", "persistentvolumes");
    const fixes = [{ ...MAKE_VOLUME, summary: "Create it under that name, on the same storage if that still exists" }];
    const evidence = [{ type: "absence", object: about } as const];
    return { about, reason: "VolumeMissing", says: "does not exist", evidence, waiting: WILL_NOT_HELP, fixes };
  }
  if (volume.spec.claimRef && !isReservedFor(volume, claim)) return explainTaken(volume);
  const mismatch = snapshot.eventsAbout(referenceTo(claim)).findLast(({ reason }) => reason === "VolumeMismatch");
  if (!mismatch) return explainPublishedWait(claim, snapshot) ?? settling(claim, "Binding", "is being bound");
  const says = "differs from what the claim asks for";
  return {
    about,
    reason: "VolumeMismatch",
    says,
    evidence: [citeEvent(mismatch)],
    waiting: WILL_NOT_HELP,
    fixes: [MAKE_VOLUME],
  };
}

function explainTaken(volume: PersistentVolume): Cause {
  const about = referenceTo(volume);
  const { namespace, name = "" } = volume.spec.claimRef ?? {};
  const isReleased = volume.status?.phase === "Released";
  const free: Fix = {
    summary: "Make it available again",
    command: shell`kubectl patch ${target(about)} --type=merge -p ${'{"spec":{"claimRef":null}}'}`,
    risk: "high",
    caution: "the next claim gets the earlier one's data",
  };
  return {
    about,
    reason: isReleased ? "VolumeReleased" : "VolumeTaken",
    says: isReleased
      ? "is kept for a claim that was deleted, and is never bound again by itself"
      : "belongs to another claim",
    evidence: [citeField(volume, "spec.claimRef", keyOf({ namespace, name }))],
    waiting: WILL_NOT_HELP,
    fixes: isReleased ? [MAKE_VOLUME, free] : [MAKE_VOLUME],
  };
}

function explainClass(claim: PersistentVolumeClaim, snapshot: Snapshot): Trouble {
  const name = classNameOf(claim);
  if (!name) return explainNoVolume(claim, snapshot);
  const about = { apiVersion: "storage.k8s.io/v1", kind: "StorageClass", name };
  const storageClass = snapshot.get(StorageClass, about);
  const events = snapshot.eventsAbout(referenceTo(claim));
  const failure = events.findLast(({ reason }) => reason === "ProvisioningFailed");
  if (!storageClass) {
    const isAbsent = snapshot.hasAll(StorageClass);
    if (!isAbsent && events.at(-1)?.reason === "WaitForFirstConsumer") return awaitingConsumer(claim);
    if (!isAbsent && !failure?.message?.includes("not found"))
      return notCaptured(about, "was not captured", "storageclasses");
    const summary = "Create the class, or create the claim anew with one that exists";
    return {
      about,
      reason: "StorageClassMissing",
      says: "does not exist",
      evidence: failure && !isAbsent ? [citeEvent(failure)] : [{ type: "absence", object: about }],
      waiting: WILL_NOT_HELP,
      fixes: [{ summary, command: "kubectl get storageclasses", risk: "none" }],
    };
  }
  if (
    storageClass.volumeBindingMode === "WaitForFirstConsumer" &&
    !claim.metadata.annotations?.[SELECTED_NODE] &&
    !failure
  )
    return awaitingConsumer(claim);
  if (storageClass.provisioner === NO_PROVISIONER) return explainNoVolume(claim, snapshot);
  const { provisioner } = storageClass;
  const link = { about, evidence: [citeField(storageClass, "provisioner", provisioner)] };
  if (failure) {
    const summary = "Mend what the message names. A class cannot be edited, so make it anew";
    return {
      ...link,
      reason: "ProvisioningFails",
      says: `has its provisioner ${provisioner} fail`,
      evidence: [citeEvent(failure)],
      waiting: { helps: "perhaps", note: "The provisioner keeps trying." },
      fixes: [{ summary, command: shell`kubectl get ${target(about)} -o yaml`, risk: "none" }],
    };
  }
  const isAtWork = isOwnDriver(provisioner) || events.some(({ reason }) => reason === "Provisioning");
  if (isAtWork || ageMs(claim.metadata.creationTimestamp, snapshot) < PROVISIONING_MS)
    return (
      explainPublishedWait(claim, snapshot) ?? settling(claim, "Provisioning", `is being provisioned by ${provisioner}`)
    );
  const isUnknown = snapshot.presenceOf(CSIDriver, { name: provisioner }) === "absent";
  return {
    ...link,
    reason: "ProvisionerSilent",
    says: `names the provisioner ${provisioner}, which has not taken up the claim${isUnknown ? " and is no registered driver" : ""}`,
    waiting: WILL_NOT_HELP,
    fixes: [
      {
        summary: "Look for its controller, and install or start it",
        command: "kubectl get csidrivers,deployments -A",
        risk: "none",
      },
    ],
    shared: provisioner,
  };
}

function awaitingConsumer(claim: PersistentVolumeClaim): Cause {
  return settling(claim, "WaitForFirstConsumer", "gets its volume when a pod that uses it is scheduled");
}

function explainNoVolume(claim: PersistentVolumeClaim, snapshot: Snapshot): Trouble {
  const about = referenceTo(claim);
  const name = classNameOf(claim);
  const wanted = `${claim.spec.resources?.requests?.["storage"]}, ${claim.spec.accessModes?.join(" and ")}`;
  const released = snapshot
    .list(PersistentVolume)
    .find(
      ({ spec: { claimRef } }) =>
        claimRef?.namespace === about.namespace && claimRef?.name === about.name && claimRef.uid !== about.uid,
    );
  if (released?.status?.phase === "Released") return explainTaken(released);
  const makeDefault: Fix = {
    summary: "Make a class the default, which then applies to this claim too",
    command: "kubectl annotate storageclass CLASS storageclass.kubernetes.io/is-default-class=true",
    risk: "low",
    caution: "every claim without a class gets it",
  };
  const lack = name === undefined ? "names no class, on a cluster with no default" : "has no class that makes volumes";
  const events = snapshot.eventsAbout(about).filter(({ reason }) => reason === "FailedBinding");
  return {
    about,
    reason: name === undefined ? "NoDefaultClass" : "NoVolumeMatches",
    says: `${lack}, and no free volume offers ${wanted}`,
    evidence: events.slice(-1).map(citeEvent),
    waiting: WILL_NOT_HELP,
    fixes: name === undefined ? [MAKE_VOLUME, makeDefault] : [MAKE_VOLUME],
    shared: name ?? "",
  };
}

export function explainNoClaim(about: Cause["about"], inquiry: Inquiry): Trouble {
  const history = explainMissing(about, inquiry);
  if (history.reason !== "NoTrace") return history;
  const fixes = [{ summary: "Create the claim", command: "kubectl apply -f CLAIM_FILE", risk: "none" } as const];
  return {
    about,
    reason: "ClaimMissing",
    says: "does not exist",
    evidence: history.evidence,
    waiting: WILL_NOT_HELP,
    fixes,
  };
}
