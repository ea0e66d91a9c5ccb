import type { Checked } from "./check.ts";
import { LIST_COST, MAP_COST, ROUND_COSTS } from "./cost.ts";
import { CelError, CostError, fail } from "./errors.ts";
import type { Call, Expression, Item, Loop, Select } from "./syntax.ts";
import { isDyn, paramOf, type Type } from "./types.ts";
import { Box, BuiltMap, compare, isList, Mapping, Optional, sizeOf, TYPE, typeNameOf, type Value } from "./values.ts";

const CALL_LIMIT = 1_000_000;

/** The cost that several evaluations may have together. */
export interface Budget {
  remaining: number;
}

export type Bindings = ReadonlyMap<string, Value>;

/** The names that macros have bound, innermost first. */
type Scope = { readonly name: string; readonly value: Value; readonly outer: Scope } | undefined;

interface Round {
  readonly key: Value;
  /** What a single name is bound to: a list's item, or a map's key. */
  readonly subject: Value;
  readonly scope: Scope;
}

export function evaluate(root: Expression, checked: Checked, bindings: Bindings, budget: Budget): Value {
  return new Evaluation(checked, bindings, budget).run(root, undefined);
}

/** A list is judged by its first item. */
function hasType(value: Value, type: Type): boolean {
  if (type.generic || isDyn(type)) return true;
  if (typeNameOf(value) !== type.name) return false;
  const inner = isList(value) ? value[0] : value instanceof Optional ? value.value : undefined;
  return inner === undefined || hasType(inner, paramOf(type));
}

function asBool(value: Value): boolean {
  return typeof value === "boolean" ? value : fail("no such overload");
}

function held(value: Value): Value | undefined {
  return value instanceof Optional ? value.value : fail("no such overload");
}

/** Whether any test gives `decisive`. If one does, the errors of the others do not matter. */
function anyIs<T>(decisive: boolean, subjects: Iterable<T>, test: (subject: T) => Value): boolean {
  let failure: CelError | undefined;
  for (const subject of subjects) {
    try {
      if (asBool(test(subject)) === decisive) return true;
    } catch (error) {
      if (!(error instanceof CelError) || error instanceof CostError) throw error;
      failure ??= error;
    }
  }
  if (failure) throw failure;
  return false;
}

class Evaluation {
  readonly #checked: Checked;
  readonly #bindings: Bindings;
  readonly #budget: Budget;
  #spent = 0;

  constructor(checked: Checked, bindings: Bindings, budget: Budget) {
    this.#checked = checked;
    this.#bindings = bindings;
    this.#budget = budget;
  }

  run(expression: Expression, scope: Scope): Value {
    switch (expression.kind) {
      case "literal":
        return expression.value;
      case "name":
        return this.#lookUp(expression.name, scope);
      case "select":
        return this.#select(expression, scope);
      case "call":
        return this.#call(expression, scope);
      case "list":
        // As upstream, which builds a list of constants once, charge nothing for one.
        if (expression.items.some(({ value }) => value.kind !== "literal")) this.#charge(LIST_COST);
        return expression.items.flatMap((item) => this.#item(item, scope));
      case "map":
        if (expression.items.some(({ value }) => value.kind !== "literal")) this.#charge(MAP_COST);
        return new BuiltMap(
          expression.items.flatMap((item) =>
            this.#item(item, scope).map((value) => [this.run(item.key, scope), value] as const),
          ),
        );
      case "loop":
        return this.#loop(expression, scope);
    }
  }

  #charge(cost: number): void {
    this.#spent += cost;
    this.#budget.remaining -= Math.min(cost, CALL_LIMIT);
    if (this.#spent > CALL_LIMIT) throw new CostError("call");
    if (this.#budget.remaining < 0) throw new CostError("budget");
  }

  #lookUp(name: string, innermost: Scope): Value {
    this.#charge(1);
    for (let scope = innermost; scope; scope = scope.outer) if (scope.name === name) return scope.value;
    if (!this.#checked.variables.has(name)) return new Box(TYPE, name);
    const value = this.#bindings.get(name);
    return value === undefined ? fail(`no such attribute(s): ${name}`) : value;
  }

  #item({ value, optional }: Item, scope: Scope): Value[] {
    const result = optional ? held(this.run(value, scope)) : this.run(value, scope);
    return result === undefined ? [] : [result];
  }

  #select({ operand, field, mode }: Select, scope: Scope): Value {
    const outer = this.run(operand, scope);
    const container = outer instanceof Optional ? outer.value : outer;
    const boxed = container instanceof Box ? container.fields?.get(field) : undefined;
    const value = container instanceof Mapping ? container.select(field) : boxed;
    if (mode === "test") return value !== undefined;
    this.#charge(1);
    if (mode === "optional" || outer instanceof Optional) return new Optional(value);
    return value === undefined ? fail(`no such key: ${field}`) : value;
  }

