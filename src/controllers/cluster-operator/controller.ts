import { Alert } from "../../model/alerts.ts";
import { type AnyCondition, withCondition } from "../../model/conditions.ts";
import { ClusterOperator } from "../../model/generated/openshift-config-v1.ts";
import { getOwn } from "../../model/json.ts";
import { OPENSHIFT_VERSION } from "../../model/version.ts";
import type { Controller } from "../../reconcile/controller.ts";
import type { World } from "../../reconcile/world.ts";
import type { ReplaceablePart } from "../index.ts";
import { by } from "../lists.ts";
import { COMPONENTS, type Fault } from "./components.ts";

type Finding = Pick<Fault, "reason" | "message">;

/** Reports each component's health. A ClusterOperator of another name is its maker's to keep. */
export function clusterOperatorController(without: readonly ReplaceablePart[] = []): Controller<ClusterOperator> {
  return {
    name: "cluster-operator-controller",
    resource: ClusterOperator,

    decide({ metadata: { name }, status }, world) {
      const component = getOwn(COMPONENTS, name);
      if (!component) return {};
      const faults = component.faults(world, without);
      const having = (effect: Fault["effect"]): Fault[] => faults.filter((fault) => fault.effect === effect);
      const degradations = [...alertsIn(world, name), ...having("Unavailable"), ...having("Degraded")];
      const conditions = [
        conditionOf("Available", "True", having("Unavailable"), "False", having("Unknown")),
        conditionOf("Progressing", "False", [], "True"),
        conditionOf("Degraded", "False", degradations, "True"),
        conditionOf("Upgradeable", "True", [], "False"),
        ...(name === "monitoring" ? [conditionOf("AlertsFiring", "False", alertsIn(world), "True")] : []),
      ];
      return {
        status: {
          conditions: conditions.reduce<AnyCondition[]>(
            (all, next) => withCondition(all, next, world.nowMs),
            status?.conditions ?? [],
          ),
          versions: [{ name: "operator", version: OPENSHIFT_VERSION }],
          relatedObjects: [...component.related],
        },
      };
    },
  };
}

function alertsIn(world: World, operator?: string): Finding[] {
  return world
    .list(Alert, undefined, (alert) => !operator || alert.operator === operator)
    .toSorted(
      by(
        ({ severity }) => severity,
        ({ rule }) => rule,
      ),
    )
    .map(({ rule, message }) => ({ reason: rule, message }));
}

/** Several findings are joined as OpenShift joins them. */
function conditionOf(
  type: string,
  usual: string,
  findings: readonly Finding[],
  otherwise: string,
  doubts: readonly Finding[] = [],
): AnyCondition {
  const shown = findings.length > 0 ? findings : doubts;
  if (shown.length === 0) return { type, status: usual, reason: "AsExpected" };
  return {
    type,
    status: shown === doubts ? "Unknown" : otherwise,
    reason: shown.map(({ reason }) => reason).join("::"),
    message: shown.map(({ message }) => message).join("\n"),
  };
}
