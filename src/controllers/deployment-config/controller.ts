import {
  CANCELLED,
  CONFIG_NAME,
  isCancelled,
  isOver,
  phaseOf,
  revisionKey,
  STATUS_REASON,
  versionOf,
  withNextVersion,
} from "../../model/deployment-configs.ts";
import { ReplicationController } from "../../model/generated/core-v1.ts";
import { DeploymentConfig } from "../../model/generated/openshift-apps-v1.ts";
import { isBeingDeleted, referenceTo } from "../../model/object.ts";
import { isPodFinished } from "../../model/pod.ts";
import { create, event, patch, remove, together } from "../../reconcile/actions.ts";
import type { Action, Controller } from "../../reconcile/controller.ts";
import { awaiting } from "../../reconcile/wait.ts";
import type { World } from "../../reconcile/world.ts";
import { availableIn, isEmpty, sizeOf } from "../deployment/rollout.ts";
import { by } from "../lists.ts";
import { claim } from "../workloads/ownership.ts";
import { type Move, type Tagging, tagImagesAsDeployer } from "./hooks.ts";
import { podsOf, removePods } from "./pods.ts";
import { draftRevision, resize, waitForRevision } from "./revisions.ts";
import { advance } from "./rollout.ts";
import { waitUntilStopped } from "./scaling.ts";
import { statusOf } from "./status.ts";
import { triggered, waitForResume } from "./triggers.ts";

/** Oldest first. */
type Revisions = readonly ReplicationController[];

/** Makes a ReplicationController for each revision, rolls out one at a time, and keeps the last good one running. */
export const deploymentConfigController: Controller<DeploymentConfig, Tagging> = {
  name: "deploymentconfig-controller",
  resource: DeploymentConfig,

  decide(config, world) {
    const selector = { matchLabels: { [CONFIG_NAME]: config.metadata.name } };
    const { owned, transfers } = claim(world, config, ReplicationController, selector, (it) => versionOf(it) > 0);
    if (transfers.length > 0) return { actions: [together(transfers)] };
    const revisions = owned.toSorted(by(versionOf));
    if (isBeingDeleted(config)) return { status: statusOf(config, revisions, false, world.nowMs) };

    const latestVersion = config.status?.latestVersion ?? 0;
    const latest = revisions.find((revision) => versionOf(revision) === latestVersion);
    const trigger = triggered(config, latest, world);
    if (trigger.change && !world.failure) return { actions: [trigger.change] };
    const status = statusOf(config, revisions, trigger.wait?.reason === "Paused", world.nowMs);
    // A config that was made again goes on counting from the revisions that it has adopted.
    const highest = Math.max(0, ...revisions.map(versionOf));
    if (highest > latestVersion)
      return {
        status: { ...status, latestVersion: highest, observedGeneration: config.status?.observedGeneration ?? 0 },
      };
    if (trigger.causes) return { status: withNextVersion(status, trigger.causes) };

    const move =
      stopFailedHooks(revisions, world) ?? rollOut(config, revisions, latest, world) ?? keep(config, revisions, world);
    const actions = [...(move.actions ?? []), ...(trigger.actions ?? [])];
    return { status, actions, wait: move.wait ?? (world.failure ? undefined : trigger.wait) };
  },
  perform: tagImagesAsDeployer,
};

/** Pods that have ended stay with their revision, for their logs. */
function stopFailedHooks(revisions: Revisions, world: World): Move | undefined {
  const actions = revisions
    .filter((revision) => phaseOf(revision) === "Failed")
    .flatMap((revision) => {
      const running = podsOf(revision, world).filter((pod) => !isPodFinished(pod));
      const message = `Its rollout has ended: ${revision.metadata.annotations?.[STATUS_REASON]}`;
      return removePods(running, revision, "RolloutFailed", message);
    });
  return actions.length > 0 ? { actions } : undefined;
}

