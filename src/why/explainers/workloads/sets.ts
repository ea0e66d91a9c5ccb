// StatefulSets and DaemonSets, whose pods each have a place of their own.
import { DaemonSet, StatefulSet } from "../../../model/generated/apps-v1.ts";
import { Pod } from "../../../model/generated/core-v1.ts";
import { isBeingDeleted, referenceTo } from "../../../model/object.ts";
import { isPodReady } from "../../../model/pod.ts";
import { shell } from "../../../model/shell.ts";
import { citeField } from "../../evidence.ts";
import type { Cause, Explainer, Inquiry } from "../../trouble.ts";
import { count, target, WILL_NOT_HELP } from "../../wording.ts";
import { REVISION_HASH } from "./revisions.ts";
import { explainShortfall } from "./shortfall.ts";

export const statefulSetExplainer: Explainer<StatefulSet> = {
  kind: StatefulSet,
  explain(set, inquiry) {
    const wanted = set.spec.replicas ?? 1;
    const ready = set.status?.readyReplicas ?? 0;
    if (ready >= wanted) return undefined;
    const evidence = [citeField(set, "status.readyReplicas", ready)];
    const link = {
      about: referenceTo(set),
      reason: "PodsNotReady",
      says: `has ${ready} of ${count(wanted, "pod")} ready`,
      evidence,
    };
    const outdated = outdatedPodOf(set, inquiry);
    return outdated ? { ...link, because: [outdated] } : explainShortfall(set, link, wanted, inquiry);
  },
};

/** An ordered rollout waits for each pod to be Ready, also for one of a bad revision that a newer one would mend. */
function outdatedPodOf(set: StatefulSet, { snapshot, troubleOf }: Inquiry): Cause | undefined {
  const newest = set.status?.updateRevision;
  const pod = snapshot.controlled(Pod, set).find((each) => {
    const trouble = !isPodReady(each) && !isBeingDeleted(each) ? troubleOf(each) : undefined;
    return trouble && !("verdict" in trouble) && each.metadata.labels?.[REVISION_HASH] !== newest;
  });
  if (!newest || !pod || set.spec.podManagementPolicy === "Parallel") return undefined;
  const about = referenceTo(pod);
  const summary = "Delete it, and it is made again from the newest revision";
  return {
    about,
    reason: "OldRevisionBlocks",
    says: `is of an older revision, and is not replaced until it is Ready, which it will not be: it ${troubleOf(pod)?.says}`,
    evidence: [
      citeField(pod, `metadata.labels[${REVISION_HASH}]`, pod.metadata.labels?.[REVISION_HASH]),
      citeField(set, "status.updateRevision", newest),
    ],
    waiting: WILL_NOT_HELP,
    fixes: [{ summary, command: shell`kubectl delete ${target(about)}`, risk: "low", caution: "its claims are kept" }],
  };
}

export const daemonSetExplainer: Explainer<DaemonSet> = {
  kind: DaemonSet,
  explain(set, inquiry) {
    const { desiredNumberScheduled: wanted = 0, numberReady: ready = 0 } = set.status ?? {};
    if (ready >= wanted) return undefined;
    const says = `has a ready pod on ${ready} of ${count(wanted, "node")}`;
    const evidence = [citeField(set, "status.numberReady", ready)];
    return explainShortfall(set, { about: referenceTo(set), reason: "PodsNotReady", says, evidence }, wanted, inquiry);
  },
};
