import { type LoopEnvironment, runController } from "../../reconcile/loop.ts";
import { taintEvictionController } from "../taint-eviction/controller.ts";
import { type Fencers, fencingController } from "./fencing.ts";
import { Hearing } from "./hearing.ts";
import { nodeLifecycleController } from "./nodes.ts";
import { strandedPodController } from "./pods.ts";

/** Runs the controllers that act on a node's silence. */
export function startNodeLifecycle(environment: LoopEnvironment, fencers: Fencers | undefined): void {
  const { silences } = new Hearing(environment);
  runController(nodeLifecycleController(silences), environment);
  runController(strandedPodController(silences), environment);
  runController(taintEvictionController(silences), environment);
  if (fencers && environment.profile === "default") {
    runController(fencingController(silences, fencers, environment.clock), environment);
  }
}
