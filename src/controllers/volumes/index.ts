import { type LoopEnvironment, runController } from "../../reconcile/loop.ts";
import type { ControllerDriver } from "../../storage/driver.ts";
import type { Drivers } from "../../storage/drivers.ts";
import { attachmentController } from "./attachments.ts";
import { Caller } from "./calls.ts";
import { claimController } from "./claims.ts";
import { classController } from "./classes.ts";
import { mountRecorder } from "./mounts.ts";
import { ephemeralController, podAttachController } from "./pods.ts";
import { confirmGone, erasureCollector, volumeController } from "./reclaim.ts";

const NO_DRIVERS: Drivers<ControllerDriver> = {
  all: [],
  named: () => undefined,
  open: (name) => Promise.reject(new Error(`there is no storage driver called ${name}`)),
};

export function startVolumeControllers(environment: LoopEnvironment, drivers = NO_DRIVERS): void {
  const caller = new Caller(drivers, environment);
  const { perform } = caller;
  runController(classController(drivers.all), environment);
  runController({ ...claimController(caller), perform }, environment);
  runController(
    {
      ...volumeController(caller),
      perform: (step, context) => ("claim" in step ? confirmGone(step, context) : perform(step, context)),
    },
    environment,
  );
  runController(mountRecorder, environment);
  runController(erasureCollector, environment);
  runController(ephemeralController, environment);
  runController(podAttachController(caller), environment);
  runController({ ...attachmentController(caller), perform }, environment);
}
