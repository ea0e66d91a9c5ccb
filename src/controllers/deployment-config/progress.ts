// A rollout that is under way, and the writes by which it moves on.
import { type Entry, JOURNAL, type Journal, PHASE, STATUS_REASON } from "../../model/deployment-configs.ts";
import { ReplicationController } from "../../model/generated/core-v1.ts";
import type { DeploymentConfig, DeploymentStrategy } from "../../model/generated/openshift-apps-v1.ts";
import { patch } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";

export interface Rollout {
  /** As it is now, so that scaling takes effect in the middle of a rollout. */
  readonly config: DeploymentConfig;
  /** As it was when the revision was made. */
  readonly strategy: DeploymentStrategy;
  readonly revision: ReplicationController;
  readonly others: readonly ReplicationController[];
  readonly journal: Journal;
  readonly world: World;
}

/** Past this many lines only the rollout's milestones are kept, since annotations are limited in size. */
const MOST_ENTRIES = 200;

/** A write to the revision that holds only if the revision is as it was read, so no step is ever taken twice. */
export function record(
  { revision }: Pick<Rollout, "revision">,
  journal: Journal,
  annotations: Record<string, string | null> = {},
  spec: { replicas?: number } = {},
): Action {
  const { resourceVersion } = revision.metadata;
  const metadata = { resourceVersion, annotations: { ...annotations, [JOURNAL]: JSON.stringify(journal) } };
  return patch(ReplicationController, revision, { metadata, spec });
}

function withLine({ journal, world }: Rollout, text: string | undefined, pod?: string): readonly Entry[] {
  return text === undefined ? journal.entries : [...journal.entries, { atMs: world.nowMs, text, pod }];
}

/** The stage has done something, and its time-out starts again. */
export function moved(
  rollout: Rollout,
  text: string,
  { pod, replicas }: { pod?: string; replicas?: number } = {},
): Action {
  const { journal, world } = rollout;
  const entries = pod || journal.entries.length < MOST_ENTRIES ? withLine(rollout, text, pod) : journal.entries;
  return record(rollout, { ...journal, movedAtMs: world.nowMs, entries }, {}, { replicas });
}

export function stageDone(rollout: Rollout, text?: string): Action {
  const { journal } = rollout;
  return record(rollout, {
    ...journal,
    stage: journal.stage + 1,
    movedAtMs: undefined,
    entries: withLine(rollout, text),
  });
}

export function completed(rollout: Rollout): Action {
  return record(rollout, { ...rollout.journal, entries: withLine(rollout, "--> Success") }, { [PHASE]: "Complete" });
}

export function failed(rollout: Rollout, reason: string): Action {
  const journal = { ...rollout.journal, entries: withLine(rollout, `error: ${reason}`) };
  return record(rollout, journal, { [PHASE]: "Failed", [STATUS_REASON]: reason }, { replicas: 0 });
}
