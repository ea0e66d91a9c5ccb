import { type LoopEnvironment, runController } from "../reconcile/loop.ts";
import { buildConfigController } from "./build-config/controller.ts";
import { buildController } from "./build/controller.ts";
import type { ControllerSettings } from "./index.ts";
import { projectController } from "./project/controller.ts";
import { startRouteControllers } from "./route/start.ts";

/** The controllers that OpenShift adds to Kubernetes'. */
export function startOpenShiftControllers(environment: LoopEnvironment, settings: ControllerSettings): void {
  runController(buildController, environment);
  runController(buildConfigController, environment);
  runController(projectController, environment);
  startRouteControllers(environment, settings);
}
