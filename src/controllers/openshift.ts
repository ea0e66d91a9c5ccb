import { type LoopEnvironment, runController } from "../reconcile/loop.ts";
import type { ControllerSettings } from "./index.ts";
import { projectController } from "./project/controller.ts";

/** The controllers that OpenShift adds to Kubernetes'. */
export function startOpenShiftControllers(environment: LoopEnvironment, _settings: ControllerSettings): void {
  runController(projectController, environment);
}
