import { DaemonSet, Deployment, StatefulSet } from "../model/generated/apps-v1.ts";
import { CronJob } from "../model/generated/batch-v1.ts";
import { type LoopEnvironment, runController } from "../reconcile/loop.ts";
import { buildConfigController } from "./build-config/controller.ts";
import { buildController } from "./build/controller.ts";
import { idlingController } from "./idling/controller.ts";
import { startClusterControllers } from "./cluster-version/start.ts";
import { imageImportController } from "./image-import/controller.ts";
import { imageTriggerController } from "./image-triggers/controller.ts";
import type { ControllerSettings } from "./index.ts";
import { projectController } from "./project/controller.ts";
import { startRouteControllers } from "./route/start.ts";
import { templateInstanceController } from "./template-instance/controller.ts";
import { deploymentConfigController } from "./deployment-config/controller.ts";

/** The controllers that OpenShift adds to Kubernetes'. */
export function startOpenShiftControllers(environment: LoopEnvironment, settings: ControllerSettings): void {
  runController(deploymentConfigController, environment);
  runController(templateInstanceController, environment);
  runController(buildController, environment);
  runController(buildConfigController, environment);
  runController(projectController, environment);
  runController(idlingController, environment);
  startRouteControllers(environment, settings);
  runController(imageImportController(environment.clock), environment);
  for (const workload of [Deployment, StatefulSet, DaemonSet, CronJob])
    runController(imageTriggerController(workload), environment);
  startClusterControllers(environment, settings);
}
