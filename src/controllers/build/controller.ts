import {
  isBuildFinished,
  phaseOf,
  POD_NAME,
  UPLOAD_AWAITED,
  UPLOAD_HOLD_MS,
  withPhaseConditions,
} from "../../model/build-configs.ts";
import { buildPodName, reportOf } from "../../model/builds.ts";
import { timestamp } from "../../model/clock.ts";
import { Pod } from "../../model/generated/core-v1.ts";
import { Build, type BuildStatus } from "../../model/generated/openshift-build-v1.ts";
import { getOwn } from "../../model/json.ts";
import { controllerOf, isBeingDeleted, keyOf, referenceTo } from "../../model/object.ts";
import { create, event, patch, remove, together, update } from "../../reconcile/actions.ts";
import type { Action, Controller, Decision } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import { createdAtMs } from "../lists.ts";
import { waitAfterRefusal } from "../workloads/refusal.ts";
import { troubleOf, waitForPods } from "../workloads/waits.ts";
import { createConfigMaps } from "./config-maps.ts";
import { inputsOf, outputOf, type Obstacle } from "./inputs.ts";
import { outcomeOf, POD_DELETED, type Outcome } from "./outcome.ts";
import { buildPod } from "./pod.ts";
import { successorOf, waitForTurn } from "./run-policy.ts";

/** The request that holds an upload gives up first, and says why. This is for one that was lost with its server. */
const UPLOAD_DEADLINE_MS = UPLOAD_HOLD_MS + 10_000;

const PHASE_EVENTS: Readonly<Record<string, readonly [type: "Normal" | "Warning", reason: string, what: string]>> = {
  Running: ["Normal", "BuildStarted", "is now running"],
  Complete: ["Normal", "BuildCompleted", "completed successfully"],
  Cancelled: ["Normal", "BuildCancelled", "has been cancelled"],
  Failed: ["Warning", "BuildFailed", "failed"],
  Error: ["Warning", "BuildFailed", "failed"],
};

export const buildController: Controller<Build> = {
  name: "build-controller",
  resource: Build,
  selects: (build) => !isBuildFinished(build) && !isBeingDeleted(build),

  decide(build, world) {
    const { metadata, status } = build;
    const named = world.get(Pod, { namespace: metadata.namespace, name: buildPodName(build) });
    const pod = named && controllerOf(named)?.uid === metadata.uid ? named : undefined;
    const uploadDueAtMs = metadata.annotations?.[UPLOAD_AWAITED] ? createdAtMs(build) + UPLOAD_DEADLINE_MS : undefined;

    if (status?.cancelled) return cancel(build, pod, "The build was cancelled by the user.", world);
    if (uploadDueAtMs !== undefined && world.nowMs >= uploadDueAtMs)
      return cancel(build, pod, "The build was cancelled because its binary input did not arrive.", world);
    if (!pod && phaseOf(build) !== "New") return moveTo(build, POD_DELETED, world);
    return { ...(pod ? follow(build, pod, world) : start(build, world)), revisitAtMs: uploadDueAtMs };
  },
};

function start(build: Build, world: World): Decision<Build> {
  const { sourceStrategy, dockerStrategy, type } = build.spec.strategy;
  if (!sourceStrategy && !dockerStrategy) {
    const message = `Underway runs only Docker and Source builds, and this one has the strategy ${type}.`;
    return moveTo(build, { phase: "Failed", reason: "UnsupportedStrategy", message }, world);
  }
  const successor = successorOf(build, world);
  if (successor) {
    const message = `The build was cancelled for build ${successor.metadata.name}, under the run policy SerialLatestOnly.`;
    return cancel(build, undefined, message, world);
  }
  const turn = waitForTurn(build, world);
  if (turn) return { ...moveTo(build, { phase: "New" }, world), wait: turn };

  const inputs = inputsOf(build, world);
  if ("wait" in inputs) return held(build, inputs, world);
  const refusal = waitAfterRefusal(build, world);
  if (refusal) return held(build, { wait: { ...refusal, reason: "CannotCreateBuildPod" } }, world);
  // The pod comes after its ConfigMaps, so no node ever looks for one that is not there yet.
  return { actions: [together(createConfigMaps(build, world)), create(Pod, buildPod(build, inputs))] };
}

/** OpenShift's tools read the reason in the status, and not the condition. */
function held(build: Build, obstacle: Obstacle, world: World): Decision<Build> {
  const { reason, message } = obstacle.wait;
  return { ...moveTo(build, { phase: "New", reason, message }, world), ...obstacle };
}

function follow(build: Build, pod: Pod, world: World): Decision<Build> {
  const { revision, stages } = reportOf(pod);
  const { name, creationTimestamp } = pod.metadata;
  if (build.metadata.annotations?.[POD_NAME] !== name)
    return { actions: [patch(Build, build, { metadata: { annotations: { [POD_NAME]: name } } })] };
  if (revision && !build.spec.revision)
    return { actions: [update(Build, { ...build, spec: { ...build.spec, revision } }, "details")] };

  const outcome = outcomeOf(pod);
  const startTimestamp =
    outcome.phase === "Pending"
      ? undefined
      : (build.status?.startTimestamp ?? pod.status?.startTime ?? creationTimestamp);
  const decision = moveTo(
    build,
    { ...outcome, stages, startTimestamp, outputDockerImageReference: outputOf(build) },
    world,
  );
  if (outcome.phase === "Pending")
    return { ...decision, actions: createConfigMaps(build, world), wait: waitForPods([pod]) };
  return outcome.phase === "Running" && troubleOf(pod) ? { ...decision, wait: waitForPods([pod]) } : decision;
}

function cancel(build: Build, pod: Pod | undefined, message: string, world: World): Decision<Build> {
  const reason = "CancelledBuild";
  const { actions = [], status } = moveTo(build, { phase: "Cancelled", cancelled: true, reason, message }, world);
  if (!pod || isBeingDeleted(pod)) return { actions, status };
  // A build has nothing to save, and with the usual grace it could go on to push its image.
  return { actions: [remove(Pod, pod, { reason, message, causedBy: referenceTo(build) }, { gracePeriodSeconds: 1 })] };
}

function moveTo(build: Build, change: Outcome & Partial<BuildStatus>, { nowMs }: World): Decision<Build> {
  const status: BuildStatus = { ...build.status, reason: undefined, message: undefined, ...change };
  if (isBuildFinished({ status })) {
    status.completionTimestamp = timestamp(nowMs);
    status.startTimestamp ??= status.completionTimestamp;
    const durationMs = Date.parse(status.completionTimestamp) - Date.parse(status.startTimestamp);
    status.duration = Math.max(0, durationMs) * 1_000_000;
  }
  return { status: withPhaseConditions(status, nowMs), actions: announce(build, status) };
}

function announce(build: Build, { phase, message }: BuildStatus): Action[] {
  const known = getOwn(PHASE_EVENTS, phase);
  if (!known || phase === phaseOf(build)) return [];
  const [type, reason, what] = known;
  return [event({ type, reason, message: `Build ${keyOf(build.metadata)} ${what}${message ? `: ${message}` : ""}` })];
}
