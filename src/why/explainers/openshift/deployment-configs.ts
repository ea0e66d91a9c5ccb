import { imageTriggersOf, PHASE, phaseOf, STATUS_REASON, versionOf } from "../../../model/deployment-configs.ts";
import { Pod, ReplicationController } from "../../../model/generated/core-v1.ts";
import { DeploymentConfig } from "../../../model/generated/openshift-apps-v1.ts";
import { referenceTo } from "../../../model/object.ts";
import { shell } from "../../../model/shell.ts";
import { citeField } from "../../evidence.ts";
import type { Explainer, Fix, Inquiry, Trouble } from "../../trouble.ts";
import { count, target, WILL_NOT_HELP } from "../../wording.ts";
import { explainTag } from "./tags.ts";

const ROLLOUT_OF = "openshift.io/deployer-pod-for.name";

export const deploymentConfigExplainer: Explainer<DeploymentConfig> = {
  kind: DeploymentConfig,
  explain(config, inquiry) {
    const { snapshot, troubleOf } = inquiry;
    const about = referenceTo(config);
    const revisions = snapshot
      .controlled(ReplicationController, config)
      .toSorted((a, b) => versionOf(b) - versionOf(a));
    const [latest] = revisions;
    if (!config.status?.latestVersion) {
      const because = imageTriggersOf(config).flatMap(({ from }) => explainTag(from, about.namespace, inquiry) ?? []);
      const evidence = [citeField(config, "status.latestVersion", 0)];
      const says = "has never been rolled out, for want of an image";
      return because.length > 0 ? { about, reason: "ImageUnresolved", says, evidence, because } : undefined;
    }
    const pods = revisions.flatMap((revision) => troubleOf(revision) ?? []);
    if (latest && phaseOf(latest) !== "Complete") return explainRollout(config, latest, pods, inquiry);
    if (pods.length === 0) return undefined;
    const { availableReplicas } = config.status;
    const says = `has ${availableReplicas} of ${count(config.spec.replicas, "pod")} available`;
    const evidence = [citeField(config, "status.availableReplicas", availableReplicas)];
    return { about, reason: "PodsNotAvailable", says, evidence, because: pods };
  },
};

function explainRollout(
  config: DeploymentConfig,
  latest: ReplicationController,
  pods: readonly Trouble[],
  { snapshot, troubleOf }: Inquiry,
): Trouble | undefined {
  const about = referenceTo(config);
  const hasFailed = phaseOf(latest) === "Failed";
  const helpers = snapshot
    .list(Pod, about.namespace)
    .filter(({ metadata }) => metadata.labels?.[ROLLOUT_OF] === latest.metadata.name);
  // A deployer fails for what it ran, so a hook comes first, then the pods, and the deployer last.
  const troublesOf = (isHook: boolean): Trouble[] =>
    helpers
      .filter(({ metadata }) => metadata.name.includes("-hook-") === isHook)
      .flatMap((pod) => troubleOf(pod) ?? []);
  const because = [troublesOf(true), pods, troublesOf(false)].find((troubles) => troubles.length > 0);
  const said = [phaseOf(latest), latest.metadata.annotations?.[STATUS_REASON]].filter(Boolean).join(": ");
  const retry: Fix = {
    summary: "Once that is mended, roll out again",
    command: shell`oc rollout latest ${target(about)}`,
    risk: "low",
    caution: "its hooks run again",
  };
  const link = {
    about,
    reason: hasFailed ? "RolloutFailed" : "RolloutUnfinished",
    says: `${hasFailed ? "failed" : "cannot finish"} its rollout ${versionOf(latest)}`,
    evidence: [citeField(latest, `metadata.annotations[${PHASE}]`, said)],
    fixes: hasFailed ? [retry] : [],
  };
  if (because) return { ...link, because };
  return hasFailed ? { ...link, waiting: WILL_NOT_HELP } : undefined;
}
