import type { Value } from "./values.ts";

/** `at` is the offset in the source at which an error points. */
export type Expression = Literal | Name | Select | Call | ListLiteral | MapLiteral | Loop;

export interface Literal {
  readonly kind: "literal";
  readonly at: number;
  readonly value: Value;
}

export interface Name {
  readonly kind: "name";
  readonly at: number;
  readonly name: string;
}

/** `a.b`, `a.?b` or `has(a.b)`. */
export interface Select {
  readonly kind: "select";
  readonly at: number;
  readonly operand: Expression;
  readonly field: string;
  readonly mode: "plain" | "optional" | "test";
}

/** Operators are calls too, named like `_+_`. A method's receiver is its first argument. */
export interface Call {
  readonly kind: "call";
  readonly at: number;
  readonly name: string;
  readonly method: boolean;
  readonly args: readonly Expression[];
}

/** One marked with `?` is an optional, and is left out if it is empty. */
export interface Item {
  readonly value: Expression;
  readonly optional: boolean;
}

export interface ListLiteral {
  readonly kind: "list";
  readonly at: number;
  readonly items: readonly Item[];
}

export interface MapLiteral {
  readonly kind: "map";
  readonly at: number;
  readonly items: readonly (Item & { readonly key: Expression })[];
}

export type Macro =
  | "all"
  | "exists"
  | "existsOne"
  | "filter"
  | "map"
  | "transformMap"
  | "transformMapEntry"
  | "sortBy"
  | "optMap"
  | "optFlatMap";

/** A macro that binds names: with one, each item or key; with two, each index and item, or key and value. */
export interface Loop {
  readonly kind: "loop";
  readonly at: number;
  readonly macro: Macro;
  readonly range: Expression;
  readonly names: readonly string[];
  /** Skips the rounds in which it is false. */
  readonly guard?: Expression;
  readonly body: Expression;
}
