// An autoscaler works in rounds: survey, rescale if need be, report. Between rounds it only waits for the next.
import { timestamp } from "../../model/clock.ts";
import { findCondition, withCondition } from "../../model/conditions.ts";
import {
  HorizontalPodAutoscaler as Autoscaler,
  type HorizontalPodAutoscalerStatus as Status,
} from "../../model/generated/autoscaling-v2.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import { keyOf } from "../../model/object.ts";
import { isPodReady } from "../../model/pod.ts";
import { event, step } from "../../reconcile/actions.ts";
import type { Controller, Decision } from "../../reconcile/controller.ts";
import type { LoopEnvironment } from "../../reconcile/loop.ts";
import { awaiting, type Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { type Progress, Rounds, selects, type Step } from "./rounds.ts";
import { resourceOf } from "./survey.ts";
import { type Verdict, verdictOf } from "./verdict.ts";

const ROUND_MS = 15_000;
/** An autoscaler that cannot act looks again when its target or its pods change, but no more often than this. */
const SHORTEST_ROUND_MS = 1000;

export function autoscalerController({ informers, clock }: LoopEnvironment): Controller<Autoscaler, Step> {
  const rounds = new Rounds(informers.of(Autoscaler).table, clock);
  return {
    name: "horizontal-pod-autoscaler",
    resource: Autoscaler,
    decide: (autoscaler, world) => decide(autoscaler, world.read(rounds.table, keyOf(autoscaler.metadata)), world),
    perform: (next, context) => rounds.perform(next, context),
  };
}

function decide(autoscaler: Autoscaler, round: Progress | undefined, world: World): Decision<Autoscaler, Step> {
  if (round?.uid !== autoscaler.metadata.uid) return { actions: [step(surveyStep(autoscaler, world))] };
  const verdict = verdictOf(round);
  const { current, desired, history } = verdict;
  const isCurrent = equal(round.spec, autoscaler.spec);
  if (isCurrent && desired !== undefined && desired !== current && !round.rescale)
    return { actions: [step({ type: "rescale", replicas: desired })], wait: round.earlierWait };

  const hasNews = !!verdict.obstacle && hasChanged(autoscaler, round, world);
  const nextAtMs = round.atMs + (hasNews ? SHORTEST_ROUND_MS : ROUND_MS);
  const wait = waitOf(autoscaler, verdict, nextAtMs, world);
  if (!isCurrent || (round.isReported && world.nowMs >= nextAtMs)) {
    // The wait stands while the next round is measured, or it would flicker.
    const earlierWait = wait && { ...wait, deadlineMs: undefined };
    return { actions: [step({ ...surveyStep(autoscaler, world), history, earlierWait })], wait: earlierWait };
  }
  const actions = round.isReported ? [] : [...verdict.notices.map(event), step<Step>({ type: "reported" })];
  return { actions, status: statusOf(autoscaler, round, verdict), wait, revisitAtMs: nextAtMs };
}

function surveyStep(autoscaler: Autoscaler, world: World): Step & { type: "survey" } {
  return { type: "survey", kinds: world.kinds(), targetVersion: targetVersionOf(autoscaler, world) };
}

/** Empty if the target is missing, and undefined if its kind cannot be read. */
function targetVersionOf({ metadata: { namespace }, spec }: Autoscaler, world: World): string | undefined {
  const resource = resourceOf(spec.scaleTargetRef, world.kinds());
  if (!resource?.verbs.includes("watch") || world.problemWith(resource)) return undefined;
  return world.get(resource, { namespace, name: spec.scaleTargetRef.name })?.metadata.resourceVersion ?? "";
}

function hasChanged(autoscaler: Autoscaler, round: Progress, world: World): boolean {
  const { survey } = round;
  if (round.targetVersion !== targetVersionOf(autoscaler, world)) return true;
  if ("problem" in survey) return false;
  const ready = (pods: readonly Pod[]): string[] =>
    pods
      .filter(isPodReady)
      .map(({ metadata }) => metadata.uid)
      .toSorted();
  const now = ready(world.list(Pod, autoscaler.metadata.namespace, selects(survey)));
  return !equal(now, ready(survey.pods)) || survey.pods.some((pod) => isFresh(pod, round.atMs));
}

/** A pod that has only just become ready has no usable figures yet, and will have in a moment. */
function isFresh(pod: Pod, atMs: number): boolean {
  const sinceMs = Date.parse(findCondition(pod.status?.conditions, "Ready")?.lastTransitionTime ?? "");
  return isPodReady(pod) && Math.abs(atMs - sinceMs) < ROUND_MS;
}

function waitOf(
  { metadata, spec }: Autoscaler,
  { obstacle }: Verdict,
  deadlineMs: number,
  world: World,
): Wait | undefined {
  if (!obstacle) return undefined;
  const { kind, name } = spec.scaleTargetRef;
  const resource = resourceOf(spec.scaleTargetRef, world.kinds());
  return {
    reason: obstacle.reason,
    message: `${kind} ${name} is not being scaled: ${obstacle.message}. It is tried every ${ROUND_MS / 1000} s, and when the target changes.`,
    on: resource?.verbs.includes("watch") ? [awaiting(resource, { namespace: metadata.namespace, name })] : [],
    deadlineMs,
  };
}

function statusOf({ status }: Autoscaler, { atMs, rescale }: Progress, verdict: Verdict): Status {
  const { current, desired, metrics, obstacle } = verdict;
  const latest = [...new Map(verdict.conditions.map((condition) => [condition.type, condition])).values()];
  return {
    ...status,
    currentReplicas: current ?? status?.currentReplicas,
    desiredReplicas: (obstacle ? undefined : desired) ?? status?.desiredReplicas ?? 0,
    currentMetrics: metrics,
    lastScaleTime: rescale && !obstacle ? timestamp(atMs) : status?.lastScaleTime,
    conditions: latest.reduce((all, condition) => withCondition(all, condition, atMs), status?.conditions ?? []),
  };
}
