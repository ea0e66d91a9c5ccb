// Deleting a failed member deletes the record of its failure. So the set keeps a condition from the first failure in a row,
// and each pause is as long as the failures had lasted when the pod was made, which doubles it.
import { findCondition, withCondition, withoutCondition } from "../../model/conditions.ts";
import type { StatefulSet, StatefulSetCondition } from "../../model/generated/apps-v1.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import { isPodReady } from "../../model/pod.ts";
import type { World } from "../../reconcile/world.ts";
import { createdAtMs } from "../lists.ts";
import { wasShortLived } from "../workloads/failures.ts";
import { revisionOf } from "../workloads/history.ts";

const MEMBER_FAILING = "MemberFailing";
const SHORTEST_PAUSE_MS = 2000;
const LONGEST_PAUSE_MS = 5 * 60_000;

/** It names the revision, since a pod from another template starts afresh. */
function messageAbout(pod: Pod): string {
  return `Pod ${pod.metadata.name} of revision ${revisionOf(pod)} failed soon after it was made, and has not been ready since`;
}

export function conditionsAfterFailures(
  set: StatefulSet,
  pods: readonly Pod[],
  world: World,
): StatefulSetCondition[] | undefined {
  const { conditions } = set.status ?? {};
  const noted = findCondition(conditions, MEMBER_FAILING)?.message;
  const successor = pods.find(({ metadata }) => noted?.startsWith(`Pod ${metadata.name} `));
  const goesOn = successor
    ? !isPodReady(successor) && messageAbout(successor) === noted
    : pods.length < (set.spec.replicas ?? 1);
  if (noted && goesOn) return conditions;
  const others = noted ? withoutCondition(conditions, MEMBER_FAILING) : conditions;
  const failed = pods.find((pod) => pod.status?.phase === "Failed" && wasShortLived(pod));
  if (!failed || world.profile === "upstream") return others;
  const condition = { type: MEMBER_FAILING, status: "True", reason: "PodFailed", message: messageAbout(failed) };
  return withCondition(others, condition, world.nowMs);
}

/** How long a member that has ended stays before it is replaced. A new template ends a long pause. */
export function pauseAfter(ended: Pod, set: StatefulSet, isOutdated: boolean): number {
  const since = findCondition(set.status?.conditions, MEMBER_FAILING)?.lastTransitionTime;
  const lastedMs = since && !isOutdated && wasShortLived(ended) ? createdAtMs(ended) - Date.parse(since) : 0;
  return Math.min(Math.max(lastedMs, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS);
}
