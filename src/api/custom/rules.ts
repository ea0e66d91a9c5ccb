// Holds a custom object to the `x-kubernetes-validations` of its schema. Loaded on first use, with CEL. The wording is upstream's.
import { CelError, CostError, fromJson, Optional, type Bindings, type Value } from "../../model/cel/index.ts";
import { Field } from "../../model/field.ts";
import type { ValidationRule } from "../../model/generated/apiextensions-v1.ts";
import { equal, getOwn, isJsonObject } from "../../model/json.ts";
import { compiledRules, placeOf, type CompiledRule } from "./rule-programs.ts";
import { earlierItems, fieldOf, hasRules, itemsOf, valuesOf, type OpenApiSchema } from "./schema.ts";
import { named } from "./values.ts";

const COST_BUDGET = 10_000_000;
const MAX_MESSAGE_LENGTH = 5 * 1024;
/** After these errors, a value may not have the type or the size that its rules were compiled for. */
const BLOCKING = ["NotSupported", "Required", "TooLong", "TooMany", "TypeInvalid"].map((it) => `FieldValue${it}`);

/** A value under validation. */
interface Subject {
  readonly value: unknown;
  /** What it was before an update, where that can be told. */
  readonly old: unknown;
  readonly schema: OpenApiSchema;
  readonly at: Field;
  /** Absent for the value at which validation began. */
  readonly parent?: Subject;
}

export interface RuleOptions {
  readonly old?: unknown;
  /** The value is a whole object. */
  readonly isRoot: boolean;
  /** If given, a failure at a value that the update leaves as it was is only a warning. */
  readonly warn?: (message: string) => void;
}

export function validateByRules(object: unknown, schema: OpenApiSchema, at: Field, options: RuleOptions): void {
  if (options.isRoot && at.errors.some(({ reason }) => BLOCKING.includes(reason))) {
    const why = "because the object was invalid; correct the existing errors to complete validation";
    return named(at).invalid(null, `some validation rules were not checked ${why}`);
  }
  new RuleRun(options).visit({ value: object, old: options.old, schema, at });
}

/** An item of a list without keys has no earlier state of its own, and is unchanged if the list is. */
function isUnchanged({ value, old, parent }: Subject): boolean {
  return old === undefined ? parent !== undefined && isUnchanged(parent) : equal(value, old);
}

/** The error names the value's type, not the value. */
function report({ reason }: ValidationRule, at: Field, { schema: { type = "" } }: Subject, message: string): void {
  if (reason === "FieldValueRequired") at.required(message);
  else if (reason === "FieldValueForbidden") at.forbidden(message);
  else if (reason === "FieldValueDuplicate") at.duplicate(type);
  else at.invalid(type, message);
}

function describeFailure(error: CelError, rule: string): string {
  if (error instanceof CostError)
    return error.limit === "budget"
      ? error.message
      : `'${error.message}': no further validation rules will be run due to call cost exceeds limit for rule: ${rule}`;
  return error.message.startsWith("no such overload")
    ? `'${error.message}': call arguments did not match a supported operator, function or macro signature for rule: ${rule}`
    : `${error.message} evaluating rule: ${rule}`;
}

/** One object's passage through its rules, which share a budget. */
class RuleRun {
  readonly #options: RuleOptions;
  readonly #budget = { remaining: COST_BUDGET };
  #isCutShort = false;

  constructor(options: RuleOptions) {
    this.#options = options;
  }

  visit(subject: Subject): void {
    const { value, old, schema, at } = subject;
    if (value === null || value === undefined || this.#isCutShort || !hasRules(schema)) return;
    if (schema["x-kubernetes-validations"]) this.#apply(subject);
    const items = itemsOf(schema);
    if (Array.isArray(value) && items) {
      const earlier = earlierItems(old, schema);
      at.each(value, (item, place) =>
        this.visit({ value: item, old: earlier(item), schema: items, at: place, parent: subject }),
      );
    }
    for (const [name, field] of isJsonObject(value) ? Object.entries(value) : []) {
      const inner = fieldOf(schema, name);
      const before = isJsonObject(old) ? getOwn(old, name) : undefined;
      const place = valuesOf(schema) ? at.index(name) : at.child(name);
      if (inner) this.visit({ value: field, old: before, schema: inner, at: place, parent: subject });
    }
  }

  #apply(subject: Subject): void {
    const { type, rules } = compiledRules(subject.schema, this.#options.isRoot && !subject.parent);
    let values: { self: Value; old: Value | undefined } | undefined;
    for (const compiled of rules) {
      const { rule, test } = compiled;
      const hasOld = subject.old !== undefined && subject.old !== null;
      try {
        if (test instanceof CelError) throw test;
        const isTransition = test.variables.has("oldSelf");
        if (this.#isCutShort || (isTransition && !hasOld && !rule.optionalOldSelf)) continue;
        values ??= { self: fromJson(subject.value, type), old: undefined };
        if (isTransition && hasOld) values.old ??= fromJson(subject.old, type);
        const bindings = new Map([["self", values.self]]);
        if (isTransition)
          bindings.set("oldSelf", rule.optionalOldSelf ? new Optional(values.old) : (values.old ?? null));
        if (test.evaluate(bindings, this.#budget) !== true)
          this.#refuse(subject, rule, this.#messageOf(compiled, bindings), isTransition);
      } catch (error) {
        if (!(error instanceof CelError)) throw error;
        this.#isCutShort = error instanceof CostError;
        named(subject.at).invalid(
          subject.schema.type ?? "",
          describeFailure(error, (rule.message || rule.rule).trim()),
        );
      }
    }
  }

  #refuse(subject: Subject, rule: ValidationRule, message: string, isTransition: boolean): void {
    const { warn } = this.#options;
    const isExcused = warn && !isTransition && isUnchanged(subject);
    const at = isExcused ? new Field(subject.at.path) : subject.at;
    report(rule, named(placeOf(rule.fieldPath ?? "", subject.schema, at) ?? at), subject, message);
    if (isExcused) for (const error of at.errors) warn(`${error.field}: ${error.message}`);
  }

  /** A message expression that fails, or gives no single line, yields to the plain message. */
  #messageOf({ rule, message }: CompiledRule, bindings: Bindings): string {
    try {
      const text =
        message && !(message instanceof CelError) ? String(message.evaluate(bindings, this.#budget)).trim() : "";
      if (text && text.length <= MAX_MESSAGE_LENGTH && !text.includes("\n")) return text;
    } catch (error) {
      if (!(error instanceof CelError) || error instanceof CostError) throw error;
    }
    return rule.message?.trim() || `failed rule: ${rule.rule.trim()}`;
  }
}
