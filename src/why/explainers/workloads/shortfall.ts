// What all workloads share: fewer ready pods than are wanted, because of those pods or because none can be made.
import { type AnyCondition, findCondition } from "../../../model/conditions.ts";
import { Pod, type PodTemplateSpec } from "../../../model/generated/core-v1.ts";
import { isBeingDeleted, type KubeObject, referenceTo } from "../../../model/object.ts";
import { isPodFinished } from "../../../model/pod.ts";
import { shell } from "../../../model/shell.ts";
import { citeCondition, citeEvent, citeField } from "../../evidence.ts";
import type { Inquiry, Link, Trouble } from "../../trouble.ts";
import { ageMs, count, notCaptured, settling, target } from "../../wording.ts";
import { explainRefusal } from "./refusals.ts";

export interface Workload extends KubeObject {
  readonly spec: { readonly template?: PodTemplateSpec };
  readonly status?: { readonly conditions?: readonly AnyCondition[]; readonly observedGeneration?: number };
}

const ACTING_MS = 30_000;
/** So many failed pods, while replacements are wanted, are a pile and no accident. */
const PILE = 3;

/** `link` says what is short, and `wanted` how many pods there should be. */
export function explainShortfall(workload: Workload, link: Link, wanted: number, inquiry: Inquiry): Trouble {
  const { snapshot, troubleOf } = inquiry;
  const pods = snapshot.controlled(Pod, workload);
  const live = pods.filter((pod) => !isPodFinished(pod));
  const failed = pods.filter(({ status }) => status?.phase === "Failed");
  const isPile = failed.length >= PILE && live.every((pod) => troubleOf(pod));
  const troubles = [...live, ...(isPile ? failed : [])].flatMap((pod) => troubleOf(pod) ?? []);
  const says = isPile ? `${link.says}, and has made ${count(failed.length, "pod")} that failed` : link.says;
  const refused =
    live.filter((pod) => !isBeingDeleted(pod)).length < wanted ? explainCreation(workload, inquiry) : undefined;
  const because = [...(refused ? [refused] : []), ...troubles];
  return { ...link, says, because: because.length > 0 ? because : [unexplained(workload, inquiry)] };
}

function explainCreation(workload: Workload, inquiry: Inquiry): Trouble | undefined {
  const about = referenceTo(workload);
  const condition = findCondition(workload.status?.conditions, "ReplicaFailure");
  const last = inquiry.snapshot
    .eventsAbout(about)
    .findLast(({ reason }) => /^(Failed|Successful)Create$/.test(reason ?? ""));
  const event = last?.reason === "FailedCreate" ? last : undefined;
  const evidence = condition?.status === "True" ? citeCondition(workload, condition) : event && citeEvent(event);
  if (!evidence) return undefined;
  const message = (condition?.status === "True" ? condition : event)?.message ?? "";
  const account = workload.spec.template?.spec?.serviceAccountName ?? "default";
  const because = [explainRefusal({ workload, message, account, inquiry })];
  return { about, reason: "CannotCreatePods", says: "is refused its pods", evidence: [evidence], because };
}

/** Its pods, as far as they are known, have nothing wrong. */
export function unexplained(workload: Workload, { snapshot }: Inquiry): Trouble {
  const { namespace, generation = 0, creationTimestamp, managedFields = [] } = workload.metadata;
  const about = referenceTo(workload);
  if (!snapshot.hasAll(Pod, namespace))
    return notCaptured(about, "has pods that were not captured", "pods,replicasets,events", namespace);
  const changedAt = [creationTimestamp, ...managedFields.flatMap(({ time }) => time ?? [])].toSorted().at(-1);
  const observed = workload.status?.observedGeneration ?? 0;
  if (observed >= generation || ageMs(changedAt, snapshot) < ACTING_MS)
    return settling(workload, "Progressing", "has no pod with anything wrong, and is catching up");
  return {
    about,
    reason: "ControllerSilent",
    says: "has not been looked at by its controller since it last changed",
    evidence: [
      citeField(workload, "metadata.generation", generation),
      citeField(workload, "status.observedGeneration", observed),
    ],
    collect: ["kubectl get leases -n kube-system -o yaml", shell`kubectl describe ${target(about)}`],
    shared: "controllers",
  };
}
