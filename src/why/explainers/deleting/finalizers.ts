// A finalizer that holds an object: who should clear it, why they have not, and what removing it would leak.
import { CustomResourceDefinition } from "../../../model/generated/apiextensions-v1.ts";
import { PersistentVolume, PersistentVolumeClaim, Pod } from "../../../model/generated/core-v1.ts";
import { controllerOf, isBeingDeleted, isKind, type KubeObject, referenceTo } from "../../../model/object.ts";
import { claimsOf, isPodFinished } from "../../../model/pod.ts";
import { shell } from "../../../model/shell.ts";
import { CLAIM_PROTECTION, VOLUME_PROTECTION } from "../../../model/storage-protection.ts";
import { kindNameOf } from "../../capture.ts";
import { citeField } from "../../evidence.ts";
import type { Snapshot } from "../../snapshot.ts";
import type { Cause, Fix, Inquiry, Trouble } from "../../trouble.ts";
import { ageMs, msOf, notCaptured, settling, target, topOwnerOf, WILL_NOT_HELP } from "../../wording.ts";
import { explainPublishedWait } from "../published.ts";
import { keeperOf } from "./operators.ts";

const FINALIZING_MS = 30_000;

interface Known {
  readonly pattern: RegExp;
  readonly keeper: string;
  /** What is lost if it is removed. */
  readonly leak: string;
  /** The objects that must go first. Undefined if they were not captured. */
  blockers?(object: KubeObject, snapshot: Snapshot): readonly KubeObject[] | undefined;
  /** The kinds of those, as `kubectl get` takes them. */
  readonly collect?: string;
}

/** What was found, unless finding none proves nothing. */
const proven = <T>(found: T[], isWhole: boolean): T[] | undefined => (found.length > 0 || isWhole ? found : undefined);

const KNOWN: readonly Known[] = [
  {
    pattern: new RegExp(`^${CLAIM_PROTECTION}$`),
    keeper: "which stays while a pod uses the claim",
    leak: "the storage may be deleted under a mounted file system, and its pod may then never end",
    collect: "pods",
    blockers({ metadata: { namespace, name } }, snapshot) {
      const users = snapshot.list(Pod, namespace).filter((pod) => pod.spec.nodeName && claimsOf(pod).includes(name));
      return proven(users, snapshot.hasAll(Pod, namespace));
    },
  },
  {
    pattern: new RegExp(`^${VOLUME_PROTECTION}$`),
    keeper: "which stays while a claim is bound to the volume",
    leak: "the claim loses its volume, and the disk behind it is never deleted",
    collect: "persistentvolumeclaims",
    blockers(volume, snapshot) {
      const { namespace, name = "" } = (isKind(volume, PersistentVolume) && volume.spec.claimRef) || {};
      const claim = snapshot.get(PersistentVolumeClaim, { namespace, name });
      const bound = claim?.spec.volumeName === volume.metadata.name ? [claim] : [];
      return proven(bound, snapshot.hasAll(PersistentVolumeClaim, namespace));
    },
  },
  {
    pattern: /^foregroundDeletion$/,
    keeper: "which stays until what it owns is gone",
    leak: "it goes before what it owns",
    collect: "all",
    blockers({ metadata: { namespace, uid } }, snapshot) {
      const owned = snapshot
        .everything(namespace)
        .filter(({ metadata }) =>
          metadata.ownerReferences?.some((owner) => owner.uid === uid && owner.blockOwnerDeletion),
        );
      return proven(owned, snapshot.hasAll(Pod, namespace));
    },
  },
  {
    pattern: /^customresourcecleanup\./,
    keeper: "which stays until the objects of its kind are gone",
    leak: "those objects stay in the store, out of reach, and come back with the definition",
    collect: "KIND",
    blockers(definition, snapshot) {
      if (!isKind(definition, CustomResourceDefinition)) return [];
      const kind = { group: definition.spec.group, kind: definition.spec.names.kind };
      return proven([...snapshot.list(kind)], snapshot.hasAll(kind));
    },
  },
  { pattern: /^orphan$/, keeper: "which the garbage collector clears", leak: "what it owns is deleted, not kept" },
  {
    pattern: /^batch\.kubernetes\.io\/job-tracking$/,
    keeper: "which the Job controller clears once it has counted the pod",
    leak: "a Job that still exists may miscount its pods",
  },
];

