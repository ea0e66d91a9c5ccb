import type { DeletionCause } from "../../model/deletion.ts";
import { phaseOf, revisionKey } from "../../model/deployment-configs.ts";
import { Deployment, ReplicaSet } from "../../model/generated/apps-v1.ts";
import { ReplicationController } from "../../model/generated/core-v1.ts";
import { DeploymentConfig } from "../../model/generated/openshift-apps-v1.ts";
import { controllerOf, referenceTo } from "../../model/object.ts";
import type { Controller } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import { hasTemplateOf } from "../deployment/revisions.ts";
import { keepReplicas } from "./replicas.ts";

export const replicaSetController: Controller<ReplicaSet> = {
  name: "replicaset-controller",
  resource: ReplicaSet,
  decide: (set, world) => keepReplicas(set, set.spec.selector, world, () => deploymentsCause(set, world)),
};

export const replicationController: Controller<ReplicationController> = {
  name: "replication-controller",
  resource: ReplicationController,
  decide: (owner, world) =>
    keepReplicas(owner, { matchLabels: owner.spec.selector }, world, () => configsCause(owner, world)),
};

/** When a Deployment has scaled its ReplicaSet down, the pods' deletion records point at the Deployment. */
function deploymentsCause(set: ReplicaSet, world: World): DeletionCause | undefined {
  const owner = controllerOf(set);
  if (owner?.kind !== Deployment.kind) return undefined;
  const deployment = world.get(Deployment, { namespace: set.metadata.namespace, name: owner.name });
  if (deployment?.metadata.uid !== owner.uid) return undefined;
  const scaled = `scaled ReplicaSet ${set.metadata.name} to ${set.spec.replicas}`;
  const causedBy = referenceTo(deployment);
  return hasTemplateOf(deployment, set)
    ? { reason: "ScaleDown", message: `Deployment ${owner.name} ${scaled}`, causedBy }
    : { reason: "Rollout", message: `Deployment ${owner.name} has another pod template now, and ${scaled}`, causedBy };
}

function configsCause(revision: ReplicationController, world: World): DeletionCause | undefined {
  const owner = controllerOf(revision);
  if (owner?.kind !== DeploymentConfig.kind) return undefined;
  const { namespace, name } = revision.metadata;
  const config = world.get(DeploymentConfig, { namespace, name: owner.name });
  if (config?.metadata.uid !== owner.uid) return undefined;
  const latest = world.get(ReplicationController, revisionKey(config, config.status?.latestVersion ?? 0));
  const successor = latest && latest.metadata.name !== name && phaseOf(latest) !== "Failed" && latest.metadata.name;
  const scaled = `scaled ReplicationController ${name} to ${revision.spec.replicas}`;
  const causedBy = referenceTo(config);
  return successor
    ? { reason: "Rollout", message: `DeploymentConfig ${owner.name} rolled out ${successor}, and ${scaled}`, causedBy }
    : { reason: "ScaleDown", message: `DeploymentConfig ${owner.name} ${scaled}`, causedBy };
}
