// What one policy makes of one request, with one set of parameters. Pure.
import { CelError, CostError, Mapping } from "../../../model/cel/index.ts";
import type { Bindings, Budget, Program, Value } from "../../../model/cel/index.ts";
import type { ValidatingAdmissionPolicySpec } from "../../../model/generated/admissionregistration-v1.ts";
import { failureOf } from "../expressions.ts";
import { evaluateConditions } from "../match-conditions.ts";
import { compiledPolicy, type CompiledPolicy } from "./compile.ts";

const COST_BUDGET = 10_000_000;
const MAX_MESSAGE_LENGTH = 5 * 1024;
const MAX_ANNOTATION_LENGTH = 10 * 1024;

export interface Violation {
  readonly message: string;
  readonly reason?: string;
  /** Which of the validations it comes from. */
  readonly index: number;
}

export interface Judgement {
  /** The binding's actions decide what becomes of these. */
  readonly violations: Violation[];
  readonly annotations: { readonly key: string; readonly value: string }[];
  /** An audit annotation that fails refuses the request, whatever the binding's actions. */
  readonly refusals: string[];
}

/** The value of a program, or its failure. */
function attempt(program: Program | undefined, bindings: Bindings, budget: Budget): Value | CelError {
  try {
    return program ? program.evaluate(bindings, budget) : new CelError("it does not compile");
  } catch (error) {
    if (error instanceof CelError) return error;
    throw error;
  }
}

/** A variable is evaluated when it is first read, and then no more. */
class LazyVariables extends Mapping {
  readonly #programs: CompiledPolicy["variables"];
  readonly #evaluate: (program: Program | undefined) => Value | CelError;
  readonly #values = new Map<string, Value | CelError>();

  constructor(programs: CompiledPolicy["variables"], evaluate: (program: Program | undefined) => Value | CelError) {
    super();
    this.#programs = programs;
    this.#evaluate = evaluate;
  }

  get(name: Value): Value | undefined {
    if (typeof name !== "string" || !this.#programs.has(name)) return undefined;
    if (!this.#values.has(name)) {
      // By way of `dyn(variables)`, a variable can reach itself.
      this.#values.set(name, new CelError("it depends on itself"));
      this.#values.set(name, this.#evaluate(this.#programs.get(name)));
    }
    const value = this.#values.get(name);
    if (value instanceof CostError) throw value;
    if (value instanceof CelError)
      throw new CelError(`composited variable "${name}" fails to evaluate: ${value.message}`);
    return value;
  }

  keys(): Value[] {
    return [...this.#programs.keys()];
  }
}

export function judge(spec: ValidatingAdmissionPolicySpec, given: Bindings): Judgement {
  const judgement: Judgement = { violations: [], annotations: [], refusals: [] };
  const failsClosed = spec.failurePolicy !== "Ignore";
  const matched = evaluateConditions(spec.matchConditions, given);
  if (matched !== true) {
    if (matched && failsClosed) judgement.violations.push({ message: matched.failure, index: 0 });
    return judgement;
  }

  const programs = compiledPolicy(spec);
  const budget = { remaining: COST_BUDGET };
  const bindings = new Map(given);
  const evaluate = (program: Program | undefined): Value | CelError => attempt(program, bindings, budget);
  bindings.set("variables", new LazyVariables(programs.variables, evaluate));

  for (const [index, { expression, message, reason }] of (spec.validations ?? []).entries()) {
    const result = evaluate(programs.validations[index]?.test);
    if (result instanceof CelError) {
      const isSpent = budget.remaining < 0;
      if (failsClosed)
        judgement.violations.push({ message: isSpent ? result.message : failureOf(expression, result), index });
      if (isSpent) return judgement;
    } else if (result !== true) {
      const text = usableMessage(evaluate(programs.validations[index]?.message)) || message?.trim();
      judgement.violations.push({ message: text || `failed expression: ${expression.trim()}`, reason, index });
    }
  }

  budget.remaining = COST_BUDGET;
  for (const [index, { key, valueExpression }] of (spec.auditAnnotations ?? []).entries()) {
    const result = evaluate(programs.auditAnnotations[index]);
    const value = typeof result === "string" && result.trim().slice(0, MAX_ANNOTATION_LENGTH);
    if (value) judgement.annotations.push({ key, value });
    else if (result instanceof CelError && failsClosed) judgement.refusals.push(failureOf(valueExpression, result));
  }
  return judgement;
}

function usableMessage(result: Value | CelError): string | undefined {
  const text = typeof result === "string" ? result.trim() : "";
  return text.length > MAX_MESSAGE_LENGTH || text.includes("\n") ? undefined : text;
}
