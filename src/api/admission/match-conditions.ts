// The expressions by which a webhook or a policy narrows the requests that its rules match. Loaded on first use, with CEL.
import { BOOL, CelError, DYN, type Bindings, type Program } from "../../model/cel/index.ts";
import type { Field } from "../../model/field.ts";
import type { MatchCondition, ValidatingWebhook } from "../../model/generated/admissionregistration-v1.ts";
import { memoized } from "../../model/memo.ts";
import { qualifiedKey } from "../../model/names.ts";
import type { Resource } from "../../model/object.ts";
import { forbidden } from "../../model/status.ts";
import type { ApiContext } from "../context.ts";
import { required, uniqueness } from "../resources/rules.ts";
import type { AdmissionRequest } from "./admission.ts";
import { bindingsOf, compileExpression, failureOf, REQUEST_VARIABLES, validateExpression } from "./expressions.ts";

const MAX_CONDITIONS = 64;
const COST_BUDGET = 2_500_000;
const WITH_PARAMS = { ...REQUEST_VARIABLES, params: DYN };

/** `at` is the list. */
export function validateMatchConditions(
  conditions: readonly MatchCondition[] = [],
  at: Field,
  { hasParams = false } = {},
): void {
  if (conditions.length > MAX_CONDITIONS) at.tooMany(conditions.length, MAX_CONDITIONS);
  const unique = uniqueness();
  at.each(conditions, ({ name, expression }, field) => {
    validateExpression(expression, field.child("expression"), hasParams ? WITH_PARAMS : REQUEST_VARIABLES, [BOOL]);
    required(field.child("name"), name, qualifiedKey);
    if (name) unique(field.child("name"), name);
  });
}

const programOf = memoized(({ expression }: MatchCondition): Program => compileExpression(expression, WITH_PARAMS));

/** One condition that is false settles it, even if others fail. Otherwise a failure is for the failure policy to judge. */
export function evaluateConditions(
  conditions: readonly MatchCondition[] = [],
  bindings: Bindings,
): boolean | { failure: string } {
  const budget = { remaining: COST_BUDGET };
  const failures: string[] = [];
  for (const condition of conditions) {
    try {
      if (programOf(condition).evaluate(bindings, budget) === false) return false;
    } catch (error) {
      if (!(error instanceof CelError)) throw error;
      failures.push(failureOf(condition.expression, error));
    }
  }
  return failures.length === 0 || { failure: failures.length === 1 ? failures.join() : `[${failures.join(", ")}]` };
}

/** Whether a webhook is to be called. Throws the refusal if a condition fails and the webhook fails closed. */
export async function meetsConditions(
  { matchConditions, failurePolicy }: ValidatingWebhook,
  as: Resource,
  request: AdmissionRequest,
  context: ApiContext,
): Promise<boolean> {
  const outcome = evaluateConditions(matchConditions, await bindingsOf(request, as, context));
  if (typeof outcome === "boolean") return outcome;
  if (failurePolicy === "Ignore") return false;
  throw forbidden(request.resource, request.name, outcome.failure);
}
