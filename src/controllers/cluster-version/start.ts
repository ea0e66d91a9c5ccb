import { Infrastructure } from "../../model/generated/openshift-config-v1.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { type LoopEnvironment, runController } from "../../reconcile/loop.ts";
import { type AlertSettings, startAlerts } from "../alerts/start.ts";
import { clusterOperatorController } from "../cluster-operator/controller.ts";
import type { ControllerSettings } from "../index.ts";
import { realNodes } from "../node-health.ts";
import { clusterVersionController } from "./controller.ts";

/** Operators choose their number of replicas by this. */
const topologyController: Controller<Infrastructure> = {
  name: "infrastructure-controller",
  resource: Infrastructure,
  decide: ({ status }, world) => ({
    status: { ...status, infrastructureTopology: realNodes(world).length > 1 ? "HighlyAvailable" : "SingleReplica" },
  }),
};

/** What the cluster says about itself: its version, its components' health, and its alerts. */
export function startClusterControllers(
  environment: LoopEnvironment,
  settings: Pick<ControllerSettings, "without"> & AlertSettings,
): void {
  runController(clusterVersionController, environment);
  runController(clusterOperatorController(settings.without), environment);
  runController(topologyController, environment);
  startAlerts(environment, settings);
}
