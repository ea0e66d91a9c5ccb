// A DeploymentConfig's ReplicationControllers: making one, and resizing them.
import {
  CONFIG_NAME,
  ENCODED_CONFIG,
  PHASE,
  revisionKey,
  STATUS_REASON,
  VERSION,
} from "../../model/deployment-configs.ts";
import { ReplicationController } from "../../model/generated/core-v1.ts";
import type { DeploymentConfig } from "../../model/generated/openshift-apps-v1.ts";
import { controlledBy, type Draft } from "../../model/object.ts";
import { patch } from "../../reconcile/actions.ts";
import type { Action } from "../../reconcile/controller.ts";
import { awaiting, type Wait, WAITING } from "../../reconcile/wait.ts";
import { causeIn } from "../workloads/waits.ts";

export const DEPLOYMENT_NAME = "openshift.io/deployment.name";

export function draftRevision(config: DeploymentConfig, version: number): Draft<ReplicationController> {
  const { metadata, spec, status } = config;
  const key = revisionKey(config, version);
  const own = { deployment: key.name, deploymentconfig: metadata.name };
  const marks = { [CONFIG_NAME]: metadata.name, [VERSION]: `${version}` };
  const encoded = {
    ...config,
    metadata: { ...metadata, managedFields: undefined, annotations: undefined },
    status: { latestVersion: version, details: status?.details },
  };
  const podMetadata = spec.template?.metadata;
  return {
    metadata: {
      ...key,
      labels: { ...metadata.labels, [CONFIG_NAME]: metadata.name },
      annotations: {
        ...marks,
        [PHASE]: "New",
        [ENCODED_CONFIG]: JSON.stringify(encoded),
        ...(status?.details?.message && { [STATUS_REASON]: status.details.message }),
      },
      ownerReferences: [controlledBy(config)],
    },
    spec: {
      replicas: 0,
      minReadySeconds: spec.minReadySeconds,
      selector: { ...spec.selector, ...own },
      template: {
        ...spec.template,
        metadata: {
          labels: { ...podMetadata?.labels, ...own },
          annotations: { ...podMetadata?.annotations, ...marks, [DEPLOYMENT_NAME]: key.name },
        },
      },
    },
  };
}

export function resize(revision: ReplicationController, replicas: number): Action {
  return patch(ReplicationController, revision, { metadata: { uid: revision.metadata.uid }, spec: { replicas } });
}

export function waitForRevision(revision: ReplicationController): Wait {
  const { metadata, spec, status } = revision;
  const { reason, message } = causeIn(status?.conditions, WAITING, "True") ?? {
    reason: "ReplicationControllerNotReady",
    message: `${status?.availableReplicas ?? 0} pods are available, and it asks for ${spec.replicas}`,
  };
  const on = [awaiting(ReplicationController, metadata)];
  return { reason, message: `ReplicationController ${metadata.name}: ${message}`, on };
}
