import { findCondition } from "../../../model/conditions.ts";
import { Deployment, ReplicaSet } from "../../../model/generated/apps-v1.ts";
import { Pod, ReplicationController } from "../../../model/generated/core-v1.ts";
import { referenceTo } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import { citeCondition, citeField } from "../../evidence.ts";
import type { Explainer, Inquiry, Trouble } from "../../trouble.ts";
import { count, notCaptured, target, WILL_NOT_HELP } from "../../wording.ts";
import { explainShortfall, unexplained } from "./shortfall.ts";

function explainSet(set: ReplicaSet | ReplicationController, inquiry: Inquiry): Trouble | undefined {
  const wanted = set.spec.replicas ?? 1;
  const ready = set.status?.readyReplicas ?? 0;
  // A pod in a crash loop is ready now and then, and one that cannot end holds up a Recreate.
  const isTroubled = (pod: Pod): boolean =>
    inquiry.troubleOf(pod)?.isPast === undefined && inquiry.troubleOf(pod) !== undefined;
  if (ready >= wanted && !inquiry.snapshot.controlled(Pod, set).some(isTroubled)) return undefined;
  const says = ready < wanted ? `has ${ready} of ${count(wanted, "pod")} ready` : "has a pod in trouble";
  const evidence = [citeField(set, "status.readyReplicas", ready)];
  return explainShortfall(set, { about: referenceTo(set), reason: "PodsNotReady", says, evidence }, wanted, inquiry);
}

export const replicaSetExplainer: Explainer<ReplicaSet> = { kind: ReplicaSet, explain: explainSet };

export const replicationControllerExplainer: Explainer<ReplicationController> = {
  kind: ReplicationController,
  explain: explainSet,
};

export const deploymentExplainer: Explainer<Deployment> = {
  kind: Deployment,
  explain(deployment, inquiry) {
    const { snapshot, troubleOf } = inquiry;
    const { replicas: wanted = 1, paused } = deployment.spec;
    const {
      updatedReplicas: updated = 0,
      availableReplicas: available = 0,
      replicas = 0,
      conditions,
    } = deployment.status ?? {};
    const sets = snapshot.controlled(ReplicaSet, deployment);
    const troubles = sets.flatMap((set) => troubleOf(set) ?? []);
    const isRolling = replicas > updated;
    if (!isRolling && available >= wanted && troubles.length === 0) return undefined;

    const about = referenceTo(deployment);
    const failing = ["Progressing", "Available"]
      .map((type) => findCondition(conditions, type))
      .find((each) => each?.status === "False");
    const link = {
      about,
      reason: isRolling ? "RolloutUnfinished" : "PodsNotAvailable",
      says: isRolling ? "cannot finish its rollout" : `has ${available} of ${count(wanted, "pod")} available`,
      evidence: [
        failing
          ? citeCondition(deployment, failing)
          : citeField(deployment, "status", { replicas, updated, available }),
      ],
    };
    if (troubles.length > 0) return { ...link, because: troubles };
    if (paused) {
      const fixes = [
        {
          summary: "Resume it",
          command: shell`kubectl rollout resume ${target(about)}`,
          risk: "low",
          caution: "someone paused it on purpose",
        } as const,
      ];
      return {
        about,
        reason: "Paused",
        says: "is paused short of its spec",
        evidence: [citeField(deployment, "spec.paused", true)],
        waiting: WILL_NOT_HELP,
        fixes,
      };
    }
    const { namespace } = deployment.metadata;
    if (snapshot.hasAll(ReplicaSet, namespace)) return { ...link, because: [unexplained(deployment, inquiry)] };
    return {
      ...link,
      because: [notCaptured(about, "has ReplicaSets that were not captured", "pods,replicasets,events", namespace)],
    };
  },
};
