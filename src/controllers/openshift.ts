import type { LoopEnvironment } from "../reconcile/loop.ts";
import type { ControllerSettings } from "./index.ts";

/** The controllers that OpenShift adds to Kubernetes'. */
export function startOpenShiftControllers(_environment: LoopEnvironment, _settings: ControllerSettings): void {}
