import { timestamp } from "../../model/clock.ts";
import type { AnyCondition } from "../../model/conditions.ts";
import { DaemonSet, Deployment, StatefulSet } from "../../model/generated/apps-v1.ts";
import { Namespace, Pod } from "../../model/generated/core-v1.ts";
import { keyOf, type KubeObject, type Resource } from "../../model/object.ts";
import { gauge } from "../../model/prometheus.ts";
import type { Index } from "../../model/table.ts";
import { waitConditionsOf } from "../../reconcile/publish.ts";
import { by, earliest, first } from "../lists.ts";
import type { Rule } from "./controller.ts";

/** A Deployment's usual progress deadline. */
const PATIENCE_MS = 600_000;
/** After a deletion's grace period. Every forced step has been taken by then. */
const DELETION_PATIENCE_MS = 120_000;

const KINDS: readonly Resource[] = [Pod, Namespace, Deployment, StatefulSet, DaemonSet];

function waitOf(object: KubeObject): AnyCondition | undefined {
  return waitConditionsOf(object)[0];
}

const byWaiting: Index<KubeObject> = (object) => (waitOf(object) && !isPaused(object) ? [""] : []);

function isPaused(object: KubeObject): boolean {
  return (object as Partial<Deployment>).spec?.paused === true;
}

function deadlineOf(object: KubeObject): number {
  const { deletionTimestamp } = object.metadata;
  if (deletionTimestamp) return Date.parse(deletionTimestamp) + DELETION_PATIENCE_MS;
  return Date.parse(waitOf(object)?.lastTransitionTime ?? "") + PATIENCE_MS;
}

export const waitOverdue: Rule = {
  name: "WaitOverdue",
  severity: "warning",
  evaluate(world) {
    const waits = KINDS.flatMap((kind) => world.lookup(kind, byWaiting, "")).map((object) => ({
      object,
      deadlineMs: deadlineOf(object),
    }));
    const overdue = waits.filter(({ deadlineMs }) => deadlineMs <= world.nowMs);
    const revisitAtMs = earliest(waits.map(({ deadlineMs }) => (deadlineMs > world.nowMs ? deadlineMs : undefined)));
    const oldest = first(
      overdue,
      by(
        ({ deadlineMs }) => deadlineMs,
        ({ object }) => object.metadata.uid,
      ),
    );
    if (!oldest) return { revisitAtMs };
    const { object, deadlineMs } = oldest;
    const others = overdue.length > 1 ? ", and others are overdue too" : "";
    const message =
      `${object.kind} ${keyOf(object.metadata)} was due at ${timestamp(deadlineMs)} and still waits ` +
      `(${waitOf(object)?.reason})${others}. "underway why" gives the causes`;
    return { firing: { message, objects: [object] }, revisitAtMs };
  },
  measure(world) {
    const samples = KINDS.map((resource) => ({
      labels: { kind: resource.kind },
      value: world.lookup(resource, byWaiting, "").filter((object) => deadlineOf(object) <= world.nowMs).length,
    }));
    return gauge("underway_overdue_waits", "Objects that have waited past their deadline.", samples);
  },
};
