// What a definition's `x-kubernetes-validations` may say, and cost. Loaded on first use, with CEL. The wording is upstream's.
import { CelError, maxOccurrencesOf } from "../../../model/cel/index.ts";
import type { Field } from "../../../model/field.ts";
import type { ValidationRule } from "../../../model/generated/apiextensions-v1.ts";
import { compiledRules, placeOf, type CompiledRule } from "../../custom/rule-programs.ts";
import { validateByRules } from "../../custom/rules.ts";
import { childrenOf, hasRules, itemsOf, type OpenApiSchema } from "../../custom/schema.ts";
import { passes } from "../rules.ts";

const EXPRESSION_COST_LIMIT = 10_000_000;
const SCHEMA_COST_LIMIT = 100_000_000;
const REASONS = ["FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired"];

interface Position {
  readonly isRoot?: boolean;
  /** How often a value can occur here in one object. Absent if a list or a map above it has no bound. */
  readonly occurrences?: number;
  /** The outermost list above it whose items have no keys, and so no earlier state. */
  readonly unkeyedList?: Field;
}

interface Estimate {
  readonly at: Field;
  readonly subject: "rule" | "messageExpression";
  readonly cost: number;
}

export function validateSchemaRules(schema: OpenApiSchema, at: Field): void {
  const estimates = validateBelow(schema, at, { isRoot: true, occurrences: 1 });
  for (const { at: place, subject, cost } of estimates)
    if (cost > EXPRESSION_COST_LIMIT)
      place.forbidden(excess(`estimated ${subject} cost`, cost / EXPRESSION_COST_LIMIT));
  const total = estimates.reduce((sum, { cost }) => sum + cost, 0);
  if (total <= SCHEMA_COST_LIMIT) return;
  const dearest = estimates.filter(({ cost }) => cost >= SCHEMA_COST_LIMIT / 100).toSorted((a, b) => b.cost - a.cost);
  for (const { at: place } of dearest.slice(0, 4))
    place.forbidden("contributed to estimated rule cost total exceeding cost limit for entire OpenAPIv3 schema");
  const subject = "x-kubernetes-validations estimated rule cost total for entire OpenAPIv3 schema";
  at.forbidden(excess(subject, total / SCHEMA_COST_LIMIT));
}

function excess(subject: string, factor: number): string {
  const amount = factor > 100 ? "more than 100" : factor.toFixed(factor < 1.5 ? 6 : 1);
  const advice =
    "try simplifying the rule, or adding maxItems, maxProperties, and maxLength where arrays, maps, and strings are declared";
  return `${subject} exceeds budget by factor of ${amount}x (${advice})`;
}

function validateBelow(schema: OpenApiSchema, at: Field, position: Position): Estimate[] {
  if (!hasRules(schema)) return [];
  const before = at.errors.length;
  const estimates = schema["x-kubernetes-validations"] ? validateOwn(schema, at, position) : [];
  for (const child of childrenOf(schema, at)) {
    const isItem = child.schema === itemsOf(schema);
    const bound = child.name !== undefined ? 1 : isItem ? schema.maxItems : schema.maxProperties;
    const { occurrences, unkeyedList } = position;
    estimates.push(
      ...validateBelow(child.schema, child.at, {
        occurrences: occurrences === undefined || bound === undefined ? undefined : occurrences * bound,
        unkeyedList: unkeyedList ?? (isItem && schema["x-kubernetes-list-type"] !== "map" ? at : undefined),
      }),
    );
  }
  if (schema.default !== undefined && at.errors.length === before)
    validateByRules(schema.default, schema, at.child("default"), { old: schema.default, isRoot: false });
  return estimates;
}

function validateOwn(schema: OpenApiSchema, schemaAt: Field, position: Position): Estimate[] {
  const at = schemaAt.child("x-kubernetes-validations");
  const written = schema["x-kubernetes-validations"];
  if (!passes(at, () => at.each(written, (rule, place) => validateWording(rule, schema, place)))) return [];
  const { type, rules } = compiledRules(schema, position.isRoot === true);
  if (!type) at.invalid(written, "rules need a schema that gives the value, and its items if it has any, a type");
  const occurrences = position.occurrences ?? maxOccurrencesOf(schema);
  return rules.flatMap((rule, index) => validateCompiled(rule, at.index(index), { ...position, occurrences }));
}

function validateWording(written: ValidationRule, schema: OpenApiSchema, at: Field): void {
  const { rule, message, messageExpression, reason, fieldPath } = written;
  if (!rule.trim()) at.child("rule").required("rule is not specified");
  else if (message && !message.trim()) at.child("message").invalid(message, "must be non-empty if specified");
  else if (message?.trim().includes("\n")) at.child("message").invalid(message, "must not contain line breaks");
  else if (rule.trim().includes("\n") && !message)
    at.child("message").required("message must be specified if rule contains line breaks");
  if (messageExpression && !messageExpression.trim())
    at.child("messageExpression").required("messageExpression must be non-empty if specified");
  at.child("reason").oneOf(reason, REASONS);
  if (fieldPath && !placeOf(fieldPath, schema, at)) at.child("fieldPath").invalid(fieldPath, "must be a valid path");
}

function validateCompiled({ rule, test, message }: CompiledRule, at: Field, position: Position): Estimate[] {
  const { occurrences = 1, unkeyedList } = position;
  const isTransition = !(test instanceof CelError) && test.variables.has("oldSelf");
  if (isTransition && unkeyedList)
    at.child("rule").invalid(
      rule.rule,
      `oldSelf cannot be used on the uncorrelatable portion of the schema within ${unkeyedList.path}`,
    );
  if (!isTransition && rule.optionalOldSelf !== undefined)
    at.child("optionalOldSelf").invalid(rule.optionalOldSelf, "may not be set if oldSelf is not used in rule");
  if (test instanceof CelError) {
    at.child("rule").invalid(rule, test.message);
    return [];
  }
  const estimates: Estimate[] = [{ at: at.child("rule"), subject: "rule", cost: test.maxCost * occurrences || 0 }];
  if (message instanceof CelError) at.child("messageExpression").invalid(rule, message.message);
  else if (message)
    estimates.push({ at: at.child("messageExpression"), subject: "messageExpression", cost: message.maxCost });
  return estimates;
}
