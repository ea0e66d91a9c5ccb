import { findCondition, withCondition } from "../../model/conditions.ts";
import { Node, PersistentVolumeClaim, Pod, type PodCondition } from "../../model/generated/core-v1.ts";
import { PodDisruptionBudget } from "../../model/generated/policy-v1.ts";
import { collisionsAmong, describeCollision, HOSTNAME_LABEL } from "../../model/hostnames.ts";
import { isBeingDeleted, keyOf, referenceTo } from "../../model/object.ts";
import { claimsOf, isPodActive } from "../../model/pod.ts";
import { event, post } from "../../reconcile/actions.ts";
import type { Action, Controller, Decision } from "../../reconcile/controller.ts";
import { awaiting, type Wait, WAITING } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { disrupt } from "../disruption.ts";
import { rolloutCycle } from "../volumes/cycles.ts";
import { podsUsing } from "../volumes/holders.ts";
import { candidatesFor } from "./candidates.ts";
import { type Cluster, clusterOf, priorityOf } from "./cluster.ts";
import { type Judge, judgeFor, summarize } from "./filters/index.ts";
import { type Budgets, leastHarmful, type Preemption, prospectOn } from "./preemption.ts";
import { bestNode } from "./scores.ts";
import { claimProblemOf, claimsUsedBy, volumeChooser } from "./volumes.ts";

const NAME = "default-scheduler";

/**
 * Binds each pod to the best node that it fits. Each sees the bindings before it, even those still in flight. One
 * that fits nowhere has read what stands in its way, and is therefore decided again the moment that any of it changes.
 */
export const scheduler: Controller<Pod> = {
  name: NAME,
  resource: Pod,
  concurrency: 1,
  priority: priorityOf,
  selects: (pod) => (pod.spec.schedulerName ?? NAME) === NAME && (isPending(pod) || showsSchedulersWait(pod)),

  decide(pod, world, foreseen) {
    if (!isPending(pod)) return { status: pod.status }; // With no wait, so that the published one is withdrawn.

    const gates = pod.spec.schedulingGates?.map((gate) => gate.name) ?? [];
    if (gates.length > 0) {
      const message = `Waiting for its scheduling gates to be removed: ${gates.join(", ")}`;
      return { wait: { reason: "SchedulingGated", message, on: [] } };
    }

    const cluster = clusterOf(world, foreseen);
    const claimProblem = cluster.nodes.length > 0 && claimProblemOf(pod, world);
    if (claimProblem) return withoutClaims(pod, claimProblem, cluster, world);
    const judge = judgeFor(pod, cluster);
    const node = bestNode(pod, candidatesFor(pod, cluster, judge), cluster);
    return node ? place(pod, node, world) : withoutRoom(pod, cluster, judge, world);
  },
};

/** A pod that names a scheduler which does not run would otherwise stay Pending without a word. */
export const otherSchedulerReporter: Controller<Pod> = {
  name: "pod-scheduling-observer",
  resource: Pod,
  waitCondition: "SchedulerWaiting",
  leavesStatusAlone: true,
  selects: (pod) => (pod.spec.schedulerName ?? NAME) !== NAME && isPending(pod),
  decide({ spec, status }) {
    const answer = findCondition(status?.conditions, "PodScheduled")?.message;
    const message = `It is left to the scheduler ${spec.schedulerName}, which ${answer ? `says: ${answer}` : "has not answered"}`;
    return { wait: { reason: "OtherScheduler", message, on: [] } };
  },
};

export function isPending(pod: Pod): boolean {
  return !pod.spec.nodeName && isPodActive(pod);
}

function showsSchedulersWait(pod: Pod): boolean {
  const reason = findCondition(pod.status?.conditions, WAITING)?.reason;
  return ["Unschedulable", "Preempting", "SchedulingGated", "VolumeBinding"].includes(reason ?? "");
}

function isNominated(node: Node, pod: Pod): boolean {
  return node.metadata.name === pod.status?.nominatedNodeName;
}

/** While another party provisions its volumes, the pod's nomination keeps its room on the node. */
function place(pod: Pod, node: Node, world: World): Decision<Pod> {
  // Claims and nominations are not among what the cluster foresees, so their pods go one at a time.
  if (claimsOf(pod).length === 0 && !pod.status?.nominatedNodeName) {
    const outcome: Pod = { ...pod, spec: { ...pod.spec, nodeName: node.metadata.name } };
    return { actions: bind(pod, node), outcome };
  }
  const { actions = [], awaited = [] } = volumeChooser(claimsUsedBy(pod, world), world)(node) ?? {};
  if (awaited.length === 0) return { actions: [...actions, ...bind(pod, node)] };
  const names = awaited.map(({ metadata }) => metadata.name).join(", ");
  const message = `Waiting for volumes on node ${node.metadata.name} for its claims: ${names}`;
  const on = awaited.map(({ metadata }) => awaiting(PersistentVolumeClaim, metadata));
  const status = { ...pod.status, nominatedNodeName: node.metadata.name };
  return { actions, status, wait: { reason: "VolumeBinding", message, on } };
}

function withoutClaims(pod: Pod, problem: string, { nodes }: Cluster, world: World): Decision<Pod> {
  const preemption = summarize(nodes.map(() => ["Preemption is not helpful for scheduling"]));
  const message = `0/${nodes.length} nodes are available: ${problem}. no new claims to deallocate, preemption: ${preemption}`;
  const on = claimsOf(pod).map((name) => awaiting(PersistentVolumeClaim, { namespace: pod.metadata.namespace, name }));
  return { ...unschedulable(pod, world, message), wait: { reason: "Unschedulable", message, on } };
}

