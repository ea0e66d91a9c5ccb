import { aggregatedRules } from "../../model/aggregation.ts";
import { ClusterRole } from "../../model/generated/rbac-v1.ts";
import { equal } from "../../model/json.ts";
import { update } from "../../reconcile/actions.ts";
import type { Controller } from "../../reconcile/controller.ts";

/** Gives a ClusterRole with an aggregation rule the rules of the roles that it selects. */
export const roleAggregationController: Controller<ClusterRole> = {
  name: "clusterrole-aggregation-controller",
  resource: ClusterRole,
  selects: ({ aggregationRule }) => aggregationRule !== undefined,
  decide(role, world) {
    const rules = aggregatedRules(role, world.list(ClusterRole));
    return equal(rules, role.rules ?? []) ? {} : { actions: [update(ClusterRole, { ...role, rules })] };
  },
};
