import { failAt } from "./errors.ts";
import { overloadsOf, TYPE_NAMES } from "./library/index.ts";
import { expandMacro } from "./macros.ts";
import type { Call, Expression, Item } from "./syntax.ts";
import { tokenAt, type Token } from "./tokens.ts";

/** From the loosest to the tightest. */
const OPERATORS = [["||"], ["&&"], ["==", "!=", "<", "<=", ">", ">=", "in"], ["+", "-"], ["*", "/", "%"]];
const MAX_LENGTH = 100_000;
const MAX_DEPTH = 250;

export const RESERVED_WORDS: ReadonlySet<string> = new Set(
  "as break const continue else false for function if import in let loop namespace null package return true var void while".split(
    " ",
  ),
);

export function parse(source: string): Expression {
  if (source.length > MAX_LENGTH) failAt("", 0, `expression size exceeds limit: ${MAX_LENGTH}`);
  return new Parser(source).whole();
}

function operator(name: string, at: number, ...args: Expression[]): Call {
  return { kind: "call", at, name, method: false, args };
}

/** `a.b.c`, if the expression is no more than that. */
function dottedName(expression: Expression): string | undefined {
  if (expression.kind === "name") return expression.name;
  if (expression.kind !== "select" || expression.mode !== "plain") return undefined;
  const prefix = dottedName(expression.operand);
  return prefix && `${prefix}.${expression.field}`;
}

/** Joins a run of `&&` or `||` as a balanced tree, so that its length is no depth. */
function balanced(name: string, terms: readonly Expression[], places: readonly number[]): Expression {
  const middle = terms.length >> 1;
  if (middle === 0) return terms[0] as Expression;
  const left = balanced(name, terms.slice(0, middle), places.slice(0, middle - 1));
  return operator(name, places[middle - 1] ?? 0, left, balanced(name, terms.slice(middle), places.slice(middle)));
}

class Parser {
  readonly #source: string;
  #token: Token;
  /** Bounds the depth of the tree, and so the recursion of all that walks it. */
  #depth = 0;

  constructor(source: string) {
    this.#source = source;
    this.#token = tokenAt(source, 0);
  }

  whole(): Expression {
    const expression = this.#expression();
    return this.#token.kind === "end" ? expression : this.#unexpected("<EOF>");
  }

  #expression(): Expression {
    const depth = this.#descend();
    let result = this.#binary(0);
    const question = this.#take("?");
    if (question) {
      const then = this.#binary(0);
      this.#expect(":");
      result = operator("_?_:_", question.at, result, then, this.#expression());
    }
    this.#depth = depth;
    return result;
  }

  #binary(level: number): Expression {
    const symbols = OPERATORS[level];
    if (!symbols) return this.#unary();
    const depth = this.#depth;
    let left = this.#binary(level + 1);
    if (level < 2) {
      const [terms, places] = [[left], [] as number[]];
      for (let token; (token = this.#take(...symbols)); places.push(token.at)) terms.push(this.#binary(level + 1));
      return balanced(`_${symbols[0]}_`, terms, places);
    }
    for (let token; (token = this.#take(...symbols)); this.#descend())
      left = operator(token.text === "in" ? "@in" : `_${token.text}_`, token.at, left, this.#binary(level + 1));
    this.#depth = depth;
    return left;
  }

  #unary(): Expression {
    const depth = this.#depth;
    const sign = this.#take("!", "-");
    if (sign) this.#descend();
    const { value } = this.#token;
    let result: Expression;
    if (!sign) result = this.#suffixes(this.#primary());
    else if (sign.text === "-" && (typeof value === "bigint" || typeof value === "number"))
      result = this.#suffixes(this.#literal(-value));
    else result = operator(`${sign.text}_`, sign.at, this.#unary());
    this.#depth = depth;
    return result;
  }

  #suffixes(start: Expression): Expression {
    let operand = start;
    for (let token; (token = this.#take(".", "[")); this.#descend()) {
      const optional = this.#take("?") !== undefined;
      if (token.text === ".") operand = this.#member(operand, token.at, optional);
      else {
        operand = operator(optional ? "_[?_]" : "_[_]", token.at, operand, this.#expression());
        this.#expect("]");
      }
    }
    return operand;
  }

  #member(operand: Expression, at: number, optional: boolean): Expression {
    const field = this.#token.kind === "name" ? this.#advance().text : this.#unexpected("a name");
    const qualified = `${dottedName(operand)}.${field}`;
    const opening = optional ? undefined : this.#take("(");
    if (!opening) {
      if (TYPE_NAMES.has(qualified)) return { kind: "name", at, name: qualified };
      return { kind: "select", at, operand, field, mode: optional ? "optional" : "plain" };
    }
    const args = this.#separated(")", () => this.#expression());
    if (overloadsOf(qualified).length > 0) return operator(qualified, opening.at, ...args);
    const call: Call = { kind: "call", at: opening.at, name: field, method: true, args: [operand, ...args] };
    return expandMacro(call, this.#source);
  }

  #primary(): Expression {
    const { kind, at, text, value = null } = this.#token;
    if (kind === "literal") return this.#literal(value);
    if (kind === "name") {
      if (RESERVED_WORDS.has(text)) failAt(this.#source, at, `reserved identifier: ${text}`);
      this.#advance();
      const opening = this.#take("(");
      if (!opening) return { kind: "name", at, name: text };
      return expandMacro(operator(text, opening.at, ...this.#separated(")", () => this.#expression())), this.#source);
    }
    if (this.#take("[")) return { kind: "list", at, items: this.#separated("]", () => this.#item()) };
    if (this.#take("{")) return { kind: "map", at, items: this.#separated("}", () => this.#entry()) };
    if (!this.#take("(")) this.#unexpected("an expression");
    const inner = this.#expression();
    this.#expect(")");
    return inner;
  }

  #literal(value: Exclude<Token["value"], undefined>): Expression {
    const { at } = this.#advance();
    if (typeof value === "bigint" && BigInt.asIntN(64, value) !== value)
      failAt(this.#source, at, "invalid int literal");
    return { kind: "literal", at, value };
  }

  #item(): Item {
    return { optional: this.#take("?") !== undefined, value: this.#expression() };
  }

  #entry(): Item & { key: Expression } {
    const { optional, value: key } = this.#item();
    this.#expect(":");
    return { optional, key, value: this.#expression() };
  }

  /** Lists and maps may end with a comma; arguments may not. */
  #separated<T>(closing: string, read: () => T): T[] {
    const items: T[] = [];
    if (this.#take(closing)) return items;
    do items.push(read());
    while (this.#take(",") && (closing === ")" || this.#token.text !== closing));
    this.#expect(closing);
    return items;
  }

  /** Returns the depth as it was. */
  #descend(): number {
    if (this.#depth >= MAX_DEPTH) failAt(this.#source, this.#token.at, "max recursion depth exceeded");
    return this.#depth++;
  }

  #advance(): Token {
    const token = this.#token;
    this.#token = tokenAt(this.#source, token.at + token.text.length);
    return token;
  }

  #take(...symbols: string[]): Token | undefined {
    return this.#token.kind === "symbol" && symbols.includes(this.#token.text) ? this.#advance() : undefined;
  }

  #expect(symbol: string): void {
    if (!this.#take(symbol)) this.#unexpected(`'${symbol}'`);
  }

  #unexpected(wanted: string): never {
    const { at, text } = this.#token;
    return failAt(this.#source, at, `Syntax error: mismatched input '${text}' expecting ${wanted}`);
  }
}
