// What a DaemonSet does next: first each node is put in order, and then the rollout takes as many as it may.
import { backOffMs } from "../../model/clock.ts";
import type { DaemonSet } from "../../model/generated/apps-v1.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import { isBeingDeleted, referenceTo } from "../../model/object.ts";
import { isPodFinished, isPodReady } from "../../model/pod.ts";
import type { World } from "../../reconcile/world.ts";
import { by, first } from "../lists.ts";
import { podCount } from "../workloads/amounts.ts";
import { describeEnd, wasShortLived, waitToReplace } from "../workloads/failures.ts";
import { revisionOf } from "../workloads/history.ts";
import type { Plan } from "../workloads/plans.ts";
import { createPod, deletePods, isTerminating } from "../workloads/pods.ts";
import { waitForPods } from "../workloads/waits.ts";
import { podFor, type Site } from "./sites.ts";

/** On a pod, how many before it on its node have failed in a row. */
const FAILURES_BEFORE = "underway.dev/failures-before";
const FIRST_DELAY_MS = 1000;
const LONGEST_DELAY_MS = 15 * 60_000;

export interface Situation {
  readonly set: DaemonSet;
  readonly sites: readonly Site[];
  /** That of the present template. */
  readonly hash: string;
  readonly available: ReadonlySet<Pod>;
  readonly world: World;
}

export function nextSteps(situation: Situation): Plan[] {
  const { maxSurge, maxUnavailable } = allowanceOf(situation);
  const repairs = situation.sites.flatMap((site) => repair(site, maxSurge > 0, situation));
  if (situation.set.spec.updateStrategy?.type === "OnDelete" || repairs.some(({ actions }) => actions)) return repairs;
  return [...repairs, ...(maxSurge > 0 ? surge(maxSurge, situation) : replace(maxUnavailable, situation))];
}

function allowanceOf({ set, sites }: Situation): { maxSurge: number; maxUnavailable: number } {
  const { type, rollingUpdate } = set.spec.updateStrategy ?? {};
  const { maxSurge, maxUnavailable } = (type === "OnDelete" ? undefined : rollingUpdate) ?? {};
  const total = Math.max(1, sites.filter(({ isWanted }) => isWanted).length);
  return { maxSurge: podCount(maxSurge, total, Math.ceil), maxUnavailable: podCount(maxUnavailable, total, Math.ceil) };
}

function dismiss(pods: readonly Pod[], reason: string, message: string, { set }: Situation): Plan[] {
  const cause = { reason, message: `DaemonSet ${set.metadata.name} ${message}`, causedBy: referenceTo(set) };
  return pods.map((pod) => ({ actions: deletePods([pod], cause) }));
}

function retire(pods: readonly Pod[], situation: Situation): Plan[] {
  return dismiss(pods, "Rollout", `is rolling out revision ${situation.hash}`, situation);
}

function versionsOn({ active }: Site, { hash }: Situation): { old?: Pod; fresh?: Pod } {
  return { old: active.find((pod) => revisionOf(pod) !== hash), fresh: active.find((pod) => revisionOf(pod) === hash) };
}

/** Leaves a node with one pod, or during a surge with an old one and a new one. */
function repair(site: Site, maySurge: boolean, situation: Situation): Plan[] {
  const { name, objection, isWanted, pods, active } = site;
  const staying = pods.filter((pod) => !isBeingDeleted(pod));
  if (objection) return dismiss(staying, "NodeNotEligible", `does not run on node ${name}: ${objection}`, situation);
  if (isWanted && active.length === 0) return [start(site, situation)];

  const { old, fresh } = versionsOn(site, situation);
  const kept = maySurge ? [old, fresh] : [active[0]];
  // The record of a surge's failures is still needed while the old pod runs alone.
  const record = maySurge && old && !fresh ? lastFailure(site, situation) : undefined;
  const ended = staying.filter((pod) => isPodFinished(pod) && pod !== record);
  const isSuperseded = maySurge && old && fresh && (situation.available.has(fresh) || !isPodReady(old));
  return [
    ...ended.flatMap((pod) =>
      dismiss([pod], "PodEnded", `keeps no pod that has ended (${describeEnd(pod)})`, situation),
    ),
    ...dismiss(
      active.filter((pod) => !kept.includes(pod)),
      "DuplicatePod",
      `has another pod on node ${name}`,
      situation,
    ),
    ...retire(isSuperseded ? [old] : [], situation),
  ];
}

const failuresBefore = (pod: Pod): number => Number(pod.metadata.annotations?.[FAILURES_BEFORE]) || 0;

function lastFailure({ pods }: Site, { hash }: Situation): Pod | undefined {
  const failed = pods.filter((pod) => isPodFinished(pod) && revisionOf(pod) === hash && wasShortLived(pod));
  return first(
    failed,
    by((pod) => -failuresBefore(pod)),
  );
}

/** A failed pod stays until its replacement has taken over the count of failures, so back-off needs no memory. */
function start(site: Site, situation: Situation): Plan {
  const { set, hash, world } = situation;
  const stopping = waitForPods(site.pods.filter(isTerminating));
  if (stopping) return { wait: stopping };
  const pod = podFor(set, site.name, hash);
  const failed = lastFailure(site, situation);
  if (!failed) return { actions: [createPod(pod)] };

  const failures = failuresBefore(failed) + 1;
  const delayMs = backOffMs(failures - 1, FIRST_DELAY_MS, LONGEST_DELAY_MS);
  const wait = failures > 1 ? waitToReplace(failed, delayMs, world.nowMs) : undefined;
  if (wait) return { wait };
  const annotations = { ...pod.metadata.annotations, [FAILURES_BEFORE]: String(failures) };
  return { actions: [createPod({ ...pod, metadata: { ...pod.metadata, annotations } })] };
}

/** Deletes old pods, which `repair` then replaces. One that is not available anyway goes at once. */
function replace(maxUnavailable: number, situation: Situation): Plan[] {
  const { sites, available } = situation;
  const unserved = sites.filter(({ isWanted, active }) => isWanted && !active.some((pod) => available.has(pod)));
  const old = sites.flatMap((site) => versionsOn(site, situation).old ?? []);
  const serving = old.filter((pod) => available.has(pod)).slice(0, Math.max(0, maxUnavailable - unserved.length));
  return retire([...old.filter((pod) => !available.has(pod)), ...serving], situation);
}

/** Starts new pods beside old ones, which `repair` then deletes. A node whose new pod has failed keeps its turn. */
function surge(maxSurge: number, situation: Situation): Plan[] {
  const begun: Site[] = [];
  const queued: Site[] = [];
  let doubled = 0;
  for (const site of situation.sites) {
    const { old, fresh } = versionsOn(site, situation);
    if (!site.isWanted || !old) continue;
    if (fresh) doubled++;
    else if (!situation.available.has(old) || lastFailure(site, situation)) begun.push(site);
    else queued.push(site);
  }
  const room = Math.max(0, maxSurge - doubled - begun.length);
  return [...begun, ...queued.slice(0, room)].map((site) => start(site, situation));
}
