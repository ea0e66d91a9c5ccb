// Takes one revision from New to Complete or Failed: the work that OpenShift gives to a deployer pod.
import {
  configOf,
  isCancelled,
  type Journal,
  journalOf,
  PHASE,
  STATUS_REASON,
} from "../../model/deployment-configs.ts";
import type { ReplicationController } from "../../model/generated/core-v1.ts";
import type { DeploymentConfig, DeploymentStrategy, LifecycleHook } from "../../model/generated/openshift-apps-v1.ts";
import type { World } from "../../reconcile/world.ts";
import { earliest } from "../lists.ts";
import { isTerminating } from "../workloads/pods.ts";
import { waitForPods } from "../workloads/waits.ts";
import { type Move, runCustomStrategy, runHook } from "./hooks.ts";
import { podsOf, removePods } from "./pods.ts";
import { completed, failed, record, type Rollout } from "./progress.ts";
import { roll, startNew, stopOld } from "./scaling.ts";

type Stage = (rollout: Rollout) => Move;

function stagesOf({ type, recreateParams, rollingParams }: DeploymentStrategy): Stage[] {
  const hook = (name: "pre" | "mid" | "post", given: LifecycleHook | undefined): Stage[] =>
    given ? [(rollout) => runHook(rollout, name, given)] : [];
  if (type === "Custom") return [runCustomStrategy];
  if (type !== "Recreate") return [...hook("pre", rollingParams?.pre), roll, ...hook("post", rollingParams?.post)];
  const { pre, mid, post } = recreateParams ?? {};
  return [...hook("pre", pre), stopOld, ...hook("mid", mid), startNew, ...hook("post", post)];
}

export function advance(
  config: DeploymentConfig,
  revision: ReplicationController,
  others: readonly ReplicationController[],
  world: World,
): Move {
  const { strategy } = (configOf(revision) ?? config).spec;
  const begun = journalOf(revision);
  const journal: Journal = begun ?? { format: 1, startedAtMs: world.nowMs, stage: 0, entries: [] };
  const rollout = { config, strategy, revision, others, journal, world };
  if (isCancelled(revision))
    return { actions: [failed(rollout, revision.metadata.annotations?.[STATUS_REASON] ?? "cancelled")] };
  if (!begun) return begin(rollout);

  const stage = stagesOf(strategy)[journal.stage];
  if (!stage) return { actions: [completed(rollout)] };
  const move = stage(rollout);
  const { activeDeadlineSeconds = Infinity } = strategy;
  const deadlineMs = journal.startedAtMs + activeDeadlineSeconds * 1000;
  if (world.nowMs >= deadlineMs) {
    const reason = `it took longer than activeDeadlineSeconds (${activeDeadlineSeconds}). ${move.wait?.message ?? ""}`;
    return { actions: [failed(rollout, reason.trim())] };
  }
  return { ...move, wait: move.wait && { ...move.wait, deadlineMs: earliest([move.wait.deadlineMs, deadlineMs]) } };
}

/** No hook of an earlier try may be taken for this one's, and no hook of another revision may still be running. */
function begin(rollout: Rollout): Move {
  const { revision, others, journal, world } = rollout;
  const leftOver = podsOf(revision, world);
  const stopping = others.flatMap((other) => podsOf(other, world)).filter(isTerminating);
  const wait = waitForPods([...leftOver, ...stopping]);
  if (wait) return { wait, actions: removePods(leftOver, revision, "RolloutRetried", "Its rollout is tried again") };
  return { actions: [record(rollout, journal, { [PHASE]: "Running" })] };
}
