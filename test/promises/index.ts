import { everyStepHasADeadline } from "./deadlines.ts";
import { acknowledgedWritesSurvive } from "./durability.ts";
import { everyWaitIsExplained } from "./explained.ts";
import { nodesAreUnharmed } from "./nodes.ts";
import { oneWriter } from "./one-writer.ts";
import { workloadsOutliveOutages } from "./outages.ts";
import { nothingVanishes } from "./records.ts";
import type { Checker } from "./view.ts";

/** One for each promise, for one run. See `nothingVanishes` for the secret. */
export function promiseCheckers(secret: string): Checker[] {
  return [
    everyWaitIsExplained(),
    everyStepHasADeadline(),
    nothingVanishes(secret),
    oneWriter(),
    workloadsOutliveOutages(),
    nodesAreUnharmed(),
    acknowledgedWritesSurvive(),
  ];
}
