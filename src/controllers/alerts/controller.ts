import { Alert, type AlertFacts } from "../../model/alerts.ts";
import { ClusterOperator } from "../../model/generated/openshift-config-v1.ts";
import { equal } from "../../model/json.ts";
import { type KubeObject, referenceTo } from "../../model/object.ts";
import type { Family } from "../../model/prometheus.ts";
import { create, remove, update } from "../../reconcile/actions.ts";
import type { Action, Controller } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import { earliest } from "../lists.ts";

const MOST_OBJECTS = 5;

export interface Firing extends Pick<AlertFacts, "message" | "endsAt"> {
  readonly objects?: readonly KubeObject[];
}

/** A rule has at most one alert, however many objects are concerned. */
export interface Rule extends Pick<AlertFacts, "severity" | "operator"> {
  readonly name: string;
  evaluate(world: World): { readonly firing?: Firing; readonly revisitAtMs?: number };
  /** The metric that the same rule for Prometheus reads. */
  measure?(world: World): Family;
}

/** `NodeDiskFilling` is `node-disk-filling`. */
function alertNameOf({ name }: Rule): string {
  return name.replaceAll(/(?<=.)[A-Z]/g, "-$&").toLowerCase();
}

/** Keeps the rule's Alert in being for as long as the rule fires. */
export function alertController(rule: Rule): Controller<ClusterOperator> {
  const name = alertNameOf(rule);
  return {
    name: "alert-controller",
    resource: ClusterOperator,
    waitCondition: `${rule.name}Waiting`,
    selects: ({ metadata }) => metadata.name === "monitoring",

    decide(_monitoring, world) {
      const { firing, revisitAtMs } = rule.evaluate(world);
      const alert = world.get(Alert, { name });
      // What happened is remembered by the Alert alone, once the server has restarted.
      const { endsAt } = firing ?? alert ?? {};
      const endsAtMs = endsAt ? Date.parse(endsAt) : undefined;
      const isOver = endsAtMs === undefined ? !firing : endsAtMs <= world.nowMs;
      if (!isOver)
        return { actions: firing ? raise(rule, firing, alert) : [], revisitAtMs: earliest([revisitAtMs, endsAtMs]) };
      const cause = { reason: "Resolved", message: `The rule ${rule.name} no longer fires.` };
      return { actions: alert ? [remove(Alert, alert, cause)] : [], revisitAtMs };
    },
  };
}

function raise(rule: Rule, { message, endsAt, objects }: Firing, alert: Alert | undefined): Action[] {
  const { name, severity, operator } = rule;
  const references = objects?.slice(0, MOST_OBJECTS).map(referenceTo);
  const facts = { rule: name, severity, operator, message, endsAt, objects: references };
  if (!alert) return [create(Alert, { metadata: { name: alertNameOf(rule) }, ...facts })];
  const wanted = { ...alert, ...facts };
  return equal(wanted, alert) ? [] : [update(Alert, wanted)];
}
