// A pod's life on its node: admitted, run, ended, torn down, and at last forgotten.
import { findCondition } from "../../model/conditions.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import { isBeingDeleted, keyOf } from "../../model/object.ts";
import { isPodFinished, UNMOUNT_FORCED } from "../../model/pod.ts";
import { remove, step } from "../../reconcile/actions.ts";
import type { Action, Decision, Notice } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import { planEnding, planUnmounts } from "./ending.ts";
import { type Facts, type PodRecord, type Step, tasksByPod } from "./facts.ts";
import { Plan } from "./plan.ts";
import { planResize } from "./resize.ts";
import { planRunning } from "./running.ts";
import { statusOf } from "./status.ts";
import { hasRunItsCourse, observe, type PodView } from "./view.ts";

/** Most pods are running sooner than this, and so cost the API one status write where upstream makes three. */
const FIRST_STATUS_AFTER_MS = 400;
/** For all nodes to hear that a Service is idled, and for the requests that they let through before to arrive. */
const DRAIN_MS = 2000;

/** `notices` are the Events that hold for the pod now. Only those that were not among the last ones are recorded. */
export type PodStep = Step | { readonly type: "notify"; readonly pod: Pod; readonly notices: readonly Notice[] };

export function decide(subject: Pod, world: World, facts: Facts): Decision<Pod, PodStep> {
  const key = keyOf(subject.metadata);
  const record = world.read(facts.records, key);
  if (!record) return decideAdmission(subject, world, facts);

  const isItsOwn = record.pod.metadata.uid === subject.metadata.uid;
  const view = observe(isItsOwn ? subject : record.pod, record, facts, world);
  const plan = new Plan(world.nowMs, view.tasks);
  const change =
    changeOfRecord(isItsOwn ? subject : record.pod, view, plan, facts) ?? planUnmounts(view, plan, facts, world);
  if (change) return { actions: [step({ type: "record", pod: record.pod, change })], revisitAtMs: world.nowMs };

  const pendingResize = record.ending ? undefined : planResize(subject, view, plan, facts, world);
  if (record.ending) planEnding(view, record.ending, plan, world.profile === "default");
  else planRunning(view, plan, facts, world);
  const actions = [...plan.steps, { type: "notify", pod: view.pod, notices: plan.notices } as const].map(step<PodStep>);
  const { wait, revisitAtMs } = plan;

  if (!isItsOwn) {
    const message = `An earlier pod of this name is still on the node. ${wait?.message ?? ""}`.trim();
    return { actions, wait: { reason: "EarlierPodStopping", message, on: [] }, revisitAtMs };
  }
  // The subject is the node's own copy: the API has dropped the pod, or has not been heard from yet.
  if (!world.read(facts.assigned, key)) return { actions, revisitAtMs };

  const quietUntilMs = record.admittedAtMs + FIRST_STATUS_AFTER_MS;
  const isNews = plan.hasTrouble || record.ending || view.containers.some(({ latest }) => latest);
  if (world.profile === "default" && world.nowMs < quietUntilMs && !isNews) {
    return { actions, wait, revisitAtMs: Math.min(quietUntilMs, revisitAtMs ?? Infinity) };
  }
  const status = statusOf(view, { heldBack: plan.heldBack, pendingResize, hostIP: facts.node.address });
  // The final phase is published first: a Job counts its pods by it.
  // So is a forced step, for the deletion record to keep.
  const isPublished =
    isPodFinished(subject) &&
    findCondition(subject.status?.conditions, UNMOUNT_FORCED)?.message === record.forcedUnmount;
  const last = record.isTornDown && isPublished ? finalDeletion(subject) : [];
  return last.length > 0 ? { actions: [...actions, ...last] } : { actions, status, wait, revisitAtMs };
}

function decideAdmission(pod: Pod, world: World, facts: Facts): Decision<Pod, PodStep> {
  if (isPodFinished(pod)) return { actions: finalDeletion(pod) };
  const tasks = world.search(facts.tasks, tasksByPod, pod.metadata.uid);
  const plan = new Plan(world.nowMs, new Map(tasks.map((task) => [task.name, task])));
  plan.attempt({ type: "admit", pod }, "NodeAdmission", "Checking that the pod fits the node");
  return { actions: plan.steps.map(step<PodStep>), wait: plan.wait };
}

function finalDeletion(pod: Pod): Action<PodStep>[] {
  // With no grace period left, only another party's finalizer keeps the object.
  if (!isBeingDeleted(pod) || pod.metadata.deletionGracePeriodSeconds === 0) return [];
  const cause = { reason: "Stopped", message: "Its containers have stopped and its volumes are unmounted" };
  return [remove(Pod, pod, cause, { gracePeriodSeconds: 0 })];
}

/** What has to be on disk before the node acts on it. */
function changeOfRecord(subject: Pod, view: PodView, plan: Plan, facts: Facts): Partial<PodRecord> | undefined {
  const { record, sandbox, nowMs } = view;
  const gistOf = ({ metadata, spec }: Pod): unknown => [spec, metadata.labels, metadata.annotations];
  if (!equal(gistOf(subject), gistOf(record.pod))) return { pod: subject };
  if (sandbox && sandbox.address !== record.address) return { address: sandbox.address };
  if (record.ending) return undefined;
  if (record.hasVanished || isBeingDeleted(subject) || isPodFinished(subject) || hasRunItsCourse(view)) {
    return { ending: { sinceMs: nowMs, ...(facts.isIdled?.(subject) && { drainsUntilMs: nowMs + DRAIN_MS }) } };
  }
  const { activeDeadlineSeconds } = subject.spec;
  const deadlineMs = record.admittedAtMs + (activeDeadlineSeconds ?? Infinity) * 1000;
  if (activeDeadlineSeconds !== undefined) plan.revisitAt(deadlineMs);
  if (nowMs < deadlineMs) return undefined;
  const message = "Pod was active on the node longer than the specified deadline";
  return { ending: { sinceMs: nowMs, verdict: { reason: "DeadlineExceeded", message } } };
}
