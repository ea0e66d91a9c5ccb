import { equal } from "./json.ts";
import type { Resource } from "./object.ts";
import { statusError, type StatusError } from "./status.ts";

export interface FieldError {
  /** The cause's reason in a Status, such as `FieldValueRequired`. */
  readonly reason: string;
  readonly field: string;
  readonly message: string;
}

/** Validation stops here, since the list of an object's faults can be a hundred times its size. */
const MOST_ERRORS = 10_000;

/**
 * A place in an object under validation. Every Field derived from one root adds to the same list of errors:
 *
 *     at.child("ports").index(0).child("name").required();
 */
export class Field {
  readonly path: string;
  readonly errors: FieldError[];

  constructor(path: string = "", errors: FieldError[] = []) {
    this.path = path;
    this.errors = errors;
  }

  child(...names: string[]): Field {
    return new Field(this.path ? `${this.path}.${names.join(".")}` : names.join("."), this.errors);
  }

  /** An item of a list, or a key of a map. */
  index(at: number | string): Field {
    return new Field(`${this.path}[${at}]`, this.errors);
  }

  /** Visits each item of a list with its own Field. */
  each<T>(items: readonly T[] | undefined, visit: (item: T, at: Field, index: number) => void): void {
    items?.forEach((item, index) => visit(item, this.index(index), index));
  }

  required(detail?: string): void {
    this.#add("FieldValueRequired", "Required value", detail);
  }

  invalid(value: unknown, detail: string): void {
    this.#add("FieldValueInvalid", `Invalid value: ${show(value)}`, detail);
  }

  wrongType(value: unknown, detail: string): void {
    this.#add("FieldValueTypeInvalid", `Invalid value: ${show(value)}`, detail);
  }

  forbidden(detail: string): void {
    this.#add("FieldValueForbidden", "Forbidden", detail);
  }

  duplicate(value: unknown, detail?: string): void {
    this.#add("FieldValueDuplicate", `Duplicate value: ${show(value)}`, detail);
  }

  notFound(value: unknown): void {
    this.#add("FieldValueNotFound", `Not found: ${show(value)}`);
  }

  unsupported(value: unknown, supported: readonly unknown[]): void {
    const detail = `supported values: ${supported.map(show).join(", ")}`;
    this.#add("FieldValueNotSupported", `Unsupported value: ${show(value)}`, detail);
  }

  tooLong(maxBytes: number): void {
    this.#add("FieldValueTooLong", "Too long", `may not be more than ${maxBytes} ${maxBytes === 1 ? "byte" : "bytes"}`);
  }

  tooMany(count: number, max: number): void {
    this.#add("FieldValueTooMany", `Too many: ${count}`, `must have at most ${max} ${max === 1 ? "item" : "items"}`);
  }

  /** Reports each problem that a rule, such as those in `names.ts`, finds with the value. */
  check<V>(value: V, rule: (value: V) => readonly string[]): void {
    for (const problem of rule(value)) this.invalid(value, problem);
  }

  /** Reports a value that is set and is none of those supported. */
  oneOf(value: unknown, supported: readonly unknown[]): void {
    if (value !== undefined && !supported.includes(value)) this.unsupported(value, supported);
  }

  nonNegative(value: number | undefined): void {
    if (value !== undefined && value < 0) this.invalid(value, "must be greater than or equal to 0");
  }

  immutable(value: unknown, old: unknown): void {
    if (!equal(value, old)) this.invalid(value, "field is immutable");
  }

  #add(reason: string, summary: string, detail?: string): void {
    this.errors.push({ reason, field: this.path, message: detail ? `${summary}: ${detail}` : summary });
    if (this.errors.length <= MOST_ERRORS) return;
    const causes = this.errors.slice(0, 1);
    const first = causes.map(({ field, message }) => `${field}: ${message}`).join();
    throw statusError("Invalid", `the object has more than ${MOST_ERRORS} faults; the first is ${first}`, { causes });
  }
}

function show(value: unknown): string {
  return JSON.stringify(value) ?? "null";
}

/** The 422 answer for an object with errors. */
export function invalid(
  { group, kind }: Pick<Resource, "group" | "kind">,
  name: string,
  errors: readonly FieldError[],
): StatusError {
  const lines = [...new Set(errors.map(({ field, message }) => `${field}: ${message}`))];
  const summary = lines.length === 1 ? lines.join() : `[${lines.join(", ")}]`;
  return statusError("Invalid", `${group ? `${kind}.${group}` : kind} "${name}" is invalid: ${summary}`, {
    name: name || undefined,
    group: group || undefined,
    kind,
    causes: errors.map(({ reason, message, field }) => ({ reason, message, field })),
  });
}
