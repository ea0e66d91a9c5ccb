// What happened to pods that are gone by the time that anybody decides, and so must be noted as it happens.
import { type Clock, timestamp } from "../../model/clock.ts";
import { findCondition } from "../../model/conditions.ts";
import type { Pod } from "../../model/generated/core-v1.ts";
import { isBeingDeleted } from "../../model/object.ts";
import { UNMOUNT_FORCED } from "../../model/pod.ts";
import { counter } from "../../model/prometheus.ts";
import { type ReadonlyTable, Table } from "../../model/table.ts";
import type { Firing, Rule } from "./controller.ts";

const MINUTE_MS = 60_000;
const BURST = { pods: 50, withinMinutes: 5 };
const SHOWN_FOR_MS = 60 * MINUTE_MS;

/** The rules follow `pods` from now on. */
export function happeningRules(pods: ReadonlyTable<Pod>, clock: Clock): Rule[] {
  const latest = new Table<Firing>();
  const note = (rule: string, firing: Firing): void => {
    // In whole minutes, so that a long burst costs few writes.
    const endsAt = timestamp(Math.ceil(clock.nowMs() / MINUTE_MS) * MINUTE_MS + SHOWN_FOR_MS);
    if (latest.get(rule)?.endsAt !== endsAt) latest.set(rule, { ...firing, endsAt });
  };
  const deletedAtMs: number[] = [];
  let [unmounts, deletions] = [0, 0];

  pods.subscribe((key, pod, old) => {
    if (!old) return;
    const forced = findCondition(pod?.status?.conditions, UNMOUNT_FORCED);
    if (forced && !findCondition(old.status?.conditions, UNMOUNT_FORCED)) {
      const message = `Node ${old.spec.nodeName} forced an unmount for pod ${key}: ${forced.message}`;
      unmounts++;
      note("UnmountForced", { message, objects: [old] });
    }
    if (old.status?.phase !== "Running" || isBeingDeleted(old) || (pod && !isBeingDeleted(pod))) return;
    deletions++;
    if (deletedAtMs.push(clock.nowMs()) < BURST.pods) return;
    if (clock.nowMs() - (deletedAtMs.shift() ?? 0) > BURST.withinMinutes * MINUTE_MS) return;
    const message =
      `${BURST.pods} or more running pods were deleted within ${BURST.withinMinutes} minutes. ` +
      "To see by whom and why: kubectl get deletionrecords -A --field-selector object.kind=Pod";
    note("DeletionBurst", { message });
  });

  const rule = (name: string, measure: Rule["measure"]): Rule => ({
    name,
    severity: "warning",
    evaluate: (world) => ({ firing: world.read(latest, name) }),
    measure,
  });
  return [
    rule("UnmountForced", () => counter("underway_forced_unmounts_total", "Pods whose unmount was forced.", unmounts)),
    rule("DeletionBurst", () =>
      counter("underway_running_pod_deletions_total", "Pods deleted while running.", deletions),
    ),
  ];
}
