// A pod with no node. The scheduler's own filters run again on the snapshot, to find the least that would place it.
import { clusterOf } from "../../../controllers/scheduler/cluster.ts";
import { judgeFor } from "../../../controllers/scheduler/filters/index.ts";
import { findCondition } from "../../../model/conditions.ts";
import { Node, PersistentVolumeClaim, Pod } from "../../../model/generated/core-v1.ts";
import { referenceTo } from "../../../model/object.ts";
import { claimsOf, isPodActive } from "../../../model/pod.ts";
import { shell } from "../../../model/shell.ts";
import { citeCondition, citeField } from "../../evidence.ts";
import type { Explainer, Inquiry, Trouble } from "../../trouble.ts";
import { ageMs, count, msOf, notCaptured, settling, someOf, target, WILL_NOT_HELP } from "../../wording.ts";
import { explainNoClaim } from "../storage/claims.ts";
import { smallestChange } from "./placing.ts";

const SCHEDULING_MS = 10_000;

export const unscheduledPodExplainer: Explainer<Pod> = {
  kind: Pod,
  explain(pod, inquiry) {
    if (pod.spec.nodeName || !isPodActive(pod)) return undefined;
    const { snapshot } = inquiry;
    const link = { about: referenceTo(pod), sinceMs: msOf(pod.metadata.creationTimestamp) };
    const gates = (pod.spec.schedulingGates ?? []).map(({ name }) => name);
    if (gates.length > 0) return { ...link, ...gated(pod, gates) };
    const scheduled = findCondition(pod.status?.conditions, "PodScheduled");
    if (!scheduled) {
      const isNew = ageMs(pod.metadata.creationTimestamp, snapshot) < SCHEDULING_MS;
      return isNew ? settling(pod, "Scheduling", "is being scheduled") : { ...link, ...overlooked(pod) };
    }
    const claims = claimTroubles(pod, inquiry);
    const because = claims.length > 0 ? claims : [explainMisfit(pod, inquiry)];
    return {
      ...link,
      reason: "Unschedulable",
      says: "has no node",
      evidence: [citeCondition(pod, scheduled)],
      because,
    };
  },
};

function gated(pod: Pod, gates: readonly string[]): Trouble {
  const command = shell`kubectl patch ${target(referenceTo(pod))} --type=merge -p ${'{"spec":{"schedulingGates":null}}'}`;
  return {
    about: referenceTo(pod),
    reason: "SchedulingGated",
    says: `is held back by its scheduling gate ${someOf(gates)}`,
    evidence: [citeField(pod, "spec.schedulingGates", gates)],
    waiting: { helps: "perhaps", note: "Whoever added the gate is meant to remove it." },
    fixes: [{ summary: "Remove the gates", command, risk: "high", caution: "it skips whatever they wait for" }],
    shared: gates.join(),
  };
}

function overlooked(pod: Pod): Trouble {
  const { schedulerName = "default-scheduler" } = pod.spec;
  const command = "kubectl get leases -A";
  return {
    about: referenceTo(pod),
    reason: "NoScheduler",
    says: `has not been looked at by its scheduler, ${schedulerName}, which seems not to be running`,
    evidence: [
      citeField(pod, "spec.schedulerName", schedulerName),
      citeField(pod, "status.conditions[PodScheduled]", undefined),
    ],
    waiting: WILL_NOT_HELP,
    fixes: [{ summary: "See whether that scheduler holds a lease, and start it", command, risk: "none" }],
    shared: schedulerName,
  };
}

function claimTroubles(pod: Pod, inquiry: Inquiry): Trouble[] {
  const { snapshot, troubleOf } = inquiry;
  const { namespace } = pod.metadata;
  return claimsOf(pod).flatMap((name) => {
    const claim = snapshot.get(PersistentVolumeClaim, { namespace, name });
    const trouble = claim && troubleOf(claim);
    // A claim that waits for its first consumer is waiting for this very pod.
    if (claim) return trouble && !("verdict" in trouble && trouble.verdict === "settling") ? trouble : [];
    return explainNoClaim({ apiVersion: "v1", kind: "PersistentVolumeClaim", namespace, name }, inquiry);
  });
}

function explainMisfit(pod: Pod, inquiry: Inquiry): Trouble {
  const { snapshot, troubleOf } = inquiry;
  const about = referenceTo(pod);
  const cluster = clusterOf(snapshot.world);
  if (cluster.nodes.length === 0 && !snapshot.hasAll(Node))
    return notCaptured(about, "cannot be tried against the nodes, which were not captured", "nodes");
  const judge = judgeFor(pod, cluster);
  const fitting = cluster.nodes.filter((node) => !judge(node));
  if (fitting.length === 0) return smallestChange(pod, cluster, inquiry);
  if (!snapshot.hasAll(Pod)) {
    const collect = ["kubectl get pods -A -o yaml"];
    return {
      about,
      reason: "NotCaptured",
      says: "would fit, but for pods that were not captured",
      evidence: [],
      collect,
      shared: "pods",
    };
  }
  const leaving = cluster.nodes
    .flatMap((node) => cluster.placedOn(node))
    .flatMap((other) =>
      other.spec.nodeName === pod.status?.nominatedNodeName && !isPodActive(other) ? (troubleOf(other) ?? []) : [],
    );
  return (
    leaving[0] ??
    settling(pod, "FitsNow", `fits ${count(fitting.length, "node")} now, and the scheduler will try again`)
  );
}
