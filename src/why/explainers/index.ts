import type { Explainer } from "../trouble.ts";
import { deletionExplainer } from "./deleting/index.ts";
import { nodeExplainer, strandedPodExplainer } from "./nodes/index.ts";
import { nodeRequestExplainer } from "./nodes/requests.ts";
import { publishedWaitExplainer } from "./published.ts";
import { claimExplainer } from "./storage/claims.ts";
import { podVolumesExplainer } from "./storage/mounts.ts";
import { attachmentExplainer, volumeExplainer } from "./storage/volumes.ts";
import { containersExplainer } from "./pods/containers.ts";
import { failedPodExplainer } from "./pods/failed.ts";
import { podInputsExplainer } from "./pods/inputs.ts";
import { sandboxExplainer } from "./pods/sandbox.ts";
import { unscheduledPodExplainer } from "./pods/unscheduled.ts";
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

  deploymentExplainer,
  replicaSetExplainer,
  replicationControllerExplainer,
  statefulSetExplainer,
  daemonSetExplainer,
  jobExplainer,
  cronJobExplainer,

  nodeExplainer,
  nodeRequestExplainer,
  claimExplainer,
  volumeExplainer,

  // Last, so that no wait goes untold.
  publishedWaitExplainer,
];
