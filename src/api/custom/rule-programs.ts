// The `x-kubernetes-validations` of one schema, compiled. Loaded on first use, with CEL.
import { CelError, compile, optionalOf, typeOfSchema, type Program, type Type } from "../../model/cel/index.ts";
import type { Field } from "../../model/field.ts";
import type { ValidationRule } from "../../model/generated/apiextensions-v1.ts";
import { fieldOf, valuesOf, type OpenApiSchema } from "./schema.ts";

export interface CompiledRule {
  readonly rule: ValidationRule;
  readonly test: Program | CelError;
  readonly message?: Program | CelError;
}

export interface CompiledRules {
  /** The type of `self`. Absent: the schema gives it none, and there are no programs. */
  readonly type?: Type;
  readonly rules: readonly CompiledRule[];
}

const compiled = new WeakMap<OpenApiSchema, CompiledRules>();

export function compiledRules(schema: OpenApiSchema, isRoot: boolean): CompiledRules {
  let result = compiled.get(schema);
  if (!result) {
    const type = typeOfSchema(schema, "selfType", isRoot);
    const rules = schema["x-kubernetes-validations"] ?? [];
    compiled.set(schema, (result = { type, rules: type ? rules.map((rule) => compileRule(rule, type)) : [] }));
  }
  return result;
}

function compileRule(rule: ValidationRule, self: Type): CompiledRule {
  const variables = { self, oldSelf: rule.optionalOldSelf ? optionalOf(self) : self };
  const attempt = (source: string, result: string, prefix: string, subject: string): Program | CelError => {
    try {
      const program = compile(source, { variables });
      return program.type.name === result ? program : new CelError(`${subject} must evaluate to a ${result}`);
    } catch (error) {
      if (error instanceof CelError) return new CelError(`${prefix}compilation failed: ${error.message}`);
      throw error;
    }
  };
  return {
    rule,
    test: attempt(rule.rule, "bool", "", "cel expression"),
    message: rule.messageExpression
      ? attempt(rule.messageExpression, "string", "messageExpression ", "messageExpression")
      : undefined,
  };
}

const STEP = /\.([^.[\]]+)|\['((?:[^'\\]|\\['\\])*)'\]/gy;

/** The place that a rule's `fieldPath`, such as `.a['b.c']`, names below `at`. Undefined if the schema has no such place. */
export function placeOf(fieldPath: string, root: OpenApiSchema, at: Field): Field | undefined {
  let [schema, place, length] = [root as OpenApiSchema | undefined, at, 0];
  for (const [step, plain, quoted = ""] of fieldPath.matchAll(STEP)) {
    const name = plain ?? quoted.replace(/\\(.)/g, "$1");
    place = valuesOf(schema) ? place.index(name) : place.child(name);
    schema = fieldOf(schema, name);
    length += step.length;
  }
  return schema && length === fieldPath.length ? place : undefined;
}
