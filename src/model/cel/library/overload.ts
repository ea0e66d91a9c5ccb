import { CelError, fail } from "../errors.ts";
import { BOOL, BYTES, DOUBLE, INT, STRING, type Type } from "../types.ts";
import { DURATION, sizeOf, TIMESTAMP, UINT, weightOf, type Box, type Value } from "../values.ts";

export interface Traits {
  /** The price, from the sizes of the arguments: their bounds when estimating, and else their own. 1, unless given. */
  cost?(this: void, ...sizes: number[]): number;
  /** Stands in for `cost` when estimating. */
  estimate?(this: void, ...types: Type[]): number;
  /** A floor under `cost` when evaluating, for work that the arguments' sizes do not show. */
  charge?(...args: Value[]): number;
  /** The bound of the result's size. */
  size?(...types: Type[]): number;
  /** Checks an argument at compile time, if it is written out. */
  readonly literal?: { readonly index: number; parse(text: string): unknown };
}

/** One signature of a function. A method's receiver is its first parameter. */
export interface Overload extends Traits {
  readonly name: string;
  readonly method: boolean;
  readonly params: readonly Type[];
  readonly result: Type;
  run(...args: Value[]): Value;
}

type Declare = <const P extends readonly Type[], R>(
  name: string,
  params: P,
  result: Type<R>,
  run: (...args: { [I in keyof P]: P[I] extends Type<infer V> ? V : never }) => NoInfer<R>,
  traits?: Traits,
) => Overload;

function declaring(method: boolean): Declare {
  return (name, params, result, run, traits) => ({
    name,
    method,
    params,
    result,
    run: run as unknown as Overload["run"],
    ...traits,
  });
}

export const func = declaring(false);
export const method = declaring(true);

export const A: Type<Value> = { name: "A", generic: true };
export const B: Type<Value> = { name: "B", generic: true };
export const ANY: Type<Value> = { name: "dyn" };
export const NUMBERS: readonly Type<Value>[] = [INT, UINT, DOUBLE];
export const ORDERED: readonly Type<Value>[] = [...NUMBERS, BOOL, STRING, BYTES, DURATION, TIMESTAMP];

/** Zero times an unknown size is zero. */
export function times(a: number, b: number): number {
  return a * b || 0;
}

/** The price of reading through text. */
export function scan(size: number): number {
  return Math.ceil(size * 0.1);
}

/** The price of comparing each item of one list with each of another, however deep they are. */
export function crossing(a: Value, b: Value): number {
  return Math.floor(Math.min(weightOf(a) * sizeOf(b), weightOf(b) * sizeOf(a)) / 10);
}

export const SCANS: Traits = { cost: scan };

/** The test that goes with a parser, as `isIP` does with `ip`. */
export function succeeds<P extends unknown[]>(parse: (...args: P) => unknown): (...args: P) => boolean {
  return (...args) => {
    try {
      parse(...args);
      return true;
    } catch (error) {
      if (error instanceof CelError) return false;
      throw error;
    }
  };
}

const MAX_RESULT_SIZE = 10_000_000;

/** Guards a function whose result can be far larger than the arguments that it is charged for. */
export function limitResult(size: number): void {
  if (size > MAX_RESULT_SIZE) fail(`the result would have a size above ${MAX_RESULT_SIZE}`);
}

/** The methods by which quantities and versions are ordered. */
export function comparisons<D>(type: Type<Box<D>>, order: (a: D, b: D) => number): Overload[] {
  return [
    method("compareTo", [type, type], INT, (a, b) => BigInt(order(a.data, b.data))),
    method("isLessThan", [type, type], BOOL, (a, b) => order(a.data, b.data) < 0),
    method("isGreaterThan", [type, type], BOOL, (a, b) => order(a.data, b.data) > 0),
  ];
}
