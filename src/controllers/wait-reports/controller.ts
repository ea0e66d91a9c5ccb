import { qualifiedName } from "../../model/object.ts";
import { type ServedWait, WaitReport } from "../../model/waits.ts";
import { remove } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";

/** A loop withdraws the report of a wait that has ended. This does so when the object, or its whole kind, has gone. */
export const waitReportCollector: Controller<ServedWait> = {
  name: "wait-report-collector",
  resource: WaitReport,
  decide(report, world) {
    const { object } = report;
    const kind = world.kinds().find((served) => qualifiedName(served) === report.resource);
    if (kind && (world.problemWith(kind) || world.get(kind, object)?.metadata.uid === object.uid)) return {};
    return { actions: [remove(WaitReport, report, { reason: "OwnerDeleted", message: "What waited has gone" })] };
  },
};
