/** An expression that does not compile, or whose evaluation fails. `&&`, `||`, `all` and `exists` can absorb the latter. */
export class CelError extends Error {
  override readonly name = "CelError";
}

/** An evaluation that was cut short: by the limit on one call, or by the budget that it shares with others. */
export class CostError extends CelError {
  readonly limit: "call" | "budget";

  constructor(limit: "call" | "budget") {
    super(
      limit === "call"
        ? "operation cancelled: actual cost limit exceeded"
        : "validation failed due to running out of cost budget, no further validation rules will be run",
    );
    this.limit = limit;
  }
}

export function fail(message: string): never {
  throw new CelError(message);
}

/** A compile error, which quotes the line and points at the place. */
export function failAt(source: string, offset: number, message: string): never {
  const before = source.slice(0, offset).split("\n");
  const column = before.at(-1)?.length ?? 0;
  const line = source.split("\n")[before.length - 1];
  return fail(`ERROR: <input>:${before.length}:${column + 1}: ${message}\n | ${line}\n | ${".".repeat(column)}^`);
}
