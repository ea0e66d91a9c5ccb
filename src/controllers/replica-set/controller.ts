import type { DeletionCause } from "../../model/deletion.ts";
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
  decide: (owner, world) => keepReplicas(owner, { matchLabels: owner.spec.selector }, world, () => configsCause(owner)),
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

function configsCause(revision: ReplicationController): DeletionCause | undefined {
  const owner = controllerOf(revision);
  if (owner?.kind !== DeploymentConfig.kind) return undefined;
  const { apiVersion, kind, name, uid } = owner;
  const message = `${kind} ${name} scaled ReplicationController ${revision.metadata.name} to ${revision.spec.replicas}`;
  return {
    reason: "ScaleDown",
    message,
    causedBy: { apiVersion, kind, namespace: revision.metadata.namespace, name, uid },
  };
}