function bind(pod: Pod, node: Node): Action[] {
  const { namespace, name, uid } = pod.metadata;
  const target = { apiVersion: "v1", kind: "Node", name: node.metadata.name };
  const message = `Successfully assigned ${keyOf(pod.metadata)} to ${target.name}`;
  return [
    post(Pod, pod, "binding", { apiVersion: "v1", kind: "Binding", metadata: { namespace, name, uid }, target }),
    event({ type: "Normal", reason: "Scheduled", message }),
  ];
}

/** No node fits: waits for the room that an earlier preemption is making, or preempts, or says why not. */
function withoutRoom(pod: Pod, cluster: Cluster, judge: Judge, world: World): Decision<Pod> {
  if (cluster.nodes.length === 0) return unschedulable(pod, world, "no nodes available to schedule pods");
  const misfits = summarize(cluster.nodes.map((node) => judge(node)?.reasons ?? []));
  const note = collisionNote(pod, cluster, misfits);
  const because = (preemption: string): string =>
    `${misfits} no new claims to deallocate, preemption: ${preemption}${note}`;
  if (pod.spec.preemptionPolicy === "Never") {
    return unschedulable(pod, world, because("not eligible due to preemptionPolicy=Never."));
  }

  const nominated = cluster.nodes.find((node) => isNominated(node, pod) && judge(node)?.crowded);
  const isLeaving = (other: Pod): boolean => isBeingDeleted(other) && priorityOf(other) < priorityOf(pod);
  const leaving = nominated ? cluster.placedOn(nominated).filter(isLeaving) : [];
  if (nominated && leaving.length > 0) {
    const message = because("not eligible due to a terminating pod on the nominated node.");
    return { ...unschedulable(pod, world, message, nominated), wait: waitForVictims(nominated, leaving) };
  }

  const budgets: Budgets = (namespace) => world.list(PodDisruptionBudget, namespace);
  const prospects = cluster.nodes.map((node) => prospectOn(node, pod, cluster, judge, budgets));
  const preemption = leastHarmful(prospects.filter((prospect) => "victims" in prospect));
  if (!preemption) {
    const reasons = prospects.map((prospect) => ("reasons" in prospect ? prospect.reasons : []));
    const { wait, ...decision } = unschedulable(pod, world, because(summarize(reasons)));
    return { ...decision, wait: wait && { ...wait, message: wait.message + cycleNote(pod, world) } };
  }
  const { actions = [], status } = unschedulable(pod, world, misfits, preemption.node);
  const wait = waitForVictims(preemption.node, preemption.victims);
  return { actions: [...actions, ...preempt(preemption, pod, world)], status, wait };
}

function cycleNote(pod: Pod, world: World): string {
  for (const { metadata, spec } of claimsUsedBy(pod, world)) {
    const users = spec.accessModes?.includes("ReadWriteOncePod") ? podsUsing(metadata, world) : [];
    const holder = users.find((user) => user.spec.nodeName && !isBeingDeleted(user));
    const cycle = holder && rolloutCycle(pod, holder, world);
    if (cycle) return ` Pod ${holder.metadata.name} has claim ${metadata.name}. ${cycle}`;
  }
  return "";
}

/** Upstream's words blame the pod's rules, and point nowhere near nodes that count as one. */
function collisionNote({ spec }: Pod, cluster: Cluster, misfits: string): string {
  if (!/anti-affinity|topology spread/.test(misfits)) return "";
  const rules = [
    spec,
    ...(misfits.includes("existing pods") ? cluster.placedWithAffinity().map((it) => it.spec) : []),
  ].flatMap(({ affinity }) => affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []);
  const keys = [...rules, ...(spec.topologySpreadConstraints ?? [])].map(({ topologyKey }) => topologyKey);
  const [collision] = keys.includes(HOSTNAME_LABEL) ? collisionsAmong(cluster.nodes) : [];
  return collision ? ` ${describeCollision(collision)}` : "";
}

function unschedulable(pod: Pod, world: World, message: string, nominated?: Node): Decision<Pod> {
  const reason = "Unschedulable";
  const observedGeneration = pod.metadata.generation;
  const condition: PodCondition = { type: "PodScheduled", status: "False", reason, message, observedGeneration };
  const isNews = findCondition(pod.status?.conditions, condition.type)?.message !== message;
  return {
    actions: isNews ? [event({ type: "Warning", reason: "FailedScheduling", message })] : [],
    status: {
      ...pod.status,
      nominatedNodeName: nominated?.metadata.name,
      conditions: withCondition(pod.status?.conditions, condition, world.nowMs),
    },
    wait: { reason, message, on: [] },
  };
}

function preempt({ node, victims }: Preemption, pod: Pod, world: World): Action[] {
  return victims
    .filter((victim) => !isBeingDeleted(victim))
    .flatMap((victim) => {
      const message =
        `${NAME}: preempted on node ${node.metadata.name} for pod ${keyOf(pod.metadata)}, ` +
        `whose priority is ${priorityOf(pod)} against this pod's ${priorityOf(victim)}`;
      const cause = { reason: "Preempted", message, causedBy: referenceTo(pod) };
      const notice = `Preempted by pod ${pod.metadata.uid} on node ${node.metadata.name}`;
      return [
        ...disrupt(victim, { reason: "PreemptionByScheduler", cause }, world.nowMs),
        event({ type: "Normal", reason: "Preempted", message: notice, about: victim }),
      ];
    });
}

function waitForVictims(node: Node, victims: readonly Pod[]): Wait {
  const names = victims.map((victim) => keyOf(victim.metadata)).toSorted();
  return {
    reason: "Preempting",
    message: `Waiting for pods of lower priority to leave node ${node.metadata.name}: ${names.join(", ")}`,
    on: [awaiting(Node, node.metadata), ...victims.map((victim) => awaiting(Pod, victim.metadata))],
  };
}