const LEAKS: readonly (readonly [RegExp, string])[] = [
  [/^external-attacher\//, "the disk stays attached to its node, where no other can get it"],
  [/^external-provisioner\.|pv-controller$/, "the disk behind it is never deleted"],
  [/load-balancer-cleanup$/, "the load balancer and its address are never released"],
  [/snapshot/, "the snapshot stays in the storage system"],
];

function removal(object: KubeObject, finalizer: string, caution: string): Fix {
  const path = `/metadata/finalizers/${object.metadata.finalizers?.indexOf(finalizer)}`;
  const patch = [
    { op: "test", path, value: finalizer },
    { op: "remove", path },
  ];
  const command = shell`kubectl patch ${target(referenceTo(object))} --type=json -p ${JSON.stringify(patch)}`;
  return { summary: "As a last resort, remove the finalizer", command, risk: "high", caution };
}

export function explainFinalizers(object: KubeObject, inquiry: Inquiry): Trouble | undefined {
  const { finalizers = [], deletionTimestamp } = object.metadata;
  if (finalizers.length === 0) return undefined;
  // The others usually wait for Kubernetes' own.
  const known = KNOWN.flatMap((each) =>
    finalizers.filter((name) => each.pattern.test(name)).map((name) => explainKnown(object, name, each, inquiry)),
  );
  const blocked = known.find((trouble) => trouble.reason === "DeletionBlocked");
  if (blocked) return blocked;
  if (ageMs(deletionTimestamp, inquiry.snapshot) < FINALIZING_MS)
    return settling(object, "Deleting", "is being deleted");
  const foreign = finalizers.find((name) => !KNOWN.some(({ pattern }) => pattern.test(name)));
  return foreign ? explainForeign(object, foreign, inquiry) : known[0];
}

function held(object: KubeObject, finalizer: string, keeper: string): Omit<Cause, "waiting"> {
  return {
    about: referenceTo(object),
    reason: "FinalizerPending",
    says: `is being deleted, and is held by the finalizer ${finalizer}${keeper && `, ${keeper}`}`,
    evidence: [citeField(object, "metadata.finalizers", object.metadata.finalizers)],
    sinceMs: msOf(object.metadata.deletionTimestamp),
  };
}

function explainForeign(object: KubeObject, finalizer: string, inquiry: Inquiry): Trouble {
  const leak =
    LEAKS.find(([pattern]) => pattern.test(finalizer))?.[1] ??
    "whatever its controller made for it, in the cluster or outside, is left behind";
  const own = finalizer.includes("underway.dev") ? explainPublishedWait(object, inquiry.snapshot) : undefined;
  const { name, trouble } = own ? { name: undefined, trouble: own } : keeperOf(object, finalizer, inquiry);
  const link = held(object, finalizer, name ? `which, going by its name, ${name} should clear` : "");
  return { ...link, fixes: [removal(object, finalizer, leak)], because: [trouble] };
}

function explainKnown(object: KubeObject, finalizer: string, known: Known, inquiry: Inquiry): Trouble {
  const { snapshot } = inquiry;
  const link = held(object, finalizer, known.keeper);
  const blockers = known.blockers ? known.blockers(object, snapshot) : [];
  if (!blockers) {
    const what = notCaptured(
      link.about,
      "waits for objects that were not captured",
      known.collect ?? "",
      link.about.namespace,
    );
    return { ...link, because: [what] };
  }
  if (blockers.length > 0)
    return { ...link, reason: "DeletionBlocked", because: blockers.map((each) => explainBlocker(each, inquiry)) };
  const owner = controllerOf(object);
  const isOwnerGone = owner && snapshot.presenceOf(kindNameOf(owner), { ...link.about, name: owner.name }) === "absent";
  const nudge = shell`kubectl annotate ${target(link.about)} --overwrite underway.dev/nudged=true`;
  const cause: Cause = {
    about: link.about,
    reason: "FinalizerOverlooked",
    says: `has nothing left to wait for${isOwnerGone ? `, as its ${owner.kind} is gone` : ""}: the controller manager has overlooked it, or is not running`,
    evidence: isOwnerGone ? [{ type: "absence", object: { ...link.about, ...owner } }] : [],
    waiting: WILL_NOT_HELP,
    fixes: [
      { summary: "Change it, so that the controller looks again", command: nudge, risk: "none" },
      {
        summary: "See whether the controller manager renews its lease",
        command: "kubectl get leases -n kube-system -o yaml",
        risk: "none",
      },
      removal(object, finalizer, known.leak),
    ],
    shared: finalizer,
  };
  return { ...link, because: [cause] };
}

function explainBlocker(blocker: KubeObject, { snapshot, troubleOf }: Inquiry): Trouble {
  if (isBeingDeleted(blocker)) return troubleOf(blocker) ?? settling(blocker, "Deleting", "is being deleted");
  if (!isKind(blocker, Pod) && !isKind(blocker, PersistentVolumeClaim))
    return settling(blocker, "Deleting", "is about to be deleted");
  const isFinished = isKind(blocker, Pod) && isPodFinished(blocker);
  const doomed = isFinished ? referenceTo(blocker) : topOwnerOf(blocker, snapshot);
  const owner = controllerOf(blocker);
  const ownerNow = owner && snapshot.follow({ ...owner, namespace: blocker.metadata.namespace });
  if (ownerNow && isBeingDeleted(ownerNow)) return settling(blocker, "Deleting", "is about to be deleted");
  return {
    about: referenceTo(blocker),
    reason: "StillInUse",
    says: `${isFinished ? "has finished, but still counts as a user" : "still uses it"}, and is not being deleted`,
    evidence: [citeField(blocker, "metadata.deletionTimestamp", undefined)],
    waiting: WILL_NOT_HELP,
    fixes: [
      {
        summary: "Copy any data that you need, then delete what uses it",
        command: shell`kubectl delete ${target(doomed)}`,
        risk: "high",
        caution: "the deletion then goes through, and may take the data with it",
      },
    ],
  };
}
