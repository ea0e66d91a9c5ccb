import { BOOL, DYN, NULL, objectType, STRING, type Program, type Type } from "../../../model/cel/index.ts";
import { Field } from "../../../model/field.ts";
import type { ValidatingAdmissionPolicySpec } from "../../../model/generated/admissionregistration-v1.ts";
import { setOwn } from "../../../model/json.ts";
import { memoized } from "../../../model/memo.ts";
import { MESSAGE_VARIABLES, REQUEST_VARIABLES, validateExpression, type Variables } from "../expressions.ts";

/** The programs of a policy, in the order of its spec. One that is absent did not compile, or was not given. */
export interface CompiledPolicy {
  readonly variables: ReadonlyMap<string, Program | undefined>;
  readonly validations: readonly { readonly test?: Program; readonly message?: Program }[];
  readonly auditAnnotations: readonly (Program | undefined)[];
}

/** `at` is the spec, and is told of what does not compile. `known` gives types to variables that are otherwise `dyn`. */
export function compilePolicy(spec: ValidatingAdmissionPolicySpec, at: Field, known: Variables = {}): CompiledPolicy {
  const declared: Record<string, Type> = {};
  const scope = (base: Variables = REQUEST_VARIABLES): Variables => ({
    ...base,
    ...(spec.paramKind && { params: DYN }),
    ...known,
    variables: objectType("kubernetes.variables", declared),
  });
  const place = (list: string, index: number, name: string): Field => at.child(list).index(index).child(name);

  // Each variable sees those before it, so that none can depend on itself.
  const variables = new Map<string, Program | undefined>();
  for (const [index, { name, expression }] of (spec.variables ?? []).entries()) {
    const program = validateExpression(expression, place("variables", index, "expression"), scope());
    variables.set(name, program);
    setOwn(declared, name, program?.type ?? DYN);
  }
  return {
    variables,
    validations: (spec.validations ?? []).map(({ expression, messageExpression }, index) => ({
      test: validateExpression(expression, place("validations", index, "expression"), scope(), [BOOL]),
      message: messageExpression
        ? validateExpression(
            messageExpression,
            place("validations", index, "messageExpression"),
            scope(MESSAGE_VARIABLES),
            [STRING],
          )
        : undefined,
    })),
    auditAnnotations: (spec.auditAnnotations ?? []).map(({ valueExpression }, index) =>
      validateExpression(valueExpression, place("auditAnnotations", index, "valueExpression"), scope(), [STRING, NULL]),
    ),
  };
}

export const compiledPolicy = memoized((spec: ValidatingAdmissionPolicySpec) => compilePolicy(spec, new Field()));
