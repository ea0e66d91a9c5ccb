import type { Explainer } from "../trouble.ts";
import { containersExplainer } from "./pods/containers.ts";
import { failedPodExplainer } from "./pods/failed.ts";
import { podInputsExplainer } from "./pods/inputs.ts";
import { sandboxExplainer } from "./pods/sandbox.ts";
import { unscheduledPodExplainer } from "./pods/unscheduled.ts";
import { daemonSetExplainer, statefulSetExplainer } from "./workloads/sets.ts";
import { cronJobExplainer, jobExplainer } from "./workloads/jobs.ts";
import { deploymentExplainer, replicaSetExplainer, replicationControllerExplainer } from "./workloads/replicas.ts";

export { explainMissing } from "./missing.ts";

/** For one object, the first that has something to say is the one. A pod's are in the order of its life. */
export const EXPLAINERS: readonly Explainer[] = [
  failedPodExplainer,
  unscheduledPodExplainer,
  podInputsExplainer,
  sandboxExplainer,
  containersExplainer,

  deploymentExplainer,
  replicaSetExplainer,
  replicationControllerExplainer,
  statefulSetExplainer,
  daemonSetExplainer,
  jobExplainer,
  cronJobExplainer,
];
