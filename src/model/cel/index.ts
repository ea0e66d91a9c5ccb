// The Common Expression Language, with the options and libraries of Kubernetes 1.34. It is large and rarely needed, so
// whatever imports it is itself loaded on first use.
import { check } from "./check.ts";
import { estimateCost } from "./cost.ts";
import { evaluate, type Bindings, type Budget } from "./evaluate.ts";
import { parse } from "./parse.ts";
import type { Type } from "./types.ts";
import type { Value } from "./values.ts";

export { fromJson } from "./data.ts";
export { CelError, CostError } from "./errors.ts";
export { AUTHORIZER, authorizerValue, type Question } from "./library/authorizer.ts";
export { maxOccurrencesOf, typeOfBuiltIn, typeOfSchema } from "./schema.ts";
export { BOOL, DYN, formatType, INT, NULL, objectType, STRING } from "./types.ts";
export { listOf, mapOf, Mapping, Optional, optionalOf } from "./values.ts";
export type { Bindings, Budget, Type, Value };

export interface Program {
  readonly type: Type;
  /** The variables that it reads. */
  readonly variables: ReadonlySet<string>;
  /** The most that one evaluation can cost. Infinite if that depends on a size that no type bounds. */
  readonly maxCost: number;
  /** Takes its cost from the budget. Throws a CelError if it fails, and a CostError if it costs too much. */
  evaluate(bindings: Bindings, budget: Budget): Value;
}

/** Throws a CelError that points at the first mistake of syntax or type. */
export function compile(source: string, { variables }: { variables: Readonly<Record<string, Type>> }): Program {
  const root = parse(source);
  const checked = check(root, source, new Map(Object.entries(variables)));
  return {
    type: checked.typeOf(root),
    variables: checked.variables,
    maxCost: estimateCost(root, checked),
    evaluate: (bindings, budget) => evaluate(root, checked, bindings, budget),
  };
}
