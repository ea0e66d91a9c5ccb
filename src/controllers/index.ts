import type { Dial } from "../model/dial.ts";
import { type LoopEnvironment, runController } from "../reconcile/loop.ts";
import type { ControllerDriver } from "../storage/driver.ts";
import type { Drivers } from "../storage/drivers.ts";
import type { OwnCertificates } from "./alerts/certificates.ts";
import { autoscalerController } from "./autoscaler/controller.ts";
import { approvalReporter, certificateCleaner, certificateSigner } from "./certificates/controller.ts";
import { cronJobController } from "./cron-job/controller.ts";
import { definitionCleaner } from "./custom-resource-definition/controller.ts";
import { daemonSetController } from "./daemon-set/controller.ts";
import { deploymentController } from "./deployment/controller.ts";
import { disruptionBudgetController } from "./disruption-budget/controller.ts";
import { staleDisruptionCleaner } from "./disruption-budget/stale-targets.ts";
import { endpointSliceController } from "./endpoint-slice/controller.ts";
import { mirroringController } from "./endpoint-slice/mirroring.ts";
import { endpointsCollector, endpointsController } from "./endpoints/controller.ts";
import { startGarbageCollectors } from "./garbage-collector/start.ts";
import { finishedJobCollector, jobFinalizerSweeper } from "./job/clean-up.ts";
import { jobController } from "./job/controller.ts";
import { joinController, tokenCleaner } from "./joining/controller.ts";
import { loadBalancerController } from "./load-balancer/controller.ts";
import { namespaceController } from "./namespace/controller.ts";
import type { Fencers } from "./node-lifecycle/fencing.ts";
import { startNodeLifecycle } from "./node-lifecycle/start.ts";
import { nodeRoleController } from "./node-roles/controller.ts";
import { nodeTaintController } from "./node-taints/controller.ts";
import { startOpenShiftControllers } from "./openshift.ts";
import { podCollector } from "./pod-collector/controller.ts";
import { replicaSetController, replicationController } from "./replica-set/controller.ts";
import { resourceQuotaController } from "./resource-quota/controller.ts";
import { roleAggregationController } from "./role-aggregation/controller.ts";
import { rootCaController } from "./root-ca/controller.ts";
import { otherSchedulerReporter } from "./scheduler/controller.ts";
import { measuredScheduler } from "./scheduler/metrics.ts";
import { serviceAccountController } from "./service-account/controller.ts";
import { statefulSetController } from "./stateful-set/controller.ts";
import { attributesClassProtection, claimProtection, volumeProtection } from "./volume-protection/controller.ts";
import { startVolumeControllers } from "./volumes/index.ts";
import { waitReportCollector } from "./wait-reports/controller.ts";

/** What other programs can take over: the work of kube-scheduler, and that of kube-controller-manager. */
export type ReplaceablePart = "scheduler" | "controllers";

export interface ControllerSettings {
  /** The cluster's certificate authority, in PEM. */
  readonly caCert: string;
  readonly caKey: string;
  readonly serviceCidr: string;
  /** `apps.localhost` and `cluster.local`, unless given. */
  readonly appsDomain?: string;
  readonly clusterDomain?: string;
  /** If machines may join: the range from which each gets one for its pods. */
  readonly joinCidr?: string;
  /** Without them claims are bound to existing volumes only. */
  readonly storageDrivers?: Drivers<ControllerDriver>;
  /** The node that shares its machine with the server, if any. */
  readonly controlPlaneNode?: string;
  readonly fencers?: Fencers;
  readonly ownCertificates?: OwnCertificates;
  /** Reaches Alertmanagers. Without it no alerts are sent. */
  readonly dial?: Dial;
  readonly without?: readonly ReplaceablePart[];
}

/** Runs the controllers until the environment's signal aborts. */
export function startControllers(environment: LoopEnvironment, settings: ControllerSettings): void {
  if (!settings.without?.includes("scheduler")) runController(measuredScheduler(environment), environment);
  if (!settings.without?.includes("controllers")) startManagerControllers(environment, settings);
  // kube-controller-manager does not do the work of these, so they always run.
  runController(nodeRoleController(settings.controlPlaneNode), environment);
  runController(definitionCleaner, environment);
  runController(waitReportCollector, environment);
  runController(otherSchedulerReporter, environment);
  if (settings.joinCidr) {
    runController(joinController(settings.joinCidr), environment);
    runController(tokenCleaner, environment);
  }
  runController(loadBalancerController, environment);
  startOpenShiftControllers(environment, settings);
}

/** Those that kube-controller-manager has too. The ones that the first pod needs come first. */
function startManagerControllers(environment: LoopEnvironment, settings: ControllerSettings): void {
  runController(serviceAccountController, environment);
  runController(rootCaController(settings.caCert), environment);
  runController(nodeTaintController, environment);

  runController(deploymentController, environment);
  runController(replicaSetController, environment);
  runController(replicationController, environment);
  runController(autoscalerController(environment), environment);
  runController(statefulSetController, environment);
  runController(daemonSetController, environment);
  runController(jobController, environment);
  runController(jobFinalizerSweeper, environment);
  runController(finishedJobCollector, environment);
  runController(cronJobController, environment);
  runController(disruptionBudgetController, environment);
  runController(staleDisruptionCleaner, environment);

  runController(endpointSliceController(environment.clock), environment);
  runController(endpointsController(environment.clock), environment);
  runController(endpointsCollector, environment);
  runController(mirroringController, environment);

  runController(resourceQuotaController, environment);
  runController(roleAggregationController, environment);
  runController(certificateSigner({ cert: settings.caCert, key: settings.caKey }), environment);
  runController(certificateCleaner, environment);
  runController(approvalReporter, environment);
  startVolumeControllers(environment, settings.storageDrivers);
  runController(claimProtection, environment);
  runController(volumeProtection, environment);
  runController(attributesClassProtection, environment);

  startNodeLifecycle(environment, settings.fencers);
  runController(podCollector, environment);
  runController(namespaceController, environment);
  startGarbageCollectors(environment);
}
