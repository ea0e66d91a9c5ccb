// Who should clear a finalizer that is not Kubernetes' own. Nothing in the API says, so names are the only clue.
import { Deployment, StatefulSet } from "../../../model/generated/apps-v1.ts";
import { Event, Namespace, Pod } from "../../../model/generated/core-v1.ts";
import { isBeingDeleted, type KubeObject, type ObjectKey, type Reference, referenceTo } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import { kindNameOf } from "../../capture.ts";
import { citeEvent, citeField } from "../../evidence.ts";
import type { Snapshot } from "../../snapshot.ts";
import type { Cause, Fix, Inquiry, Trouble } from "../../trouble.ts";
import { inNamespace, target, WILL_NOT_HELP } from "../../wording.ts";
import { explainMissing } from "../missing.ts";

const COMMON_WORDS =
  /^(.{0,3}|finali[sz]ers?|kubernetes|openshift|example|cleanup|clean|protect(ion)?|delet(e|ion)|apps|core|operator|controller|manager|resources?)$/;
const ROLES = /operator|controller|manager|provisioner|attacher/;

const REINSTALL: Fix = {
  summary: "Install its controller again, in a namespace that is not being deleted, and let it finish",
  command: "kubectl apply -f OPERATOR_MANIFEST",
  risk: "none",
};

/** How well a workload's name suits the object and its finalizer. 0: not at all. */
function likenessTo(object: KubeObject, finalizer: string): (key: ObjectKey) => number {
  const { group, kind } = kindNameOf(object);
  const isCustom = group.includes(".") && !group.endsWith(".k8s.io");
  const words = new Set(
    [finalizer, ...(isCustom ? [group, kind] : [])]
      .flatMap((text) => text.toLowerCase().split(/[^a-z0-9]+/))
      .filter((word) => !COMMON_WORDS.test(word))
      .map((word) => word.replace(/s$/, "")),
  );
  return ({ namespace = "", name }) =>
    ROLES.test(name) ? [...words].filter((word) => name.includes(word) || namespace.includes(word)).length : 0;
}

export interface Keeper {
  /** Absent if nothing here looks like it. */
  readonly name?: string;
  readonly trouble: Trouble;
}

export function keeperOf(object: KubeObject, finalizer: string, inquiry: Inquiry): Keeper {
  const { snapshot } = inquiry;
  const likeness = likenessTo(object, finalizer);
  const best = <T>(items: readonly T[], key: (item: T) => ObjectKey): T | undefined =>
    items.filter((item) => likeness(key(item)) > 0).toSorted((a, b) => likeness(key(b)) - likeness(key(a)))[0];
  const workload = best([...snapshot.list(Deployment), ...snapshot.list(StatefulSet)], ({ metadata }) => metadata);
  if (workload) return { name: workload.metadata.name, trouble: explainIdleness(workload, object, inquiry) };
  const gone = best(goneWorkloadsOf(snapshot), (reference) => reference);
  if (gone) return { name: gone.name, trouble: explainGone(gone, inquiry) };
  return { trouble: explainUnattended(object, finalizer, snapshot) };
}

function goneWorkloadsOf(snapshot: Snapshot): Reference[] {
  const recorded = snapshot.capture.deletions
    .map(({ object }) => object)
    .filter(({ kind }) => kind === "Deployment" || kind === "StatefulSet");
  const stopped = snapshot
    .list(Event)
    .filter(({ reason }) => reason === "Killing")
    .map(({ involvedObject: { namespace, name = "" } }) => ({ apiVersion: "v1", kind: "Pod", namespace, name }))
    .filter((pod) => snapshot.presenceOf(Pod, pod) === "absent");
  return [...recorded.toReversed(), ...stopped];
}

function explainGone(about: Reference, inquiry: Inquiry): Cause {
  const { says, evidence } = explainMissing(about, inquiry);
  return { about, reason: "OperatorGone", says, evidence, waiting: WILL_NOT_HELP, fixes: [REINSTALL] };
}

function complaintsAbout(object: KubeObject, snapshot: Snapshot): Cause["evidence"] {
  const warnings = snapshot.eventsAbout(referenceTo(object)).filter(({ type }) => type === "Warning");
  return warnings.slice(-1).map(citeEvent);
}

function explainIdleness(workload: Deployment | StatefulSet, held: KubeObject, inquiry: Inquiry): Trouble {
  const about = referenceTo(workload);
  if (workload.spec.replicas === 0) {
    const command = shell`kubectl scale ${target(about)} --replicas=1`;
    return {
      about,
      reason: "OperatorStopped",
      says: "is scaled to zero",
      evidence: [citeField(workload, "spec.replicas", 0)],
      waiting: WILL_NOT_HELP,
      fixes: [{ summary: "Start it", command, risk: "low", caution: "it resumes all of its other work too" }],
    };
  }
  const command = shell`kubectl logs ${target(about)} --all-containers --tail=200`;
  return (
    inquiry.troubleOf(workload) ?? {
      about,
      reason: "OperatorNotFinishing",
      says: "is running, and has not finished",
      evidence: complaintsAbout(held, inquiry.snapshot),
      waiting: { helps: "perhaps", note: "It may be at work, or failing." },
      fixes: [{ summary: "Read in its log what stops it", command, risk: "none" }],
    }
  );
}

function explainUnattended(object: KubeObject, finalizer: string, snapshot: Snapshot): Trouble {
  const about = referenceTo(object);
  const managers = shell`kubectl get ${inNamespace(about)} ${about.kind.toLowerCase()} ${about.name} -o yaml --show-managed-fields`;
  const link = { about, evidence: complaintsAbout(object, snapshot), shared: finalizer };
  const look: Fix = {
    summary: "See which program added the finalizer, and start that",
    command: managers,
    risk: "none",
  };
  if (!snapshot.hasAll(Deployment)) {
    const says = "has a controller that was not captured, if it has one";
    const collect = ["kubectl get deployments,statefulsets,pods -A -o yaml"];
    return { ...link, reason: "NotCaptured", says, collect, fixes: [look] };
  }
  const home = about.namespace === undefined ? undefined : snapshot.get(Namespace, { name: about.namespace });
  const guess = home && isBeingDeleted(home) ? ". One that ran in this namespace was deleted with it" : "";
  const says = `seems to have no controller left: no workload has a name that suits the finalizer${guess}`;
  const waiting = {
    helps: "no",
    note: "Unless its controller has another name, or runs outside the cluster.",
  } as const;
  return { ...link, reason: "FinalizerUnattended", says, waiting, fixes: [look, REINSTALL] };
}
