// The stages of a rollout that resize its ReplicationControllers.
import { Pod, type ReplicationController } from "../../model/generated/core-v1.ts";
import type { DeploymentConfig } from "../../model/generated/openshift-apps-v1.ts";
import { isPodFinished } from "../../model/pod.ts";
import type { Wait } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { availableIn, isEmpty, podsIn, sizeOf } from "../deployment/rollout.ts";
import { sumOf } from "../lists.ts";
import { podCount } from "../workloads/amounts.ts";
import type { Plan } from "../workloads/plans.ts";
import { waitForPods } from "../workloads/waits.ts";
import { podsOf } from "./pods.ts";
import { failed, moved, type Rollout, stageDone } from "./progress.ts";
import { resize, waitForRevision } from "./revisions.ts";

/** A test needs a pod to prove anything. */
function wantedBy({ spec }: DeploymentConfig): number {
  return spec.test ? Math.max(1, spec.replicas) : spec.replicas;
}

export function limitsOf(
  { strategy }: Pick<Rollout, "strategy">,
  replicas: number,
): { surge: number; minimum: number } {
  if (strategy.type !== "Rolling") return { surge: 0, minimum: replicas };
  const surge = podCount(strategy.rollingParams?.maxSurge, replicas, Math.ceil);
  // Rounding may leave no room either way, and then nothing could ever move.
  const unavailable = podCount(strategy.rollingParams?.maxUnavailable, replicas, Math.floor) || Number(surge === 0);
  return { surge, minimum: Math.max(0, replicas - unavailable) };
}

export function roll(rollout: Rollout): Plan {
  const { config, revision, others, journal, strategy, world } = rollout;
  const wanted = wantedBy(config);
  const { surge, minimum } = limitsOf(rollout, wanted);
  if (journal.movedAtMs === undefined) {
    const limits = `keep ${minimum} pods available, don't exceed ${wanted + surge} pods`;
    return { actions: [moved(rollout, `--> Rolling out ${revision.metadata.name} to ${wanted} (${limits})`)] };
  }

  const old = others.find((other) => sizeOf(other) > 0);
  const surplus = sumOf(others, sizeOf) - Math.max(0, minimum - availableIn(revision));
  if (old && surplus > 0) return scaleDown(rollout, old, Math.max(0, sizeOf(old) - surplus));

  const size = Math.min(wanted, Math.max(sizeOf(revision), wanted + surge - sumOf(others, podsIn)));
  if (size !== sizeOf(revision)) {
    const dueAtMs = journal.movedAtMs + (strategy.rollingParams?.updatePeriodSeconds ?? 0) * 1000;
    if (sizeOf(revision) === 0 || world.nowMs >= dueAtMs) return scaleTo(rollout, size);
    const message = "It lets updatePeriodSeconds pass between one step and the next";
    return { wait: { reason: "UpdatePeriod", message, on: [], deadlineMs: dueAtMs } };
  }
  if (availableIn(revision) < size) return patiently(rollout, waitForRevision(revision));
  if (old && size === wanted) return scaleDown(rollout, old, 0);
  const busy = others.find((other) => podsIn(other) > 0);
  return busy ? patiently(rollout, waitForRevision(busy)) : { actions: [stageDone(rollout)] };
}

export function stopOld(rollout: Rollout): Plan {
  const old = rollout.others.find((other) => sizeOf(other) > 0);
  if (old) return scaleDown(rollout, old, 0);
  const wait = waitUntilStopped(rollout.others, rollout.world);
  return wait ? patiently(rollout, wait) : { actions: [stageDone(rollout)] };
}

/** One pod must become available before the others start. */
export function startNew(rollout: Rollout): Plan {
  const { config, revision } = rollout;
  const size = Math.min(wantedBy(config), availableIn(revision) > 0 ? Infinity : Math.max(1, sizeOf(revision)));
  if (size !== sizeOf(revision)) return scaleTo(rollout, size);
  return availableIn(revision) < size
    ? patiently(rollout, waitForRevision(revision))
    : { actions: [stageDone(rollout)] };
}

/** A pod that is still terminating may still be writing to its volume. */
export function waitUntilStopped(revisions: readonly ReplicationController[], world: World): Wait | undefined {
  const pods = revisions.flatMap((each) => [...world.controlled(Pod, each), ...podsOf(each, world)]);
  const wait = waitForPods(pods.filter((pod) => !isPodFinished(pod)));
  if (wait) return { ...wait, message: `Its old pods must stop before new ones start. ${wait.message}` };
  const busy = revisions.find((each) => !isEmpty(each));
  return busy && waitForRevision(busy);
}

function scaleTo(rollout: Rollout, replicas: number): Plan {
  return { actions: [moved(rollout, `    Scaling ${rollout.revision.metadata.name} to ${replicas}`, { replicas })] };
}

/** The journal comes first: its write fails if the decision saw an outdated count of available pods. */
function scaleDown(rollout: Rollout, old: ReplicationController, size: number): Plan {
  return { actions: [moved(rollout, `    Scaling ${old.metadata.name} down to ${size}`), resize(old, size)] };
}

/** Waits, until `timeoutSeconds` have passed since the last step. */
function patiently(rollout: Rollout, wait: Wait): Plan {
  const { strategy, journal, world } = rollout;
  const { timeoutSeconds = 600 } =
    (strategy.type === "Rolling" ? strategy.rollingParams : strategy.recreateParams) ?? {};
  const deadlineMs = (journal.movedAtMs ?? journal.entries.at(-1)?.atMs ?? journal.startedAtMs) + timeoutSeconds * 1000;
  if (world.nowMs < deadlineMs) return { wait: { ...wait, deadlineMs } };
  return { actions: [failed(rollout, `timed out after ${timeoutSeconds} s. ${wait.message}`)] };
}
