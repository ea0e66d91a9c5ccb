import { Service } from "../../model/generated/core-v1.ts";
import { isIdled, quietPeriodMs } from "../../model/idling.ts";
import { isBeingDeleted } from "../../model/object.ts";
import type { Controller } from "../../reconcile/controller.ts";
import { decideAwake } from "./quiet.ts";
import { decideMarked } from "./waking.ts";

/** Wakes idled Services, and idles those that ask for it. The nodes hold their connections meanwhile. */
export const idlingController: Controller<Service> = {
  name: "unidling-controller",
  resource: Service,
  waitCondition: "IdlingWaiting",
  selects: (service) => !isBeingDeleted(service) && (isIdled(service) || quietPeriodMs(service) !== undefined),
  decide: (service, world) => (isIdled(service) ? decideMarked : decideAwake)(service, world),
};
