import type { Explainer } from "../trouble.ts";
import { autoscalerExplainer, customResourceExplainer } from "./conditions.ts";
import { deletionExplainer } from "./deleting/index.ts";
import { nodeExplainer, strandedPodExplainer } from "./nodes/index.ts";
import { nodeRequestExplainer } from "./nodes/requests.ts";
import { buildConfigExplainer, buildExplainer } from "./openshift/builds.ts";
import { deploymentConfigExplainer } from "./openshift/deployment-configs.ts";
import {
  clusterOperatorExplainer,
  clusterVersionExplainer,
  machineConfigPoolExplainer,
} from "./openshift/operators.ts";
import { imageStreamExplainer, triggerExplainer } from "./openshift/tags.ts";
import { publishedWaitExplainer } from "./published.ts";
import { claimExplainer } from "./storage/claims.ts";
import { podVolumesExplainer } from "./storage/mounts.ts";
import { attachmentExplainer, volumeExplainer } from "./storage/volumes.ts";
import { containersExplainer } from "./pods/containers.ts";
import { failedPodExplainer } from "./pods/failed.ts";
import { podInputsExplainer } from "./pods/inputs.ts";
import { sandboxExplainer } from "./pods/sandbox.ts";
import { unscheduledPodExplainer } from "./pods/unscheduled.ts";
import { apiServiceExplainer, conversionExplainer } from "./traffic/extensions.ts";
import { ingressExplainer, routeExplainer } from "./traffic/routes.ts";
import { serviceExplainer } from "./traffic/services.ts";
import { daemonSetExplainer, statefulSetExplainer } from "./workloads/sets.ts";
import { cronJobExplainer, jobExplainer } from "./workloads/jobs.ts";
import { deploymentExplainer, replicaSetExplainer, replicationControllerExplainer } from "./workloads/replicas.ts";

export { explainBursts } from "./gone/index.ts";
export { explainMissing } from "./missing.ts";

/** For one object, the first that has something to say is the one. A pod's are in the order of its life. */
export const EXPLAINERS: readonly Explainer[] = [
  attachmentExplainer,
  deletionExplainer,

  failedPodExplainer,
  unscheduledPodExplainer,
  strandedPodExplainer,
  podInputsExplainer,
  podVolumesExplainer,
  sandboxExplainer,
  containersExplainer,

  triggerExplainer,
  deploymentExplainer,
  replicaSetExplainer,
  replicationControllerExplainer,
  statefulSetExplainer,
  daemonSetExplainer,
  jobExplainer,
  cronJobExplainer,
  deploymentConfigExplainer,
  autoscalerExplainer,

  buildExplainer,
  buildConfigExplainer,
  imageStreamExplainer,

  serviceExplainer,
  routeExplainer,
  ingressExplainer,
  apiServiceExplainer,
  conversionExplainer,

  nodeExplainer,
  nodeRequestExplainer,
  claimExplainer,
  volumeExplainer,

  clusterVersionExplainer,
  clusterOperatorExplainer,
  machineConfigPoolExplainer,
  customResourceExplainer,

  // Last, so that no wait goes untold.
  publishedWaitExplainer,
];
