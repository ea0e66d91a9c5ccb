import { CelError, failAt } from "./errors.ts";
import { overloadsOf, TYPE_NAMES } from "./library/index.ts";
import { ORDERED, type Overload } from "./library/overload.ts";
import { unescapeField } from "./data.ts";
import type { Call, Expression, Item, Loop, Select } from "./syntax.ts";
import { accepts, BOOL, DYN, formatType, INT, isDyn, maxSizeOf, OPEN, paramOf, substitute, unify } from "./types.ts";
import type { Type } from "./types.ts";
import { listOf, mapOf, optionalOf, sizeOf, TYPE, typeNameOf } from "./values.ts";

/** What checking learns about an expression. */
export interface Checked {
  typeOf(expression: Expression): Type;
  /** Those that the arguments' types allow. Where some are `dyn`, their values choose among several. */
  overloadsOf(call: Call): readonly Overload[];
  /** The variables that it reads. */
  readonly variables: ReadonlySet<string>;
}

type Scope = ReadonlyMap<string, Type>;

export function check(root: Expression, source: string, variables: Scope): Checked {
  return new Checker(root, source, variables);
}

function isOptional(type: Type): boolean {
  return type.name === "optional_type";
}

/** Stricter than `unify`: `dyn` is alike only to itself. */
function alike(a: Type, b: Type): boolean {
  if (a === OPEN || b === OPEN) return true;
  return a.name === b.name && (a.params ?? []).every((param, index) => alike(param, paramOf(b, index)));
}

class Checker implements Checked {
  readonly variables = new Set<string>();
  readonly #source: string;
  readonly #declared: Scope;
  readonly #types = new Map<Expression, Type>();
  readonly #overloads = new Map<Call, Overload[]>();
  /** Above zero within a call of `format`, the one place where a literal may mix types. */
  #formatDepth = 0;

  constructor(root: Expression, source: string, declared: Scope) {
    this.#source = source;
    this.#declared = declared;
    this.#check(root, new Map());
  }

  typeOf(expression: Expression): Type {
    return this.#types.get(expression) ?? DYN;
  }

  overloadsOf(call: Call): readonly Overload[] {
    return this.#overloads.get(call) ?? [];
  }

