// Stopping containers, and taking down a pod that has ended.
import { timestamp } from "../../model/clock.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import { claimsOf } from "../../model/pod.ts";
import type { World } from "../../reconcile/world.ts";
import { byLeaver } from "../claims/claims.ts";
import type { Facts, PodRecord, StopCause } from "./facts.ts";
import type { Plan } from "./plan.ts";
import type { ContainerView, PodView } from "./view.ts";

const DEFAULT_GRACE_SECONDS = 30;
const CUT_OFF_AFTER_MS = 3000;

export function graceSecondsOf({ metadata, spec }: Pod): number {
  return metadata.deletionGracePeriodSeconds ?? spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS;
}

export function planEnding(
  view: PodView,
  ending: NonNullable<PodRecord["ending"]>,
  plan: Plan,
  mayForce: boolean,
): void {
  const { pod, record, containers, tasks } = view;
  const setUp = [...tasks.values()].filter(({ name }) => !["cutOff", "tearDown", "forget"].includes(name));
  for (const { name } of setUp) plan.steps.push({ type: "cancel", pod, task: name });

  // Whoever removed the object with force has not waited, and may already have started a replacement elsewhere.
  const graceEndsAtMs = record.hasVanished
    ? ending.sinceMs
    : (ending.drainsUntilMs ?? ending.sinceMs) + graceSecondsOf(pod) * 1000;
  const killAtMs = Math.min(graceEndsAtMs, ending.killAtMs ?? Infinity);
  const running = containers.filter((container) => container.running);
  const stopAtMs = Math.min(ending.drainsUntilMs ?? 0, killAtMs);
  if (running.length > 0 && view.nowMs < stopAtMs) {
    plan.waitFor("Draining", `Its Service is idled. It serves the requests on their way until ${timestamp(stopAtMs)}.`);
    return plan.revisitAt(stopAtMs);
  }
  for (const container of running.toReversed()) {
    // Sidecars outlast the other containers, and stop in the reverse of their order.
    const followers = running.filter(
      (other, position) => other.role !== "sidecar" || position > running.indexOf(container),
    );
    const after = container.role === "sidecar" ? followers.flatMap((other) => other.running?.id ?? []) : [];
    planStop(view, container, plan, {
      cause: "ending",
      message: `Stopping container ${container.spec.name}`,
      killAtMs,
      after,
    });
  }
  if (running.length > 0) return mayForce ? planCutOff(view, killAtMs + CUT_OFF_AFTER_MS, plan) : undefined;

  if (setUp[0]) plan.waitFor("StepEnding", `The step ${setUp[0].name} has been cancelled, and has yet to end.`);
  else if (!record.isTornDown && record.unmountByMs === undefined)
    plan.attempt({ type: "tearDown", pod }, "TearingDown", "Releasing the pod's network and volumes");
  else if (record.isTornDown && record.hasVanished)
    plan.attempt({ type: "forget", pod }, "Removing", "Removing the pod's containers and logs");
}

/** A process that waits for a volume whose server has frozen outlives SIGKILL, until that volume is taken from under it. */
function planCutOff({ pod, record, nowMs }: PodView, atMs: number, plan: Plan): void {
  if (claimsOf(pod).length === 0 || record.forcedUnmount) return;
  if (nowMs < atMs) plan.revisitAt(atMs);
  else
    plan.attempt(
      { type: "cutOff", pod },
      "Unmounting",
      "Looking for a hung volume under containers that outlive SIGKILL",
    );
}

/** Waits for the pod's volumes to be unmounted. Giving that up frees the pod, and never a volume. */
export function planUnmounts(
  { pod, record, nowMs }: PodView,
  plan: Plan,
  facts: Facts,
  world: World,
): Partial<PodRecord> | undefined {
  if (record.unmountByMs === undefined || record.isTornDown) return undefined;
  const pending = world.search(facts.staged, byLeaver, pod.metadata.uid);
  if (pending.length === 0) return { isTornDown: true };
  const volumes = pending.map(({ volumeName, problem }) => (problem ? `${volumeName} (${problem})` : volumeName));
  const fact = `Its containers have stopped, but the node has not unmounted volume ${volumes.join(", ")}.`;
  const byMs = world.profile === "default" ? record.unmountByMs : undefined;
  if (byMs !== undefined && nowMs >= byMs)
    return {
      isTornDown: true,
      forcedUnmount: `${fact} The pod no longer waits for that, and the volume stays in use on the node.`,
    };
  plan.waitFor("Unmounting", byMs === undefined ? fact : `${fact} The pod waits until ${timestamp(byMs)}.`);
  plan.revisitAt(byMs);
  return undefined;
}

interface Stop {
  readonly cause: StopCause;
  readonly message: string;
  readonly killAtMs: number;
  readonly after?: readonly string[];
}

/** A stop that is under way can be hurried, but never put off. */
export function planStop({ pod }: PodView, { spec, running, health }: ContainerView, plan: Plan, stop: Stop): void {
  if (!running) return;
  const { stopping } = health;
  if (!stopping || stop.killAtMs < stopping.killAtMs) {
    plan.steps.push({ type: "stop", pod, container: spec, run: running, after: [], ...stop });
  }
  const killed = `It is killed at ${timestamp(Math.min(stop.killAtMs, stopping?.killAtMs ?? Infinity))}.`;
  if (stopping?.isInHook)
    plan.waitFor("PreStopHookRunning", `The preStop hook of container ${spec.name} has not finished. ${killed}`);
  else
    plan.waitFor("ContainerStopping", `Container ${spec.name} has not exited on ${running.stopSignal} yet. ${killed}`);
}
