// The versions of a pod template, kept as ControllerRevisions in the form that `kubectl rollout` reads and applies.
import { ControllerRevision, type DaemonSet, type StatefulSet } from "../../model/generated/apps-v1.ts";
import type { PodTemplateSpec } from "../../model/generated/core-v1.ts";
import { equal } from "../../model/json.ts";
import { controlledBy, isBeingDeleted, referenceTo } from "../../model/object.ts";
import { create, patch, remove, together } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import { by } from "../lists.ts";
import { claim } from "./ownership.ts";
import { templateHash } from "./template-hash.ts";

type Versioned = StatefulSet | DaemonSet;

/** On a pod, the revision from which it was made. */
export const REVISION_LABEL = "controller-revision-hash";

/** Leaves room in a name for the hash. */
const LONGEST_PREFIX = 223;

export interface History {
  /** The oldest first. */
  readonly revisions: readonly ControllerRevision[];
  /** That of the present template. */
  readonly latest: ControllerRevision;
}

/** What must happen before there is a history: writes, or a higher `collisionCount` in the owner's status. */
export type Preparation = { readonly actions: readonly Action[] } | { readonly collisionCount: number };

/** `hashLabel` is the label under which a revision has its hash. */
export function historyOf(owner: Versioned, hashLabel: string, world: World): History | Preparation {
  const { owned, transfers } = claim(world, owner, ControllerRevision, owner.spec.selector);
  if (transfers.length > 0) return { actions: [together(transfers)] };
  const revisions = owned.toSorted(
    by(
      ({ revision }) => revision,
      ({ metadata }) => metadata.name,
    ),
  );
  const latest = revisions.findLast((revision) => equal(templateOf(revision), owner.spec.template));
  if (latest && latest === revisions.at(-1)) return { revisions, latest };
  if (isBeingDeleted(owner)) return { actions: [] };

  const revision = (revisions.at(-1)?.revision ?? 0) + 1;
  // A template that comes back, as after a rollback, keeps its revision under a new number.
  if (latest) return { actions: [patch(ControllerRevision, latest, { revision })] };

  const { template } = owner.spec;
  const { collisionCount = 0 } = owner.status ?? {};
  const hash = templateHash(template, collisionCount);
  const metadata = {
    namespace: owner.metadata.namespace,
    name: `${owner.metadata.name.slice(0, LONGEST_PREFIX)}-${hash}`,
    labels: { ...template.metadata?.labels, [hashLabel]: hash },
    annotations: owner.metadata.annotations,
    ownerReferences: [controlledBy(owner)],
  };
  if (world.get(ControllerRevision, metadata)) return { collisionCount: collisionCount + 1 };
  const data = { spec: { template: { $patch: "replace", ...template } } };
  return { actions: [create(ControllerRevision, { metadata, data, revision })] };
}

export function templateOf({ data }: ControllerRevision): PodTemplateSpec {
  const { spec } = data as { spec?: { template?: PodTemplateSpec } };
  return { metadata: spec?.template?.metadata, spec: spec?.template?.spec };
}

/** Deletes the oldest revisions beyond the owner's limit. Those in use are kept, and do not count. */
export function pruneHistory(
  owner: Versioned,
  { revisions, latest }: History,
  isInUse: (revision: ControllerRevision) => boolean,
): Action[] {
  const { revisionHistoryLimit: limit = Infinity } = owner.spec;
  if (limit < 0) return [];
  const unused = revisions.filter((revision) => revision !== latest && !isInUse(revision) && !isBeingDeleted(revision));
  const message = `The revisionHistoryLimit of ${owner.kind} ${owner.metadata.name} is ${limit}`;
  const cause = { reason: "HistoryLimit", message, causedBy: referenceTo(owner) };
  return unused.slice(0, Math.max(0, unused.length - limit)).map((old) => remove(ControllerRevision, old, cause));
}

export function revisionOf(pod: { metadata: { labels?: Record<string, string> } }): string | undefined {
  return pod.metadata.labels?.[REVISION_LABEL];
}
