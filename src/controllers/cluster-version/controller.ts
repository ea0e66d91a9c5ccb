import { timestamp } from "../../model/clock.ts";
import { type AnyCondition, findCondition, withCondition } from "../../model/conditions.ts";
import { ClusterOperator, ClusterVersion, type UpdateHistory } from "../../model/generated/openshift-config-v1.ts";
import type { Draft } from "../../model/object.ts";
import { Restart, restartMark } from "../../model/restart.ts";
import { OPENSHIFT_VERSION } from "../../model/version.ts";
import { create, patch, together } from "../../reconcile/actions.ts";
import type { Action, Controller } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import { COMPONENTS } from "../cluster-operator/components.ts";
import { someNames } from "../kinds.ts";
import { those } from "../selection.ts";
import { type Progress, progressOf, tidyUp, USUAL_WAITS } from "./restart.ts";

const MOST_HISTORY = 50;

/** Keeps the ClusterOperators in being, sums them up, and carries out a rolling restart. */
export const clusterVersionController: Controller<ClusterVersion> = {
  name: "cluster-version-controller",
  resource: ClusterVersion,

  decide(version, world) {
    const restart = restartMark(version, "requested");
    const progress = restart ? progressOf(restart, world) : undefined;
    const history = historyOf(version, restart, progress, world.nowMs);
    const conditions = [...healthOf(world), progressingOf(progress)].reduce<AnyCondition[]>(
      (all, next) => withCondition(all, next, world.nowMs),
      version.status.conditions ?? [],
    );
    const status = { ...version.status, observedGeneration: version.metadata.generation ?? 0, history, conditions };
    const actions = [...missingOperators(world), ...(progress?.move ? (progress.move.actions ?? []) : tidyUp(world))];
    // The request goes last, once the history shows that it was met.
    if (progress && !progress.move && actions.length === 0 && history === version.status.history) {
      const { resourceVersion } = version.metadata;
      const metadata = { resourceVersion, annotations: { [Restart.requested]: null } };
      actions.push(patch(ClusterVersion, version, { metadata }));
    }
    return { actions, status, wait: progress?.move?.wait };
  },
};

function missingOperators(world: World): Action[] {
  const missing = Object.keys(COMPONENTS).filter((name) => !world.get(ClusterOperator, { name }));
  const creations = missing.map((name) => create(ClusterOperator, { metadata: { name } } as Draft<ClusterOperator>));
  return creations.length > 0 ? [together(creations)] : [];
}

function operatorsThat(type: string, status: string): (world: World) => ClusterOperator[] {
  return those(ClusterOperator, (operator) => findCondition(operator.status?.conditions, type)?.status === status);
}

const unavailableOperators = operatorsThat("Available", "False");
const degradedOperators = operatorsThat("Degraded", "True");

/** As on OpenShift, `Available` says that the release is installed, and `Failing` that some part of it is unwell. */
function healthOf(world: World): AnyCondition[] {
  const available = { type: "Available", status: "True", message: `Done applying ${OPENSHIFT_VERSION}` };
  const failing = (reason: string, state: string, operators: readonly ClusterOperator[]): AnyCondition | undefined =>
    operators[0] && {
      type: "Failing",
      status: "True",
      reason,
      message: `Cluster operators are ${state}: ${someNames(operators)}`,
    };
  return [
    available,
    failing("ClusterOperatorNotAvailable", "not available", unavailableOperators(world)) ??
      failing("ClusterOperatorDegraded", "degraded", degradedOperators(world)) ?? { type: "Failing", status: "False" },
  ];
}

function progressingOf(progress: Progress | undefined): AnyCondition {
  const type = "Progressing";
  if (!progress?.move) return { type, status: "False", message: `Cluster version is ${OPENSHIFT_VERSION}` };
  const { wait, doing } = progress.move;
  const count = `${progress.done} of ${progress.total} nodes restarted`;
  if (!wait || USUAL_WAITS.includes(wait.reason))
    return { type, status: "True", reason: "Restarting", message: `${count}, ${doing}` };
  return { type, status: "True", reason: wait.reason, message: `${count}, paused: ${wait.message}` };
}

/** Newest first, with an entry for each restart. One that was cancelled stays Partial. Unchanged, it is the same list. */
function historyOf(
  { status: { history } }: ClusterVersion,
  restart: string | undefined,
  progress: Progress | undefined,
  nowMs: number,
): UpdateHistory[] | undefined {
  const [latest, ...earlier] = history ?? [];
  const now = timestamp(nowMs);
  const closed = latest ? [{ ...latest, completionTime: latest.completionTime ?? now }, ...earlier] : [];
  if (!restart) return !latest || latest.completionTime ? history : closed;
  const startedTime = timestamp(Date.parse(restart));
  const state = progress?.move ? "Partial" : "Completed";
  const isListed = latest?.startedTime === startedTime;
  if (isListed && latest.state === state) return history;
  const completionTime = progress?.move ? undefined : now;
  const entry = { state, startedTime, completionTime, version: OPENSHIFT_VERSION, image: "", verified: false };
  // The last is the installation, which is always kept.
  const rest = isListed ? earlier : closed;
  return [entry, ...(rest.length < MOST_HISTORY ? rest : rest.toSpliced(-2, 1))];
}
