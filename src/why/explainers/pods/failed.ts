// A pod in the phase Failed. If it has an owner, the owner decides whether that matters.
import { findCondition } from "../../../model/conditions.ts";
import { Node, Pod } from "../../../model/generated/core-v1.ts";
import { controllerOf, referenceTo } from "../../../model/object.ts";
import { citeCondition, citeField } from "../../evidence.ts";
import type { Explainer, Inquiry, Trouble } from "../../trouble.ts";
import { ageMs, editCommand, topOwnerOf, WILL_NOT_HELP } from "../../wording.ts";
import { explainExit } from "./exits.ts";
import { membersOf } from "./members.ts";

const RECENT_MS = 3_600_000;

export const failedPodExplainer: Explainer<Pod> = {
  kind: Pod,
  explain(pod, inquiry) {
    if (pod.status?.phase !== "Failed") return undefined;
    const times = (pod.status.conditions ?? []).flatMap(({ lastTransitionTime }) => lastTransitionTime ?? []);
    const endedAt = times.toSorted().at(-1) ?? pod.metadata.creationTimestamp;
    const isPast = controllerOf(pod) !== undefined || ageMs(endedAt, inquiry.snapshot) > RECENT_MS;
    return { ...whyFailed(pod, inquiry), isPast };
  },
};

function whyFailed(pod: Pod, inquiry: Inquiry): Trouble {
  const { reason, message, conditions } = pod.status ?? {};
  const disruption = findCondition(conditions, "DisruptionTarget");
  if (reason) return endedByNode(pod, reason, message ?? "", inquiry);
  const failed = membersOf(pod).find(({ status }) => status?.state?.terminated?.exitCode);
  const exit = failed?.status?.state?.terminated;
  if (failed && exit && disruption?.status !== "True") return explainExit(failed, exit, inquiry);
  return {
    about: referenceTo(pod),
    reason: disruption?.reason ?? "PodFailed",
    says: disruption ? "was stopped from outside" : "has failed",
    evidence: [disruption ? citeCondition(pod, disruption) : citeField(pod, "status.phase", "Failed")],
    waiting: WILL_NOT_HELP,
  };
}

function endedByNode(pod: Pod, reason: string, message: string, { snapshot, troubleOf }: Inquiry): Trouble {
  const owner = topOwnerOf(pod, snapshot);
  const { nodeName = "", activeDeadlineSeconds } = pod.spec;
  const evidence = [citeField(pod, "status.reason", reason), citeField(pod, "status.message", message)];
  const link = { about: referenceTo(pod), reason, evidence, waiting: WILL_NOT_HELP, shared: owner.uid };
  const edit = editCommand(owner);
  if (reason === "DeadlineExceeded") return { ...link, says: `ran past its deadline of ${activeDeadlineSeconds} s` };
  if (/^OutOf|^Node(Affinity|Ports)$/.test(reason)) {
    const isPlaced = findCondition(pod.status?.conditions, "PodScheduled") !== undefined;
    const lack = reason.startsWith("OutOf") ? `has too little ${reason.slice(5)} free` : "does not suit it";
    const summary = "Remove nodeName, so that the scheduler chooses a node that fits";
    return {
      ...link,
      says: `${isPlaced ? "was sent" : "is pinned by nodeName"} to ${nodeName}, which ${lack} and refused it`,
      evidence: [citeField(pod, "spec.nodeName", nodeName), ...evidence],
      fixes: isPlaced ? [] : [{ summary, command: edit, risk: "low", caution: "it may run on another node" }],
    };
  }
  if (reason !== "Evicted") return { ...link, says: `was ended by its node ${nodeName}` };
  const node = snapshot.get(Node, { name: nodeName });
  const pressure = /node (was low|had condition)/.test(message) && node && troubleOf(node);
  const says = `was evicted by its node ${nodeName}`;
  if (pressure) return { about: link.about, reason, evidence, says, because: [pressure] };
  const summary = "Give it the requests and limits that it needs";
  return { ...link, says, fixes: [{ summary, command: edit, risk: "low", caution: "its pods are replaced" }] };
}