function rollOut(
  config: DeploymentConfig,
  revisions: Revisions,
  latest: ReplicationController | undefined,
  world: World,
): Move | undefined {
  const running = revisions.find((revision) => !isOver(revision));
  if (running && running !== latest && !isCancelled(running)) return { actions: supersede(running) };
  if (running)
    return advance(
      config,
      running,
      revisions.filter((other) => other !== running),
      world,
    );

  const version = config.status?.latestVersion ?? 0;
  if (latest || version === 0) return undefined;
  if (config.spec.paused) return { wait: waitForResume(config), ...keep(config, revisions, world) };
  const key = revisionKey(config, version);
  if (world.get(ReplicationController, key)) {
    const message = `ReplicationController ${key.name} is not its own, and has the name that revision ${version} needs`;
    return { wait: { reason: "NameTaken", message, on: [awaiting(ReplicationController, key)] } };
  }
  const message = `Created new replication controller "${key.name}" for version ${version}`;
  const notice = { type: "Normal", reason: "DeploymentCreated", message } as const;
  return { actions: [create(ReplicationController, draftRevision(config, version), () => notice)] };
}

function supersede(revision: ReplicationController): Action[] {
  const { name, resourceVersion } = revision.metadata;
  const annotations = { [CANCELLED]: "true", [STATUS_REASON]: "newer deployment was found running" };
  return [
    patch(ReplicationController, revision, { metadata: { resourceVersion, annotations } }),
    event({ type: "Normal", reason: "DeploymentCancelled", message: `Cancelled "${name}" for a newer version` }),
  ];
}

/** Between rollouts the newest complete revision has all the replicas. That is also how a failed rollout is undone. */
function keep(config: DeploymentConfig, revisions: Revisions, world: World): Move {
  const { replicas, test, strategy } = config.spec;
  const active = revisions.findLast((revision) => phaseOf(revision) === "Complete");
  const others = revisions.filter((revision) => revision !== active);
  const stops = others.filter((other) => sizeOf(other) > 0).flatMap((other) => scale(other, 0));
  if (stops.length > 0) return { actions: stops };

  const wanted = test ? 0 : replicas;
  if (active && sizeOf(active) !== wanted) {
    const wait = strategy.type === "Recreate" && wanted > sizeOf(active) && waitUntilStopped(others, world);
    return wait ? { wait } : { actions: scale(active, wanted) };
  }
  const actions = forgetOldRevisions(config, others);
  if (active && availableIn(active) !== wanted && !world.failure) return { actions, wait: waitForRevision(active) };
  const last = revisions.at(-1);
  if (!last || last === active || world.failure) return { actions };
  const { name, annotations } = last.metadata;
  const advice = `Change it, or try again with: oc rollout retry dc/${config.metadata.name}`;
  const message = `The rollout of ${name} failed: ${annotations?.[STATUS_REASON]}. ${advice}`;
  return { actions, wait: { reason: "RolloutFailed", message, on: [awaiting(ReplicationController, last.metadata)] } };
}

function scale(revision: ReplicationController, size: number): Action[] {
  const message = `Scaled replication controller "${revision.metadata.name}" from ${sizeOf(revision)} to ${size}`;
  return [resize(revision, size), event({ type: "Normal", reason: "ReplicationControllerScaled", message })];
}

function forgetOldRevisions(config: DeploymentConfig, inactive: Revisions): Action[] {
  const { revisionHistoryLimit = Infinity } = config.spec;
  return inactive
    .filter((revision) => versionOf(revision) !== config.status?.latestVersion && !isBeingDeleted(revision))
    .toReversed()
    .slice(revisionHistoryLimit)
    .filter(isEmpty)
    .map((revision) => {
      const message = `Revision ${versionOf(revision)} is beyond the ${revisionHistoryLimit} that DeploymentConfig ${config.metadata.name} keeps`;
      const cause = { reason: "RevisionHistoryLimit", message, causedBy: referenceTo(config) };
      return remove(ReplicationController, revision, cause, { propagationPolicy: "Background" });
    });
}