  #call(call: Call, scope: Scope): Value {
    const run = (argument: Expression): Value => this.run(argument, scope);
    const [first, second, third] = call.args as [Expression, Expression, Expression];
    switch (call.name) {
      case "_&&_":
        return !anyIs(false, call.args, run);
      case "_||_":
        return anyIs(true, call.args, run);
      case "_?_:_":
        return run(asBool(run(first)) ? second : third);
      case "or":
      case "orValue": {
        const value = held(run(first));
        return value === undefined ? run(second) : call.name === "or" ? new Optional(value) : value;
      }
    }
    const args = call.args.map(run);
    const overload = this.#checked
      .overloadsOf(call)
      .find(({ params }) => params.every((param, index) => hasType(args[index] ?? null, param)));
    if (!overload) return fail("no such overload");
    this.#charge(Math.max(overload.cost?.(...args.map(sizeOf)) ?? 1, overload.charge?.(...args) ?? 0));
    return overload.run(...args);
  }

  #loop(loop: Loop, outer: Scope): Value {
    const rounds = this.#rounds(loop, outer);
    const body = ({ scope }: Round): Value => this.run(loop.body, scope);
    switch (loop.macro) {
      case "all":
        return !anyIs(false, rounds, body);
      case "exists":
        return anyIs(true, rounds, body);
      case "existsOne":
        return [...rounds].filter((round) => asBool(body(round))).length === 1;
      case "filter":
        return [...rounds].filter((round) => asBool(body(round))).map(({ subject }) => subject);
      case "map":
        return Array.from(rounds, body);
      case "sortBy":
        return Array.from(rounds, (round) => ({ item: round.subject, by: body(round) }))
          .sort((a, b) => compare(a.by, b.by))
          .map(({ item }) => item);
      case "transformMap":
        return new BuiltMap(Array.from(rounds, (round) => [round.key, body(round)] as const));
      case "transformMapEntry":
        return mergeEntries(Array.from(rounds, body));
      case "optMap":
        return new Optional(Array.from(rounds, body)[0]);
      case "optFlatMap":
        return Array.from(rounds, body)[0] ?? new Optional();
    }
  }

  *#rounds({ macro, range, names: [first = "", second], guard }: Loop, outer: Scope): Generator<Round> {
    let source = this.run(range, outer);
    if (macro === "optMap" || macro === "optFlatMap") source = [held(source)].filter((value) => value !== undefined);
    const map = source instanceof Mapping ? source : undefined;
    const subjects = map?.keys() ?? (isList(source) ? source : fail("no such overload"));
    for (const [index, subject] of subjects.entries()) {
      this.#charge(ROUND_COSTS[macro]);
      const key = map ? subject : BigInt(index);
      let scope: Scope = { name: first, value: second ? key : subject, outer };
      if (second) scope = { name: second, value: map ? (map.get(key) ?? null) : subject, outer: scope };
      if (!guard || asBool(this.run(guard, scope))) yield { key, subject, scope };
    }
  }
}

function mergeEntries(maps: readonly Value[]): Mapping {
  const merged = new BuiltMap();
  for (const [key, value] of maps.flatMap((map) =>
    map instanceof Mapping ? map.entries() : fail("no such overload"),
  )) {
    if (merged.get(key) !== undefined) fail(`insert failed: key ${String(key)} already exists`);
    merged.set(key, value);
  }
  return merged;
}