  #check(expression: Expression, scope: Scope): Type {
    let type = this.#infer(expression, scope);
    const isComputed = expression.kind === "loop" || (expression.kind === "call" && expression.name !== "_[_]");
    if (isComputed && type.name === "list") type = this.#withItemsCapped(type);
    this.#types.set(expression, type);
    return type;
  }

  /** Upstream takes an item of a computed list to be as large as `self`. Any more would refuse rules that it accepts. */
  #withItemsCapped(list: Type): Type {
    const [item, cap] = [paramOf(list), maxSizeOf(this.#declared.get("self") ?? DYN)];
    return maxSizeOf(item) > cap ? { ...list, params: [{ ...item, maxSize: cap }] } : list;
  }

  #infer(expression: Expression, scope: Scope): Type {
    switch (expression.kind) {
      case "literal": {
        const { value } = expression;
        const constant = typeof value === "bigint" && value >= 0 ? Number(value) : undefined;
        return { name: typeNameOf(value), maxSize: sizeOf(value), constant };
      }
      case "name":
        return scope.get(expression.name) ?? this.#global(expression, expression.name);
      case "select":
        return this.#select(expression, scope);
      case "call":
        return this.#call(expression, scope);
      case "list":
        return listOf(this.#common(expression.items, scope), expression.items.length);
      case "map": {
        const keys = expression.items.map(({ key }) => ({ value: key, optional: false }));
        return mapOf(this.#common(keys, scope), this.#common(expression.items, scope), keys.length);
      }
      case "loop":
        return this.#loop(expression, scope);
    }
  }

  #global(place: Expression, name: string): Type {
    const type = this.#declared.get(name);
    if (type) this.variables.add(name);
    return type ?? (TYPE_NAMES.has(name) ? { ...TYPE, maxSize: 0 } : this.#undeclared(place, name));
  }

  #select(select: Select, scope: Scope): Type {
    const outer = this.#check(select.operand, scope);
    const operand = isOptional(outer) ? paramOf(outer) : outer;
    let type = DYN;
    if (operand.field)
      type = operand.field(unescapeField(select.field)) ?? this.#fail(select, `undefined field '${select.field}'`);
    else if (operand.name === "map") type = paramOf(operand, 1);
    else if (!isDyn(operand)) this.#fail(select, `type '${formatType(operand)}' does not support field selection`);
    if (select.mode === "test") return BOOL;
    return select.mode === "optional" || isOptional(outer) ? optionalOf(type) : type;
  }

  #call(call: Call, scope: Scope): Type {
    const candidates = overloadsOf(call.name);
    if (call.name === "format") this.#formatDepth++;
    const args = call.args.map((argument) => this.#check(argument, scope));
    if (call.name === "format") this.#formatDepth--;
    if (candidates.length === 0) this.#undeclared(call, call.name);
    if (call.name === "_&&_" || call.name === "_||_") for (const term of call.args) this.#expect(term, BOOL);
    const matches = candidates.flatMap((overload) => {
      const bound = new Map<string, Type>();
      const { method, params } = overload;
      if (method !== call.method || params.length !== args.length) return [];
      if (!params.every((param, index) => accepts(param, args[index] ?? DYN, bound))) return [];
      const type = substitute(overload.result, bound);
      return [{ overload, type: overload.size ? { ...type, maxSize: overload.size(...args) } : type }];
    });
    const [first] = matches;
    if (!first) {
      const names = args.map(formatType);
      const signature = `${call.method ? `${names.shift()}.` : ""}(${names.join(", ")})`;
      return this.#fail(call, `found no matching overload for '${call.name}' applied to '${signature}'`);
    }
    this.#checkLiteral(call, first.overload);
    this.#overloads.set(
      call,
      matches.map(({ overload }) => overload),
    );
    if (matches.every(({ type }) => alike(type, first.type))) return first.type;
    return { ...DYN, maxSize: Math.max(...matches.map(({ type }) => maxSizeOf(type))) };
  }

  /** A pattern, duration or timestamp that is written out is refused now if it could never work. */
  #checkLiteral({ name, args }: Call, { literal }: Overload): void {
    const argument = literal && args[literal.index];
    if (argument?.kind !== "literal" || typeof argument.value !== "string") return;
    try {
      literal?.parse(argument.value);
    } catch (error) {
      if (!(error instanceof CelError)) throw error;
      this.#fail(argument, `invalid ${name} argument`);
    }
  }

  /** The one type that the items of a literal have. */
  #common(items: readonly Item[], scope: Scope): Type {
    return items.reduce((common: Type, { value, optional }) => {
      this.#check(value, scope);
      const type = optional ? paramOf(this.#expect(value, optionalOf(DYN))) : this.typeOf(value);
      if (this.#formatDepth === 0 && !alike(common, type)) this.#mismatch(value, common, type);
      return unify(common, type) ?? DYN;
    }, OPEN);
  }

  #loop(loop: Loop, outer: Scope): Type {
    const range = this.#check(loop.range, outer);
    const [key, item] = this.#roundOf(loop, range);
    const single = range.name === "map" ? key : item;
    const bound = loop.names.length === 1 ? [single] : [key, item];
    const scope = new Map([...outer, ...loop.names.map((name, index) => [name, bound[index] ?? DYN] as const)]);
    if (loop.guard) {
      this.#check(loop.guard, scope);
      this.#expect(loop.guard, BOOL);
    }
    const body = this.#check(loop.body, scope);
    switch (loop.macro) {
      case "all":
      case "exists":
      case "existsOne":
        this.#expect(loop.body, BOOL);
        return BOOL;
      case "filter":
        this.#expect(loop.body, BOOL);
        return listOf(single, range.maxSize);
      case "map":
        return listOf(body, range.maxSize);
      case "sortBy":
        if (!ORDERED.some((type) => unify(type, body))) this.#fail(loop.body, `'${formatType(body)}' has no order`);
        return this.#expect(loop.range, listOf(DYN));
      case "transformMap":
        return mapOf(key, body, range.maxSize);
      case "transformMapEntry":
        this.#expect(loop.body, mapOf(DYN, DYN));
        return mapOf(paramOf(body), paramOf(body, 1), maxSizeOf(range) * maxSizeOf(body) || 0);
      case "optMap":
        return optionalOf(body);
      case "optFlatMap":
        return this.#expect(loop.body, optionalOf(DYN));
    }
  }

  /** The types of the key or index, and of the item, in each round. */
  #roundOf(loop: Loop, range: Type): [Type, Type] {
    if (loop.macro === "optMap" || loop.macro === "optFlatMap")
      return [DYN, paramOf(this.#expect(loop.range, optionalOf(DYN)))];
    if (range.name === "list") return [INT, paramOf(range)];
    if (range.name === "map" || isDyn(range)) return [paramOf(range), paramOf(range, 1)];
    const problem = "cannot be range of a comprehension (must be list, map, or dynamic)";
    return this.#fail(loop.range, `expression of type '${formatType(range)}' ${problem}`);
  }

  #expect(expression: Expression, wanted: Type): Type {
    const type = this.typeOf(expression);
    return accepts(wanted, type, new Map()) ? type : this.#mismatch(expression, wanted, type);
  }

  #mismatch(place: Expression, wanted: Type, found: Type): never {
    return this.#fail(place, `expected type '${formatType(wanted)}' but found '${formatType(found)}'`);
  }

  #undeclared(place: Expression, name: string): never {
    return this.#fail(place, `undeclared reference to '${name}' (in container '')`);
  }

  #fail({ at }: Expression, message: string): never {
    return failAt(this.#source, at, message);
  }
}
