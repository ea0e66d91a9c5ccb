// The prices are upstream's, because they decide which definitions a cluster accepts.
import type { Checked } from "./check.ts";
import { times } from "./library/overload.ts";
import type { Call, Expression, Loop, Macro } from "./syntax.ts";
import { maxSizeOf } from "./types.ts";

export const LIST_COST = 10;
export const MAP_COST = 30;

/** What a macro costs in each round, beside its own expressions. */
export const ROUND_COSTS: Readonly<Record<Macro, number>> = {
  all: 3,
  exists: 4,
  existsOne: 2,
  filter: 13,
  map: 12,
  sortBy: 12,
  transformMap: 3,
  transformMapEntry: 2,
  optMap: 3,
  optFlatMap: 2,
};

/** The most that an evaluation can cost, given the sizes that the types allow. */
export function estimateCost(root: Expression, checked: Checked): number {
  const total = (expressions: readonly (Expression | undefined)[]): number =>
    expressions.reduce((sum, expression) => sum + (expression ? costOf(expression) : 0), 0);

  function costOf(expression: Expression): number {
    switch (expression.kind) {
      case "literal":
        return 0;
      case "name":
        return 1;
      case "select": {
        const { name, field } = checked.typeOf(expression.operand);
        const isCharged = expression.mode === "optional" || (expression.mode === "plain" && (field || name === "map"));
        return costOf(expression.operand) + (isCharged ? 1 : 0);
      }
      case "list":
        return LIST_COST + total(expression.items.map(({ value }) => value));
      case "map":
        return MAP_COST + total(expression.items.flatMap(({ key, value }) => [key, value]));
      case "call":
        return costOfCall(expression);
      case "loop":
        return costOfLoop(expression);
    }
  }

  function costOfCall(call: Call): number {
    if (call.name === "_?_:_") return total(call.args.slice(0, 1)) + Math.max(...call.args.slice(1).map(costOf));
    const types = call.args.map((argument) => checked.typeOf(argument));
    const costs = checked
      .overloadsOf(call)
      .map(({ estimate, cost }) => estimate?.(...types) ?? cost?.(...types.map(maxSizeOf)) ?? 1);
    return total(call.args) + Math.max(...costs);
  }

  function costOfLoop({ macro, range, guard, body }: Loop): number {
    const rounds = macro === "optMap" || macro === "optFlatMap" ? 1 : maxSizeOf(checked.typeOf(range));
    const start = macro === "map" || macro === "filter" ? LIST_COST : macro === "existsOne" ? 1 : 0;
    return costOf(range) + start + times(rounds, ROUND_COSTS[macro] + total([guard, body])) + 1;
  }

  return costOf(root);
}
